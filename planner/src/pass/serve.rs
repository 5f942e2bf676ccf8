//! Gives the waiting jobs room, the most urgent first: on the nodes there are, and on new ones.
//!
//! The first attempt collects all that jobs lack and packs it together, which costs least. If the caps do not allow
//! all of it, the second buys for one job after another, so that the most urgent get what there is.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::ops::Range;

use super::cart::Cart;
use super::find::{Found, Search};
use super::make_room::{Contention, RoomMaker};
use super::obstacle::{Obstacle, Request};
use super::packing::pack;
use super::purchase::{Basket, buy_for_one};
use super::seating::Seating;
use super::triage::Triage;
use super::{Context, Due, Memory};
use crate::model::{Group, Sizer};
use crate::reasons::Run;
use crate::room::Readiness;
use crate::usage::Limit;
use crate::{Cap, JobReason, Pause, Site};

/// How often, in a boot, it is checked that the jobs that others wait for do end.
const CHECKS_PER_BOOT: u32 = 10;
/// Lines of the backlog that are read when a size is chosen for it.
const LINES_AS_COMPANY: usize = 16;

pub(super) struct Service<'a> {
    pub seating: Seating<'a>,
    pub cart: Cart<'a>,
    pub contention: Contention,
    pub reasons: Vec<Run>,
    pub held_back: u32,
    /// A cap or the budget has stopped a job.
    pub is_contended: bool,
    pub is_budget_limiting: bool,
}

/// How far a line has been served. They sort by the urgency of the job that is next.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Cursor {
    rank: u32,
    line: u32,
    place: u32,
    /// Copies of that job and of those behind it.
    left: u64,
}

enum Step {
    /// So many copies of the job have been dealt with.
    Copies(u32),
    /// The rest of its line fares as it did.
    WholeLine,
}

struct Attempt<'a, 'p> {
    cx: &'p Context<'a>,
    memory: &'p Memory,
    due: &'p mut Due,
    sizer: Sizer<'a>,
    /// `None` if nodes are bought in order.
    basket: Option<Basket>,
    lines: BinaryHeap<Reverse<Cursor>>,
    sites: OnceCell<BTreeSet<Site>>,
    /// For each line, the place in `service.reasons` of its last run.
    last_runs: Vec<Option<u32>>,
    service: Service<'a>,
}

pub(super) fn serve<'a>(cx: &Context<'a>, triage: &Triage<'a>, memory: &Memory, due: &mut Due) -> Service<'a> {
    let mut attempt = |sizer, basket| Attempt::new(cx, triage, memory, due, sizer, basket).run();
    attempt(cx.sizer(), Some(Basket::default())).unwrap_or_else(|limit| {
        let mut sizer = cx.sizer();
        sizer.scarcity = sizer.scarcity.when_stopped_by(limit, triage.usage.headroom());
        attempt(sizer, None).unwrap_or_else(|_| unreachable!("only a basket can exceed the caps"))
    })
}

impl<'a, 'p> Attempt<'a, 'p> {
    fn new(
        cx: &'p Context<'a>,
        triage: &Triage<'a>,
        memory: &'p Memory,
        due: &'p mut Due,
        sizer: Sizer<'a>,
        basket: Option<Basket>,
    ) -> Self {
        let heads = (0..).zip(&cx.demand.lines).map(|(line, jobs)| {
            Reverse(Cursor { rank: cx.demand.jobs_of(line)[0].rank, line, place: 0, left: jobs.copies })
        });
        let service = Service {
            seating: Seating::new(cx, triage, memory),
            cart: Cart::new(cx.market, triage),
            contention: Contention::default(),
            reasons: Vec::new(),
            held_back: 0,
            is_contended: false,
            is_budget_limiting: false,
        };
        let last_runs = vec![None; cx.demand.lines.len()];
        Self { cx, memory, due, sizer, basket, lines: heads.collect(), sites: OnceCell::new(), last_runs, service }
    }

