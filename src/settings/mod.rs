//! The config: read from TOML and the environment, and checked as a whole before anything acts on it.

mod accounts;
mod clouds;
mod document;
mod drivers;
mod keys;
mod origin;
mod overrides;
mod partitions;
mod real_cloud;
mod rules;
mod schedules;
mod spend;
mod tables;
#[cfg(test)]
mod tests;
mod values;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use anyhow::Result;
use nodetide_drivers::clouds::api::RealSettings;
use nodetide_local::Machine;
use nodetide_planner::{Name, Rules, Scaling};
use nodetide_pool::Settings;
use serde::Deserialize;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

use document::{Document, Problem, require};
pub use drivers::{CloudDriver, ClusterDriver};
use origin::Origin;
pub use origin::read_text;
pub use rules::DEFAULT_NODE_MEM_SCALING;
use tables::{FileTable, HttpTable, LogTable};
pub use values::LONGEST_DURATION;

const DEFAULT_LISTEN: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 8989);

pub struct Config {
    /// `None` for the embedded defaults.
    pub file: Option<PathBuf>,
    pub settings: Settings,
    pub state_dir: PathBuf,
    pub http: HttpSettings,
    pub webhook_file: Option<NamedFile>,
    pub log: LogSettings,
    /// In place of the driver's own identity.
    pub cluster_id: Option<Name>,
    pub all_jobs_take_spot: bool,
    pub cluster: ClusterDriver,
    /// One for each of the settings' clouds.
    pub clouds: Vec<CloudDriver>,
    /// What is allowed but probably not meant, each with its place.
    pub warnings: Vec<String>,
}

pub struct HttpSettings {
    pub listen: Option<SocketAddr>,
    pub token_file: Option<NamedFile>,
    pub admin_token_file: Option<NamedFile>,
}

