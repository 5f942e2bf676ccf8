//! Features: those that our nodes carry in Slurm, and those made up so that the planner can match what Slurm matches.

use std::collections::BTreeSet;

pub use nodetide_planner::PARTITION_FEATURE;
use nodetide_planner::{Constraint, GPU_TYPE_FEATURE, INSTANCE_TYPE_FEATURE, Name, Size};

use super::constraint::any;

/// Each node of ours has one of these two in Slurm. Node sets sort them into partitions by it.
pub const ON_DEMAND_FEATURE: &str = "nodetide";
pub const SPOT_FEATURE: &str = "nodetide-spot";

/// Made up for nodes that are not ours: one that no size has, one for each partition and for each generic resource.
pub const UNMANAGED_FEATURE: &str = "unmanaged";
pub const GRES_FEATURE: &str = "gres=";

pub fn pool_feature(size: &Size) -> &'static str {
    if size.spot { SPOT_FEATURE } else { ON_DEMAND_FEATURE }
}

/// A node set selects by one feature, so each of the config's partitions has one for each kind of node.
pub fn node_set(partition: &str, is_spot: bool) -> Name {
    [ON_DEMAND_FEATURE, ".", partition, if is_spot { ".spot" } else { "" }].into_iter().collect()
}

/// The feature that puts a node of this size in its Slurm partition.
pub fn node_set_of(size: &Size) -> &str {
    let is_set = |feature: &&Name| feature.strip_prefix(ON_DEMAND_FEATURE).is_some_and(|rest| rest.starts_with('.'));
    size.partition.and_then(|_| size.features.iter().rfind(is_set)).map_or(pool_feature(size), Name::as_str)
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
    let (inside, outside): (Vec<usize>, Vec<usize>) = (0..sizes.len()).partition(|&index| chosen(index));
    // One size may be in several of the config's partitions, so its name alone does not tell.
    let split_sets: BTreeSet<&str> = outside.iter().map(|&index| node_set_of(&sizes[index])).collect();
    let (mut whole_sets, mut ours) = (BTreeSet::new(), Vec::new());
    for size in inside.iter().map(|&index| &sizes[index]) {
        let (by_name, set) = (Constraint::Has(prefixed(INSTANCE_TYPE_FEATURE, &size.name)), node_set_of(size));
        match size.partition {
            None => ours.push(by_name),
            Some(_) if split_sets.contains(set) => {
                ours.push(Constraint::All(vec![by_name, Constraint::Has(set.into())]))
            }
            Some(_) => ours.extend(whole_sets.insert(set).then(|| Constraint::Has(set.into()))),
        }
    }
    if outside.is_empty() {
        ours = vec![Constraint::Not(Box::new(Constraint::Has(UNMANAGED_FEATURE.into())))];
    }
    any(others.into_iter().map(Constraint::Has).chain(ours))
}
