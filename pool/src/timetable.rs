//! Limits that change with the time: the config's schedules, and an operator's orders to keep nodes warm.

use std::ops::Range;
use std::time::Duration;

use jiff::civil::{Date, Time as TimeOfDay};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use nodetide_planner::{Limits, Money, Rules, Time, Warm};
use serde::{Deserialize, Serialize};

use crate::Settings;
use crate::state::State;

/// The journal's key for the orders.
pub(crate) const WARM_KEY: &str = "warm";
/// Nodes for a window are bought this many usual boots before it opens, and this much earlier still.
const LEAD_IN_BOOTS: f64 = 1.5;
const LEAD_MARGIN: Duration = Duration::from_secs(10);

/// Other limits at certain times.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schedule {
    /// `None` for the pool.
    pub partition: Option<usize>,
    /// From Monday: whether a window opens on that day.
    pub days: [bool; 7],
    pub from: TimeOfDay,
    /// On the next day, unless it is after `from`.
    pub until: TimeOfDay,
    pub time_zone: TimeZone,
    pub min_nodes: Option<u32>,
    pub max_nodes: Option<u32>,
    pub max_total_price: Option<Money>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WarmOrder {
    pub nodes: Warm,
    pub given: Time,
    pub until: Time,
}

#[derive(Default)]
pub(crate) struct Timetable {
    pub orders: Vec<WarmOrder>,
    /// As the config has them, for each scope that has a schedule.
    configured: Vec<(Option<usize>, Limits)>,
    /// Nodes are kept for the windows that open up to here. It never moves back, or they would be bought twice.
    horizon: Time,
    /// When a window next opens or closes: after the last review, and after the horizon.
    next_edges: [Time; 2],
}

impl Schedule {
    /// From the day before `now`, through a whole week after it.
    fn windows(&self, now: Time) -> Vec<Range<Time>> {
        let moment = Timestamp::from_millisecond(now.as_millis().cast_signed()).unwrap_or_default();
        let today = self.time_zone.to_datetime(moment).date();
        // A time that the clocks skip counts as that much later, and one that they repeat as the first.
        let at = |date: Date, time| {
            let moment = self.time_zone.to_timestamp(date.to_datetime(time));
            moment.map_or(Time::NEVER, |moment| Time::from_millis(moment.as_millisecond().try_into().unwrap_or(0)))
        };
        let overnight = i32::from(self.until <= self.from).days();
        let dates = (-1..=8i32).map(|days| today.saturating_add(days.days()));
        let dates = dates.filter(|date| self.days[date.weekday().to_monday_zero_offset() as usize]);
        dates.map(|date| at(date, self.from)..at(date.saturating_add(overnight), self.until)).collect()
    }
}

/// Where schedules overlap, the lowest cap and the highest minimum hold.
fn under<'a>(configured: Limits, open: impl Iterator<Item = &'a Schedule> + Clone) -> Limits {
    Limits {
        min_nodes: open.clone().filter_map(|own| own.min_nodes).max().unwrap_or(configured.min_nodes),
        max_nodes: open.clone().filter_map(|own| own.max_nodes).min().unwrap_or(configured.max_nodes),
        max_total_price: open.filter_map(|own| own.max_total_price).min().unwrap_or(configured.max_total_price),
    }
}

impl Settings {
    /// `rules`, with each limit as high as any schedule makes it.
    pub fn rules_at_most(&self) -> Rules {
        let mut rules = self.rules.clone();
        for schedule in &self.schedules {
            let so_far = rules.limits_of(schedule.partition);
            let own = under(so_far, std::iter::once(schedule));
            let highest = Limits {
                min_nodes: own.min_nodes.max(so_far.min_nodes),
                max_nodes: own.max_nodes.max(so_far.max_nodes),
                max_total_price: own.max_total_price.max(so_far.max_total_price),
            };
            rules.set_limits_of(schedule.partition, highest);
        }
        rules
    }

    /// `rules`, with the limits that the schedules give at `now`.
    pub fn rules_at(&self, now: Time) -> Rules {
        let (mut rules, mut timetable) = (self.rules.clone(), Timetable::default());
        timetable.reload(self);
        timetable.review(&self.schedules, &mut rules, now);
        rules
    }
}

impl Timetable {
    /// The time of day may have been set back since the orders were stored.
    pub fn restore(mut orders: Vec<WarmOrder>, settings: &Settings, now: Time) -> Self {
        for order in orders.iter_mut().filter(|order| order.given > now) {
            (order.given, order.until) = (now, now + (order.until - order.given));
        }
        let mut timetable = Self { orders, ..Self::default() };
        timetable.reload(settings);
        timetable
    }