/// A file that only some commands read.
pub struct NamedFile {
    pub path: PathBuf,
    /// The file, line and key that name it.
    pub place: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogSettings {
    /// A valid tracing filter.
    pub level: String,
    pub format: LogFormat,
    pub file: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

impl Config {
    /// Reads `file`, or with `None` takes the embedded defaults. Either way, `NODETIDE__` variables override keys.
    pub fn load(file: Option<&Path>) -> Result<Self> {
        Self::from_origin(&Origin::read(file)?)
    }

    /// Reads `text` as a file called `label` in the current folder, with no overrides.
    pub fn parse(label: &str, text: &str) -> Result<Self> {
        Self::from_origin(&Origin::of_text(label, text, config::Map::new())?)
    }

    /// Reads no other key, so that a daemon can be reached while its config is half edited.
    pub fn state_dir_of(file: Option<&Path>) -> Result<PathBuf> {
        #[derive(Deserialize)]
        struct OnlyStateDir {
            state_dir: Option<PathBuf>,
        }
        let origin = Origin::read(file)?;
        origin
            .document()?
            .build(|table, document| origin.state_dir(document.read::<OnlyStateDir>("", table)?.state_dir.as_deref()))
    }

    /// Likewise reads only `[http]`.
    pub fn listen_address_of(file: &Path) -> Result<Option<SocketAddr>> {
        #[derive(Deserialize)]
        struct OnlyHttp {
            #[serde(default)]
            http: HttpTable,
        }
        let origin = Origin::read(Some(file))?;
        origin
            .document()?
            .build(|table, document| Ok(http(&document.read::<OnlyHttp>("", table)?.http, &origin, document).listen))
    }

    /// The real cloud called `name`, or the only one. Its sizes are not read, since its catalog may not exist yet.
    pub fn real_cloud_of(file: &Path, name: Option<&str>) -> Result<RealSettings> {
        let origin = Origin::read(Some(file))?;
        origin.document()?.build(|table, document| {
            let table: FileTable = document.read("", table)?;
            let is_named =
                |cloud: &toml::Table| name.is_none() || name == cloud.get("name").and_then(|own| own.as_str());
            let mut real = Vec::new();
            for (index, cloud) in table.cloud.into_iter().enumerate().filter(|(_, cloud)| is_named(cloud)) {
                let key = format!("cloud[{index}]");
                if let (_, CloudDriver::Real(settings)) = drivers::cloud(document, cloud, &key, &origin.folder)? {
                    clouds::validate(&settings, &key, &table.name, &[])?;
                    real.push(*settings);
                }
            }
            require(real.len() < 2, "cloud", "there are several real clouds: choose one with --cloud")?;
            let called = name.map(|name| format!(" called `{name}`")).unwrap_or_default();
            let none = format_args!("there is no ec2, gce, azure or openstack cloud{called}");
            real.pop().ok_or_else(|| Problem::new("cloud", none))
        })
    }

    fn from_origin(origin: &Origin) -> Result<Self> {
        origin.document()?.build(|table, document| Self::assemble(document.read("", table)?, origin, document))
    }

    fn assemble(table: FileTable, origin: &Origin, document: &Document<'_>) -> Result<Self, Problem> {
        let (cluster_table, cluster) = drivers::cluster(document, table.cluster, &origin.folder)?;
        let (cloud_tables, clouds) = drivers::clouds(document, table.cloud, &cluster, &origin.folder)?;
        let owner = rules::owner(table.name)?;
        let default_scaling = origin.machine.map_or_else(Scaling::default, |_| Machine::scaling());
        let mut rules = Rules {
            limits: rules::limits(&table.limits, origin.machine.map(Machine::limits))?,
            scaling: rules::scaling(&table.scaling, default_scaling)?,
            clouds: clouds::terms(&cloud_tables)?,
            sizes: clouds::sizes(
                &cloud_tables,
                &clouds,
                &cluster,
                origin,
                &owner,
                rules::node_mem_scaling(&table.scaling)?,
            )?,
            partitions: Vec::new(),
        };
        rules.clouds.iter_mut().zip(&clouds).for_each(|(terms, driver)| terms.zones = driver.zones());
        let sizes_by_cloud = rules.sizes.chunk_by(|a, b| a.cloud == b.cloud);
        let each_cloud = cloud_tables.iter().zip(&clouds).zip(sizes_by_cloud);
        let cloud_settings =
            each_cloud.map(|((table, driver), sizes)| clouds::settings(table, driver, sizes)).collect();
        let of_partitions = partitions::divide(&mut rules, &table.partition, &cluster)?;
        let mut spend = spend::read(table.limits.budget.as_ref(), &table.alerts)?;
        let names_zone = table.limits.budget.as_ref().is_some_and(|budget| budget.time_zone.is_some());
        accounts::add_budgets(&mut spend, names_zone, &table.account, &table.partition)?;
        let schedules = schedules::read(&table.schedule, &rules, &spend.calendar.time_zone)?;
        let of_schedules = schedules::doubts(&schedules, &rules);
        let http = http(&table.http, origin, document);
        let doubts = [
            rules::doubts(&rules),
            of_partitions,
            of_schedules,
            drivers::doubts(&cluster, &clouds),
            http_doubts(&http),
        ];
        Ok(Self {
            file: origin.file.clone(),
            settings: Settings {
                owner,
                rules,
                clouds: cloud_settings,
                polling: rules::polling(&table.polling),
                spend,
                dry_run: false,
                schedules,
            },
            state_dir: origin.state_dir(table.state_dir.as_deref())?,
            http,
            webhook_file: origin.named_file(document, "alerts.webhook_file", table.alerts.webhook_file.as_deref()),
            log: log(table.log, origin)?,
            cluster_id: cluster_table.id,
            all_jobs_take_spot: cluster_table.spot,
            cluster,
            clouds,
            warnings: doubts.iter().flatten().map(|doubt| document.describe(doubt)).collect(),
        })
    }
}

fn http(table: &HttpTable, origin: &Origin, document: &Document<'_>) -> HttpSettings {
    let named = |key, path: &Option<PathBuf>| origin.named_file(document, key, path.as_deref());
    HttpSettings {
        listen: table.listen.map_or(Some(DEFAULT_LISTEN), |listen| listen.0),
        token_file: named("http.token_file", &table.token_file),
        admin_token_file: named("http.admin_token_file", &table.admin_token_file),
    }
}

fn http_doubts(http: &HttpSettings) -> Vec<Problem> {
    let is_public = http.listen.is_some_and(|address| !address.ip().to_canonical().is_loopback());
    let is_shut = is_public && http.token_file.is_none() && http.admin_token_file.is_none();
    Vec::from_iter(is_shut.then(|| Problem::new("http.listen", "without a `token_file`, only the probes answer here")))
}

fn log(table: LogTable, origin: &Origin) -> Result<LogSettings, Problem> {
    let level = table.level.unwrap_or_else(|| "info".to_owned()).replace(' ', "");
    // To tracing a misspelt level is a module's name, and nothing would be logged.
    let is_directive = |part: &str| part.contains('=') || (!part.is_empty() && part.parse::<LevelFilter>().is_ok());
    require(
        level.split(',').all(is_directive) && EnvFilter::try_new(&level).is_ok(),
        "log.level",
        format_args!(
            r#"expected error, warn, info, debug, trace or a filter such as "warn,nodetide_actors=debug", found {level:?}"#
        ),
    )?;
    Ok(LogSettings { level, format: table.format, file: table.file.map(|file| origin.folder.join(file)) })
}
