//! The net under everything we do not model: jobs that leave unused the room that we counted on for them.
//!
//! Room on a busy or foreign node that goes unused is no longer counted, so its jobs get nodes of their own. If those
//! sit idle too, the plan says so, and the pool stops buying for them.

use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::{Job, Name, Resources, Time};

/// For how many stall timeouts unused room is not counted, unless it changes.
const SHUNNED_FOR: u32 = 120;

/// An open node on which a waiting job could start at once.
pub(crate) struct Offer<'a> {
    pub node: &'a Name,
    pub free: Resources,
    pub is_ours_and_idle: bool,
    pub job: &'a Job,
}

#[derive(Default)]
pub(crate) struct Stalls {
    offered: FxHashMap<Name, (Resources, Time)>,
    shunned: FxHashMap<Name, (Resources, Time)>,
}

impl Stalls {
    pub fn shuns(&self, node: &Name, free: Resources) -> bool {
        !self.shunned.is_empty() && self.shunned.get(node).is_some_and(|(shunned, _)| *shunned == free)
    }

    /// Takes in a pass's offers. Returns [`Plan::ignored`](crate::Plan::ignored), and when the next pass is due.
    pub fn review(&mut self, offers: &[Offer<'_>], now: Time, timeout: Duration) -> (Vec<(Name, Name)>, Time) {
        self.shunned.retain(|_, (_, until)| now < *until);
        let before = std::mem::take(&mut self.offered);
        let (mut ignored, mut due) = (Vec::new(), Time::NEVER);
        for offer in offers {
            let since = before.get(offer.node).filter(|(free, _)| *free == offer.free).map_or(now, |(_, since)| *since);
            due = due.min(since + timeout);
            if now < since + timeout {
                self.offered.insert(offer.node.clone(), (offer.free, since));
            } else if offer.is_ours_and_idle {
                ignored.push((offer.node.clone(), offer.job.id.clone()));
            } else {
                self.shunned.insert(offer.node.clone(), (offer.free, now + timeout.saturating_mul(SHUNNED_FOR)));
            }
        }
        (ignored, self.shunned.values().map(|(_, until)| *until).fold(due, Time::min))
    }
}
