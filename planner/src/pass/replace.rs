//! Replaces nodes that are poor value for their money or their slot, while a cap holds a backlog.
//!
//! The scheduler refills every node at once then, so none would ever go by itself. Draining one strands some work, so
//! it is done only where a better size would win that back before the backlog is gone.

use std::time::Duration;

use rustc_hash::FxHashSet;

use super::Context;
use super::output::Output;
use super::serve::Service;
use crate::learn::hours;
use crate::model::{Group, Holdings};
use crate::usage::{Limit, Usage};
use crate::{Money, Name, Node, Time};

const BOOTS_PER_REVIEW: u32 = 2;
/// A review reads every node, and embedded nodes boot in milliseconds.
const SHORTEST_REVIEW_GAP: Duration = Duration::from_secs(10);
/// The lines with the most work waiting, for which the better size is chosen.
const MOST_LINES: usize = 17;
/// A smaller gain than this share of a node's price is within the error of the measures.
const LEAST_GAIN: f64 = 0.03;
/// The share of a node's work that is lost while it drains: if it has several jobs, and if its money must wait for
/// that of other nodes.
const LOST_TO_EMPTY_ROOM: f64 = 0.5;
const LOST_TO_SAVING: f64 = 0.25;
/// The last of k jobs ends 1 + this x ln k times as late as the first guess.
const SPREAD_OF_ENDS: f64 = 0.5;
/// A node that is not empty after this many times its expected drain and a boot is opened again.
const PATIENCE: f64 = 3.0;

#[derive(Default)]
pub(super) struct Replacements {
    next_review: Time,
    output: Output,
    under_way: Option<Replacement>,
}

struct Replacement {
    nodes: FxHashSet<Name>,
    size: Name,
    /// Under the price cap, what the nodes free is saved up until it pays for one of that size.
    saves_for: Option<Money>,
    deadline: Time,
}

/// The size that suits the backlog best.
struct Better {
    size: usize,
    price: f64,
    /// Work for each unit of price.
    efficiency: f64,
}

impl Replacements {
    /// The size that is to take the node's place.
    pub fn successor_of(&self, node: &Node) -> Option<&Name> {
        let replacement = self.under_way.as_ref().filter(|replacement| replacement.nodes.contains(&node.name))?;
        (node.order.is_none() && !node.named).then_some(&replacement.size)
    }

    /// The part of `headroom` that is not to be spent on a smaller node.
    pub fn savings(&self, headroom: Money) -> Money {
        let price = self.under_way.as_ref().and_then(|replacement| replacement.saves_for);
        price.map_or(Money::ZERO, |price| Money::from_billionths(headroom.billionths() % price.billionths().max(1)))
    }

    pub fn is_review_due(&self, now: Time) -> bool {
        now >= self.next_review
    }

    /// Before a pass. `is_contended` says whether a cap has lately stopped a job.
    pub fn drop_if_over(&mut self, cx: &Context<'_>, is_contended: bool) {
        if !is_contended || cx.pause.is_some_and(|pause| !pause.is_brief()) || cx.blindness().is_some() {
            return *self = Self::default();
        }
        let is_left =
            |replacement: &Replacement| cx.world.nodes.iter().any(|node| replacement.nodes.contains(&node.name));
        self.under_way.take_if(|replacement| cx.world.now >= replacement.deadline || !is_left(replacement));
    }

    /// After a pass that found a job stopped by a cap. Returns when the next pass is due.
    pub fn review(&mut self, cx: &Context<'_>, service: &Service<'_>) -> Time {
        let limit = service.contention.pool_limit.filter(|limit| matches!(limit, Limit::Nodes | Limit::Price));
        let Some(limit) = limit.filter(|_| cx.is_auto && cx.world.full.is_empty()) else { return Time::NEVER };
        if self.is_review_due(cx.world.now) {
            self.next_review = cx.world.now + SHORTEST_REVIEW_GAP.max(cx.history.boot_or_guess() * BOOTS_PER_REVIEW);
            self.output.measure(cx);
            if self.under_way.is_none() && service.contention.draining.is_empty() {
                self.under_way = self.choose(cx, service, limit);
                return if self.under_way.is_some() { cx.world.now } else { self.next_review };
            }
        }
        self.next_review
    }

