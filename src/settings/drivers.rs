//! The keys that each driver adds to `[cluster]` or `[[cloud]]`.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nodetide_drivers::clouds::api::RealSettings;
use nodetide_drivers::clouds::azure::AzureSettings;
use nodetide_drivers::clouds::ec2::Ec2Settings;
use nodetide_drivers::clouds::gce::GceSettings;
use nodetide_drivers::clouds::openstack::OpenStackSettings;
use nodetide_drivers::clusters::kubernetes::KubernetesSettings;
use nodetide_drivers::clusters::slurm::SlurmSettings;
use nodetide_drivers::exec::ExecSettings;
use nodetide_local::{LocalCloudSettings, LocalQueueSettings};
use nodetide_planner::Name;
use nodetide_pool::user_data::Template;
use toml::Table;

use super::document::{Document, Problem, require};
use super::keys::Keys;
use super::real_cloud;
use super::tables::{CloudKind, CloudTable, ClusterKind, ClusterTable, ExecCloudTable, ExecTable};
use super::values::{CommandLine, Period, Span};

const MOST_CLOUDS: usize = 100;
const MAX_ZONES: usize = 100;
const DEFAULT_EXEC_TIMEOUT: Duration = Duration::from_secs(30);
const LEASE_DURATIONS: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_hours(1);

#[derive(Clone, PartialEq)]
pub enum ClusterDriver {
    Local(LocalQueueSettings),
    Slurm(SlurmSettings),
    Kubernetes(Box<KubernetesSettings>),
    Exec(ExecSettings),
}

#[derive(Clone)]
pub enum CloudDriver {
    Local(LocalCloudSettings),
    Exec { script: ExecSettings, user_data: Template, zones: Vec<Name> },
    Real(Box<RealSettings>),
}

impl ClusterDriver {
    /// As the config has it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Local(_) => "local",
            Self::Slurm(_) => "slurm",
            Self::Kubernetes(_) => "kubernetes",
            Self::Exec(_) => "exec",
        }
    }
}

impl CloudDriver {
    pub(super) fn zones(&self) -> Vec<Name> {
        match self {
            Self::Local(_) => Vec::new(),
            Self::Exec { zones, .. } => zones.clone(),
            Self::Real(real) => real.zones(),
        }
    }
}

pub fn cluster(document: &Document<'_>, table: Table, folder: &Path) -> Result<(ClusterTable, ClusterDriver), Problem> {
    let mut keys = Keys::new(document, "cluster", table);
    let table: ClusterTable = keys.take()?;
    keys.check::<Period>("timeout")?;
    keys.check::<Span>("keep_finished")?;
    let driver = match table.driver {
        ClusterKind::Local => ClusterDriver::Local(keys.finish()?),
        ClusterKind::Exec => ClusterDriver::Exec(exec(keys.finish()?, folder)),
        ClusterKind::Kubernetes => ClusterDriver::Kubernetes(kubernetes(keys.finish()?, table.spot, folder)?.into()),
        ClusterKind::Slurm => {
            let slurm: SlurmSettings = keys.finish()?;
            let by_partition =
                "Slurm's jobs opt in by partition: for all to do so, make the spot partition the default";
            require(!table.spot, "cluster.spot", by_partition)?;
            ClusterDriver::Slurm(slurm.within(folder))
        }
    };
    require(table.id.as_deref() != Some(""), "cluster.id", "must not be empty")?;
    Ok((table, driver))
}

fn kubernetes(settings: KubernetesSettings, all_take_spot: bool, folder: &Path) -> Result<KubernetesSettings, Problem> {
    require(LEASE_DURATIONS.contains(&settings.lease_duration), "cluster.lease_duration", "must be from 1s to 1h")?;
    settings.validate().map_err(|(key, why)| Problem::new(format!("cluster.{key}"), why))?;
    Ok(KubernetesSettings { kubeconfig: settings.kubeconfig.map(|file| folder.join(file)), all_take_spot, ..settings })
}

pub fn clouds(
    document: &Document<'_>,
    tables: Vec<Table>,
    cluster: &ClusterDriver,
    folder: &Path,
) -> Result<(Vec<CloudTable>, Vec<CloudDriver>), Problem> {
    require(!tables.is_empty(), "cloud", "at least one [[cloud]] is required")?;
    require(tables.len() <= MOST_CLOUDS, "cloud", format_args!("there may be at most {MOST_CLOUDS} clouds"))?;
    let clouds = tables.into_iter().enumerate().map(|(index, table)| {
        let key = format!("cloud[{index}]");
        let (table, driver) = cloud(document, table, &key, folder)?;
        can_join(&driver, cluster).map_err(|why| Problem::new(format!("{key}.driver"), why))?;
        Ok((table, driver))
    });
    clouds.collect()
}

