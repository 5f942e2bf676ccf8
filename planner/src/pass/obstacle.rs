//! Why a job's nodes cannot be bought.

use std::borrow::Cow;
use std::ops::Range;

use super::cart::Cart;
use super::find::Found;
use super::make_room::Contention;
use super::rooms::Rooms;
use super::{Context, Due};
use crate::usage::{Limit, Usage};
use crate::{BarCause, Host, JobReason, Pause};

pub(super) enum Obstacle {
    Limit(Limit),
    /// The budget would not pay for it even on an empty pool.
    Budget,
    /// Making room would not help.
    Other(JobReason),
}

/// One copy of a job that lacks nodes.
pub(super) struct Request<'p> {
    pub rows: &'p Range<u32>,
    pub found: &'p Found,
    /// Copies of this job and of later ones like it.
    pub waiting: u64,
}

impl Request<'_> {
    /// What stops its nodes from being bought now.
    pub fn obstacle(
        &self,
        cx: &Context<'_>,
        rooms: &Rooms<'_>,
        cart: &Cart<'_>,
        contention: &Contention,
        due: &mut Due,
    ) -> Option<Obstacle> {
        let (unmet, job) = (&self.found.unmet, cx.demand.row(self.rows.start));
        let limit = unmet.first_limit(cx, &cart.usage);
        let outranks = contention.first_blocked.filter(|&first| job.priority < cx.demand.row(first).priority);
        let needs_the_rest = || contention.first_cleared.filter(|_| unmet.first_limit(cx, &cart.spendable()).is_some());
        let behind = outranks.or_else(needs_the_rest);
        if limit.is_none() && behind.is_none() && cx.pause.is_none() {
            let shape = cx.demand.shape(self.rows.start);
            let (size, until) = cx.is_auto.then(|| cx.tradeoffs().awaited_size(job, shape, self.waiting))??;
            due.revisit_at(until);
            return Some(Obstacle::Other(JobReason::AwaitsCheaperSize { size: size.name.clone() }));
        }
        if let Some(reason) = self.why_never(cx, rooms).or_else(|| self.why_barred(cx)) {
            return Some(match (reason, cx.pause.filter(|pause| !pause.is_brief())) {
                (JobReason::SizesBarred { cause: BarCause::Budget, .. }, None) => Obstacle::Budget,
                (JobReason::SizesBarred { cause: BarCause::Budget, .. }, Some(pause)) => {
                    Obstacle::Other(JobReason::Paused { pause })
                }
                (reason, _) => Obstacle::Other(reason),
            });
        }
        let on_empty_pool = || unmet.first_limit(cx, &Usage::empty(cx.rules).within_budget(cx.world));
        // Nodes that are being drained for a job must stay so through a brief pause.
        Some(match (limit, behind, cx.pause.filter(|pause| !pause.is_brief())) {
            (Some(Limit::Budget), _, None) if on_empty_pool().is_some() => Obstacle::Budget,
            (Some(Limit::PartitionBudget(partition)), _, None) => {
                let payer = ["partition ", &cx.rules.partitions[partition].name].into_iter().collect();
                Obstacle::Other(JobReason::OutOfMoney { payer })
            }
            (Some(limit), _, None) => Obstacle::Limit(limit),
            (_, Some(first), None) => Obstacle::Other(JobReason::Behind { job: cx.demand.row(first).id.clone() }),
            _ => Obstacle::Other(JobReason::Paused { pause: cx.pause.unwrap_or(Pause::Listing) }),
        })
    }

    /// Why the job could not be served even on an empty pool.
    fn why_never(&self, cx: &Context<'_>, rooms: &Rooms<'_>) -> Option<JobReason> {
        let mut usage = Cow::Borrowed(&cx.no_usage);
        for row in self.rows.clone() {
            let is_foreign =
                |&&(of, room): &&(u32, usize)| of == row && matches!(rooms.get(room).host, Host::Foreign(_));
            let nodes = cx.shape(row).nodes - self.found.rooms.iter().filter(is_foreign).count() as u32;
            if nodes == 0 {
                continue;
            }
            let fits = cx.market.fits(cx.demand.shape(row));
            let Some(cheapest) = fits.first() else { return Some(cx.market.why_none_fits(cx.demand.shape(row))) };
            if self.rows.len() == 1 && usage.allows(cheapest.size).0 >= nodes {
                break;
            }
            if let Err(limit) = usage.to_mut().buy_any(fits.iter().map(|fit| fit.size), nodes) {
                return Some(JobReason::BeyondCap { nodes, price: cheapest.price * nodes, cap: limit.cap(cx.rules)? });
            }
        }
        None
    }

    /// Whether only sizes that are barred for now, or sold out in the zones that suit it, could serve it.
    fn why_barred(&self, cx: &Context<'_>) -> Option<JobReason> {
        let unmet = &self.found.unmet;
        unmet.first_limit(cx, &cx.no_usage)?;
        let fits = |&(row, _): &(u32, u32)| cx.market.fits(cx.demand.shape(row)).iter().map(move |fit| (row, fit.size));
        unmet.rows.iter().flat_map(fits).find_map(|(row, size)| {
            let is_sold_out = || cx.market.offer(size, cx.shape(row), None).is_none().then_some(BarCause::Capacity);
            let cause = cx.market.bar(size).or_else(is_sold_out)?;
            Some(JobReason::SizesBarred { size: cx.market.size(size).name.clone(), cause })
        })
    }
}
