//! Which sizes are skipped for a while, because the cloud refused them or their nodes do not boot.

use std::collections::BTreeMap;
use std::time::Duration;

use nodetide_planner::{Bar, BarCause, FullZone, Name, Node, Rules, Time};

use crate::Settings;
use crate::backoff::Backoff;

const FIRST_BAR: Duration = Duration::from_secs(30);
const ZONE_BAR: Duration = Duration::from_mins(3);
/// Boots that must fail in a row before a size's breaker opens.
const BREAKER_THRESHOLD: u32 = 3;
/// The breaker stays open for one `boot_timeout`, then twice as long each time, up to this many.
const LONGEST_BREAK: u32 = 12;

/// A cloud and the name of one of its sizes: unlike a size's index, it survives a reload.
pub(crate) type SizeKey = (usize, Name);

pub(crate) struct Refused {
    pub cause: BarCause,
    pub message: String,
    pub backoff: Backoff,
}

#[derive(Default)]
struct Breaker {
    failed_boots: u32,
    /// When the newest node that did join was created. Failures of older ones say nothing new.
    last_good: Option<Time>,
    backoff: Backoff,
}

#[derive(Default)]
pub(crate) struct Availability {
    refused: BTreeMap<SizeKey, Refused>,
    breakers: BTreeMap<SizeKey, Breaker>,
    /// Until when a zone is taken to have no capacity for a size.
    full_zones: BTreeMap<(SizeKey, Name), Time>,
}

impl Availability {
    pub fn refuse(
        &mut self,
        size: SizeKey,
        cause: BarCause,
        message: &str,
        retry_after: Option<Duration>,
        now: Time,
        longest: Duration,
    ) {
        let mut backoff = self.refused.get(&size).map_or_else(Backoff::default, |earlier| earlier.backoff);
        // The other nodes of a refused batch are the same failure.
        if now >= backoff.until {
            backoff.fail(now, FIRST_BAR, longest);
            backoff.obey(now, retry_after);
        }
        self.refused.insert(size, Refused { cause, message: message.to_owned(), backoff });
    }

    /// Returns whether one of `zones` is left to try.
    pub fn fill_zone(&mut self, size: SizeKey, zone: Name, zones: &[Name], now: Time) -> bool {
        self.full_zones.retain(|_, until| now < *until);
        self.full_zones.insert((size.clone(), zone), now + ZONE_BAR);
        zones.iter().any(|zone| self.zone_full_until(&size, zone, now) == now)
    }

    /// `now` if it is not full.
    fn zone_full_until(&self, size: &SizeKey, zone: &Name, now: Time) -> Time {
        self.full_zones.get(&(size.clone(), zone.clone())).map_or(now, |&until| until.max(now))
    }

    pub fn full_zones(&self, settings: &Settings, now: Time) -> Vec<FullZone> {
        let full = self.full_zones.iter().filter(|(_, until)| now < **until);
        full.filter_map(|(((cloud, size), zone), &until)| {
            Some(FullZone {
                size: settings.find_size(*cloud, size)?,
                zone: settings.find_zone(*cloud, Some(zone))?,
                until,
            })
        })
        .collect()
    }

    /// A bar that another batch has raised meanwhile stays.
    pub fn accept(&mut self, size: &SizeKey, now: Time) {
        self.refused.retain(|key, refused| {
            now < refused.backoff.until || !(key == size || (key.0 == size.0 && refused.cause == BarCause::Auth))
        });
    }

    /// An instance has gone, so there is quota again.
    pub fn free_quota(&mut self, cloud: usize) {
        self.refused.retain(|key, refused| key.0 != cloud || refused.cause != BarCause::Quota);
    }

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

    pub fn refusals(&self, now: Time) -> impl Iterator<Item = (&SizeKey, &Refused)> {
        self.refused.iter().filter(move |(_, refused)| now < refused.backoff.until)
    }

    /// The bars in force, and when the first of them ends.
    pub fn bars(&self, rules: &Rules, nodes: &[Node], now: Time) -> (Vec<Bar>, Time) {
        let mut causes: BTreeMap<&SizeKey, BarCause> =
            self.refusals(now).map(|(key, refused)| (key, refused.cause)).collect();
        let mut next = self.refusals(now).map(|(_, refused)| refused.backoff.until).min().unwrap_or(Time::NEVER);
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
        let locked_out: Vec<usize> =
            causes.iter().filter(|(_, cause)| **cause == BarCause::Auth).map(|(key, _)| key.0).collect();
        let bars = rules.sizes.iter().enumerate().filter_map(|(index, size)| {
            let of_cloud = locked_out.contains(&size.cloud).then_some(BarCause::Auth);
            let cause = of_cloud.or_else(|| causes.get(&(size.cloud, size.name.clone())).copied())?;
            Some(Bar { size: index, cause })
        });
        (bars.collect(), next)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    #[test]
    fn the_refusals_of_one_batch_count_as_one() {
        let (mut availability, rules) = (Availability::default(), settings().rules);
        for _ in 0..5 {
            availability.refuse((0, "small".into()), BarCause::Capacity, "no", None, START, HOUR);
        }
        let barred = vec![Bar { size: 0, cause: BarCause::Capacity }];
        assert_eq!(availability.bars(&rules, &[], START), (barred, START + FIRST_BAR));
        assert_eq!(availability.bars(&rules, &[], START + FIRST_BAR).0, []);
    }
}
