//! What the clouds have refused lately, and so which sizes and zones are skipped for a while.
//!
//! A refusal bars no more than its scope. One that concerns a zone widens to the size when it repeats in other zones.
//! When size after size is refused, [`Calls`](crate::calls::Calls) asks the whole cloud less and less often.

use std::collections::BTreeMap;
use std::time::Duration;

use nodetide_planner::{Bar, BarCause, FullZone, Name, Rules, Size, Time};

use crate::backoff::Backoff;
use crate::{Refusal, RefusalKind, Scope, Settings};

const FIRST_BAR: Duration = Duration::from_secs(30);
const ZONE_BAR: Duration = Duration::from_mins(3);
/// Zones that must call a size invalid before the fault is taken to lie with the size.
const ZONES_TO_WIDEN: usize = 2;

/// A cloud and the name of one of its sizes: unlike a size's index, it survives a reload.
pub(crate) type SizeKey = (usize, Name);

pub(crate) struct Refused {
    pub cause: BarCause,
    pub message: String,
    pub backoff: Backoff,
    /// It was not asked for, but lies in the scope of another size's refusal.
    pub is_inferred: bool,
}

/// What was asked of a cloud.
pub(crate) struct Attempt {
    pub size: SizeKey,
    pub zone: Option<Name>,
    /// When the plan chose it.
    pub chosen: Time,
}

#[derive(Default)]
pub(crate) struct Refusals {
    sizes: BTreeMap<SizeKey, Refused>,
    zones: BTreeMap<SizeKey, BTreeMap<Name, Refused>>,
}

pub(crate) fn cause_of(refusal: &Refusal) -> BarCause {
    match refusal.kind {
        RefusalKind::Quota => BarCause::Quota,
        RefusalKind::Capacity | RefusalKind::Throttled => BarCause::Capacity,
        RefusalKind::Invalid => BarCause::Invalid,
        RefusalKind::Auth => BarCause::Auth,
    }
}

impl Refused {
    fn holds_at(&self, time: Time) -> bool {
        time < self.backoff.until
    }
}

impl Refusals {
    pub fn take(&mut self, attempt: &Attempt, refusal: &Refusal, settings: &Settings, now: Time) {
        let cause = cause_of(refusal);
        // The other nodes of a refused batch are the same failure.
        if self.sizes.get(&attempt.size).is_some_and(|it| it.holds_at(now) && it.cause == cause && !it.is_inferred) {
            return;
        }
        self.await_turns(attempt, now);
        if refusal.scope == Scope::Zone && self.bar_zone(attempt, refusal, settings, now) {
            return;
        }
        self.bar(attempt.size.clone(), cause, &refusal.message, refusal.retry_after, settings, now);
        let backoff = self.sizes[&attempt.size].backoff;
        for size in in_scope(&attempt.size, refusal, settings) {
            let key = (size.cloud, size.name.clone());
            if !self.sizes.get(&key).is_some_and(|it| it.holds_at(now)) {
                self.sizes.insert(key, Refused { cause, message: refusal.message.clone(), backoff, is_inferred: true });
            }
        }
    }

    /// A refusal can take longer than a bar lasts. So that cheap sizes and early zones are not tried again before the
    /// others have had their turn, the bars that sent us to this attempt last a little beyond its end.
    fn await_turns(&mut self, attempt: &Attempt, now: Time) {
        let turns = self.sizes.get(&attempt.size).map_or(0, |it| it.backoff.failures);
        let others = self.sizes.iter_mut().filter(|(key, it)| key.0 == attempt.size.0 && it.backoff.failures > turns);
        let zones = self.zones.get_mut(&attempt.size).into_iter().flat_map(BTreeMap::values_mut);
        for refused in others.map(|(_, it)| it).chain(zones).filter(|it| it.holds_at(attempt.chosen)) {
            refused.backoff.until = refused.backoff.until.max(now + FIRST_BAR.min(now - attempt.chosen));
        }
    }

    /// Returns whether another zone is worth trying.
    fn bar_zone(&mut self, attempt: &Attempt, refusal: &Refusal, settings: &Settings, now: Time) -> bool {
        let Some(zone) = attempt.zone.clone() else { return false };
        let (cause, barred) = (cause_of(refusal), self.zones.entry(attempt.size.clone()).or_default());
        let backoff = Backoff { until: now + ZONE_BAR, failures: 1 };
        barred.retain(|_, it| it.holds_at(now));
        barred.insert(zone, Refused { cause, message: refusal.message.clone(), backoff, is_inferred: false });
        let repeats =
            cause != BarCause::Capacity && barred.values().filter(|it| it.cause == cause).count() >= ZONES_TO_WIDEN;
        !repeats && settings.rules.clouds[attempt.size.0].zones.iter().any(|zone| !barred.contains_key(zone))
    }

