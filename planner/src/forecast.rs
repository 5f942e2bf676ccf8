//! The jobs that are expected to arrive, and what it is worth to have room for them.

use std::cell::RefCell;
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::history::{Flow, History, Uses};
use crate::market::{Market, ShapeId};
use crate::outlook::Outlook;
use crate::{Size, Time};

pub(crate) const FORECAST_LIFE: Duration = Duration::from_secs(15);
const MOST_EXPECTED: usize = 24;
/// A shape of which less than this many recent arrivals is remembered is not expected.
const FEWEST_ARRIVALS: f64 = 0.3;
/// Whatever the past, no room is kept for a shape that has not come for this long.
const LONGEST_SILENCE: Duration = Duration::from_hours(1);
const FADED_AWAY: Duration = Duration::from_hours(96);
/// A slot that earns less than this share of its price is not worth counting.
const LEAST_SHARE_EARNED: f64 = 0.2;

/// A job's wait for a boot is valued in what the average job loses to rounding up to a size, and to a boot: always
/// these shares of them, and all of both on top while the pool costs clearly less than a node per job would.
const SHARE_OF_ROUNDING: f64 = 0.75;
const SHARE_OF_BOOT: f64 = 0.25;
const CLEAR_SAVING: f64 = 0.03;
/// The share of jobs that would have a node booted for them by even the simplest policy. The rest find one vacated.
const SHARE_BOOTED_FOR: f64 = 0.35;
/// So many jobs that saved nothing are assumed, so that the first few do not set the value of waiting.
const ASSUMED_JOBS: f64 = 5.0;
/// A size is guarded if the average arrival, landing there, would waste more than this share of the value of a wait.
const TOLERATED_WASTE: f64 = 0.1;

pub(crate) struct Expected {
    pub shape: ShapeId,
    pub outlook: Outlook,
    /// The price of a node of its own.
    pub alone: f64,
    pub uses: Uses,
    /// Spare slots beyond these are worth next to nothing.
    pub deepest: u32,
    pub last_arrival: Time,
    /// Of all arrivals.
    share: f64,
}

#[derive(Default)]
pub(crate) struct Forecast {
    pub made: Time,
    /// What it is worth that one job need not wait for a boot.
    pub wait_value: f64,
    pub expected: Vec<Expected>,
    boot_hours: f64,
    guarded: RefCell<FxHashMap<usize, bool>>,
}

/// A flow's recent past.
struct Account<'a> {
    shape: ShapeId,
    flow: &'a Flow,
    arrived: f64,
    node_hours: f64,
    alone: f64,
    /// The price of a seat in the best packing.
    seat: f64,
}

impl Forecast {
    pub fn new(history: &History, market: &Market, now: Time) -> Self {
        let boot_hours = history.boot_hours();
        let mut accounts: Vec<Account<'_>> =
            history.flows().filter_map(|(shape, flow)| account(shape, flow, market, now)).collect();
        let jobs = ASSUMED_JOBS + accounts.iter().map(|account| account.arrived).sum::<f64>();
        let wait_value = value_of_waits(&accounts, boot_hours, history.spend.at(now)) / jobs;
        accounts.retain(|account| account.arrived >= FEWEST_ARRIVALS && market.shape(account.shape).nodes == 1);
        accounts.sort_by(|a, b| b.arrived.total_cmp(&a.arrived).then(a.shape.cmp(&b.shape)));
        let expect = |&Account { shape, flow, arrived, alone, seat, .. }: &Account<'_>| {
            let (uses, last_arrival) = (flow.arrivals.uses(now), flow.arrivals.last());
            let least_rate = LEAST_SHARE_EARNED * seat / (wait_value + alone * boot_hours);
            let deepest = if now < last_arrival + LONGEST_SILENCE { uses.deepest(least_rate) } else { 0 };
            let outlook = Outlook::of(&flow.example, shape, history, now);
            Expected { shape, outlook, alone, uses, deepest, last_arrival, share: arrived / jobs }
        };
        let expected = accounts.iter().take(MOST_EXPECTED).map(expect).collect();
        Self { made: now, wait_value, expected, boot_hours, guarded: RefCell::default() }
    }

    /// What is gained if an expected job finds an empty node of `price` with `slots` for it, and none is booted.
    pub fn gain(&self, expected: &Expected, price: f64, slots: u32) -> f64 {
        let surcharge = (expected.outlook.seat_price(price, slots, 1) - expected.alone).max(0.0);
        self.wait_value + expected.alone * self.boot_hours - surcharge * expected.outlook.hours
    }

    /// Whether the jobs that arrive would waste a node of this size if the scheduler were free to put them there.
    pub fn is_guarded(&self, index: usize, market: &Market) -> bool {
        let loss = |size: &Size, expected: &Expected| {
            let shape = market.shape(expected.shape);
            let slots = if size.suits(shape) { size.capacity.slots(shape.need) } else { 0 };
            if slots == 0 { 0.0 } else { expected.share * (-self.gain(expected, size.price.as_f64(), slots)).max(0.0) }
        };
        *self.guarded.borrow_mut().entry(index).or_insert_with(|| {
            self.expected.iter().map(|expected| loss(market.size(index), expected)).sum::<f64>()
                > TOLERATED_WASTE * self.wait_value
        })
    }
}

fn account<'a>(shape: ShapeId, flow: &'a Flow, market: &Market, now: Time) -> Option<Account<'a>> {
    if !flow.has_jobs() && now > flow.arrivals.last() + FADED_AWAY {
        return None;
    }
    let fits = market.on_sale(shape);
    let alone = fits.first()?.price.as_f64();
    let seat = fits.iter().map(|fit| fit.price.as_f64() / f64::from(fit.slots)).fold(alone, f64::min);
    let node_hours = flow.hours_run.at(now) * f64::from(market.shape(shape).nodes);
    Some(Account { shape, flow, arrived: flow.arrived.at(now), node_hours, alone, seat })
}

/// Of all recent jobs together. Shorter waits are paid out of savings, so that they do not raise the bill.
fn value_of_waits(accounts: &[Account<'_>], boot_hours: f64, spent: f64) -> f64 {
    let (mut rounding, mut boots, mut running) = (0.0, 0.0, 0.0);
    for &Account { arrived, node_hours, alone, seat, .. } in accounts {
        rounding += (alone - seat) * node_hours;
        boots += alone * boot_hours * arrived;
        running += alone * node_hours;
    }
    let node_per_job = running + SHARE_BOOTED_FOR * boots;
    let earned = ((node_per_job / spent.max(f64::MIN_POSITIVE) - 1.0) / CLEAR_SAVING + 0.5).clamp(0.0, 1.0);
    rounding * (SHARE_OF_ROUNDING + earned) + boots * (SHARE_OF_BOOT + earned)
}
