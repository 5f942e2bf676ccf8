//! Why a job's nodes cannot be bought.

use std::ops::Range;

use super::Pass;
use super::find::{Found, Lacking};
use crate::market::Fit;
use crate::usage::{Limit, Usage};
use crate::{Host, JobReason, Pause};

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

impl<'a> Pass<'a> {
    /// Refuses a job if an earlier one of its shape was. Behind a cap, this is all that most of the queue needs.
    pub(super) fn refuse_again(&mut self, rows: &Range<u32>, copies: u32) -> bool {
        let refused = &self.contention.refused;
        let Some(reason) = refused.get(&self.demand.shape(rows.start)).filter(|_| rows.len() == 1) else {
            return false;
        };
        self.plan.reasons[rows.start as usize] = reason.clone();
        self.hold_back(rows, copies);
        true
    }

    fn refuse(&mut self, rows: &Range<u32>, copies: u32, reason: JobReason) {
        self.explain(rows, &reason);
        self.hold_back(rows, copies);
    }

    fn hold_back(&mut self, rows: &Range<u32>, copies: u32) {
        if !self.plan.reasons[rows.start as usize].is_hopeless() {
            let nodes = rows.clone().fold(0u32, |nodes, row| nodes.saturating_add(self.demand.row(row).shape.nodes));
            self.plan.held_back = self.plan.held_back.saturating_add(nodes.saturating_mul(copies));
        }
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
        // Nodes that are being drained for a job must stay so between listings.
        let pause = self.world.why_not_buy();
        Some(match (limit, kept_for, pause.filter(|&pause| pause != Pause::Listing)) {
            (Some(limit), _, None) => Obstacle::Limit(limit),
            (_, Some((first, _)), None) => {
                Obstacle::Other(JobReason::Behind { job: self.demand.row(first).id.clone() })
            }
            _ => Obstacle::Other(JobReason::Paused { pause: pause? }),
        })
    }

    pub(super) fn on_sale(&self, row: u32, cloud: Option<usize>) -> impl Iterator<Item = &'a Fit> + use<'a> {
        let fits = self.market.on_sale(self.demand.shape(row));
        fits.iter().filter(move |fit| cloud.is_none_or(|cloud| cloud == fit.cloud))
    }

    pub(super) fn buy_for_one_copy(
        &self,
        usage: &mut Usage<'a>,
        Lacking { rows, cloud }: &Lacking,
    ) -> Result<(), Limit> {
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
                self.contention.is_contended = true;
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
}
