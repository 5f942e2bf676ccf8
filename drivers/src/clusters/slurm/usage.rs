//! Shares out limits, licences and array throttles: first to the jobs that run, then to those that wait, in turn.

use nodetide_planner::Name;
use rustc_hash::{FxHashMap, FxHashSet};

/// What one job takes of one limit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    /// Names the limit to people, and tells it from any other.
    pub limit: Name,
    pub most: u64,
    /// At least 1.
    pub amount: u64,
    /// Jobs draw on it together, rather than each on its own.
    pub is_pooled: bool,
    /// A node that running jobs share counts once.
    pub counts_nodes: bool,
}

impl Claim {
    pub fn pooled(limit: impl Into<Name>, most: u64, amount: u64) -> Self {
        Self { limit: limit.into(), most, amount, is_pooled: true, counts_nodes: false }
    }
}

#[derive(Default)]
pub struct LimitUsage {
    used: FxHashMap<Name, u64>,
    nodes_counted: FxHashSet<(Name, Name)>,
}

impl LimitUsage {
    pub fn count_running(&mut self, claims: &[Claim], on: &[Name]) {
        for claim in claims {
            let amount = if claim.counts_nodes {
                on.iter().filter(|&node| self.nodes_counted.insert((claim.limit.clone(), node.clone()))).count() as u64
            } else {
                claim.amount
            };
            self.draw(claim, amount);
        }
    }

    /// How many of `count` like jobs could start, or the limit that lets none.
    pub fn room<'a>(&self, claims: impl IntoIterator<Item = &'a Claim>, count: u32) -> Result<u32, &'a Claim> {
        claims.into_iter().try_fold(count, |count, claim| {
            let left = claim.most.saturating_sub(self.used.get(&claim.limit).copied().unwrap_or(0));
            match left / claim.amount {
                0 => Err(claim),
                room if claim.is_pooled => Ok(count.min(room.try_into().unwrap_or(u32::MAX))),
                _ => Ok(count),
            }
        })
    }

    pub fn grant<'a>(&mut self, claims: impl IntoIterator<Item = &'a Claim>, count: u32) {
        for claim in claims {
            self.draw(claim, claim.amount.saturating_mul(count.into()));
        }
    }

    fn draw(&mut self, claim: &Claim, amount: u64) {
        if claim.is_pooled {
            let used = self.used.entry(claim.limit.clone()).or_default();
            *used = used.saturating_add(amount);
        }
    }
}
