//! Chooses sizes for the jobs that no node has room for, and which of them share.
//!
//! Nodes are filled one at a time, led by the dearest shape left. Each size that fits the lead is filled on trial, and
//! the one with the lowest expected cost for what it holds is bought.

use std::borrow::Cow;
use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::market::{Fit, Market, ShapeId};
use crate::outlook::Outlook;
use crate::usage::Usage;
use crate::{Money, Resources, Shape, Size};

/// Other shapes tried as company when sizes are compared, and when the chosen node is filled.
const SHAPES_COMPARED: usize = 16;
const SHAPES_FILLED: usize = 256;
/// Where the caps leave too few nodes, a shared node may cost this much more than a node per job.
const DENSE_SURCHARGE: f64 = 1.5;

/// `copies` jobs of one row, each short of `nodes` nodes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shortfall {
    pub row: u32,
    pub shape: ShapeId,
    pub copies: u32,
    pub nodes: u32,
    /// They must come from this one.
    pub cloud: Option<usize>,
    /// The first row of its job, if that has several: they may not share a node.
    pub whole: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Aim {
    LowestBill,
    FewestNodes,
}

#[derive(Debug, Default)]
pub(crate) struct Packing {
    pub sizes: Vec<usize>,
    pub seats: Vec<Seat>,
}

impl Packing {
    pub fn add_alone(&mut self, size: usize, row: u32) {
        self.seats.push(Seat { node: self.sizes.len() as u32, row, copies: 1 });
        self.sizes.push(size);
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Seat {
    pub node: u32,
    pub row: u32,
    pub copies: u32,
}

struct Unseated {
    row: u32,
    copies: u32,
    whole: Option<u32>,
    /// Over all copies and nodes.
    seats: u64,
}

impl Unseated {
    /// One node takes each copy at most once. Dealing seats out to the copies in turn then keeps their nodes distinct.
    fn per_node(&self) -> u64 {
        self.seats.min(self.copies.into())
    }
}

/// The unseated jobs of one shape.
struct Pile<'a> {
    shape: &'a Shape,
    cloud: Option<usize>,
    fits: Cow<'a, [Fit]>,
    outlook: Outlook,
    rows: VecDeque<Unseated>,
    has_parts: bool,
    /// How many of them could share one node.
    width: u64,
    /// The price of a seat in the best packing that the pile could have by itself.
    worth: f64,
}

impl Pile<'_> {
    fn alone(&self) -> Money {
        self.fits[0].price
    }

    /// Only a node's lead may be one that shuns company.
    fn may_join(&self, size: &Size, free: Resources) -> bool {
        free.holds(self.shape.need)
            && !self.shape.is_solitary()
            && self.cloud.is_none_or(|cloud| cloud == size.cloud)
            && size.suits(self.shape)
    }

    fn seats_in(&self, free: Resources) -> u32 {
        let slots = if self.shape.is_solitary() { 1 } else { free.slots(self.shape.need) };
        self.width.min(slots.into()) as u32
    }
}

/// Seats every shortfall within what `usage` still allows, and adds the nodes to it. `None` if the caps forbid that.
pub(crate) fn pack(
    market: &Market,
    shortfalls: &[Shortfall],
    outlook: &dyn Fn(u32) -> Outlook,
    usage: &mut Usage<'_>,
    aim: Aim,
) -> Option<Packing> {
    let mut packer = Packer { market, aim, piles: piles(market, shortfalls, outlook), packing: Packing::default() };
    let mut repeat: Option<usize> = None;
    while let Some(lead) = packer.piles.last() {
        // While the lead could fill any node twice over, comparing again would give the same size.
        let is_plentiful = !lead.has_parts && lead.fits.iter().all(|fit| lead.width >= 2 * u64::from(fit.slots));
        let size = match repeat.filter(|&size| is_plentiful && usage.allows(size).0 > 0) {
            Some(size) => size,
            None => packer.best_size(usage)?,
        };
        usage.buy(size, 1);
        repeat = packer.fill(size).then_some(size);
    }
    Some(packer.packing)
}

/// The dearest last.
fn piles<'a>(market: &'a Market, shortfalls: &[Shortfall], outlook: &dyn Fn(u32) -> Outlook) -> Vec<Pile<'a>> {
    let mut piles: Vec<Pile<'a>> = Vec::new();
    let mut index_of: FxHashMap<(ShapeId, Option<usize>), usize> = FxHashMap::default();
    for short in shortfalls {
        let index = *index_of.entry((short.shape, short.cloud)).or_insert(piles.len());
        if index == piles.len() {
            let (shape, mut fits) = (market.shape(short.shape), Cow::Borrowed(market.on_sale(short.shape)));
            if let Some(cloud) = short.cloud {
                fits.to_mut().retain(|fit| fit.cloud == cloud);
            }
            piles.push(Pile {
                shape,
                cloud: short.cloud,
                fits,
                outlook: outlook(short.row),
                rows: VecDeque::new(),
                has_parts: false,
                width: 0,
                worth: 0.0,
            });
        }
        let seats = u64::from(short.copies) * u64::from(short.nodes);
        piles[index].width += u64::from(short.copies);
        piles[index].has_parts |= short.whole.is_some();
        piles[index].rows.push_back(Unseated { row: short.row, copies: short.copies, whole: short.whole, seats });
    }
    for pile in &mut piles {
        let seat_price = |fit: &Fit| price_of(fit.price) / pile.width.min(fit.slots.into()) as f64;
        pile.worth = pile.fits.iter().map(seat_price).fold(f64::INFINITY, f64::min);
    }
    piles.reverse();
    piles.sort_by(|a, b| a.worth.total_cmp(&b.worth));
    piles
}

