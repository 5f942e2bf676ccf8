//! Which sizes are skipped for a while, because their nodes do not boot or their cloud has refused them.

use std::collections::BTreeMap;
use std::time::Duration;

use nodetide_planner::{Bar, BarCause, Node, Rules, Time};

use crate::backoff::Backoff;
use crate::refusals::{Refusals, SizeKey};

const FIRST_BAR: Duration = Duration::from_secs(30);
/// Boots that must fail in a row before a size's breaker opens.
const BREAKER_THRESHOLD: u32 = 3;
/// The breaker stays open for one `boot_timeout`, then twice as long each time, up to this many.
const LONGEST_BREAK: u32 = 12;

#[derive(Default)]
struct Breaker {
    failed_boots: u32,
    /// When the newest node that did join was created. Failures of older ones say nothing new.
    last_good: Option<Time>,
    backoff: Backoff,
}

#[derive(Default)]
pub(crate) struct Availability {
    breakers: BTreeMap<SizeKey, Breaker>,
}

impl Availability {
    pub fn boot_succeeded(&mut self, size: SizeKey, created: Time) {
        let breaker = self.breakers.entry(size).or_default();
        *breaker = Breaker { last_good: breaker.last_good.max(Some(created)), ..Breaker::default() };
    }

    pub fn boot_failed(&mut self, size: SizeKey, created: Time, now: Time, boot_timeout: Duration) {
        let breaker = self.breakers.entry(size).or_default();
        if Some(created) > breaker.last_good {
            breaker.failed_boots += 1;
            if breaker.failed_boots >= BREAKER_THRESHOLD && now >= breaker.backoff.until {
                breaker.backoff.fail(
                    now,
                    boot_timeout.max(FIRST_BAR),
                    boot_timeout.max(FIRST_BAR).saturating_mul(LONGEST_BREAK),
                );
            }
        }
    }

    /// Sizes whose breaker has opened. Until a node of theirs joins, they are bought one at a time.
    pub fn on_probation(&self) -> impl Iterator<Item = &SizeKey> {
        self.breakers.iter().filter(|(_, breaker)| breaker.backoff.failures > 0).map(|(size, _)| size)
    }

    /// The bars in force, and when the first of them ends.
    pub fn bars(&self, refusals: &Refusals, rules: &Rules, nodes: &[Node], now: Time) -> (Vec<Bar>, Time) {
        let mut causes: BTreeMap<&SizeKey, BarCause> =
            refusals.of_sizes(now).map(|(key, refused)| (key, refused.cause)).collect();
        let mut next = refusals.of_sizes(now).map(|(_, refused)| refused.backoff.until).min().unwrap_or(Time::NEVER);
        for key in self.on_probation() {
            let until = self.breakers[key].backoff.until;
            let is_probe = |node: &Node| {
                node.is_on_its_way()
                    && node.cloud == key.0
                    && node.size.is_some_and(|size| rules.sizes[size].name == key.1)
            };
            if now < until || nodes.iter().any(is_probe) {
                causes.insert(key, BarCause::BootsFail);
                next = if now < until { next.min(until) } else { next };
            }
        }
        if causes.is_empty() {
            return (Vec::new(), next);
        }
        let bars = (rules.sizes.iter().enumerate()).filter_map(|(index, size)| {
            Some(Bar { size: index, cause: *causes.get(&(size.cloud, size.name.clone()))? })
        });
        (bars.collect(), next)
    }
}