    /// Skips one size, for twice as long each time.
    pub fn bar(
        &mut self,
        size: SizeKey,
        cause: BarCause,
        message: &str,
        retry_after: Option<Duration>,
        settings: &Settings,
        now: Time,
    ) {
        let mut backoff = self.sizes.get(&size).map_or_else(Backoff::default, |earlier| earlier.backoff);
        if now >= backoff.until {
            backoff.fail(now, FIRST_BAR, settings.polling.max_backoff);
        }
        backoff.obey(now, retry_after);
        self.sizes.insert(size, Refused { cause, message: message.to_owned(), backoff, is_inferred: false });
    }

    /// A bar that another batch has raised meanwhile stays.
    pub fn accept(&mut self, size: &SizeKey, now: Time) {
        let is_disproved = |key: &SizeKey, it: &Refused| key == size || (key.0 == size.0 && it.is_inferred);
        self.sizes.retain(|key, it| it.holds_at(now) || !is_disproved(key, it));
    }

    /// An instance has gone, so there is quota again.
    pub fn free_quota(&mut self, cloud: usize) {
        let is_freed = |key: &SizeKey, it: &Refused| key.0 == cloud && it.cause == BarCause::Quota;
        self.sizes.retain(|key, it| !is_freed(key, it));
        self.zones.iter_mut().for_each(|(key, zones)| zones.retain(|_, it| !is_freed(key, it)));
    }

    pub fn of_sizes(&self, now: Time) -> impl Iterator<Item = (&SizeKey, &Refused)> {
        self.sizes.iter().filter(move |(_, it)| it.holds_at(now))
    }

    fn of_zones(&self, now: Time) -> impl Iterator<Item = (&SizeKey, &Name, &Refused)> {
        let all = self.zones.iter().flat_map(|(size, zones)| zones.iter().map(move |(zone, it)| (size, zone, it)));
        all.filter(move |(.., it)| it.holds_at(now))
    }

    /// The bars in force, and when the first of them ends.
    pub fn bars(&self, rules: &Rules, now: Time) -> (Vec<Bar>, Time) {
        let causes: BTreeMap<&SizeKey, BarCause> =
            self.of_sizes(now).map(|(key, refused)| (key, refused.cause)).collect();
        let Some(next) = self.of_sizes(now).map(|(_, refused)| refused.backoff.until).min() else {
            return (Vec::new(), Time::NEVER);
        };
        let bar = |(index, size): (usize, &Size)| {
            Some(Bar { size: index, cause: *causes.get(&(size.cloud, size.name.clone()))? })
        };
        (rules.sizes.iter().enumerate().filter_map(bar).collect(), next)
    }

    pub fn full_zones(&self, settings: &Settings, now: Time) -> Vec<FullZone> {
        let full = self.of_zones(now).filter_map(|((cloud, size), zone, it)| {
            let (size, zone) = (settings.find_size(*cloud, size)?, settings.find_zone(*cloud, Some(zone))?);
            Some(FullZone { size, zone, until: it.backoff.until })
        });
        full.collect()
    }

    /// For people: each size that was itself refused, and for the other sizes each zone.
    pub fn to_report(&self, now: Time) -> impl Iterator<Item = (&SizeKey, Option<&Name>, &Refused)> {
        let sizes = self.of_sizes(now).filter(|(_, it)| !it.is_inferred).map(|(size, it)| (size, None, it));
        let zones =
            self.of_zones(now).filter(move |(size, ..)| !self.sizes.get(size).is_some_and(|it| it.holds_at(now)));
        sizes.chain(zones.map(|(size, zone, it)| (size, Some(zone), it)))
    }
}

/// The sizes that the cloud would refuse for the same reason. A quota may still have room for a smaller size.
fn in_scope<'a>((cloud, name): &SizeKey, refusal: &Refusal, settings: &'a Settings) -> Vec<&'a Size> {
    let Some(refused) = settings.find_size(*cloud, name).map(|size| &settings.rules.sizes[size]) else {
        return Vec::new();
    };
    let family = |size: &Size| settings.clouds[*cloud].sizes.get(&size.name).map(|it| &it.family);
    let is_in_market = |size: &Size| {
        size.spot == refused.spot
            && (refusal.kind != RefusalKind::Quota || size.capacity.cpus() >= refused.capacity.cpus())
    };
    let is_in_scope = |size: &&Size| match refusal.scope {
        Scope::Zone | Scope::Size => false,
        Scope::Family => is_in_market(size) && family(refused).is_some() && family(size) == family(refused),
        Scope::Market => is_in_market(size),
        Scope::Cloud => true,
    };
    settings.rules.sizes.iter().filter(|size| size.cloud == *cloud).filter(is_in_scope).collect()
}

