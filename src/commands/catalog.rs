use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use nodetide_drivers::clouds::api::{Architecture, CatalogEntry, Gibibytes, LOCAL_DISK_FEATURE, Launch};
use nodetide_planner::{Money, Name, Resources, Size, counted};

use crate::service;
use crate::settings::Config;

const HEADER: [&str; 10] =
    ["name", "cpus", "memory_mib", "gpus", "price", "gpu_type", "scratch_mib", "features", "spot", "instance_type"];
/// Clouds take a maximum price to five decimals.
const PRICE_STEP_BILLIONTHS: u64 = 10_000;
/// EC2 takes none of 0.001 or less.
const LEAST_SPOT_MAXIMUM: Money = Money::from_billionths(2_000_000);

#[derive(clap::Args)]
pub struct Args {
    /// The config that says how to reach the cloud; its catalog need not exist yet
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// Which of its clouds, if it has several
    #[arg(long, value_name = "NAME")]
    cloud: Option<String>,
    /// Only these families, such as m7i,c7i; a final * stands for any ending
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    family: Vec<String>,
    /// The architecture of the cloud's image
    #[arg(long, value_enum, ignore_case = true, default_value = "x86_64")]
    arch: Arch,
    /// Only sizes with GPUs (any), without (none), or with this type, such as a100
    #[arg(long, value_name = "any|none|TYPE")]
    gpu: Option<String>,
    /// Also sizes whose CPUs slow down under steady load
    #[arg(long)]
    burstable: bool,
    /// Also a size NAME-spot for each that is sold as spot
    #[arg(long)]
    spot: bool,
    /// How far above today's spot price the maximum lies; it is never above the on-demand price
    #[arg(long, value_name = "PERCENT", default_value_t = 50, requires = "spot")]
    spot_margin: u16,
    /// Give each size this much scratch: its own disks if they hold that, or else an attached one
    #[arg(long, value_name = "SIZE")]
    scratch: Option<Gibibytes>,
    /// A feature for every size, such as kubernetes.io/arch=arm64; may be repeated
    #[arg(long, value_name = "WORD", value_parser = feature)]
    feature: Vec<Name>,
    /// For a cloud that publishes no prices: what a CPU costs an hour
    #[arg(long, value_name = "PRICE")]
    cpu_price: Option<Money>,
    /// Likewise, a GiB of memory
    #[arg(long, value_name = "PRICE", requires = "cpu_price")]
    memory_price: Option<Money>,
    /// Likewise, a GPU
    #[arg(long, value_name = "PRICE", requires = "cpu_price")]
    gpu_price: Option<Money>,
    /// Replace this file, and only once all is fetched; without it, print
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Arch {
    #[value(name = "x86_64", aliases = ["amd64", "x64", "x86-64"])]
    X86_64,
    #[value(alias = "aarch64")]
    Arm64,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let cloud = Config::real_cloud_of(&args.config, args.cloud.as_deref())?;
    let entries = service::block_on(async { Ok(cloud.connect()?.catalog(args.spot).await?) })?;
    let sizes = args.sizes(entries, &cloud.launch)?;
    let text = to_csv(&sizes)?;
    let Some(path) = &args.output else { return Ok(io::stdout().write_all(&text).map(|()| ExitCode::SUCCESS)?) };
    let beside = path.with_added_extension("new");
    let written = std::fs::write(&beside, text).and_then(|()| std::fs::rename(&beside, path));
    written.with_context(|| format!("cannot write {}", path.display()))?;
    eprintln!("wrote {} to {}", counted(sizes.len(), "size"), path.display());
    Ok(ExitCode::SUCCESS)
}

impl Args {
    /// Their memory is nominal.
    fn sizes(&self, mut entries: Vec<CatalogEntry>, launch: &Launch) -> Result<Vec<Size>> {
        for family in &self.family {
            ensure!(entries.iter().any(|entry| is_of(entry, family)), "the cloud sells no family `{family}` here");
        }
        let sold = entries.len();
        entries.retain(|entry| self.wants(entry));
        let mut misfits: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for entry in entries.extract_if(.., |entry| entry.misfit.is_some()) {
            misfits.entry(entry.misfit.unwrap_or_default()).or_default().push(entry.instance_type);
        }
        for (why, names) in &misfits {
            eprintln!("warning: left out {}, such as {:?}: {why}", counted(names.len(), "size"), names[0]);
        }
        ensure!(
            !entries.is_empty() || misfits.is_empty(),
            "no size that passes the filters can launch as the config says"
        );
        let hint = "see --arch, --burstable, --family and --gpu";
        ensure!(!entries.is_empty(), "of {}, none passes the filters: {hint}", counted(sold, "size"));
        entries.sort_by_key(|entry| (entry.family.clone(), entry.cpus, entry.memory_mib, entry.instance_type.clone()));
        let mut sizes = Vec::new();
        for entry in &entries {
            let size = self.size(entry)?;
            let spot = self.spot_price(entry, size.price).map(|price| {
                let name = format!("{}-spot", size.name).into();
                Size {
                    name,
                    instance_type: Some(entry.instance_type.as_str().into()),
                    price,
                    spot: true,
                    ..size.clone()
                }
            });
            let with_extras = |size: Size| Size { price: rounded_up(size.price + launch.spec(&size).extras()), ..size };
            sizes.extend([size].into_iter().chain(spot).map(with_extras));
        }
        Ok(sizes)
    }