/// Never zero, so that free sizes still compare by what they hold.
fn price_of(price: Money) -> f64 {
    price.as_f64().max(1e-12)
}

struct Packer<'a> {
    market: &'a Market,
    aim: Aim,
    piles: Vec<Pile<'a>>,
    packing: Packing,
}

/// What a node would hold.
#[derive(Default)]
struct Trial {
    jobs: u32,
    worth: f64,
    /// The price of a node for each job.
    alone: f64,
}

impl Packer<'_> {
    fn best_size(&self, usage: &Usage<'_>) -> Option<usize> {
        let lead = self.piles.last()?;
        let (premium, surcharge) = match self.aim {
            Aim::LowestBill => (0.0, if lead.outlook.is_steady() { f64::INFINITY } else { 1.0 }),
            Aim::FewestNodes => (price_of(lead.fits.last()?.price), DENSE_SURCHARGE),
        };
        let mut best: Option<(f64, usize)> = None;
        for fit in lead.fits.iter().filter(|fit| usage.allows(fit.size).0 > 0) {
            let (trial, price) = (self.try_filling(fit.size), price_of(fit.price));
            if best.is_some() && price > trial.alone * surcharge * (1.0 + f64::EPSILON * 16.0) {
                continue;
            }
            let at_once = trial.worth * lead.outlook.use_at_once(trial.jobs);
            let cost = (price + premium) / at_once.max(lead.worth * lead.outlook.seats_refilled(fit.slots));
            if best.is_none_or(|(lowest, _)| cost < lowest) {
                best = Some((cost, fit.size));
            }
        }
        best.map(|(_, size)| size)
    }

    fn try_filling(&self, size: usize) -> Trial {
        let mut free = self.market.size(size).capacity;
        let (mut trial, mut below) = (Trial::default(), self.piles.len());
        while let Some(index) = self.next_guest(size, free, below, SHAPES_COMPARED) {
            let pile = &self.piles[index];
            // Parts of one job may not meet, so they are not counted on as company.
            let seats = if pile.has_parts { u32::from(trial.jobs == 0) } else { pile.seats_in(free) };
            free = free - pile.shape.need * seats;
            trial.jobs += seats;
            trial.worth += pile.worth * f64::from(seats);
            trial.alone += price_of(pile.alone()) * f64::from(seats);
            below = index;
        }
        trial
    }

    /// Buys a node and seats jobs on it. Returns whether the next node would hold the same.
    fn fill(&mut self, size: usize) -> bool {
        let node = self.packing.sizes.len() as u32;
        self.packing.sizes.push(size);
        let mut free = self.market.size(size).capacity;
        let mut wholes: Vec<u32> = Vec::new();
        let mut emptied: Vec<usize> = Vec::new();
        let mut below = self.piles.len();
        while let Some(index) = self.next_guest(size, free, below, SHAPES_FILLED) {
            let pile = &mut self.piles[index];
            let seated = seat(pile, pile.seats_in(free), node, &mut wholes, &mut self.packing.seats);
            free = free - pile.shape.need * seated;
            if pile.rows.is_empty() {
                emptied.push(index);
            }
            below = index;
        }
        for &index in &emptied {
            self.piles.remove(index);
        }
        emptied.is_empty()
    }

    /// The dearest pile under `below` that fits the room left on a node, among the lead and `reach` others.
    fn next_guest(&self, size: usize, free: Resources, below: usize, reach: usize) -> Option<usize> {
        let lead = self.piles.len() - 1;
        if below > lead {
            return Some(lead);
        }
        if free.millicpus == 0 || self.piles[lead].shape.exclusive {
            return None;
        }
        (lead.saturating_sub(reach)..below).rev().find(|&pile| self.piles[pile].may_join(self.market.size(size), free))
    }
}

/// Seats up to `room` of the pile's jobs on `node`, the earliest first, and returns how many.
fn seat(pile: &mut Pile<'_>, room: u32, node: u32, wholes: &mut Vec<u32>, seats: &mut Vec<Seat>) -> u32 {
    let (mut seated, mut next) = (0, 0);
    while seated < room && next < pile.rows.len() {
        let unseated = &mut pile.rows[next];
        if unseated.whole.is_some_and(|whole| wholes.contains(&whole)) {
            next += 1;
            continue;
        }
        wholes.extend(unseated.whole);
        let copies = unseated.per_node().min((room - seated).into());
        seats.push(Seat { node, row: unseated.row, copies: copies as u32 });
        seated += copies as u32;
        pile.width -= unseated.per_node();
        unseated.seats -= copies;
        pile.width += unseated.per_node();
        if unseated.seats == 0 {
            pile.rows.remove(next);
        } else {
            next += 1;
        }
    }
    seated
}
