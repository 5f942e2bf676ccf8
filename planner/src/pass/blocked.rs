//! Jobs whose nodes cannot be bought: why, and how room is made for them under the caps.

use std::cmp::Reverse;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::find::{Found, Lacking};
use super::{Pass, close, retire};
use crate::market::{Fit, ShapeId, suits};
use crate::usage::{Limit, Usage};
use crate::{Host, JobReason, Node, NodeReason, Pause, Stage};

pub(super) enum Obstacle {
    Limit(Limit),
    /// Making room would not help.
    Other(JobReason),
}

impl Obstacle {
    /// Room can be made only once it is known what the more urgent jobs take.
    pub fn depends_on_purchases(&self) -> bool {
        matches!(self, Self::Limit(_))
    }
}

#[derive(Default)]
pub(super) struct Contention<'a> {
    /// Use of the caps once the teardowns have ended and the jobs that wait for them have their nodes.
    projected: Option<Usage<'a>>,
    /// Limits under which no more room can be made in this pass.
    exhausted: Vec<Limit>,
    /// The row of the job for which the pool's headroom is kept, and whether from its equals too.
    first_in_line: Option<(u32, bool)>,
    /// Later jobs of these shapes fare no better.
    refused: FxHashMap<ShapeId, JobReason>,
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
}

impl<'a> Pass<'a> {
    pub(super) fn known_refusal(&self, rows: &Range<u32>) -> Option<JobReason> {
        let refused = &self.contention.refused;
        (rows.len() == 1 && !refused.is_empty()).then(|| refused.get(&self.demand.shape(rows.start)).cloned())?
    }

    pub(super) fn refuse(&mut self, rows: &Range<u32>, copies: u32, reason: JobReason) {
        if !reason.is_hopeless() {
            let nodes = rows.clone().fold(0u32, |nodes, row| nodes.saturating_add(self.demand.row(row).shape.nodes));
            self.plan.held_back = self.plan.held_back.saturating_add(nodes.saturating_mul(copies));
        }
        self.explain(rows, &reason);
    }

    /// What stops the nodes that one copy lacks from being bought now.
    pub(super) fn obstacle(&self, rows: &Range<u32>, found: &Found) -> Option<Obstacle> {
        let limit = self.first_limit(&self.usage, &found.lacking);
        let kept_for = self.contention.first_in_line.filter(|&(first, from_equals)| {
            from_equals || self.demand.row(rows.start).priority < self.demand.row(first).priority
        });
        if limit.is_none() && kept_for.is_none() && self.world.why_not_buy().is_none() {
            return None;
        }
        if let Some(reason) = self.why_never(rows, found).or_else(|| self.why_barred(found)) {
            return Some(Obstacle::Other(reason));
        }
        Some(match (limit, kept_for, self.world.why_not_buy()) {
            (Some(limit), _, None) => Obstacle::Limit(limit),
            (Some(limit), _, Some(Pause::Listing)) => {
                Obstacle::Other(JobReason::Blocked { cap: limit.describe(self.rules) })
            }
            (_, Some((first, _)), None) => {
                Obstacle::Other(JobReason::Behind { job: self.demand.row(first).id.clone() })
            }
            (_, _, pause) => Obstacle::Other(JobReason::Paused { pause: pause? }),
        })
    }

    pub(super) fn on_sale(&self, row: u32, cloud: Option<usize>) -> impl Iterator<Item = &'a Fit> + use<'a> {
        let fits = self.market.on_sale(self.demand.shape(row));
        fits.iter().filter(move |fit| cloud.is_none_or(|cloud| cloud == fit.cloud))
    }

    fn buy_for_one_copy(&self, usage: &mut Usage<'a>, Lacking { rows, cloud }: &Lacking) -> Result<(), Limit> {
        rows.iter().try_for_each(|&(row, nodes)| usage.buy_any(self.on_sale(row, *cloud).map(|fit| fit.size), nodes))
    }

    pub(super) fn first_limit(&self, usage: &Usage<'a>, lacking: &Lacking) -> Option<Limit> {
        if let &[(row, nodes)] = &lacking.rows[..]
            && self.on_sale(row, lacking.cloud).next().is_some_and(|fit| usage.allows(fit.size).0 >= nodes)
        {
            return None;
        }
        self.buy_for_one_copy(&mut usage.clone(), lacking).err()
    }

    /// Why the job could not be served even on an empty pool.
    fn why_never(&self, rows: &Range<u32>, found: &Found) -> Option<JobReason> {
        let mut usage = Usage::empty(self.rules);
        for row in rows.clone() {
            let is_foreign =
                |&&(of, room): &&(u32, usize)| of == row && matches!(self.rooms.get(room).host, Host::Foreign(_));
            let id = self.demand.shape(row);
            let nodes = self.market.shape(id).nodes - found.rooms.iter().filter(is_foreign).count() as u32;
            if nodes == 0 {
                continue;
            }
            let fits = self.market.fits(id);
            let Some(cheapest) = fits.first() else { return Some(self.market.why_none_fits(id)) };
            if let Err(limit) = usage.buy_any(fits.iter().map(|fit| fit.size), nodes) {
                let (price, cap) = (cheapest.price * nodes, limit.describe(self.rules));
                return Some(JobReason::BeyondCap { nodes, price, cap });
            }
        }
        None
    }

    /// Whether only sizes that are barred for now could serve it.
    fn why_barred(&self, found: &Found) -> Option<JobReason> {
        self.first_limit(&Usage::empty(self.rules), &found.lacking)?;
        let mut fits = found.lacking.rows.iter().flat_map(|&(row, _)| self.market.fits(self.demand.shape(row)));
        fits.find_map(|fit| {
            Some(JobReason::SizesBarred {
                cause: self.market.bar(fit.size)?,
                size: self.market.size(fit.size).name.clone(),
            })
        })
    }

