//! Parts of the pool that have sizes and limits of their own, and the nodes that are kept without work.

use std::fmt;
use std::hash::BuildHasher;
use std::time::Duration;

use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use crate::{Constraint, Limits, Name, Rules, Size, counted};

/// A node of a partition has this feature, followed by the partition's name.
pub const PARTITION_FEATURE: &str = "partition=";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Partition {
    pub name: Name,
    /// The pool's bind as well.
    pub limits: Limits,
    /// In place of the pool's.
    pub idle_timeout: Option<Duration>,
}

/// An operator wants at least so many such nodes, busy or not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Warm {
    pub count: u32,
    pub size: Option<Name>,
    pub partition: Option<Name>,
}

/// Partitions, hashed into bits, to rule out most nodes for a job without comparing names. Two may share a bit.
#[derive(Clone, Copy)]
pub(crate) struct PartitionFilter(u128);

impl PartitionFilter {
    pub fn of_features<'a>(features: impl Iterator<Item = &'a Name>) -> Self {
        features.filter_map(|feature| Self::of_feature(feature)).fold(Self(0), Self::with)
    }

    /// It overlaps the filter of every node that meets the constraint. `None` if a node of any partition might.
    pub fn of_constraint(constraint: &Constraint) -> Option<Self> {
        match constraint {
            Constraint::Has(feature) => Self::of_feature(feature),
            Constraint::Not(_) => None,
            Constraint::All(parts) => parts.iter().find_map(Self::of_constraint),
            Constraint::Any(parts) => {
                parts.iter().try_fold(Self(0), |all, part| Some(all.with(Self::of_constraint(part)?)))
            }
        }
    }

    fn of_feature(feature: &str) -> Option<Self> {
        Some(Self(1 << (FxBuildHasher.hash_one(feature.strip_prefix(PARTITION_FEATURE)?) % 128)))
    }

    pub fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

impl Partition {
    pub fn new(name: impl Into<Name>) -> Self {
        Self { name: name.into(), limits: Limits::UNCAPPED, idle_timeout: None }
    }

    pub fn feature(&self) -> Name {
        [PARTITION_FEATURE, &self.name].into_iter().collect()
    }
}

impl Warm {
    pub fn covers(&self, size: &Size, rules: &Rules) -> bool {
        self.size.as_ref().is_none_or(|name| *name == size.name)
            && (self.partition.is_none() || self.partition.as_ref() == rules.partition_name(size.partition))
    }
}

impl fmt::Display for Warm {
    /// `{:#}` leaves the count out.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if f.alternate() {
            f.write_str("warm nodes")?
        } else {
            f.write_str(&counted(self.count, "node"))?
        }
        self.size.iter().try_for_each(|size| write!(f, " of size {size}"))?;
        self.partition.iter().try_for_each(|partition| write!(f, " in partition {partition}"))
    }
}

impl Size {
    /// The two are one size of the config, perhaps in different partitions.
    pub fn is_copy_of(&self, other: &Self) -> bool {
        self.cloud == other.cloud && self.name == other.name
    }
}

impl Rules {
    /// Replaces each size by a copy for each partition that `has` it. The copies of one size are neighbours.
    pub fn divide(&mut self, partitions: Vec<Partition>, has: impl Fn(usize, &Size) -> bool) {
        if !partitions.is_empty() {
            let copy = |size: &Size, partition: usize| Size {
                partition: Some(partition),
                features: [&size.features[..], &[partitions[partition].feature()]].concat(),
                ..size.clone()
            };
            let pairs = self.sizes.iter().flat_map(|size| (0..partitions.len()).map(move |place| (size, place)));
            self.sizes =
                pairs.filter(|&(size, place)| has(place, size)).map(|(size, place)| copy(size, place)).collect();
        }
        self.partitions = partitions;
    }

    pub fn find_partition(&self, name: &str) -> Option<usize> {
        self.partitions.iter().position(|partition| partition.name == name)
    }

    pub fn partition_name(&self, partition: Option<usize>) -> Option<&Name> {
        Some(&self.partitions[partition?].name)
    }

    /// `None` is "auto".
    pub fn idle_timeout(&self, partition: Option<usize>) -> Option<Duration> {
        partition.and_then(|partition| self.partitions[partition].idle_timeout).or(self.scaling.idle_timeout)
    }

    /// Of a partition, or with `None` of the pool.
    pub fn limits_of(&self, partition: Option<usize>) -> Limits {
        partition.map_or(self.limits, |partition| self.partitions[partition].limits)
    }

    pub fn set_limits_of(&mut self, partition: Option<usize>, limits: Limits) {
        *partition.map_or(&mut self.limits, |partition| &mut self.partitions[partition].limits) = limits;
    }

    /// Each partition, and then `None` for the pool.
    pub fn scopes(&self) -> impl Iterator<Item = Option<usize>> + use<> {
        (0..self.partitions.len()).map(Some).chain([None])
    }

    /// How many nodes every `min_nodes` together keeps.
    pub fn fewest_nodes(&self) -> u32 {
        let of_partitions = self.partitions.iter().map(|partition| partition.limits.min_nodes);
        of_partitions.fold(0, u32::saturating_add).max(self.limits.min_nodes)
    }

    /// The place of a size's first copy, under which its `max_nodes` counts all of them.
    pub(crate) fn first_copy(&self, size: usize) -> usize {
        size - self.sizes[..size].iter().rev().take_while(|other| other.is_copy_of(&self.sizes[size])).count()
    }
}
