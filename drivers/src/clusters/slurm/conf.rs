//! The lines that slurm.conf needs for our sizes.
//!
//! Slurm refuses a job that none of its nodes could run, and an empty pool has none. So each size is declared as
//! placeholders, which never start.

use nodetide_planner::{Money, Rules, Size};

use super::features;

/// The most nodes that Slurm can know of.
const MOST_NODES: u64 = 65_533;

pub struct ConfOptions {
    /// For a config without partitions. Spot nodes get one of their own, with `-spot` after this name.
    pub partition: String,
    pub is_default: bool,
    /// The most nodes that one job may ask for.
    pub widest_job: u32,
    /// Room in `MaxNodeCount` for the nodes that are not ours.
    pub other_nodes: u32,
    /// More of Slurm's settings for each partition, as `KEY=VALUE`.
    pub partition_settings: Vec<String>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConfError {
    #[error("{0:?} cannot be a name or feature in slurm.conf: use only letters, digits and . _ - + = /")]
    BadName(String),
    #[error("{0:?} is not a setting of a partition: write KEY=VALUE without spaces, such as DefMemPerCPU=1900")]
    BadSetting(String),
    #[error("Slurm would have to know {0} nodes, and can know {MOST_NODES}: lower --widest-job, or keep fewer sizes")]
    TooManyNodes(u64),
    #[error("two Slurm partitions would be named {0}, one of them for another's spot nodes: rename that [[partition]]")]
    NameTaken(String),
}

/// A Slurm partition of our nodes, which join it through a node set.
struct Partition<'a> {
    name: String,
    /// Its nodes have this feature, and its node set has this name.
    feature: &'a str,
    sizes: Vec<&'a Size>,
}

pub fn slurm_conf(rules: &Rules, options: &ConfOptions) -> Result<String, ConfError> {
    plain(&options.partition)?;
    options.partition_settings.iter().try_for_each(|text| setting(text))?;
    let mut lines = Vec::new();
    let mut nodes = u64::from(options.other_nodes) + u64::from(rules.limits.max_nodes);
    for (index, size) in rules.sizes.iter().enumerate() {
        let count = most_at_once(rules, size).min(options.widest_job.into()).max(1);
        nodes += count;
        lines.push(format!("NodeName=nodetide-future{index}-[1-{count}] State=FUTURE {}", hardware(size)?));
    }
    if nodes > MOST_NODES {
        return Err(ConfError::TooManyNodes(nodes));
    }
    let partitions = partitions(rules, options);
    for (index, partition) in partitions.iter().enumerate() {
        if partitions[..index].iter().any(|other| other.name == partition.name) {
            return Err(ConfError::NameTaken(partition.name.clone()));
        }
        lines.extend(partition.lines(rules, options, options.is_default && index == 0));
    }
    Ok(format!(
        "# From `nodetide slurm-conf`. When the sizes or caps change, write it again and restart slurmctld.\n\
         MaxNodeCount={nodes}\n{}\n",
        lines.join("\n")
    ))
}

fn partitions<'a>(rules: &'a Rules, options: &ConfOptions) -> Vec<Partition<'a>> {
    let mut partitions = Vec::new();
    for scope in rules.scopes() {
        let name = rules.partition_name(scope).map_or(options.partition.as_str(), |name| name.as_str());
        let own = rules.sizes.iter().filter(|size| size.partition == scope);
        let (spot, steady): (Vec<_>, Vec<_>) = own.partition(|size| size.spot);
        let spot_suffix = if scope.is_some() && steady.is_empty() { "" } else { "-spot" };
        for (sizes, suffix) in [(steady, ""), (spot, spot_suffix)].into_iter().filter(|(sizes, _)| !sizes.is_empty()) {
            partitions.push(Partition {
                name: format!("{name}{suffix}"),
                feature: features::node_set_of(sizes[0]),
                sizes,
            });
        }
    }
    partitions
}

impl Partition<'_> {
    /// The placeholders of several sizes add up to more nodes than the caps allow, so the partition says the limit.
    fn widest_job(&self, rules: &Rules, options: &ConfOptions) -> u64 {
        let cheapest = self.sizes.iter().map(|size| size.price).min().unwrap_or_default();
        let limits = [options.widest_job.into(), most_at_price(rules, self.sizes[0].partition, cheapest)];
        limits.into_iter().fold(self.sizes.iter().map(|size| most_at_once(rules, size)).sum(), u64::min).max(1)
    }

    fn lines(&self, rules: &Rules, options: &ConfOptions, is_default: bool) -> [String; 2] {
        let Self { name, feature, .. } = self;
        let mut words = vec![format!("PartitionName={name} Nodes={feature}")];
        let sets_max_nodes = options.partition_settings.iter().any(|text| text.to_lowercase().starts_with("maxnodes="));
        words.extend((!sets_max_nodes).then(|| format!("MaxNodes={}", self.widest_job(rules, options))));
        words.extend(is_default.then(|| "Default=YES".to_owned()));
        words.extend_from_slice(&options.partition_settings);
        [format!("NodeSet={feature} Feature={feature}"), words.join(" ")]
    }
}

/// A wider job could never start, and is better refused when it is submitted.
fn most_at_once(rules: &Rules, size: &Size) -> u64 {
    let counts = [size.max_nodes, rules.clouds[size.cloud].max_nodes];
    counts.into_iter().flatten().map(u64::from).fold(most_at_price(rules, size.partition, size.price), u64::min)
}

fn most_at_price(rules: &Rules, partition: Option<usize>, price: Money) -> u64 {
    let [of_pool, of_partition] = [None, partition].map(|scope| {
        let limits = rules.limits_of(scope);
        limits.max_total_price.buys(price).min(limits.max_nodes.into())
    });
    of_pool.min(of_partition)
}

/// As deploy/slurm/boot.sh registers it.
fn hardware(size: &Size) -> Result<String, ConfError> {
    let features = features::in_slurm(size);
    features.iter().try_for_each(|feature| plain(feature))?;
    let (cpus, capacity) = (size.capacity.cpus(), size.capacity);
    let gres = match (capacity.gpus, &size.gpu_type) {
        (0, _) => String::new(),
        (gpus, None) => format!(" Gres=gpu:{gpus}"),
        (gpus, Some(kind)) => format!(" Gres=gpu:{kind}:{gpus}"),
    };
    Ok(format!(
        "CPUs={cpus} Sockets=1 CoresPerSocket={cpus} ThreadsPerCore=1 RealMemory={} TmpDisk={}{gres} Feature={}",
        capacity.memory_mib,
        capacity.scratch_mib,
        features.join(",")
    ))
}

fn setting(text: &str) -> Result<(), ConfError> {
    let is_plain = |(key, value): (&str, &str)| plain(key).is_ok() && plain(&value.replace([',', ':'], "-")).is_ok();
    if text.split_once('=').is_some_and(is_plain) { Ok(()) } else { Err(ConfError::BadSetting(text.to_owned())) }
}

fn plain(name: &str) -> Result<(), ConfError> {
    let is_plain =
        !name.is_empty() && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-+=/".contains(letter));
    if is_plain { Ok(()) } else { Err(ConfError::BadName(name.to_owned())) }
}
