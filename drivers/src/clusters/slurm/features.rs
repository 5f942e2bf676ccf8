//! Features: those that our nodes carry in Slurm, and those made up so that the planner can match what Slurm matches.

use nodetide_planner::{Constraint, GPU_TYPE_FEATURE, INSTANCE_TYPE_FEATURE, Name, Size};

use super::constraint::any;

/// Each node of ours has one of these two in Slurm. Node sets sort them into partitions by it.
pub const ON_DEMAND_FEATURE: &str = "nodetide";
pub const SPOT_FEATURE: &str = "nodetide-spot";

/// Made up for nodes that are not ours: one that no size has, one for each partition and for each generic resource.
pub const UNMANAGED_FEATURE: &str = "unmanaged";
pub const PARTITION_FEATURE: &str = "partition=";
pub const GRES_FEATURE: &str = "gres=";

pub fn pool_feature(size: &Size) -> &'static str {
    if size.spot { SPOT_FEATURE } else { ON_DEMAND_FEATURE }
}

/// What deploy/slurm/boot.sh registers a node of this size with.
pub fn in_slurm(size: &Size) -> Vec<Name> {
    let gpu_type = size.gpu_type.as_deref().map(|kind| prefixed(GPU_TYPE_FEATURE, kind));
    let implied = [pool_feature(size).into(), prefixed(INSTANCE_TYPE_FEATURE, &size.name)];
    implied.into_iter().chain(gpu_type).chain(size.features.iter().cloned()).collect()
}

pub fn prefixed(prefix: &str, name: &str) -> Name {
    [prefix, name].into_iter().collect()
}

/// Met by the sizes that are `chosen`, and by the nodes that are not ours and have one of `others`.
pub fn sizes_or_others(sizes: &[Size], chosen: impl Fn(usize) -> bool, others: Vec<Name>) -> Constraint {
    let named = (0..sizes.len()).filter(|&index| chosen(index));
    let mut ours: Vec<_> =
        named.map(|index| Constraint::Has(prefixed(INSTANCE_TYPE_FEATURE, &sizes[index].name))).collect();
    if ours.len() == sizes.len() {
        ours = vec![Constraint::Not(Box::new(Constraint::Has(UNMANAGED_FEATURE.into())))];
    }
    any(others.into_iter().map(Constraint::Has).chain(ours))
}
