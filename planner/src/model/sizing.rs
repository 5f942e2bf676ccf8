//! Chooses the size of one node: the one that does the most work over its life for its price and its slot.

use std::cell::LazyCell;

use super::forecast::{LEAST_SPREAD, spread};
use super::spot::Risk;
use super::{Forecast, Holdings, Scarcity, SpotOutlook};
use crate::learn::{History, JobClass, Runs};
use crate::market::{Market, Prices, ShapeId};
use crate::room::Room;
use crate::usage::Usage;
use crate::{Job, Site, Size, Time, Tuning};

/// Other shapes that are tried as company for the job that a node is bought for.
const MOST_COMPANY: usize = 16;

/// Waiting jobs of one shape that have no room.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Group {
    pub shape: ShapeId,
    pub prices: Prices,
    /// How many of them could share one node.
    pub count: u64,
    /// Their nodes must be bought there.
    pub site: Option<Site>,
    pub hours: f64,
    pub spread: f64,
}

#[derive(Clone, Copy)]
pub(crate) struct Sizer<'a> {
    pub market: &'a Market,
    pub history: &'a History,
    pub forecast: &'a Forecast,
    pub tuning: &'a Tuning,
    pub scarcity: Scarcity,
    pub spot: Option<&'a SpotOutlook<'a>>,
    /// If not, jobs of which nothing is known are taken to end together.
    pub doubts_unknown_jobs: bool,
    pub now: Time,
}

#[derive(Clone, Copy)]
pub(crate) struct Choice {
    pub size: usize,
    pub site: Site,
    /// The worth of the jobs that a node of it is expected to hold.
    pub work: f64,
}

/// A node, filled on trial with waiting jobs.
struct Trial<'a> {
    room_left: Room<'a>,
    worth: f64,
    /// Small jobs count for less than one.
    jobs: f64,
    /// The price of a node for each job.
    alone: f64,
}

impl Group {
    /// Whether some of them may join jobs that need a new node for `life` hours. They may not if they would keep it
    /// alive for longer at a cost above that of nodes of their own.
    pub fn may_join(&self, room: &Room<'_>, life: f64, market: &Market) -> bool {
        let shape = market.shape(self.shape);
        let is_at_site = |site: Site| {
            room.site.is_some_and(|own| own.cloud == site.cloud && (site.zone.is_none() || own.zone == site.zone))
        };
        let is_worth_it = |size: &Size| {
            let seats = self.count.min(room.slots(shape).into()) as f64;
            size.cost() * (self.hours - life) <= seats * self.prices.alone * self.hours
        };
        room.accepts(shape) && self.site.is_none_or(is_at_site) && (room.is_empty || room.size.is_none_or(is_worth_it))
    }
}

impl<'a> Sizer<'a> {
    /// `None` if no size fits.
    pub fn group(&self, job: &Job, shape: ShapeId, count: u64, site: Option<Site>) -> Option<Group> {
        self.group_of_class(&JobClass::of(job), shape, count, site)
    }

    pub fn group_of_class(&self, class: &JobClass, shape: ShapeId, count: u64, site: Option<Site>) -> Option<Group> {
        let variation = self.history.runs(class).and_then(Runs::variation);
        let (hours, spread) = match variation {
            None if !self.doubts_unknown_jobs => (self.tuning.unknown_hours, LEAST_SPREAD),
            _ => (
                self.history.expected_hours(class, self.now, self.tuning),
                variation.map_or(self.tuning.unknown_spread, |variation| spread(variation, self.tuning)),
            ),
        };
        Some(Group { shape, prices: self.market.prices(shape)?, count, site, hours, spread })
    }

