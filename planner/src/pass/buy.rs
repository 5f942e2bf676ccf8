//! Buys nodes for as many of the jobs that lack them as the caps allow, strictly in serving order.

use super::Pass;
use super::serve::Position;

use crate::packing::{Aim, Packing, Shortfall, pack};
use crate::rooms::{Readiness, Room};
use crate::usage::Usage;
use crate::{Create, Host, NodeReason, Place};

/// `copies` of a row, from `at` on, each lack `nodes` nodes. The rows of one job follow each other with the same `at`.
pub(super) struct Lack {
    pub at: Position,
    /// Where the claims made for these copies and later jobs begin.
    pub first_claim: usize,
    pub row: u32,
    pub copies: u32,
    pub nodes: u32,
    pub cloud: Option<usize>,
}

fn by_job(lacks: &[Lack]) -> impl Iterator<Item = &[Lack]> {
    lacks.chunk_by(|a, b| (a.at.job, a.at.copies) == (b.at.job, b.at.copies))
}

impl<'a> Pass<'a> {
    /// Returns where serving must resume if not everything could be bought.
    pub(super) fn buy(&mut self, lacks: &[Lack]) -> Option<Position> {
        let total: u64 = by_job(lacks).map(|job| u64::from(job[0].copies)).sum();
        let (bought, purchase) = match self.pack_first(lacks, total) {
            Some(purchase) => (total, purchase),
            None => self.most_affordable(lacks, total),
        };
        let mut before = 0;
        let resume = by_job(lacks).map(|job| &job[0]).find_map(|lack| {
            let served = bought - before;
            before += u64::from(lack.copies);
            (bought < before).then_some((lack, served as u32))
        });
        if let Some((lack, _)) = resume {
            self.give_back_claims(lack.first_claim);
        }
        self.commit(purchase);
        resume.map(|(lack, served)| Position { copies: lack.at.copies + served, ..lack.at })
    }

    /// The longest affordable run of copies from the first, by doubling and then halving.
    fn most_affordable(&self, lacks: &[Lack], total: u64) -> (u64, (Packing, Usage<'a>)) {
        let mut best = (1, self.pack_first(lacks, 1).unwrap_or_else(|| self.node_each(lacks)));
        let mut too_many = total;
        while best.0 + 1 < too_many {
            let copies = (2 * best.0).min(best.0.midpoint(too_many));
            match self.pack_first(lacks, copies) {
                Some(purchase) => best = (copies, purchase),
                None => too_many = copies,
            }
        }
        best
    }

    fn pack_first(&self, lacks: &[Lack], mut copies: u64) -> Option<(Packing, Usage<'a>)> {
        let mut shortfalls = Vec::new();
        for job in by_job(lacks) {
            let taken = copies.min(job[0].copies.into()) as u32;
            if taken == 0 {
                break;
            }
            copies -= u64::from(taken);
            shortfalls.extend(job.iter().map(|lack| Shortfall {
                row: lack.row,
                shape: self.demand.shape(lack.row),
                copies: taken,
                nodes: lack.nodes,
                cloud: lack.cloud,
                whole: (job.len() > 1).then_some(job[0].row),
            }));
        }
        [Aim::LowestBill, Aim::FewestNodes].into_iter().find_map(|aim| {
            let mut usage = self.usage.clone();
            Some((pack(self.market, &shortfalls, &|row| self.outlook(row), &mut usage, aim)?, usage))
        })
    }

    /// The first copy on the cheapest nodes, row by row. A job only comes to lack nodes if the caps allow this.
    fn node_each(&self, lacks: &[Lack]) -> (Packing, Usage<'a>) {
        let (mut packing, mut usage) = (Packing::default(), self.usage.clone());
        for lack in by_job(lacks).take(1).flatten() {
            let mut lacking = lack.nodes;
            for fit in self.on_sale(lack.row, lack.cloud) {
                let count = usage.allows(fit.size).0.min(lacking);
                usage.buy(fit.size, count);
                lacking -= count;
                (0..count).for_each(|_| packing.add_alone(fit.size, lack.row));
            }
        }
        (packing, usage)
    }

    fn commit(&mut self, (packing, usage): (Packing, Usage<'a>)) {
        self.usage = usage;
        self.plan.places.reserve(packing.seats.len());
        for (seats, &size) in packing.seats.chunk_by(|a, b| a.node == b.node).zip(&packing.sizes) {
            let reason = NodeReason::ForJob { job: self.demand.row(seats[0].row).id.clone() };
            let mut room = self.create(size, reason);
            for seat in seats {
                room.take(self.market.shape(self.demand.shape(seat.row)), seat.copies);
                self.plan.places.push(Place { job: seat.row, copies: seat.copies, host: room.host });
            }
            if room.free.millicpus > 0 {
                self.rooms.push(room);
            }
        }
    }

    /// Adds a node, already counted in `usage`, to the plan.
    pub(super) fn create(&mut self, size: usize, reason: NodeReason) -> Room<'a> {
        let host = Host::New(self.plan.creates.len() as u32);
        self.plan.creates.push(Create { size, reason });
        let size = self.market.size(size);
        Room::new(host, Readiness::New, Some(size), None, size.capacity, 0)
    }
}