#[cfg(test)]
mod tests {
    use nodetide_planner::Resources;

    use super::*;
    use crate::SizeSettings;
    use crate::fixtures::{self, MINUTE, SECOND, START};

    /// A name is a family and a number of CPUs, with `s` for spot.
    fn settings(zones: &[&str]) -> Settings {
        let mut settings = fixtures::settings();
        let size = |name: &str| {
            let capacity = Resources::new(name[1..2].parse().unwrap(), 1, 0);
            Size { name: name.into(), capacity, spot: name.ends_with('s'), ..Size::default() }
        };
        settings.rules.sizes = ["a2", "a4", "a8", "b8", "a8s"].map(size).into();
        let family =
            |size: &Size| (size.name.clone(), SizeSettings { family: size.name[..1].into(), version: "1".into() });
        settings.clouds[0].sizes = settings.rules.sizes.iter().map(family).collect();
        settings.rules.clouds[0].zones = zones.iter().map(|&zone| zone.into()).collect();
        settings
    }

    fn attempt(size: &str, zone: Option<&str>, chosen: Time) -> Attempt {
        Attempt { size: (0, size.into()), zone: zone.map(Name::from), chosen }
    }

    fn barred(refusals: &Refusals, now: Time) -> String {
        Vec::from_iter(refusals.of_sizes(now).map(|(size, _)| size.1.as_str())).join(" ")
    }

    #[test]
    fn a_refusal_bars_its_scope_and_is_reported_once() {
        for (kind, scope, expected) in [
            (RefusalKind::Invalid, Scope::Zone, ""),
            (RefusalKind::Invalid, Scope::Size, "a4"),
            (RefusalKind::Quota, Scope::Family, "a4 a8"),
            (RefusalKind::Quota, Scope::Market, "a4 a8 b8"),
            (RefusalKind::Invalid, Scope::Market, "a2 a4 a8 b8"),
            (RefusalKind::Auth, Scope::Cloud, "a2 a4 a8 a8s b8"),
        ] {
            let (mut refusals, refusal) = (Refusals::default(), Refusal { scope, ..Refusal::new(kind, "no") });
            refusals.take(&attempt("a4", Some("x"), START), &refusal, &settings(&["x", "y"]), START);
            assert_eq!(
                (barred(&refusals, START).as_str(), refusals.to_report(START).count()),
                (expected, 1),
                "{scope:?}"
            );
        }
    }

    #[test]
    fn the_refusals_of_one_batch_count_as_one() {
        let (mut refusals, refusal) = (Refusals::default(), Refusal::new(RefusalKind::Capacity, "no"));
        (0..5).for_each(|_| refusals.take(&attempt("a4", None, START), &refusal, &settings(&[]), START));
        assert_eq!([START, START + FIRST_BAR].map(|now| barred(&refusals, now)), ["a4", ""]);
    }

    #[test]
    fn an_unknown_fault_widens_at_its_second_zone_and_a_lack_of_capacity_at_the_last() {
        for (kind, expected) in [(RefusalKind::Invalid, ["", "a4", "a4"]), (RefusalKind::Capacity, ["", "", "a4"])] {
            let (mut refusals, settings) = (Refusals::default(), settings(&["x", "y", "z"]));
            let after = ["x", "y", "z"].map(|zone| {
                refusals.take(&attempt("a4", Some(zone), START), &Refusal::new(kind, "no"), &settings, START);
                barred(&refusals, START)
            });
            assert_eq!(after, expected);
        }
    }

    #[test]
    fn however_slow_the_refusals_every_size_and_zone_has_its_turn_before_any_has_a_second() {
        let (mut refusals, settings, mut now) = (Refusals::default(), settings(&["x", "y"]), START);
        let mut tried = Vec::new();
        while tried.len() < 8 {
            let is_open = |size: &&str| refusals.of_sizes(now).all(|(key, _)| key.1 != *size);
            let size = ["a2", "a4", "a8", "b8"].into_iter().find(is_open).unwrap();
            let is_free = |zone: &&str| refusals.of_zones(now).all(|(key, own, _)| key.1 != size || own != zone);
            let attempt = attempt(size, ["x", "y"].into_iter().find(is_free), now);
            now = now + 4 * MINUTE;
            refusals.take(&attempt, &Refusal::new(RefusalKind::Capacity, "no"), &settings, now);
            tried.push(format!("{size}{}", attempt.zone.unwrap()));
            now = now + SECOND;
        }
        assert_eq!(tried.join(" "), "a2x a2y a4x a4y a8x a8y b8x b8y");
    }
}
