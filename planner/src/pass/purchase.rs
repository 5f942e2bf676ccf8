//! Buys the nodes that waiting jobs lack: all together where the caps allow that, and else strictly in order.

use std::ops::Range;

use super::Context;
use super::cart::Cart;
use super::find::Unmet;
use super::packing::Order;
use crate::model::{Choice, Group, Sizer};
use crate::room::Room;
use crate::usage::{Limit, Usage};
use crate::{NodeReason, Site};

/// The jobs that lack nodes, collected to be packed together.
#[derive(Default)]
pub(super) struct Basket {
    pub orders: Vec<Order>,
    /// The least that they can cost, and the fewest nodes that could hold them.
    price: f64,
    nodes: f64,
}

impl Basket {
    /// Fails as soon as it is plain that the caps will not allow it all, so that a long backlog is not read to its end.
    pub fn add(
        &mut self,
        cx: &Context<'_>,
        rows: &Range<u32>,
        unmet: &Unmet,
        copies: u32,
        usage: &Usage<'_>,
    ) -> Result<(), Limit> {
        for &(row, nodes) in &unmet.rows {
            let (shape, seats) = (cx.demand.shape(row), f64::from(copies) * f64::from(nodes));
            self.price += seats * cx.market.prices(shape).map_or(0.0, |prices| prices.packed);
            self.nodes += seats / cx.market.fits(shape).iter().map(|fit| f64::from(fit.slots)).fold(1.0, f64::max);
            let part_of = (rows.len() > 1).then_some(rows.start);
            self.orders.push(Order { row, copies, nodes, site: unmet.site, part_of });
        }
        // The sums are floats, and must not fail where the caps are met exactly.
        if self.nodes > f64::from(usage.free_slots()) + 1e-6 {
            Err(Limit::Nodes)
        } else if self.price > usage.headroom().as_f64() + 1e-6 {
            Err(Limit::Price)
        } else {
            Ok(())
        }
    }
}

/// Buys what one copy of a job lacks, which the caps must allow, and returns each row with its new room. The sizes are
/// chosen for `waiting` such jobs and for `company`, the rest of the backlog.
pub(super) fn buy_for_one<'a>(
    cx: &Context<'a>,
    sizer: &Sizer<'_>,
    unmet: &Unmet,
    waiting: u64,
    company: &[Group],
    cart: &mut Cart<'a>,
) -> Vec<(u32, Room<'a>)> {
    let mut usage = cart.spendable().into_owned();
    let best = |&(row, nodes): &(u32, u32)| {
        if cx.world.is_thrifty(cx.demand.row(row)) {
            return None;
        }
        let lead = sizer.group(cx.demand.row(row), cx.demand.shape(row), waiting, unmet.site)?;
        let mut sizer = Sizer { ..*sizer };
        // A partition that may have only a few more nodes needs large ones.
        if let Some(cheapest) = unmet.on_sale(cx, row).next()
            && let (left @ 1.., Limit::PartitionNodes(_)) = usage.allows(cheapest.size)
            && waiting > u64::from(left) * u64::from(cheapest.slots)
        {
            sizer.scarcity = sizer.scarcity.out_of_own_slots(usage.nodes(), left, lead.prices.packed * waiting as f64);
        }
        let Choice { size, site, .. } = sizer.choose(&lead, company.iter(), nodes, &usage, &cart.spot)?;
        usage.buy(size, nodes);
        Some((row, size, site, nodes))
    };
    let chosen = unmet.rows.iter().map(best).collect::<Option<Vec<_>>>();
    let mut rooms = Vec::new();
    for (row, size, site, nodes) in chosen.unwrap_or_else(|| cheapest(cx, unmet, cart.spendable().into_owned())) {
        let reason = NodeReason::ForJob { job: cx.demand.row(row).id.clone() };
        rooms.extend((0..nodes).map(|_| (row, cart.add(size, site, reason.clone()))));
    }
    rooms
}

/// For a thrifty account, and for when the best sizes for a job's first nodes leave too little for the others.
fn cheapest(cx: &Context<'_>, unmet: &Unmet, mut usage: Usage<'_>) -> Vec<(u32, usize, Site, u32)> {
    let mut chosen = Vec::new();
    for &(row, mut lacking) in &unmet.rows {
        for fit in unmet.on_sale(cx, row) {
            let Some(site) = cx.market.offer(fit.size, cx.shape(row), unmet.site) else { continue };
            let nodes = usage.allows(fit.size).0.min(lacking);
            usage.buy(fit.size, nodes);
            lacking -= nodes;
            chosen.push((row, fit.size, site, nodes));
        }
    }
    chosen
}
