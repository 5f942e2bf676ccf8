//! Looks for the rooms that one copy of a job would get, without taking them.

use std::cmp::Reverse;
use std::ops::Range;

use super::Pass;
use crate::rooms::Readiness;
use crate::usage::Usage;
use crate::{Money, Node, Site};

#[derive(Clone, Default)]
pub(super) struct Found {
    /// Each with the row that it is for.
    pub rooms: Vec<(u32, usize)>,
    pub lacking: Lacking,
}

/// The nodes that are yet to be bought.
#[derive(Clone, Default)]
pub(super) struct Lacking {
    /// Rows, each with a number of nodes.
    pub rows: Vec<(u32, u32)>,
    /// They must all come from this one.
    pub cloud: Option<usize>,
}

impl Pass<'_> {
    pub(super) fn find(&mut self, rows: &Range<u32>, found: &mut Found) {
        self.find_at(rows, None, found);
        if self.demand.is_wide(rows) && (self.world.has_zones || self.rules.clouds.len() > 1) {
            let starts_anyway = found.rooms.iter().all(|&(_, room)| self.rooms.get(room).readiness == Readiness::Open);
            if !(starts_anyway && found.lacking.rows.is_empty()) {
                *found = self.find_at_one_site(rows);
            }
        }
    }

    fn find_at(&mut self, rows: &Range<u32>, site: Option<Site>, found: &mut Found) {
        found.rooms.clear();
        found.lacking.rows.clear();
        found.lacking.cloud = site.map(|site| site.cloud);
        for row in rows.clone() {
            let id = self.demand.shape(row);
            let shape = self.market.shape(id);
            let of_other_rows = found.rooms.len();
            let mut lacking = shape.nodes;
            let mut next = self.rooms.first(id, shape, site);
            while let Some(room) = next {
                let is_taken = found.rooms[..of_other_rows].iter().any(|&(_, taken)| taken == room);
                if !is_taken && self.may_use(row, room) {
                    found.rooms.push((row, room));
                    lacking -= 1;
                }
                next = if lacking > 0 { self.rooms.search(room + 1, shape, site) } else { None };
            }
            if lacking > 0 {
                found.lacking.rows.push((row, lacking));
            }
        }
    }

    /// Once open, a node would take this job first, so one that it may not use is closed to later jobs too.
    fn may_use(&mut self, row: u32, room: usize) -> bool {
        if self.rooms.get(room).readiness != Readiness::Closed {
            return true;
        }
        let shape = self.demand.shape(row);
        let jobs = self.planner.history.flow(shape).map_or(1, |flow| flow.waiting);
        let may_use = self.is_worth_using(self.rooms.get(room), shape, jobs, || self.outlook(row));
        if !may_use {
            self.rooms.withdraw(room);
        }
        may_use
    }

    /// The daemon puts a pass's new nodes for wide jobs into one zone, which is not known yet.
    fn sites(&mut self) -> Vec<Site> {
        let (nodes, fresh) = (self.world.nodes, (0..self.rules.clouds.len()).map(Site::undecided));
        let sites = self.sites.get_or_insert_with(|| nodes.iter().map(Node::site).chain(fresh).collect());
        sites.iter().copied().collect()
    }

    /// A wide job's nodes come from one cloud and zone: where it can be completed, with the least left to buy.
    fn find_at_one_site(&mut self, rows: &Range<u32>) -> Found {
        let options = self.sites().into_iter().filter_map(|site| {
            let mut found = Found::default();
            self.find_at(rows, Some(site), &mut found);
            if !found.lacking.rows.is_empty() && self.world.full_sites.contains(&site) {
                return None;
            }
            let is_blocked = self.first_limit(&self.usage, &found.lacking).is_some();
            let is_hopeless = is_blocked && self.first_limit(&Usage::empty(self.rules), &found.lacking).is_some();
            let cheapest =
                |&(row, nodes): &(u32, u32)| Some(self.on_sale(row, found.lacking.cloud).next()?.price * nodes);
            let price: Money = found.lacking.rows.iter().filter_map(cheapest).sum();
            // Under a cap it stays where it has a foothold, or it would give up each node that was emptied for it.
            let rooms = Reverse(found.rooms.len());
            Some(((is_hopeless, is_blocked.then_some(rooms), price, rooms), found))
        });
        options.min_by_key(|(rank, _)| *rank).map(|(_, found)| found).unwrap_or_default()
    }
}
