//! Makes room under the caps for the most urgent jobs: idle nodes go at once, and busy ones when a job is blocked long.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use super::blocked::{Block, Blocked};
use super::cart::Cart;
use super::find::{Found, Unmet, fresh_site};
use super::seating::Seating;
use super::{Context, Due};
use crate::usage::{Limit, Usage};
use crate::{Host, Node, Site, Stage, Time};

/// However dear the drain, no job is blocked longer before it begins.
const LONGEST_BLOCK: Duration = Duration::from_hours(24);
/// A drain that is not yet worth its cost is weighed again this often.
const REVIEW_GAP: Duration = Duration::from_mins(1);
/// Once a drain has lasted this many times as long as any job runs, all the room is held for its job.
const LENGTHS_PER_DRAIN: u32 = 5;

/// How the jobs that the caps stop have fared so far in a pass. Jobs are named by their first rows.
#[derive(Default)]
pub(super) struct Contention {
    /// The first job that a cap of the whole pool stops. Less urgent jobs get no nodes.
    pub first_blocked: Option<u32>,
    /// The first cap of the whole pool that has stopped a job.
    pub pool_limit: Option<Limit>,
    /// The first job for which room is being made. No job gets what that one will need.
    pub first_cleared: Option<u32>,
    /// The first in line at some limit, each with its next review, and those for which busy nodes are drained.
    pub blocked: Vec<(u32, Time)>,
    pub draining: Vec<u32>,
    /// Limits under which no more room can be made in this pass.
    exhausted: Vec<Limit>,
    /// What is left of the idle [`candidates`](RoomMaker::candidates), kept from one job to the next.
    idle: Option<Vec<usize>>,
    /// The nodes without jobs, and those of each partition. A pass may make room in many partitions.
    empty: OnceCell<Vec<usize>>,
    by_partition: OnceCell<Vec<Vec<usize>>>,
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

/// For one job that `limit` stops.
pub(super) struct RoomMaker<'a, 'p> {
    pub cx: &'p Context<'a>,
    pub seating: &'p mut Seating<'a>,
    pub cart: &'p mut Cart<'a>,
    pub contention: &'p mut Contention,
    pub rows: &'p Range<u32>,
    pub found: &'p Found,
    pub limit: Limit,
}

impl<'a> RoomMaker<'a, '_> {
    /// Whether teardowns under way and idle nodes make room for one copy. If so, those nodes are retired.
    pub fn clear_idle(&mut self) -> bool {
        let clearance = if self.is_exhausted() { None } else { self.clearance(false) };
        clearance.map(|clearance| self.clear(clearance)).is_some()
    }

    fn is_exhausted(&self) -> bool {
        self.contention.exhausted.iter().any(|done| *done == self.limit || done.is_pool_wide())
    }

    /// Drains busy nodes for the most urgent blocked job, once it has been that for long enough.
    pub fn clear_busy(&mut self, blocked: &Blocked, due: &mut Due) -> bool {
        if self.is_exhausted() {
            return false;
        }
        let (cx, row) = (self.cx, self.rows.start);
        let block = blocked.get(cx.demand.row(row));
        let since = block.map_or(cx.world.now, |block| block.since);
        let mut begins = block.map_or(since + cx.rules.scaling.blocked_timeout, |block| block.next_review);
        self.contention.blocked.push((row, begins));
        if cx.world.now >= begins {
            // If nothing that we may drain would do, keeping headroom for it would only starve the rest.
            let Some(clearance) = self.clearance(true) else { return false };
            if cx.is_auto && block.is_some_and(|block| block.drain_began.is_none()) {
                begins = (since + self.break_even(&clearance)).min(cx.world.now + REVIEW_GAP);
                self.contention.blocked.last_mut().into_iter().for_each(|(_, next_review)| *next_review = begins);
            }
            if cx.world.now >= begins {
                self.contention.exhausted.push(self.limit);
                self.contention.draining.push(row);
                let stuck = block.map(|block| self.stuck_nodes(&clearance, block, due)).unwrap_or_default();
                if stuck.is_empty() {
                    self.clear(clearance);
                } else {
                    self.contention.first_blocked.get_or_insert(row);
                    stuck.into_iter().for_each(|index| self.seating.clear(index, row, false));
                }
                return true;
            }
        }
        due.revisit_at(begins);
        self.contention.exhausted.push(self.limit);
        if self.limit.is_pool_wide() {
            self.contention.first_blocked.get_or_insert(row);
        }
        false
    }

    /// The nodes on which jobs without a time limit have held up a drain for long. While there are any, only they
    /// are drained, and other jobs may use the rest. What counts as long grows with the wait, so it ends.
    fn stuck_nodes(&self, clearance: &Clearance<'_>, block: Block, due: &mut Due) -> Vec<usize> {
        let (cx, now, tuning) = (self.cx, self.cx.world.now, self.cx.tuning());
        let Some(began) = block.drain_began.filter(|_| cx.is_auto && self.limit.is_pool_wide()) else {
            return Vec::new();
        };
        let long = tuning.drain_patience.max((now - began) / LENGTHS_PER_DRAIN);
        due.revisit_at(now + long / 4);
        let is_stuck = |&index: &usize| {
            let tenants = cx.history.tenants(&cx.world.nodes[index]);
            tenants.iter().any(|tenant| tenant.job.limit.is_none() && now - tenant.started.max(began) >= long)
        };
        clearance.kept.iter().chain(&clearance.retired).copied().filter(is_stuck).collect()
    }

