//! Gives waiting jobs room on the nodes there are, the most urgent first, and collects what they lack.

use std::ops::Range;

use super::buy::Lack;
use super::find::Found;
use super::{Pass, open};
use crate::rooms::{Readiness, Room};
use crate::stalls::Rations;
use crate::{Host, JobReason, NodeReason, Place, Verdict};

/// A place on a room, with what is needed to give it back.
pub(super) struct Claim<'a> {
    pub place: Place,
    room: usize,
    before: Room<'a>,
    was_claimed: bool,
    /// Some of the job's other nodes are not up yet.
    awaits_peers: bool,
}

/// How far the queue has been served: a job in serving order, and how many of its copies have their places.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Position {
    pub job: usize,
    pub copies: u32,
}

impl Pass<'_> {
    pub(super) fn serve_queue(&mut self) {
        let wanted = self.wanted_copies();
        let (mut lacks, mut found) = (Vec::new(), Found::default());
        let mut at = Position::default();
        loop {
            while at.job < wanted.len() {
                if at.copies == wanted[at.job] {
                    at = Position { job: at.job + 1, copies: 0 };
                    continue;
                }
                match self.serve(at, wanted[at.job] - at.copies, &mut found, &mut lacks) {
                    Some(copies) => at.copies += copies,
                    None => break,
                }
            }
            if lacks.is_empty() {
                break;
            }
            at = self.buy(&lacks).unwrap_or(at);
            lacks.clear();
        }
        self.plan.places.extend(self.claims.iter().map(|claim| claim.place));
    }

    /// For each job in serving order, how many copies may be given room.
    fn wanted_copies(&mut self) -> Vec<u32> {
        let (demand, mut rations) = (self.demand, Rations::default());
        let wanted = |rows: &Range<u32>| {
            if let Some(why) = rows.clone().find_map(|row| demand.row(row).held.as_ref()) {
                self.explain(rows, &JobReason::Held { why: why.clone() });
                return 0;
            }
            let job = demand.row(rows.start);
            let ration = self.planner.stalls.ration(job, self.world.now, &mut rations);
            if ration == 0 && job.count > 0 {
                self.explain(rows, &JobReason::Stalled);
            }
            ration
        };
        demand.jobs.iter().map(wanted).collect()
    }

    /// Deals with some of the `left` copies of a job and returns how many, or `None` if `lacks` must be bought first.
    fn serve(&mut self, at: Position, left: u32, found: &mut Found, lacks: &mut Vec<Lack>) -> Option<u32> {
        let rows = &self.demand.jobs[at.job];
        if self.refuse_again(rows, left) {
            return Some(left);
        }
        self.find(rows, found);
        let turns_over = self.is_thrifty && rows.len() == 1 && self.demand.row(rows.start).shape.nodes == 1;
        let copies = if found.lacking.rows.is_empty() {
            self.claim_whole(rows, left, found)
        } else if !turns_over {
            self.lack(at, left, found, lacks)?
        } else if let waiting @ 1.. = self.take_turnover(rows.start, left) {
            self.explain(rows, &JobReason::AwaitsFinish);
            return Some(waiting);
        } else {
            self.lack(at, left.div_ceil(self.followers(rows.start).saturating_add(1)), found, lacks)?
        };
        if turns_over {
            self.add_turnover(rows.start, copies);
        }
        Some(copies)
    }

    /// Like [`serve`](Self::serve), for a job that lacks nodes.
    fn lack(&mut self, at: Position, left: u32, found: &Found, lacks: &mut Vec<Lack>) -> Option<u32> {
        let rows = &self.demand.jobs[at.job];
        // With no room at all, every further copy lacks the same.
        let copies = if found.rooms.is_empty() { left } else { 1 };
        match self.obstacle(rows, found) {
            None => {
                let first_claim = self.claims.len();
                self.claim(found, 1, true);
                let (lacking, cloud) = (found.lacking.rows.iter(), found.lacking.cloud);
                lacks.extend(lacking.map(|&(row, nodes)| Lack { at, first_claim, row, copies, nodes, cloud }));
                self.explain(rows, &JobReason::Buying);
                Some(copies)
            }
            Some(obstacle) if obstacle.depends_on_purchases() && !lacks.is_empty() => None,
            Some(obstacle) => Some(self.block(rows, left, found, obstacle)),
        }
    }

    pub(super) fn explain(&mut self, rows: &Range<u32>, reason: &JobReason) {
        self.plan.reasons[rows.start as usize..rows.end as usize].fill(reason.clone());
    }

    /// Places as many of `left` copies as all of the found rooms hold.
    fn claim_whole(&mut self, rows: &Range<u32>, left: u32, found: &Found) -> u32 {
        let (mut copies, mut slowest) = (left, Readiness::Open);
        for &(row, room) in &found.rooms {
            let room = self.rooms.get(room);
            if copies > 1 {
                copies = copies.min(room.slots(self.market.shape(self.demand.shape(row))));
            }
            slowest = slowest.max(room.readiness);
        }
        self.claim(found, copies, slowest > Readiness::Closed);
        let reason = match slowest {
            Readiness::Open => JobReason::HasRoom,
            Readiness::Closed => JobReason::Opening,
            Readiness::Booting => JobReason::Booting,
            Readiness::New => JobReason::Buying,
        };
        self.explain(rows, &reason);
        copies
    }

    fn claim(&mut self, found: &Found, copies: u32, awaits_peers: bool) {
        for &(row, index) in &found.rooms {
            let room = *self.rooms.get(index);
            let was_claimed = match room.host {
                Host::Ours(node) => std::mem::replace(&mut self.claimed[node as usize], true),
                _ => false,
            };
            self.claims.push(Claim {
                place: Place { job: row, copies, host: room.host },
                room: index,
                before: room,
                was_claimed,
                awaits_peers,
            });
            self.rooms.take(index, self.market.shape(self.demand.shape(row)), copies);
        }
    }

    pub(super) fn give_back_claims(&mut self, first: usize) {
        for claim in self.claims.drain(first..).rev() {
            self.rooms.restore(claim.room, claim.before);
            if let Host::Ours(node) = claim.place.host {
                self.claimed[node as usize] = claim.was_claimed;
            }
        }
    }

    /// A drained node stays so until all nodes of its job can open together, or small jobs would take its room.
    pub(super) fn open_claimed(&mut self) {
        for awaiting in [true, false] {
            for claim in self.claims.iter().filter(|claim| claim.awaits_peers == awaiting) {
                let Host::Ours(index) = claim.place.host else { continue };
                let node = &self.world.nodes[index as usize];
                self.verdicts[index as usize].get_or_insert_with(|| {
                    let job = self.demand.row(claim.place.job).id.clone();
                    match self.rooms.get(claim.room).readiness {
                        Readiness::Closed if awaiting && !node.named => Verdict::keep(NodeReason::AwaitsPeers { job }),
                        _ => open(node, NodeReason::ForJob { job }),
                    }
                });
            }
        }
    }
}