    fn wants(&self, entry: &CatalogEntry) -> bool {
        let architecture = match self.arch {
            Arch::X86_64 => Architecture::X86_64,
            Arch::Arm64 => Architecture::Arm64,
        };
        let has_gpu = match self.gpu.as_deref().map(str::to_lowercase).as_deref() {
            None => true,
            Some("any") => entry.gpus > 0,
            Some("none") => entry.gpus == 0,
            kind => entry.gpu_type.as_deref() == kind,
        };
        let is_of_family = self.family.is_empty() || self.family.iter().any(|family| is_of(entry, family));
        entry.architecture == architecture && has_gpu && is_of_family && (self.burstable || !entry.burstable)
    }

    fn size(&self, entry: &CatalogEntry) -> Result<Size> {
        let by_parts = self.cpu_price.map(|cpu_price| {
            let memory = self.memory_price.unwrap_or_default() * entry.memory_mib;
            let memory = Money::from_billionths(memory.billionths().div_ceil(1024));
            cpu_price * entry.cpus + memory + self.gpu_price.unwrap_or_default() * entry.gpus
        });
        let no_price =
            || format!("the cloud gives no price for {}: give --cpu-price, which may be 0", entry.instance_type);
        let wanted_mib = self.scratch.map_or(0, |scratch| scratch.0.saturating_mul(1024));
        let is_local = (1..=entry.local_disk_mib).contains(&wanted_mib);
        let scratch_mib = if is_local { entry.local_disk_mib } else { wanted_mib };
        // A site's flavors may be called anything, but a size's name goes into user data and spreadsheets.
        let name = plain(&entry.instance_type);
        Ok(Size {
            instance_type: (name != entry.instance_type).then(|| entry.instance_type.as_str().into()),
            name: name.into(),
            capacity: Resources { scratch_mib, ..Resources::new(entry.cpus, entry.memory_mib, entry.gpus) },
            price: entry.price.or(by_parts).with_context(no_price)?,
            features: self.feature.iter().cloned().chain(is_local.then(|| LOCAL_DISK_FEATURE.into())).collect(),
            gpu_type: entry.gpu_type.as_deref().map(|kind| plain(kind).into()),
            ..Size::default()
        })
    }