    /// The wait that costs as much as the drain would. Jobs that are less urgent than this one do not count.
    fn break_even(&self, clearance: &Clearance<'_>) -> Duration {
        let cx = self.cx;
        let alone = |row: u32| cx.market.prices(cx.demand.shape(row)).map_or(0.0, |prices| prices.alone);
        let of_job: f64 = self.rows.clone().map(|row| alone(row) * f64::from(cx.shape(row).nodes)).sum();
        let priority = cx.demand.row(self.rows.start).priority;
        let nodes = clearance.kept.iter().chain(&clearance.retired).map(|&index| &cx.world.nodes[index]);
        let of_equals =
            nodes.filter(|node| cx.history.tenants(node).iter().any(|tenant| tenant.job.priority >= priority));
        let lost: f64 = of_equals.map(|node| self.drain_hours(node) * node.price.as_f64().min(of_job)).sum();
        let seconds = cx.tuning().drain_margin * lost / of_job * 3600.0;
        Duration::try_from_secs_f64(seconds).map_or(LONGEST_BLOCK, |wait| wait.min(LONGEST_BLOCK))
    }

    fn drain_hours(&self, node: &Node) -> f64 {
        self.cx.tradeoffs().hours_until_empty(node) * (1.0 + f64::from(node.jobs.max(1)).ln())
    }

