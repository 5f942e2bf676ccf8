//! Makes room under the caps for the most urgent jobs: idle nodes go at once, and busy ones when a job is blocked long.

use std::cmp::Reverse;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::find::{Found, Lacking};
use super::{Pass, close, retire};
use crate::market::ShapeId;
use crate::usage::{Limit, Usage};
use crate::{Host, JobReason, Node, NodeReason, Stage};

#[derive(Default)]
pub(super) struct Contention<'a> {
    /// Use of the caps once the teardowns have ended and the jobs that wait for them have their nodes.
    projected: Option<Usage<'a>>,
    /// Limits under which no more room can be made in this pass.
    exhausted: Vec<Limit>,
    /// The row of the job for which the pool's headroom is kept, and whether from its equals too.
    pub first_in_line: Option<(u32, bool)>,
    /// Later jobs of these shapes fare no better.
    pub refused: FxHashMap<ShapeId, JobReason>,
    /// What is left of the idle [`candidates`](Pass::candidates), kept from one job to the next.
    idle: Option<Vec<usize>>,
    pub is_contended: bool,
    pub newly_blocked: Vec<u32>,
}

impl Contention<'_> {
    pub fn keeps_headroom(&self) -> bool {
        self.first_in_line.is_some()
    }
}

/// Nodes that would let one more copy of a job run.
struct Clearance<'a> {
    /// They fit the job, and are kept for it.
    kept: Vec<usize>,
    retired: Vec<usize>,
    projected: Usage<'a>,
    /// A cap of the whole pool is among those that it clears.
    is_pool_wide: bool,
}

impl<'a> Pass<'a> {
    /// Whether teardowns under way and idle nodes make room for one copy. If so, those nodes are retired.
    pub(super) fn clear_idle(&mut self, rows: &Range<u32>, found: &Found, limit: Limit) -> bool {
        if self.is_exhausted(limit) {
            return false;
        }
        let Some(clearance) = self.clearance(rows, found, false) else { return false };
        self.clear(rows, limit, clearance);
        true
    }

    fn is_exhausted(&self, limit: Limit) -> bool {
        self.contention.exhausted.iter().any(|done| *done == limit || done.is_pool_wide())
    }

    /// Drains busy nodes for the most urgent blocked job, once it has been that for `blocked_timeout`.
    pub(super) fn clear_busy(&mut self, rows: &Range<u32>, found: &Found, limit: Limit) -> bool {
        if self.is_exhausted(limit) {
            return false;
        }
        self.contention.exhausted.push(limit);
        let since = self.planner.blocked_since.get(&self.demand.row(rows.start).id).map(|(_, since)| *since);
        if since.is_none() {
            self.contention.newly_blocked.push(rows.start);
        }
        let due = since.unwrap_or(self.world.now) + self.rules.scaling.blocked_timeout;
        if self.world.now < due {
            self.revisit_at(due);
        } else if let Some(clearance) = self.clearance(rows, found, true) {
            self.clear(rows, limit, clearance);
            return true;
        } else {
            // Nothing that we may drain would do, so keeping headroom for it would only starve the rest.
            self.contention.exhausted.pop();
            return false;
        }
        if limit.is_pool_wide() {
            self.contention.first_in_line.get_or_insert((rows.start, false));
        }
        false
    }

