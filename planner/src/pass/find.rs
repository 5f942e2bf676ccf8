//! Looks for the rooms that one copy of a job would get, without taking them.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;

use super::Context;
use super::seating::{Seating, Use};
use crate::market::Fit;
use crate::room::Readiness;
use crate::usage::{Limit, Usage};
use crate::{Host, Money, Site};

#[derive(Clone, Default)]
pub(super) struct Found {
    /// Each with the row that it is for.
    pub rooms: Vec<(u32, usize)>,
    pub unmet: Unmet,
}

/// The nodes that one copy of a job still needs.
#[derive(Clone, Default)]
pub(super) struct Unmet {
    /// Rows, each with a number of nodes.
    pub rows: Vec<(u32, u32)>,
    /// They must all be bought there.
    pub site: Option<Site>,
}

impl Unmet {
    pub fn on_sale<'a>(&self, cx: &Context<'a>, row: u32) -> impl Iterator<Item = &'a Fit> + use<'a> {
        cx.market.on_sale(cx.demand.shape(row), self.site)
    }

    /// Adds the cheapest such nodes to `usage`.
    pub fn buy(&self, cx: &Context<'_>, usage: &mut Usage<'_>) -> Result<(), Limit> {
        self.rows.iter().try_for_each(|&(row, nodes)| usage.buy_any(self.on_sale(cx, row).map(|fit| fit.size), nodes))
    }

    /// What stops them from being added to `usage`.
    pub fn first_limit(&self, cx: &Context<'_>, usage: &Usage<'_>) -> Option<Limit> {
        // The cheapest size settles it for most jobs, which spares them a copy of `usage`.
        if let &[(row, nodes)] = &self.rows[..]
            && let Some((allowed, limit)) = self.on_sale(cx, row).next().map(|fit| usage.allows(fit.size))
            && (allowed >= nodes || limit.is_pool_wide())
        {
            return (allowed < nodes).then_some(limit);
        }
        self.buy(cx, &mut usage.clone()).err()
    }
}

pub(super) struct Search<'a, 'p> {
    pub cx: &'p Context<'a>,
    pub seating: &'p mut Seating<'a>,
    pub usage: &'p Usage<'a>,
    /// Where the pool has nodes, once a wide job has asked.
    pub sites: &'p OnceCell<BTreeSet<Site>>,
    pub rows: &'p Range<u32>,
    /// Copies of this job and of later ones like it.
    pub waiting: u64,
}

impl Search<'_, '_> {
    pub fn find(&mut self, found: &mut Found) {
        self.find_at(None, found);
        let clouds = &self.cx.rules.clouds;
        if self.cx.demand.is_wide(self.rows) && (clouds.len() > 1 || clouds.iter().any(|cloud| cloud.zones.len() > 1)) {
            let is_open = |&(_, room): &(u32, usize)| self.seating.rooms.get(room).readiness == Readiness::Open;
            if !(found.rooms.iter().all(is_open) && found.unmet.rows.is_empty()) {
                *found = self.find_at_one_site();
            }
        }
    }

    fn find_at(&mut self, site: Option<Site>, found: &mut Found) {
        found.rooms.clear();
        found.unmet.rows.clear();
        found.unmet.site = site;
        for row in self.rows.clone() {
            let (shape, of_other_rows) = (self.cx.shape(row), found.rooms.len());
            let mut lacking = shape.nodes;
            let mut next = self.seating.rooms.first(self.cx.demand.shape(row), shape, site);
            while let Some(room) = next {
                let is_taken = found.rooms[..of_other_rows].iter().any(|&(_, taken)| taken == room);
                if !is_taken && self.may_use(row, room) {
                    found.rooms.push((row, room));
                    lacking -= 1;
                }
                next = if lacking > 0 { self.seating.rooms.search(room + 1, shape, site) } else { None };
            }
            if lacking > 0 && of_other_rows > 0 {
                lacking = self.take_over(row, lacking, site, &mut found.rooms);
            }
            if lacking > 0 {
                found.unmet.rows.push((row, lacking));
            }
        }
    }