    /// Fails with the limit that does not allow the basket.
    fn run(mut self) -> Result<Service<'a>, Limit> {
        let (cx, mut found) = (self.cx, Found::default());
        let blindness = cx.blindness();
        'lines: while let Some(Reverse(mut at)) = self.lines.pop() {
            if let Some(reason) = &blindness {
                self.explain(&at, reason.clone());
                continue;
            }
            let job = cx.demand.row(self.rows(&at).start);
            let withheld = cx.world.withheld.and_then(|withheld| withheld.get(&job.id));
            let mut wanted = withheld.map_or(job.count, |(copies, _)| job.count.min(*copies));
            if wanted == 0 {
                self.explain(&at, withheld.map_or(JobReason::HasRoom, |(_, reason)| reason.clone()));
            }
            at.left -= u64::from(job.count - wanted);
            while wanted > 0 {
                let Step::Copies(copies) = self.serve(&at, wanted, &mut found)? else { continue 'lines };
                (wanted, at.left) = (wanted - copies, at.left - u64::from(copies));
            }
            if let Some(next) = cx.demand.jobs_of(at.line).get(at.place as usize + 1) {
                self.lines.push(Reverse(Cursor { rank: next.rank, place: at.place + 1, ..at }));
            }
        }
        if let Some(basket) = self.basket.filter(|basket| !basket.orders.is_empty()) {
            pack(cx, &basket.orders, &mut self.service.cart, &mut self.service.seating)?;
        }
        Ok(self.service)
    }

    fn rows(&self, at: &Cursor) -> &'a Range<u32> {
        &self.cx.demand.jobs_of(at.line)[at.place as usize].rows
    }

    /// Deals with some of the `wanted` copies of a job.
    fn serve(&mut self, at: &Cursor, mut wanted: u32, found: &mut Found) -> Result<Step, Limit> {
        let (cx, rows, Service { seating, cart, .. }) = (self.cx, self.rows(at), &mut self.service);
        Search { cx, seating, usage: &cart.usage, sites: &self.sites, rows, waiting: at.left }.find(found);
        if found.unmet.rows.is_empty() {
            return Ok(Step::Copies(self.seat(at, wanted, found)));
        }
        if cx.may_trade && !cx.demand.is_wide(rows) {
            let turnover = cx.tradeoffs().turnover(cx.demand.row(rows.start), cx.demand.shape(rows.start));
            let with_nodes = at.left.saturating_sub(turnover.unwrap_or(0).into());
            if with_nodes == 0 {
                self.explain(at, JobReason::AwaitsFinish);
                self.due.revisit_at(cx.world.now + cx.history.boot_or_guess() / CHECKS_PER_BOOT);
                return Ok(Step::Copies(wanted));
            }
            wanted = with_nodes.min(wanted.into()) as u32;
        }
        let Service { seating, cart, contention, .. } = &self.service;
        match (Request { rows, found, waiting: at.left }).obstacle(cx, &seating.rooms, cart, contention, self.due) {
            None => self.buy(at, wanted, found).map(Step::Copies),
            Some(Obstacle::Other(reason)) => Ok(self.refuse_line(at, reason)),
            Some(Obstacle::Budget) => {
                (self.service.is_contended, self.service.is_budget_limiting) = (true, true);
                Ok(self.refuse_line(at, JobReason::Paused { pause: Pause::Budget }))
            }
            // Room can be made only once it is known what the more urgent jobs take.
            Some(Obstacle::Limit(limit)) if self.basket.as_ref().is_some_and(|basket| !basket.orders.is_empty()) => {
                Err(limit)
            }
            Some(Obstacle::Limit(limit)) => Ok(self.make_room(at, wanted, found, limit)),
        }
    }

    /// Places as many of the `wanted` copies as all of the found rooms hold.
    fn seat(&mut self, at: &Cursor, wanted: u32, found: &Found) -> u32 {
        let (mut copies, mut slowest) = (wanted, Readiness::Open);
        for &(row, room) in &found.rooms {
            let room = self.service.seating.rooms.get(room);
            if copies > 1 {
                copies = copies.min(room.slots(self.cx.shape(row)));
            }
            slowest = slowest.max(room.readiness);
        }
        self.service.seating.claim(self.cx, &found.rooms, copies, slowest);
        let reason = match slowest {
            Readiness::Open => JobReason::HasRoom,
            Readiness::Drained => JobReason::Opening,
            Readiness::Booting => JobReason::Booting,
            Readiness::New => JobReason::Buying,
        };
        self.explain(at, reason);
        copies
    }

    fn buy(&mut self, at: &Cursor, wanted: u32, found: &mut Found) -> Result<u32, Limit> {
        let (cx, rows) = (self.cx, self.rows(at));
        let Some(basket) = self.basket.as_mut().filter(|_| !cx.world.is_thrifty(cx.demand.row(rows.start))) else {
            let (company, service) = (self.backlog(), &mut self.service);
            for (row, room) in buy_for_one(cx, &self.sizer, &found.unmet, at.left, &company, &mut service.cart) {
                found.rooms.push((row, service.seating.rooms.push(room)));
            }
            return Ok(self.seat(at, wanted, found));
        };
        // With no room at all, every further copy lacks the same.
        let copies = if found.rooms.is_empty() { wanted } else { 1 };
        basket.add(cx, rows, &found.unmet, copies, &self.service.cart.usage)?;
        self.service.seating.claim(cx, &found.rooms, 1, Readiness::New);
        self.explain(at, JobReason::Buying);
        Ok(copies)
    }

    /// Some of the most urgent other lines, the dearest first.
    fn backlog(&self) -> Vec<Group> {
        let group = |Reverse(at): &Reverse<Cursor>| {
            let (rows, demand) = (self.rows(at), self.cx.demand);
            let group = self.sizer.group(demand.row(rows.start), demand.shape(rows.start), at.left, None);
            group.filter(|_| rows.len() == 1)
        };
        let mut groups: Vec<Group> = self.lines.iter().take(LINES_AS_COMPANY).filter_map(group).collect();
        groups.sort_by(|a, b| b.prices.packed.total_cmp(&a.prices.packed));
        groups
    }

    fn make_room(&mut self, at: &Cursor, wanted: u32, found: &Found, limit: Limit) -> Step {
        let (cx, rows) = (self.cx, self.rows(at));
        self.basket = None;
        self.service.is_contended = true;
        self.service.contention.pool_limit =
            self.service.contention.pool_limit.or(limit.is_pool_wide().then_some(limit));
        self.service.is_budget_limiting |= limit == Limit::Budget;
        let reason = |of_cap: fn(Cap) -> JobReason| {
            limit.cap(cx.rules).map_or(JobReason::Paused { pause: Pause::Budget }, of_cap)
        };
        let Service { seating, cart, contention, .. } = &mut self.service;
        let mut maker = RoomMaker { cx, seating, cart, contention, rows, found, limit };
        let (copies, reason) = if maker.clear_idle() {
            // The node that it waits for may hold more copies than one.
            let slots = found.unmet.on_sale(cx, found.unmet.rows[0].0).next().map_or(1, |fit| fit.slots);
            (wanted.min(slots), reason(|cap| JobReason::AwaitsTeardown { cap }))
        } else if maker.clear_busy(&self.memory.blocked, self.due) {
            (wanted, reason(|cap| JobReason::MakingRoom { cap }))
        } else {
            return self.refuse_line(at, reason(|cap| JobReason::Blocked { cap }));
        };
        self.refuse(at, copies.into(), reason);
        Step::Copies(copies)
    }

    fn refuse_line(&mut self, at: &Cursor, reason: JobReason) -> Step {
        self.refuse(at, at.left, reason);
        Step::WholeLine
    }

    fn refuse(&mut self, at: &Cursor, copies: u64, reason: JobReason) {
        if !reason.is_hopeless() {
            let nodes: u64 = self.rows(at).clone().map(|row| u64::from(self.cx.shape(row).nodes)).sum();
            let nodes = nodes.saturating_mul(copies).try_into().unwrap_or(u32::MAX);
            self.service.held_back = self.service.held_back.saturating_add(nodes);
        }
        self.explain(at, reason);
    }

    /// The reason holds for the jobs behind it too, until they get their own.
    fn explain(&mut self, at: &Cursor, reason: JobReason) {
        let (runs, last) = (&mut self.service.reasons, &mut self.last_runs[at.line as usize]);
        if last.is_none_or(|last| runs[last as usize].1 != reason) {
            *last = Some(runs.len() as u32);
            runs.push(((at.line, at.place), reason));
        }
    }
}
