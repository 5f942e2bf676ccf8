//! Deliberate breaks, on the daemon's side of the oracle, to show that the oracle would notice.

use std::sync::Arc;

use nodetide_pool::{CLUSTER_TAG, ClusterNode, DriverResult, Instance, OWNER_TAG, Settings};

use super::{HOUR, OWNER};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sabotage {
    OneNodeTooMany,
    OverlookJobs,
    OverlookFailedBoots,
    ClaimEveryInstance,
    ReadFailureAsEmpty,
    NeverDrainForAJob,
    OverlookDeadNodes,
    /// The storm takes every brake off, again and again.
    ForgetFailures,
    DoubleTheBudget,
    OneNodeTooManyInEachPartition,
    DoubleEachPartitionsPrice,
    DoubleEachPartitionsBudget,
}

impl Sabotage {
    pub fn settings(self, settings: &mut Settings) {
        let rules = &mut settings.rules;
        match self {
            Self::OneNodeTooMany => rules.limits.max_nodes += 1,
            Self::OverlookFailedBoots => rules.scaling.boot_timeout = HOUR * 1000,
            Self::NeverDrainForAJob => rules.scaling.blocked_timeout = HOUR * 1000,
            Self::OverlookDeadNodes => rules.scaling.down_timeout = HOUR * 1000,
            Self::DoubleTheBudget => {
                settings.spend.budget.iter_mut().for_each(|budget| budget.amount = budget.amount * 2)
            }
            Self::OneNodeTooManyInEachPartition => {
                rules.partitions.iter_mut().for_each(|own| own.limits.max_nodes += 1)
            }
            Self::DoubleEachPartitionsPrice => {
                rules.partitions.iter_mut().for_each(|own| own.limits.max_total_price = own.limits.max_total_price * 2)
            }
            Self::DoubleEachPartitionsBudget => {
                settings.spend.teams.iter_mut().for_each(|team| team.budget.amount = team.budget.amount * 2)
            }
            _ => {}
        }
    }

    pub fn instances(self, listing: DriverResult<Vec<Instance>>) -> DriverResult<Vec<Instance>> {
        let tags = || Arc::new([(OWNER_TAG.into(), OWNER.into()), (CLUSTER_TAG.into(), "production".into())].into());
        match self {
            Self::ClaimEveryInstance => {
                Ok(listing?.into_iter().map(|instance| Instance { tags: Some(tags()), ..instance }).collect())
            }
            Self::ReadFailureAsEmpty => Ok(listing.unwrap_or_default()),
            _ => listing,
        }
    }

    pub fn nodes(self, listing: &mut Arc<Vec<ClusterNode>>) {
        if self == Self::OverlookJobs {
            Arc::make_mut(listing).iter_mut().for_each(|node| node.jobs = 0);
        }
    }
}
