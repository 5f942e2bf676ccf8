//! Keeps a job of the history in the partition where it ran, if the config has one of that name.

use std::sync::Arc;

use nodetide_planner::{Constraint, PARTITION_FEATURE, Shape, Size};
use rustc_hash::FxHashMap;

const UNKNOWN: &str = "names no partition of the config, so it may run in any";

/// By the names that `nodetide slurm-conf` gives them in Slurm, each with whether its nodes are spot.
pub struct Partitions(FxHashMap<String, (Option<Arc<Constraint>>, bool)>);

impl Partitions {
    pub fn of(sizes: &[Size]) -> Self {
        let mut partitions = FxHashMap::default();
        for size in sizes.iter().filter(|size| size.partition.is_some()) {
            for feature in &size.features {
                let Some(name) = feature.strip_prefix(PARTITION_FEATURE) else { continue };
                let only_there = || (Constraint::all_of([feature.clone()]), true);
                partitions.entry(name.to_owned()).or_insert_with(only_there).1 &= size.spot;
                if size.spot {
                    partitions.entry(format!("{name}-spot")).or_insert_with(only_there);
                }
            }
        }
        Self(partitions)
    }

    pub fn confine(&self, shape: Shape, partition: Option<&str>, assumed: &mut Vec<&'static str>) -> Shape {
        let Some((constraint, spot)) = partition.and_then(|name| self.0.get(name)).cloned() else {
            assumed.extend((!self.0.is_empty()).then_some(UNKNOWN));
            return shape;
        };
        Shape { constraint, spot, ..shape }
    }
}