    fn spot_price(&self, entry: &CatalogEntry, on_demand: Money) -> Option<Money> {
        let today = entry.spot_price.filter(|_| self.spot)?;
        let maximum = Money::from_billionths((today * (100 + u32::from(self.spot_margin))).billionths() / 100);
        Some(if entry.takes_spot_maximum { maximum.max(LEAST_SPOT_MAXIMUM).min(on_demand) } else { on_demand })
    }
}

fn is_of(entry: &CatalogEntry, family: &str) -> bool {
    let (own, wanted) = (entry.family.to_lowercase(), family.trim().to_lowercase());
    wanted.strip_suffix('*').map_or(own == wanted, |start| own.starts_with(start))
}

fn feature(word: &str) -> Result<Name, &'static str> {
    let is_word = word.starts_with(|c: char| c.is_ascii_alphanumeric())
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "._-=/".contains(c));
    is_word.then(|| word.into()).ok_or("expected a letter or digit, and then also . _ - = /")
}

fn plain(name: &str) -> String {
    let is_odd = |c: char| !c.is_ascii_alphanumeric() && !"._".contains(c);
    name.split(is_odd).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
}

fn rounded_up(price: Money) -> Money {
    Money::from_billionths(price.billionths().checked_next_multiple_of(PRICE_STEP_BILLIONTHS).unwrap_or(u64::MAX))
}

fn to_csv(sizes: &[Size]) -> Result<Vec<u8>> {
    let mut file = csv::Writer::from_writer(Vec::new());
    file.write_record(HEADER)?;
    for Size { name, instance_type, capacity, price, features, gpu_type, spot, .. } in sizes {
        let is_formula = |kind: &str| kind.starts_with(['=', '+', '-', '@']) || kind.contains(char::is_control);
        if let Some(odd) = instance_type.as_deref().filter(|kind| is_formula(kind) || name.is_empty()) {
            eprintln!("warning: left out {odd:?}, whose name would not stay text in a spreadsheet");
            continue;
        }
        let needs = (name, capacity.cpus(), capacity.memory_mib, capacity.gpus, price.to_string());
        file.serialize((needs, gpu_type, capacity.scratch_mib, features.join(" "), spot, instance_type))?;
    }
    Ok(file.into_inner()?)
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::commands::Command;

    fn catalog(options: &str, entries: &[CatalogEntry]) -> Result<String> {
        let line = format!("nodetide catalog --config c {options}");
        let Command::Catalog(args) = Command::try_parse_from(line.split_whitespace())? else { unreachable!() };
        let launch =
            Launch::new(serde_json::from_str("{}")?, Default::default(), Default::default(), Default::default());
        let text = String::from_utf8(to_csv(&args.sizes(entries.to_vec(), &launch)?)?)?;
        Ok(text.split_once('\n').unwrap().1.to_owned())
    }

    fn entry(name: &str) -> CatalogEntry {
        CatalogEntry { instance_type: name.into(), cpus: 2, memory_mib: 1536, gpus: 1, ..CatalogEntry::default() }
    }

    #[test]
    fn flavors_are_priced_by_their_parts_and_their_names_stay_text() {
        let entries = [entry("big, fast (new)"), entry("=1+1")];
        assert!(catalog("", &entries).unwrap_err().to_string().contains("--cpu-price"));
        let rows = catalog("--cpu-price 0.01 --memory-price 0.002 --gpu-price 1 --feature a/b=c", &entries).unwrap();
        assert_eq!(rows, "big-fast-new,2,1536,1,1.023,,0,a/b=c,false,\"big, fast (new)\"\n");
    }

    #[test]
    fn spot_counts_at_the_most_that_it_can_cost() {
        for (today, takes_spot_maximum, counted) in
            [("0.1", true, "0.15"), ("0.9", true, "1.00"), ("0.1", false, "1.00")]
        {
            let entry = CatalogEntry {
                price: "1".parse().ok(),
                spot_price: today.parse().ok(),
                takes_spot_maximum,
                ..entry("a")
            };
            assert!(catalog("--spot", &[entry]).unwrap().ends_with(&format!("a-spot,2,1536,1,{counted},,0,,true,a\n")));
        }
    }
}