    /// The nodes that the job has room on are kept for it, unless they are so dear that the rest cannot be bought.
    /// Then a wide job starts afresh, in any cloud.
    fn clearance(&mut self, with_busy: bool) -> Option<Clearance<'a>> {
        let (cx, unmet) = (self.cx, &self.found.unmet);
        let ours = self.found.rooms.iter().filter_map(|&(_, room)| match self.seating.rooms.get(room).host {
            Host::Ours(index) => self.seating.uses[index as usize].is_free().then_some(index as usize),
            _ => None,
        });
        let ours: Vec<usize> = ours.collect();
        if with_busy && matches!(self.limit, Limit::PartitionNodes(_) | Limit::PartitionPrice(_)) {
            let nearby = self.rank(self.in_its_partitions(), unmet.rows[0].0, true);
            if let Some(clearance) = self.choose(unmet.clone(), ours.clone(), &mut Some(nearby), true, true) {
                return Some(clearance);
            }
        }
        let mut candidates = if with_busy { None } else { self.contention.idle.take() };
        if let Some(clearance) = self.choose(unmet.clone(), ours, &mut candidates, with_busy, true) {
            self.contention.idle = candidates.filter(|_| !with_busy);
            return Some(clearance);
        }
        if !cx.demand.is_wide(self.rows) {
            return None;
        }
        let rows: Vec<(u32, u32)> = self.rows.clone().map(|row| (row, cx.shape(row).nodes)).collect();
        let own = unmet.site.map(|site| site.cloud);
        let others = (0..cx.rules.clouds.len()).map(Some).filter(|&cloud| own.is_some() && cloud != own);
        std::iter::once(own).chain(others).find_map(|cloud| {
            let site = cloud.map(|cloud| fresh_site(cx, self.rows, cloud));
            self.choose(Unmet { rows: rows.clone(), site }, Vec::new(), &mut None, with_busy, false)
        })
    }

    /// The fewest nodes, the easiest to empty first, that make room for what one copy lacks.
    fn choose(
        &self,
        mut unmet: Unmet,
        kept: Vec<usize>,
        candidates: &mut Option<Vec<usize>>,
        with_busy: bool,
        may_keep: bool,
    ) -> Option<Clearance<'a>> {
        let (cx, nodes) = (self.cx, self.cx.world.nodes);
        let mut clearance =
            Clearance { kept, retired: Vec::new(), projected: self.cart.projected.clone(), is_pool_wide: false };
        let (mut passed_over, mut last_limit, mut retired_before) = (Vec::new(), None, 0);
        while let Some(limit) = unmet.first_limit(cx, &clearance.projected) {
            let candidates = candidates.get_or_insert_with(|| self.candidates(unmet.rows[0].0, with_busy));
            // Nodes that were no help with one cap may be with the next. Only the cheapest size's cap is named, so they also
            // get another try before it gives up.
            let may_help_now = candidates.is_empty() && clearance.retired.len() > retired_before;
            if last_limit.replace(limit) != Some(limit) || may_help_now {
                retired_before = clearance.retired.len();
                candidates.extend(passed_over.drain(..).rev());
            }
            let index = candidates.pop()?;
            let node = &nodes[index];
            if !self.seating.uses[index].is_free() || clearance.kept.contains(&index) {
                continue;
            }
            let is_with_peers = unmet.site.is_none_or(|Site { cloud, .. }| {
                node.cloud == cloud && clearance.kept.first().is_none_or(|&peer| nodes[peer].zone == node.zone)
            });
            let is_worth_keeping =
                |&(row, _): &(u32, u32)| may_keep && is_with_peers && node.jobs > 0 && self.would_hold(node, row);
            if let Some(part) = unmet.rows.iter().position(is_worth_keeping) {
                unmet.rows[part].1 -= 1;
                unmet.rows.retain(|&(_, nodes)| nodes > 0);
                clearance.kept.push(index);
            } else if limit.counts(node, cx.rules) || self.stops_a_dearer_size(node, &clearance.projected, &unmet) {
                clearance.is_pool_wide |= limit.is_pool_wide();
                clearance.projected.release(node);
                clearance.retired.push(index);
            } else {
                passed_over.push(index);
            }
        }
        unmet.buy(cx, &mut clearance.projected).ok()?;
        Some(clearance)
    }

    /// The limit that is named is that of the cheapest size, and each other size may have its own.
    fn stops_a_dearer_size(&self, node: &Node, usage: &Usage<'a>, unmet: &Unmet) -> bool {
        let mut exhausted = usage.clone();
        let mut sizes = unmet.rows.iter().flat_map(|&(row, _)| unmet.on_sale(self.cx, row));
        unmet.buy(self.cx, &mut exhausted).is_err()
            && sizes.any(|fit| matches!(exhausted.allows(fit.size), (0, limit) if limit.counts(node, self.cx.rules)))
    }

    fn candidates(&self, row: u32, with_busy: bool) -> Vec<usize> {
        let (nodes, all) = (self.cx.world.nodes, 0..self.cx.world.nodes.len());
        if with_busy {
            return self.rank(all, row, true);
        }
        let empty = self.contention.empty.get_or_init(|| all.filter(|&index| nodes[index].jobs == 0).collect());
        self.rank(empty.iter().copied(), row, false)
    }

    /// The nodes of the partitions in which the job could run.
    fn in_its_partitions(&self) -> impl Iterator<Item = usize> {
        let cx = self.cx;
        let by_partition = self.contention.by_partition.get_or_init(|| {
            let mut nodes = vec![Vec::new(); cx.rules.partitions.len()];
            for (index, node) in cx.world.nodes.iter().enumerate() {
                node.partition.inspect(|&partition| nodes[partition].push(index));
            }
            nodes
        });
        let fits = self.rows.clone().flat_map(|row| cx.market.fits(cx.demand.shape(row)));
        let partitions: BTreeSet<usize> = fits.filter_map(|fit| cx.rules.sizes[fit.size].partition).collect();
        partitions.into_iter().flat_map(|partition| by_partition[partition].iter().copied())
    }

    /// Those that may go, the best last. Nodes that are drained already come early, so that the choice is the same in the
    /// next pass.
    fn rank(&self, nodes: impl Iterator<Item = usize>, row: u32, with_busy: bool) -> Vec<usize> {
        let (world, prices) = (self.cx.world, self.cx.market.prices(self.cx.demand.shape(row)));
        let may_go = |&index: &usize| {
            let node = &world.nodes[index];
            let can_empty = node.is_in_service() || (with_busy && node.is_on_its_way());
            let is_ours_to_take = !node.named && node.order.is_none() && !world.cloud_is_stale(node.cloud);
            self.seating.uses[index].is_free() && can_empty && is_ours_to_take
        };
        let mut candidates: Vec<usize> = nodes.filter(may_go).collect();
        candidates.sort_by_cached_key(|&index| {
            let node = &world.nodes[index];
            let (misfits, is_open) = (!self.would_hold(node, row), node.stage == Stage::Open);
            // It takes many small nodes to pay for one large job.
            let as_many = prices.map_or(1.0, |prices| prices.alone / node.price.as_f64()).clamp(1.0, 1e3);
            let if_busy = (node.jobs > 0).then(|| (is_open, (self.drain_hours(node) * as_many * 3600.0) as u64));
            Reverse((if_busy, misfits, is_open, node.jobs, Reverse(node.price)))
        });
        candidates
    }

    /// Whether the node, once empty, could run the row.
    fn would_hold(&self, node: &Node, row: u32) -> bool {
        let (market, shape) = (self.cx.market, self.cx.shape(row));
        let fits = |size| {
            let size = market.size(size);
            size.capacity.holds(shape.need) && size.suits_in(shape, market.zone_name(node.site()))
        };
        !node.unusable && node.size.is_some_and(fits)
    }

    fn clear(&mut self, clearance: Clearance<'a>) {
        let row = self.rows.start;
        clearance.kept.iter().for_each(|&index| self.seating.clear(index, row, true));
        clearance.retired.iter().for_each(|&index| self.seating.clear(index, row, false));
        self.cart.set_aside(clearance.projected);
        self.contention.first_cleared.get_or_insert(row);
        if self.limit.is_pool_wide() || clearance.is_pool_wide {
            self.contention.first_blocked.get_or_insert(row);
        }
    }
}