    /// The nodes that the job has room on are kept for it, unless they are so dear that the rest cannot be bought.
    /// Then a wide job starts afresh, in any cloud.
    fn clearance(&mut self, rows: &Range<u32>, found: &Found, with_busy: bool) -> Option<Clearance<'a>> {
        let ours: Vec<usize> = self.found_nodes(found).filter(|&index| !self.claimed[index]).collect();
        let mut candidates = if with_busy { None } else { self.contention.idle.take() };
        if let Some(clearance) = self.choose(found.lacking.clone(), ours, &mut candidates, with_busy, true) {
            self.contention.idle = candidates.filter(|_| !with_busy);
            return Some(clearance);
        }
        if !self.demand.is_wide(rows) {
            return None;
        }
        let nodes = |row| (row, self.market.shape(self.demand.shape(row)).nodes);
        let everything: Vec<(u32, u32)> = rows.clone().map(nodes).collect();
        let own = found.lacking.cloud;
        let others = (0..self.rules.clouds.len()).map(Some).filter(|&cloud| own.is_some() && cloud != own);
        let afresh =
            |cloud| self.choose(Lacking { rows: everything.clone(), cloud }, Vec::new(), &mut None, with_busy, false);
        std::iter::once(own).chain(others).find_map(afresh)
    }

    /// The fewest nodes, the easiest to empty first, that make room for what one copy lacks.
    fn choose(
        &self,
        mut lacking: Lacking,
        kept: Vec<usize>,
        candidates: &mut Option<Vec<usize>>,
        with_busy: bool,
        may_keep: bool,
    ) -> Option<Clearance<'a>> {
        let projected = self.contention.projected.clone().unwrap_or_else(|| self.usage_after_teardowns());
        let mut clearance = Clearance { kept, retired: Vec::new(), projected, is_pool_wide: false };
        let (mut passed_over, mut last_limit) = (Vec::new(), None);
        while let Some(limit) = self.first_limit(&clearance.projected, &lacking) {
            let candidates = candidates.get_or_insert_with(|| self.candidates(lacking.rows[0].0, with_busy));
            // Nodes that were no help with one cap may be with the next.
            if last_limit.replace(limit) != Some(limit) {
                candidates.extend(passed_over.drain(..).rev());
            }
            let index = candidates.pop()?;
            let node = &self.world.nodes[index];
            if self.claimed[index] || self.verdicts[index].is_some() || clearance.kept.contains(&index) {
                continue;
            }
            let is_with_peers = lacking.cloud.is_none_or(|cloud| {
                node.cloud == cloud
                    && clearance.kept.first().is_none_or(|&peer| self.world.nodes[peer].zone == node.zone)
            });
            let is_worth_keeping =
                |&(row, _): &(u32, u32)| may_keep && is_with_peers && node.jobs > 0 && self.would_hold(node, row);
            if let Some(part) = lacking.rows.iter().position(is_worth_keeping) {
                lacking.rows[part].1 -= 1;
                lacking.rows.retain(|&(_, nodes)| nodes > 0);
                clearance.kept.push(index);
            } else if limit.counts(node) || self.stops_a_dearer_size(node, &clearance.projected, &lacking) {
                clearance.is_pool_wide |= limit.is_pool_wide();
                clearance.projected.release(node);
                clearance.retired.push(index);
            } else {
                passed_over.push(index);
            }
        }
        self.buy_for_one_copy(&mut clearance.projected, &lacking).ok()?;
        Some(clearance)
    }

    /// The limit that is named is that of the cheapest size, and each other size may have its own.
    fn stops_a_dearer_size(&self, node: &Node, usage: &Usage<'a>, lacking: &Lacking) -> bool {
        let mut exhausted = usage.clone();
        let mut sizes = lacking.rows.iter().flat_map(|&(row, _)| self.on_sale(row, lacking.cloud));
        self.buy_for_one_copy(&mut exhausted, lacking).is_err()
            && sizes.any(|fit| matches!(exhausted.allows(fit.size), (0, limit) if limit.counts(node)))
    }

    /// The best last. Nodes that are drained already come early, so that the choice is the same in the next pass.
    fn candidates(&self, row: u32, with_busy: bool) -> Vec<usize> {
        let may_go = |node: &Node| {
            let can_empty = node.is_in_service() || (with_busy && node.is_on_its_way());
            can_empty && !node.named && node.order.is_none() && !self.world.cloud_is_stale(node.cloud)
        };
        let eligible = self.unsettled().filter(|(_, node)| (with_busy || node.jobs == 0) && may_go(node));
        let mut candidates: Vec<usize> = eligible.map(|(index, _)| index).collect();
        candidates.sort_by_cached_key(|&index| {
            let node = &self.world.nodes[index];
            let misfits = !self.would_hold(node, row);
            Reverse((node.jobs > 0, misfits, node.stage == Stage::Open, node.jobs, Reverse(node.price)))
        });
        candidates
    }

    fn found_nodes(&self, found: &Found) -> impl Iterator<Item = usize> {
        found.rooms.iter().filter_map(|&(_, room)| match self.rooms.get(room).host {
            Host::Ours(index) => Some(index as usize),
            _ => None,
        })
    }

    /// Whether the node, once empty, could run the row.
    fn would_hold(&self, node: &Node, row: u32) -> bool {
        let shape = self.market.shape(self.demand.shape(row));
        let size = node.size.map(|size| self.market.size(size));
        !node.unusable && size.is_some_and(|size| size.fits(shape))
    }

    fn clear(&mut self, rows: &Range<u32>, limit: Limit, clearance: Clearance<'a>) {
        let job = &self.demand.row(rows.start).id;

        let kept = clearance.kept.iter().map(|&index| (index, close as fn(&Node, NodeReason) -> _));
        for (index, step) in kept.chain(clearance.retired.iter().map(|&index| (index, retire as _))) {
            self.settle(index, step(&self.world.nodes[index], NodeReason::MakesRoom { job: job.clone() }));
            if let Some(room) = self.room_of[index] {
                self.rooms.withdraw(room as usize);
            }
        }
        self.contention.projected = Some(clearance.projected);
        if limit.is_pool_wide() || clearance.is_pool_wide {
            let first = self.contention.first_in_line.map_or(rows.start, |(first, _)| first);
            self.contention.first_in_line = Some((first, true));
        } else {
            self.usage.use_up(limit);
        }
    }
}