pub fn cloud(
    document: &Document<'_>,
    mut table: Table,
    key: &str,
    folder: &Path,
) -> Result<(CloudTable, CloudDriver), Problem> {
    let of_sizes = real_cloud::take_size_keys(&mut table, key);
    let mut keys = Keys::new(document, key, table);
    let table: CloudTable = keys.take()?;
    if matches!(table.driver, CloudKind::Local | CloudKind::Exec) {
        real_cloud::refuse_size_keys(&of_sizes)?;
    }
    let user_data = || real_cloud::template(table.user_data.as_ref(), key, folder).map(Option::unwrap_or_default);
    let real = |settings| CloudDriver::Real(Box::new(settings));
    let driver = match table.driver {
        CloudKind::Local => {
            require(table.user_data.is_none(), format!("{key}.user_data"), "local nodes take no user data")?;
            keys.check::<CommandLine>("command")?;
            let mut local: LocalCloudSettings = keys.finish()?;
            if let Some(program) = local.command.first_mut() {
                *program = program_path(program, folder).display().to_string();
            }
            CloudDriver::Local(local)
        }
        CloudKind::Exec => {
            let ExecCloudTable { zones } = keys.take()?;
            check_zones(&zones, &format!("{key}.zones"))?;
            CloudDriver::Exec { user_data: user_data()?, script: exec(keys.finish()?, folder), zones }
        }
        CloudKind::Ec2 => real(real_cloud::read::<Ec2Settings>(document, keys, key, user_data()?, of_sizes, folder)?),
        CloudKind::Gce => real(real_cloud::read::<GceSettings>(document, keys, key, user_data()?, of_sizes, folder)?),
        CloudKind::Azure => {
            real(real_cloud::read::<AzureSettings>(document, keys, key, user_data()?, of_sizes, folder)?)
        }
        CloudKind::OpenStack => {
            real(real_cloud::read::<OpenStackSettings>(document, keys, key, user_data()?, of_sizes, folder)?)
        }
    };
    Ok((table, driver))
}

fn exec(ExecTable { command, timeout }: ExecTable, folder: &Path) -> ExecSettings {
    ExecSettings {
        program: program_path(&command.program, folder),
        arguments: command.arguments,
        folder: folder.to_owned(),
        timeout: timeout.map_or(DEFAULT_EXEC_TIMEOUT, |given| given.0),
    }
}

fn check_zones(zones: &[Name], key: &str) -> Result<(), Problem> {
    require(zones.len() <= MAX_ZONES, key, format_args!("there may be at most {MAX_ZONES} zones"))?;
    zones.iter().enumerate().try_for_each(|(index, zone)| {
        require(!zone.trim().is_empty(), key, "a zone's name must not be empty")?;
        require(!zones[..index].contains(zone), key, format_args!("`{zone}` is listed twice"))
    })
}

/// As in a shell, a name without a slash is left for `PATH`.
fn program_path(program: &str, folder: &Path) -> PathBuf {
    if program.contains('/') { folder.join(program).components().collect() } else { program.into() }
}

fn can_join(cloud: &CloudDriver, cluster: &ClusterDriver) -> Result<(), &'static str> {
    match (cloud, cluster) {
        (CloudDriver::Exec { .. } | CloudDriver::Real(_), ClusterDriver::Local(_)) => {
            Err(r#"the local cluster runs jobs only on this machine, so every cloud needs driver = "local""#)
        }
        (
            CloudDriver::Local(local),
            ClusterDriver::Slurm(_) | ClusterDriver::Kubernetes(_) | ClusterDriver::Exec(_),
        ) if local.command.is_empty() => {
            Err("a local cloud's nodes join only the local cluster, unless it has a `command` that joins another")
        }
        _ => Ok(()),
    }
}

/// A config may be checked, or replayed, on a machine that lacks its scripts.
pub fn doubts(cluster: &ClusterDriver, clouds: &[CloudDriver]) -> Vec<Problem> {
    let of_cluster = match cluster {
        ClusterDriver::Exec(script) => Some(("cluster".to_owned(), script)),
        _ => None,
    };
    let of_clouds = clouds.iter().enumerate().filter_map(|(index, cloud)| match cloud {
        CloudDriver::Exec { script, .. } => Some((format!("cloud[{index}]"), script)),
        CloudDriver::Local(_) | CloudDriver::Real(_) => None,
    });
    let scripts = of_cluster.into_iter().chain(of_clouds).filter(|(_, script)| script.program.is_absolute());
    let doubts = scripts.filter_map(|(key, ExecSettings { program, .. })| {
        let error = rustix::fs::access(program, rustix::fs::Access::EXEC_OK).err()?;
        Some(Problem::new(format!("{key}.command"), format_args!("cannot run {}: {error}", program.display())))
    });
    doubts.collect()
}