    fn better(&self, cx: &Context<'_>, backlog: &[Group], limit: Limit) -> Option<Better> {
        let (mut sizer, (lead, company)) = (cx.sizer(), backlog.split_first()?);
        sizer.scarcity = sizer.scarcity.when_stopped_by(limit, cx.usage.headroom());
        let choice = sizer.choose(lead, company.iter(), 1, &Usage::empty(cx.rules), &Holdings::default())?;
        // The scheduler may fill it worse than planned, and nodes of that size show by how much.
        let peers = cx.world.nodes.iter().filter(|node| node.size == Some(choice.size));
        let works: Vec<f64> = peers.filter_map(|node| self.output.of(node)).chain([choice.work]).collect();
        let (work, price) = (works.iter().sum::<f64>() / works.len() as f64, cx.market.size(choice.size).cost());
        Some(Better { size: choice.size, price, efficiency: work / price })
    }

    /// Each with its work and the hours that its drain should take, the quickest first.
    fn candidates<'a>(&self, cx: &Context<'a>, service: &Service<'_>, better: usize) -> Vec<(&'a Node, f64, f64)> {
        let judge = |(node, _): (&'a Node, _)| {
            let is_other_size = node.size != Some(better) && node.partition == cx.market.size(better).partition;
            let work = self.output.of(node).filter(|_| is_other_size && node.order.is_none() && !node.named)?;
            let last_of_all = 1.0 + SPREAD_OF_ENDS * f64::from(node.jobs.max(1)).ln();
            Some((node, work, cx.tradeoffs().hours_until_empty(node) * last_of_all))
        };
        let free = cx.world.nodes.iter().zip(&service.seating.uses).filter(|(_, used)| used.is_free());
        let mut candidates: Vec<_> = free.filter_map(judge).collect();
        candidates.sort_by(|a, b| a.2.total_cmp(&b.2));
        candidates
    }

    fn choose(&self, cx: &Context<'_>, service: &Service<'_>, limit: Limit) -> Option<Replacement> {
        let (backlog, boot) = (backlog(cx), hours(cx.history.boot_or_guess()));
        let better = self.better(cx, &backlog, limit)?;
        let hours_left = backlog.iter().map(work_waiting).sum::<f64>() / self.output.total();
        let mut waiting: f64 = backlog.iter().map(|group| group.prices.packed * group.count as f64).sum();
        let (mut nodes, mut freed, mut longest) = (FxHashSet::default(), 0.0, 0.0);
        let mut headroom = cx.usage.headroom().as_f64();
        for (node, work, drain) in self.candidates(cx, service, better.size) {
            let price = node.price.as_f64();
            let spent = if limit == Limit::Nodes { better.price.min(price + headroom) } else { price };
            let gain = (spent * better.efficiency - work).min(waiting);
            let lost_share =
                f64::from(node.jobs > 1) * LOST_TO_EMPTY_ROOM + f64::from(spent < better.price) * LOST_TO_SAVING;
            let loss = work * (drain * lost_share + boot);
            if gain > LEAST_GAIN * price && gain * (hours_left - drain) > cx.tuning().replace_margin * loss {
                nodes.insert(node.name.clone());
                (freed, longest) = (freed + price, drain);
                (waiting, headroom) = (waiting - gain, headroom - (spent - price).max(0.0));
            }
        }
        let size = cx.market.size(better.size);
        let is_enough = limit == Limit::Nodes || freed + headroom >= better.price;
        (is_enough && !nodes.is_empty()).then(|| Replacement {
            nodes,
            size: size.name.clone(),
            saves_for: (limit == Limit::Price).then_some(size.price),
            deadline: cx.world.now + Duration::from_secs_f64(3600.0 * PATIENCE * (longest + boot)),
        })
    }
}

fn work_waiting(group: &Group) -> f64 {
    group.prices.packed * group.count as f64 * group.hours
}

/// The lines with the most work waiting, the most first.
fn backlog(cx: &Context<'_>) -> Vec<Group> {
    let sizer = cx.sizer();
    let group = |(row, copies): (u32, u32)| {
        let seats = u64::from(copies) * u64::from(cx.shape(row).nodes);
        sizer.group(cx.demand.row(row), cx.demand.shape(row), seats, None)
    };
    let mut groups: Vec<Group> = cx.demand.rows_and_copies().filter_map(group).collect();
    groups.sort_by(|a, b| work_waiting(b).total_cmp(&work_waiting(a)));
    groups.truncate(MOST_LINES);
    groups
}
