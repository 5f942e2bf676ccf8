//! Buys nodes for many jobs at once, and decides which of them share.
//!
//! Nodes are filled one at a time, led by the dearest shape left, since small jobs then fill the gaps.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::Context;
use super::cart::Cart;
use super::seating::Seating;
use crate::market::ShapeId;
use crate::model::Group;
use crate::room::Room;
use crate::usage::Limit;
use crate::{NodeReason, Place, Site};

/// Other shapes that are tried for the room left on a node.
const SHAPES_FILLED: usize = 256;

/// `copies` jobs of one row, each short of `nodes` nodes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Order {
    pub row: u32,
    pub copies: u32,
    pub nodes: u32,
    pub site: Option<Site>,
    /// The first row of its job, if that has several: they may not share a node.
    pub part_of: Option<u32>,
}

struct Unseated {
    order: Order,
    /// Over all copies and nodes.
    seats: u64,
}

impl Unseated {
    /// One node takes each copy at most once. Dealing seats out to the copies in turn then keeps their nodes distinct.
    fn per_node(&self) -> u64 {
        self.seats.min(self.order.copies.into())
    }
}

/// The unseated jobs of one shape.
struct Bucket {
    group: Group,
    rows: VecDeque<Unseated>,
    has_parts: bool,
}

/// Seats every order, or names a limit that forbids it. `cart` and `seating` are then of no further use.
pub(super) fn pack<'a>(
    cx: &Context<'a>,
    orders: &[Order],
    cart: &mut Cart<'a>,
    seating: &mut Seating<'a>,
) -> Result<(), Limit> {
    let (sizer, mut buckets) = (cx.sizer(), buckets(cx, orders));
    // The last choice, and the slot price at which it was made.
    let mut repeat: Option<(usize, Site, f64)> = None;
    while let Some((lead, others)) = buckets.split_last() {
        let (group, slot_price) = (&lead.group, sizer.scarcity.slot_price(cart.usage.nodes()));
        let mut on_sale = cx.market.on_sale(group.shape, group.site);
        // While the lead could fill any node twice over, comparing again would give the same size.
        let is_plentiful = !lead.has_parts && on_sale.clone().all(|fit| group.count >= 2 * u64::from(fit.slots));
        let is_still_best = |&(size, _, then): &(usize, Site, f64)| {
            is_plentiful && cart.usage.allows(size).0 > 0 && slot_price <= then + cx.market.size(size).cost() / 100.0
        };
        let choose = || {
            // Parts of one job may not meet, so they are not counted on as company.
            let company = others.iter().rev().filter(|bucket| !bucket.has_parts).map(|bucket| &bucket.group);
            let lead = if lead.has_parts { Group { count: 1, ..*group } } else { *group };
            sizer
                .choose(&lead, company, 1, &cart.usage, &cart.spot)
                .map(|choice| (choice.size, choice.site, slot_price))
        };
        let Some(choice @ (size, site, _)) = repeat.filter(is_still_best).or_else(choose) else {
            return Err(on_sale.next().map_or(Limit::Nodes, |fit| cart.usage.allows(fit.size).1));
        };
        let job = cx.demand.row(lead.rows[0].order.row).id.clone();
        let (mut room, before) = (cart.add(size, site, NodeReason::ForJob { job }), buckets.len());
        fill(cx, &mut buckets, &mut room, &mut seating.places);
        repeat = (buckets.len() == before && cart.spot.may_repeat(cx.market.size(size))).then_some(choice);
        if room.free.millicpus > 0 {
            seating.rooms.push(room);
        }
    }
    Ok(())
}

/// The dearest last.
fn buckets(cx: &Context<'_>, orders: &[Order]) -> Vec<Bucket> {
    let mut buckets: Vec<Bucket> = Vec::new();
    let mut index_of: FxHashMap<(ShapeId, Option<Site>), usize> = FxHashMap::default();
    for &order in orders {
        let shape = cx.demand.shape(order.row);
        let index = *index_of.entry((shape, order.site)).or_insert(buckets.len());
        if index == buckets.len() {
            let group = cx.sizer().group(cx.demand.row(order.row), shape, 0, order.site);
            buckets.push(Bucket { group: group.expect("some size fits"), rows: VecDeque::new(), has_parts: false });
        }
        let bucket = &mut buckets[index];
        bucket.group.count += u64::from(order.copies);
        bucket.has_parts |= order.part_of.is_some();
        bucket.rows.push_back(Unseated { order, seats: u64::from(order.copies) * u64::from(order.nodes) });
    }
    buckets.reverse();
    buckets.sort_by(|a, b| a.group.prices.packed.total_cmp(&b.group.prices.packed));
    buckets
}

/// Seats jobs in a new node's room, the dearest first, and drops the buckets that this empties.
fn fill(cx: &Context<'_>, buckets: &mut Vec<Bucket>, room: &mut Room<'_>, places: &mut Vec<Place>) {
    let (mut jobs_with_parts, life) = (Vec::new(), buckets[buckets.len() - 1].group.hours);
    for index in (buckets.len().saturating_sub(SHAPES_FILLED)..buckets.len()).rev() {
        let bucket = &mut buckets[index];
        if room.free.millicpus == 0 {
            break;
        } else if bucket.group.may_join(room, life, cx.market) {
            seat(cx, bucket, room, &mut jobs_with_parts, places);
            if bucket.rows.is_empty() {
                buckets.remove(index);
            }
        }
    }
}

/// Seats as many of the bucket's jobs as `room` holds, the earliest first.
fn seat(cx: &Context<'_>, bucket: &mut Bucket, room: &mut Room<'_>, present: &mut Vec<u32>, places: &mut Vec<Place>) {
    let shape = cx.market.shape(bucket.group.shape);
    let (mut left, mut next) = (room.slots(shape), 0);
    while left > 0 && next < bucket.rows.len() {
        let unseated = &mut bucket.rows[next];
        if unseated.order.part_of.is_some_and(|job| present.contains(&job)) {
            next += 1;
            continue;
        }
        present.extend(unseated.order.part_of);
        let copies = unseated.per_node().min(left.into()) as u32;
        places.push(Place { job: unseated.order.row, copies, host: room.host });
        room.take(shape, copies);
        left -= copies;
        bucket.group.count -= unseated.per_node();
        unseated.seats -= u64::from(copies);
        bucket.group.count += unseated.per_node();
        if unseated.seats == 0 {
            bucket.rows.remove(next);
        } else {
            next += 1;
        }
    }
}