    /// The best size for `nodes` nodes, each with a job of `lead` on it, among those that `usage` allows.
    pub fn choose<'g>(
        &self,
        lead: &Group,
        company: impl Iterator<Item = &'g Group> + Clone,
        nodes: u32,
        usage: &Usage<'_>,
        bought: &Holdings,
    ) -> Option<Choice> {
        let (shape, company) = (self.market.shape(lead.shape), company.take(MOST_COMPANY));
        let slot_price = self.scarcity.slot_price(usage.nodes().saturating_add(nodes - 1));
        // With nodes that cost this much, the money runs out before the slots do, so theirs cost nothing.
        let headroom_per_slot = usage.headroom().as_f64() / f64::from(usage.free_slots().max(1));
        let waiting = |group: &Group| group.prices.packed * group.count as f64;
        let expected: f64 = self.forecast.expected.iter().map(|flow| flow.prices.packed * flow.full_load).sum();
        let all_work = waiting(lead) + company.clone().map(waiting).sum::<f64>() + expected;
        let risk = Risk::of(self, lead, bought);
        let markup = risk.as_ref().map_or(1.0, Risk::markup) * (1.0 + 1e-9);
        let mut best: Option<(f64, Choice)> = None;
        for index in self.market.choices(lead.shape) {
            let size = self.market.size(index);
            let (with_evictions, calmest) = risk.as_ref().and_then(|risk| risk.quote(index)).unzip();
            let price = with_evictions.unwrap_or(size.cost());
            let cost = (price + slot_price).min(price.max(headroom_per_slot));
            let to_beat = best.map_or(0.0, |(value, ..)| value * cost * (1.0 + 1e-9));
            if all_work < to_beat || usage.allows(index).0 < nodes {
                continue;
            }
            let Some(site) = calmest.or_else(|| self.market.offer(index, shape, lead.site)) else { continue };
            let empty = Room::for_new(self.market, index, site, 0);
            let trial = self.fill(empty, lead, company.clone());
            let of_room_left = self.refill(size, &trial.room_left, lead);
            let of_whole = LazyCell::new(|| self.refill(size, &empty, lead));
            // As the first jobs end, the node lives on for the last of them, with room for later arrivals.
            let while_full = 1.0 / (1.0 + (1.0 - self.scarcity.pressure) * lead.spread * trial.jobs.ln());
            let work = while_full * (trial.worth + of_room_left)
                + if while_full < 1.0 { (1.0 - while_full) * *of_whole } else { 0.0 };
            let is_unfounded = || price > trial.alone * markup + slot_price * trial.jobs && *of_whole == 0.0;
            if best.is_none() || (work > to_beat && !is_unfounded()) {
                best = Some((work / cost, Choice { size: index, site, work }));
            }
        }
        best.map(|(_, choice)| choice)
    }

    fn fill<'g>(&self, mut room: Room<'a>, lead: &Group, company: impl Iterator<Item = &'g Group>) -> Trial<'a> {
        let (mut worth, mut jobs, mut alone) = (0.0, 0.0, 0.0);
        let mut seat = |group: &Group, room: &mut Room<'_>| {
            let shape = self.market.shape(group.shape);
            let seats = group.count.min(room.slots(shape).into()) as u32;
            room.take(shape, seats);
            worth += group.prices.packed * f64::from(seats);
            jobs += (group.prices.packed / lead.prices.packed).min(1.0) * f64::from(seats);
            alone += group.prices.alone * f64::from(seats);
        };
        seat(lead, &mut room);
        for group in company {
            if group.may_join(&room, lead.hours, self.market) {
                seat(group, &mut room);
            }
        }
        Trial { room_left: room, worth, jobs, alone }
    }

    /// The worth of the jobs that the expected flows would keep in `room`, on average over the life of its node.
    fn refill(&self, size: &Size, room: &Room<'_>, lead: &Group) -> f64 {
        let (pressure, life) = (self.scarcity.pressure, lead.hours * self.tuning.node_life);
        let (mut worth, mut rooms, mut stranded) = (0.0, 0.0, 0.0);
        for flow in &self.forecast.expected {
            let shape = self.market.shape(flow.shape);
            let mut load = flow.steady_load + pressure * (flow.full_load - flow.steady_load);
            if load <= 0.0 || !room.accepts(shape) {
                continue;
            }
            let slots_of_size = if shape.is_solitary() { 1.0 } else { f64::from(size.capacity.slots(shape.need)) };
            let mut each = flow.prices.packed;
            if flow.shape != lead.shape {
                // Few long jobs arrive while the node lives, and one that does not suit it keeps it alive at a loss.
                load *= (life / flow.holding_hours).min(1.0);
                let surcharge = size.cost() / slots_of_size / each - 1.0;
                each *= (1.0 - surcharge * flow.holding_hours / (flow.holding_hours + life)).max(0.0);
            }
            worth += load * each;
            rooms += load / f64::from(room.slots(shape));
            stranded += load * each * flow.spread * slots_of_size.ln();
        }
        if worth <= 0.0 {
            return 0.0;
        }
        let slack = 1.0 - pressure;
        let empty = slack * self.tuning.empty_nodes + pressure * self.tuning.empty_nodes_under_pressure;
        worth / (rooms + empty).max(1.0) / (1.0 + slack * stranded / worth)
    }
}