    /// Deals with some of the `left` copies of a job that `obstacle` stops, and returns how many.
    pub(super) fn block(&mut self, rows: &Range<u32>, left: u32, found: &Found, obstacle: Obstacle) -> u32 {
        let reason = match obstacle {
            Obstacle::Other(reason) => reason,
            Obstacle::Limit(limit) => {
                let cap = limit.describe(self.rules);
                if self.clear_idle(rows, found, limit) {
                    // The node that it waits for may hold more copies than one.
                    let slots = self.on_sale(found.lacking.rows[0].0, None).next().map_or(1, |fit| fit.slots);
                    self.refuse(rows, left.min(slots), JobReason::AwaitsTeardown { cap });
                    return left.min(slots);
                }
                if self.clear_busy(rows, found, limit) {
                    self.refuse(rows, left, JobReason::MakingRoom { cap });
                    return left;
                }
                JobReason::Blocked { cap }
            }
        };
        if rows.len() == 1 {
            self.contention.refused.insert(self.demand.shape(rows.start), reason.clone());
        }
        self.refuse(rows, left, reason);
        left
    }

    /// Whether teardowns under way and idle nodes make room for one copy. If so, those nodes are retired.
    fn clear_idle(&mut self, rows: &Range<u32>, found: &Found, limit: Limit) -> bool {
        if self.is_exhausted(limit) {
            return false;
        }
        let Some(clearance) = self.clearance(found, |node| node.jobs == 0) else { return false };
        self.clear(rows, found, limit, clearance);
        true
    }

    fn is_exhausted(&self, limit: Limit) -> bool {
        self.contention.exhausted.iter().any(|done| *done == limit || done.is_pool_wide())
    }

    /// Drains busy nodes for the most urgent blocked job, once it has been that for `blocked_timeout`.
    fn clear_busy(&mut self, rows: &Range<u32>, found: &Found, limit: Limit) -> bool {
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
        } else if let Some(clearance) = self.clearance(found, |_| true) {
            self.clear(rows, found, limit, clearance);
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

    /// The fewest of the `eligible` nodes, the easiest to empty first, that make room for one copy.
    fn clearance(&mut self, found: &Found, eligible: impl Fn(&Node) -> bool) -> Option<Clearance<'a>> {
        let projected = self.contention.projected.clone().unwrap_or_else(|| self.usage_after_teardowns());
        let mut clearance = Clearance { kept: Vec::new(), retired: Vec::new(), projected };
        let mut lacking = found.lacking.clone();
        let mut candidates: Option<Vec<usize>> = None;
        while let Some(limit) = self.first_limit(&clearance.projected, &lacking) {
            let candidates = candidates.get_or_insert_with(|| self.candidates(found, &eligible));
            loop {
                let index = candidates.pop()?;
                let node = &self.world.nodes[index];
                if let Some(part) =
                    lacking.rows.iter().position(|&(row, _)| node.jobs > 0 && self.would_hold(node, row))
                {
                    lacking.rows[part].1 -= 1;
                    lacking.rows.retain(|&(_, nodes)| nodes > 0);
                    clearance.kept.push(index);
                    break;
                } else if limit.counts(node) {
                    clearance.projected.release(node);
                    clearance.retired.push(index);
                    break;
                }
            }
        }
        self.buy_for_one_copy(&mut clearance.projected, &lacking).ok()?;
        Some(clearance)
    }

    /// The best last. Nodes that are drained already come early, so that the choice is the same in the next pass.
    fn candidates(&self, found: &Found, eligible: impl Fn(&Node) -> bool) -> Vec<usize> {
        let mut is_found = vec![false; self.world.nodes.len()];
        self.found_nodes(found).for_each(|index| is_found[index] = true);
        let mut candidates: Vec<usize> = (self.unsettled())
            .filter(|&(index, node)| node.is_in_service() && eligible(node) && !self.claimed[index] && !is_found[index])
            .filter(|(_, node)| !node.named && node.order.is_none() && !self.world.cloud_is_stale(node.cloud))
            .map(|(index, _)| index)
            .collect();
        candidates.sort_by_cached_key(|&index| {
            let node = &self.world.nodes[index];
            let misfits = !self.would_hold(node, found.lacking.rows[0].0);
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
        !node.unusable && size.is_some_and(|size| size.capacity.holds(shape.need) && suits(size, shape))
    }

    fn clear(&mut self, rows: &Range<u32>, found: &Found, limit: Limit, mut clearance: Clearance<'a>) {
        let job = &self.demand.row(rows.start).id;
        clearance.kept.extend(self.found_nodes(found).filter(|&index| !self.claimed[index]));
        let kept = clearance.kept.iter().map(|&index| (index, close as fn(&Node, NodeReason) -> _));
        for (index, step) in kept.chain(clearance.retired.iter().map(|&index| (index, retire as _))) {
            self.settle(index, step(&self.world.nodes[index], NodeReason::MakesRoom { job: job.clone() }));
            if let Some(room) = self.room_of[index] {
                self.rooms.withdraw(room as usize);
            }
        }
        self.contention.projected = Some(clearance.projected);
        if limit.is_pool_wide() {
            let first = self.contention.first_in_line.map_or(rows.start, |(first, _)| first);
            self.contention.first_in_line = Some((first, true));
        } else {
            self.usage.use_up(limit);
        }
    }
}
