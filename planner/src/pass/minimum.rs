//! The nodes that `warm` and each `min_nodes` ask for. Busy nodes count, and one node may count for several of these.

use super::Context;
use super::seating::Use;
use super::serve::Service;
use crate::usage::Limit;
use crate::{NodeKind, NodeReason, Order, Resources, Shape, Size, Stage, Warm};

/// Why a node that no job needs stays.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kept {
    ForMinimum,
    Warm,
    AsSpare,
}

enum Minimum<'a> {
    Warm(&'a Warm),
    /// Of a partition, or of the pool.
    MinNodes(Option<usize>),
}

/// Marks idle nodes in `kept`, and buys what is missing. Returns whether the budget stood in the way.
pub(super) fn keep_minimums<'a>(cx: &Context<'a>, service: &mut Service<'a>, kept: &mut [Option<Kept>]) -> bool {
    // The narrowest come first, since their nodes also count for the wider ones.
    let (of_size, others): (Vec<_>, Vec<_>) = cx.world.warm.iter().partition(|warm| warm.size.is_some());
    let (of_partition, of_pool): (Vec<_>, Vec<_>) = others.into_iter().partition(|warm| warm.partition.is_some());
    let minimums = (of_size.into_iter().chain(of_partition).map(Minimum::Warm))
        .chain(cx.rules.scopes().map(Minimum::MinNodes))
        .chain(of_pool.into_iter().map(Minimum::Warm));
    let mut is_budget_limiting = false;
    for minimum in minimums.filter(|minimum| minimum.count(cx) > 0) {
        let missing = minimum.keep_idle(cx, service, kept);
        if missing > 0 && cx.pause.is_none() && service.contention.first_blocked.is_none() {
            is_budget_limiting |= minimum.buy(cx, service, missing);
        }
    }
    is_budget_limiting
}

impl Kept {
    pub fn reason(self) -> NodeReason {
        match self {
            Self::ForMinimum => NodeReason::MinNodes,
            Self::Warm => NodeReason::Warm,
            Self::AsSpare => NodeReason::Spare,
        }
    }
}

impl Minimum<'_> {
    fn count(&self, cx: &Context<'_>) -> u32 {
        match *self {
            Self::Warm(warm) => warm.count,
            Self::MinNodes(scope) => cx.rules.limits_of(scope).min_nodes,
        }
    }

    fn kept(&self) -> Kept {
        if matches!(self, Self::Warm(_)) { Kept::Warm } else { Kept::ForMinimum }
    }

    fn covers_size(&self, cx: &Context<'_>, size: &Size) -> bool {
        match *self {
            Self::Warm(warm) => warm.covers(size, cx.rules),
            Self::MinNodes(scope) => scope.is_none() || scope == size.partition,
        }
    }

    fn covers(&self, cx: &Context<'_>, node: NodeKind) -> bool {
        match *self {
            Self::Warm(warm) => node.size.is_some_and(|size| warm.covers(&cx.rules.sizes[size], cx.rules)),
            Self::MinNodes(scope) => scope.is_none() || scope == node.partition,
        }
    }

    /// The cheapest idle nodes make up the number. Returns how many are still missing.
    fn keep_idle(&self, cx: &Context<'_>, service: &Service<'_>, kept: &mut [Option<Kept>]) -> usize {
        let bought = service.cart.creates.iter().filter(|create| self.covers_size(cx, &cx.rules.sizes[create.size]));
        let full = cx.world.full.iter().filter(|(kind, _)| self.covers(cx, *kind)).map(|(_, count)| *count as usize);
        let (mut staying, mut idle) = (bought.count() + full.sum::<usize>(), Vec::new());
        for (index, node) in cx.world.nodes.iter().enumerate().filter(|(_, node)| self.covers(cx, node.kind())) {
            match service.seating.uses[index] {
                Use::Claimed { .. } => staying += 1,
                Use::Unavailable => staying += usize::from(node.stage == Stage::Held),
                Use::Cleared { .. } => {}
                _ if node.jobs > 0 || node.named || kept[index].is_some() => staying += 1,
                _ if node.unusable => {}
                _ => idle.push((node.order != Some(Order::Hold), node.price, node.stage != Stage::Open, index)),
            }
        }
        let missing = (self.count(cx) as usize).saturating_sub(staying);
        idle.sort_unstable();
        idle.iter().take(missing).for_each(|&(.., index)| kept[index] = Some(self.kept()));
        missing.saturating_sub(idle.len())
    }

    /// Of the cheapest sizes, and spot ones only if there are no others. Returns whether the budget stood in the way.
    fn buy<'a>(&self, cx: &Context<'a>, service: &mut Service<'a>, mut missing: usize) -> bool {
        let any_job = Shape { spot: true, ..Shape::new(Resources::NONE, 1) };
        let on_sale = cx.market.sizes_on_sale().filter(|&size| self.covers_size(cx, cx.market.size(size)));
        let (spot, steady): (Vec<_>, Vec<_>) = on_sale.partition(|&size| cx.market.size(size).spot);
        let mut is_budget_limiting = false;
        for size in if steady.is_empty() { spot } else { steady } {
            let Some(site) = cx.market.offer(size, &any_job, None) else { continue };
            let (allowed, limit) = service.cart.spendable().allows(size);
            for _ in 0..missing.min(allowed as usize) {
                service.cart.add(size, site, self.kept().reason());
                missing -= 1;
            }
            if missing == 0 {
                return false;
            }
            is_budget_limiting |= limit == Limit::Budget;
        }
        is_budget_limiting
    }
}
