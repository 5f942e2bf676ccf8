//! The lines that slurm.conf needs for our sizes.
//!
//! Slurm refuses a job that none of its nodes could run, and an empty pool has none. So each size is declared as
//! placeholders, which never start.

use nodetide_planner::{Rules, Size};

use super::features::{self, ON_DEMAND_FEATURE, SPOT_FEATURE};

/// The most nodes that Slurm can know of.
const MOST_NODES: u64 = 65_533;

pub struct ConfOptions {
    /// Spot nodes get one of their own, with `-spot` after this name.
    pub partition: String,
    pub is_default: bool,
    /// The most nodes that one job may ask for.
    pub widest_job: u32,
    /// Room in `MaxNodeCount` for the nodes that are not ours.
    pub other_nodes: u32,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConfError {
    #[error("{0:?} cannot be a name or feature in slurm.conf: use only letters, digits and . _ - + = /")]
    BadName(String),
    #[error("Slurm would have to know {0} nodes, and can know {MOST_NODES}: lower --widest-job, or keep fewer sizes")]
    TooManyNodes(u64),
}

pub fn slurm_conf(rules: &Rules, options: &ConfOptions) -> Result<String, ConfError> {
    plain(&options.partition)?;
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
    let mut is_default = options.is_default;
    for (pool, suffix) in [(ON_DEMAND_FEATURE, ""), (SPOT_FEATURE, "-spot")] {
        if rules.sizes.iter().any(|size| features::pool_feature(size) == pool) {
            let default = if std::mem::take(&mut is_default) { " Default=YES" } else { "" };
            lines.push(format!("NodeSet={pool} Feature={pool}"));
            lines.push(format!("PartitionName={}{suffix} Nodes={pool}{default}", options.partition));
        }
    }
    Ok(format!(
        "# From `nodetide slurm-conf`. When the sizes or caps change, write it again and restart slurmctld.\n\
         MaxNodeCount={nodes}\n{}\n",
        lines.join("\n")
    ))
}

/// A wider job could never start, and is better refused when it is submitted.
fn most_at_once(rules: &Rules, size: &Size) -> u64 {
    let counts = [size.max_nodes, rules.clouds[size.cloud].max_nodes, Some(rules.limits.max_nodes)];
    counts.into_iter().flatten().map(u64::from).fold(rules.limits.max_total_price.buys(size.price), u64::min)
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

fn plain(name: &str) -> Result<(), ConfError> {
    let is_plain =
        !name.is_empty() && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-+=/".contains(letter));
    if is_plain { Ok(()) } else { Err(ConfError::BadName(name.to_owned())) }
}