    /// An earlier part of the job may have taken the only room that suits this one, such as a GPU node that was up first.
    /// It moves if it can. Returns how many nodes are still lacking.
    fn take_over(&mut self, row: u32, mut lacking: u32, site: Option<Site>, rooms: &mut Vec<(u32, usize)>) -> u32 {
        let (cx, mut immovable) = (self.cx, vec![self.cx.demand.shape(row)]);
        for place in 0..rooms.len() {
            let ((holder, room), shape) = (rooms[place], cx.demand.shape(rooms[place].0));
            if lacking == 0 || immovable.contains(&shape) || !self.seating.rooms.get(room).accepts(cx.shape(row)) {
                continue;
            }
            let mut next = self.seating.rooms.first(shape, cx.shape(holder), site);
            while let Some(other) =
                next.filter(|&other| rooms.iter().any(|&(_, taken)| taken == other) || !self.may_use(holder, other))
            {
                next = self.seating.rooms.search(other + 1, cx.shape(holder), site);
            }
            let Some(other) = next else {
                immovable.push(shape);
                continue;
            };
            rooms[place].1 = other;
            rooms.push((row, room));
            lacking -= 1;
        }
        lacking
    }

    /// A guarded node is refused only to a job that could have a node of its own for less.
    fn may_use(&self, row: u32, room: usize) -> bool {
        let (cx, room) = (self.cx, self.seating.rooms.get(room));
        let Host::Ours(index) = room.host else { return true };
        if self.seating.uses[index as usize] != Use::Guarded {
            return true;
        }
        let (node, shape) = (&cx.world.nodes[index as usize], cx.demand.shape(row));
        let cheapest = cx.market.on_sale(shape, None).next();
        cheapest.is_none_or(|fit| fit.price >= node.price || cx.market.bar(cx.market.fits(shape)[0].size).is_some())
            || cx.tradeoffs().is_worth_opening(node, room, cx.demand.row(row), shape, self.waiting)
    }

    /// A wide job's nodes come from one cloud and zone: where it can be completed, with the least left to buy.
    fn find_at_one_site(&mut self) -> Found {
        let cx = self.cx;
        let fresh: Vec<Site> = (0..cx.rules.clouds.len()).map(|cloud| fresh_site(cx, self.rows, cloud)).collect();
        let of_pool = self.sites.get_or_init(|| cx.world.census().map(|(kind, _)| kind.site).collect());
        let others = of_pool.iter().filter(|site| !fresh.contains(site));
        let options = fresh.iter().chain(others).filter_map(|&site| {
            let mut found = Found::default();
            self.find_at(Some(site), &mut found);
            let unmet = &found.unmet;
            let is_closed = cx.market.full_until(site, None).is_some() || site.zone.is_none();
            if !unmet.rows.is_empty() && is_closed && !fresh.contains(&site) {
                return None;
            }
            let is_blocked = unmet.first_limit(cx, self.usage).is_some();
            let is_hopeless = is_blocked && unmet.first_limit(cx, &cx.no_usage).is_some();
            let cheapest = |&(row, nodes): &(u32, u32)| Some(unmet.on_sale(cx, row).next()?.price * nodes);
            let price: Money = unmet.rows.iter().filter_map(cheapest).sum();
            // Under a cap it stays where it has a foothold, or it would give up each node that was emptied for it.
            let rooms = Reverse(found.rooms.len());
            Some(((is_hopeless, is_blocked.then_some(rooms), price, rooms), found))
        });
        options.min_by_key(|(rank, _)| *rank).map(|(_, found)| found).unwrap_or_default()
    }
}

/// Where in a cloud a wide job would start afresh: the first zone that suits all its parts and has refused nothing
/// lately, or else the one that did so longest ago. Of zones alike, the one with the fewest
/// spot evictions wins. Parts that ask for different zones get them.
pub(super) fn fresh_site(cx: &Context<'_>, rows: &Range<u32>, cloud: usize) -> Site {
    let suits =
        |&site: &Site| rows.clone().all(|row| cx.market.on_sale(cx.demand.shape(row), Some(site)).next().is_some());
    let evictions = |site| cx.spot?.calmest(cx.market, cx.demand.shape(rows.start), site).map(f64::to_bits);
    let rank = |&site: &Site| (cx.market.full_until(site, None), evictions(site).unwrap_or(u64::MAX));
    let best = cx.market.sites_of(cloud).filter(suits).min_by_key(rank);
    best.unwrap_or(Site { cloud, zone: None })
}