    /// `settings` are as the config has them.
    pub fn reload(&mut self, settings: &Settings) {
        let scopes =
            settings.rules.scopes().filter(|&scope| settings.schedules.iter().any(|own| own.partition == scope));
        self.configured = scopes.map(|scope| (scope, settings.rules.limits_of(scope))).collect();
        self.next_edges = Default::default();
    }

    pub fn warm(&self) -> Vec<Warm> {
        self.orders.iter().map(|order| order.nodes.clone()).collect()
    }

    /// Caps change at a window's edge, while a minimum holds from when the horizon reaches it.
    fn review(&mut self, schedules: &[Schedule], rules: &mut Rules, now: Time) {
        self.next_edges = [Time::NEVER; 2];
        for &(scope, configured) in &self.configured {
            let own: Vec<_> =
                schedules.iter().filter(|own| own.partition == scope).map(|own| (own, own.windows(now))).collect();
            let at = |time: Time| {
                let open = own.iter().filter(move |(_, windows)| windows.iter().any(|window| window.contains(&time)));
                under(configured, open.map(|(schedule, _)| *schedule))
            };
            let mut limits = at(now);
            let edges = own.iter().flat_map(|(_, windows)| windows).flat_map(|window| [window.start, window.end]);
            for edge in edges.filter(|&edge| edge > now) {
                self.next_edges[0] = self.next_edges[0].min(edge);
                if edge <= self.horizon {
                    limits.min_nodes = limits.min_nodes.max(at(edge).min_nodes);
                } else {
                    self.next_edges[1] = self.next_edges[1].min(edge);
                }
            }
            rules.set_limits_of(scope, limits);
        }
    }
}

/// Puts the limits of this moment into the settings, and returns whether they may have changed.
pub(crate) fn follow(state: &mut State, boot_time: Option<Duration>) -> bool {
    let State { timetable, settings, recorder, now, .. } = state;
    if timetable.orders.extract_if(.., |order| order.until <= *now).count() > 0 {
        recorder.store(WARM_KEY, &timetable.orders);
    }
    let lead = boot_time.map_or(settings.rules.scaling.boot_timeout, |time| time.mul_f64(LEAD_IN_BOOTS)) + LEAD_MARGIN;
    timetable.horizon = timetable.horizon.max(*now + lead);
    let is_due = *now >= timetable.next_edges[0] || timetable.horizon >= timetable.next_edges[1];
    if is_due {
        timetable.review(&settings.schedules, &mut settings.rules, *now);
    }
    let [edge, ahead] = timetable.next_edges;
    let lead_in = (ahead < Time::NEVER).then(|| ahead - lead);
    let next = timetable.orders.iter().map(|order| order.until).chain(lead_in).fold(edge, Time::min);
    state.wake_at(next);
    is_due
}

/// How many nodes may be idle on purpose.
pub(crate) fn nodes_meant_to_idle(state: &State) -> usize {
    let warm = state.timetable.orders.iter().map(|order| order.nodes.count as usize);
    warm.sum::<usize>() + state.settings.rules.fewest_nodes() as usize
}

#[cfg(test)]
mod tests {
    use jiff::civil::time;

    use super::*;
    use crate::fixtures::settings;

    fn moment(text: &str) -> Time {
        Time::from_millis(text.parse::<Timestamp>().unwrap().as_millisecond() as u64)
    }

    fn in_berlin(days: [bool; 7], from: i8, until: i8, max_nodes: u32) -> Schedule {
        Schedule {
            partition: None,
            days,
            from: time(from, 0, 0, 0),
            until: time(until, 0, 0, 0),
            time_zone: TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap(),
            min_nodes: None,
            max_nodes: Some(max_nodes),
            max_total_price: None,
        }
    }

    #[test]
    fn a_night_from_saturday_follows_the_wall_clock_through_both_changes_of_daylight_saving() {
        let night = in_berlin([false, false, false, false, false, true, false], 22, 6, 1);
        let window = |on| night.windows(moment(on)).remove(0);
        assert_eq!(window("2027-03-28T01:00Z"), moment("2027-03-27T21:00Z")..moment("2027-03-28T04:00Z"));
        assert_eq!(window("2027-10-31T01:00Z"), moment("2027-10-30T20:00Z")..moment("2027-10-31T05:00Z"));
    }

    #[test]
    fn of_overlapping_schedules_the_lowest_cap_holds_and_outside_them_the_configs() {
        let mut settings = settings();
        settings.rules.limits.max_nodes = 5;
        settings.schedules = vec![in_berlin([true; 7], 12, 14, 2), in_berlin([true; 7], 8, 18, 9)];
        let hours = ["06:59", "07:00", "11:00", "13:00", "17:00"].map(|time| moment(&format!("2027-01-04T{time}Z")));
        assert_eq!(hours.map(|now| settings.rules_at(now).limits.max_nodes), [5, 9, 2, 9, 5]);
        assert_eq!(settings.rules_at_most().limits.max_nodes, 9);
    }
}
