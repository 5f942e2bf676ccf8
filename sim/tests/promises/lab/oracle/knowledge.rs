//! Not knowing is not emptiness: nothing is begun on stale listings, and no living instance is taken for gone.

use std::time::Duration;

use nodetide_planner::{Name, Rules, Time};

use super::{Call, Oracle, Promise};

/// The longest that a poller chooses to sleep, and what a slow listing may add to that.
const LONGEST_REST: Duration = Duration::from_secs(150);
const LEEWAY: Duration = Duration::from_secs(70);

impl Oracle {
    pub fn note_listing(&mut self, listing: Call, began: Time) {
        self.heard.insert(listing, began);
    }

    pub(super) fn check_knowledge(&mut self, call: Call, name: &Name) {
        let living = self.living(name);
        let cloud = living.as_ref().map(|node| Call::List(node.size.cloud));
        let needs = match call {
            Call::Create(cloud) => {
                let is_new = !std::mem::replace(&mut self.dossier(name).sight.was_sent, true);
                let has_no_minimum = |rules: &Rules| {
                    rules.limits.min_nodes == 0 && rules.partitions.iter().all(|own| own.limits.min_nodes == 0)
                };
                let is_for_a_job = is_new && self.configs[self.in_force..].iter().all(|own| has_no_minimum(&own.rules));
                [Some(Call::List(cloud)), Some(Call::Nodes), is_for_a_job.then_some(Call::Queue)]
            }
            Call::Drain => [cloud, Some(Call::Nodes), None],
            Call::Destroy(_) => [cloud, None, None],
            Call::Forget => {
                let breach = || format!("{name} was forgotten while it exists");
                return self.require(Promise::NotKnowingIsNotEmptiness, living.is_none(), breach);
            }
            _ => return,
        };
        for listing in needs.into_iter().flatten() {
            let breach = || format!("{call:?} names {name} while {listing:?} is stale");
            self.require(Promise::NotKnowingIsNotEmptiness, self.is_fresh(listing), breach);
        }
    }

    fn is_fresh(&self, listing: Call) -> bool {
        let polling = self.settings().polling;
        let rest =
            [polling.queue, polling.nodes, polling.cloud].into_iter().flatten().fold(LONGEST_REST, Duration::max);
        self.heard.get(&listing).is_some_and(|&began| self.clock.now() <= began + rest + polling.stale_after + LEEWAY)
    }
}
