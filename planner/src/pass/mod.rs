//! One pass over the world. Each step settles some nodes and jobs, and later steps leave those alone.

mod buy;
mod faults;
mod find;
mod idle;
mod make_room;
mod obstacle;
mod serve;
mod spare;
mod thrift;
mod turnover;

use std::collections::BTreeSet;
use std::time::Duration;

use crate::demand::Demand;
use crate::market::Market;
use crate::rooms::{Readiness, Room, Rooms};
use crate::stalls::Offer;
use crate::usage::Usage;
use crate::{
    Action, Host, JobReason, Node, NodeReason, Order, Pause, Plan, Planner, Queue, Resources, Rules, Site, Stage, Time,
    Verdict, World,
};

/// After a cap has stopped a job, all room is used for this long, however dear.
const CONTENTION_LINGERS: Duration = Duration::from_mins(2);

pub(crate) struct Outcome {
    pub plan: Plan,
    /// The rows of jobs that a cap blocks for the first time.
    pub newly_blocked: Vec<u32>,
    pub is_contended: bool,
}

pub(crate) struct Pass<'a> {
    planner: &'a Planner,
    rules: &'a Rules,
    market: &'a Market,
    demand: &'a Demand,
    world: &'a World<'a>,
    /// With what this pass has bought so far.
    usage: Usage<'a>,
    rooms: Rooms<'a>,
    /// Where the pool has nodes or could buy them, once a wide job has asked.
    sites: Option<BTreeSet<Site>>,
    /// For each of our nodes.
    room_of: Vec<Option<u32>>,
    verdicts: Vec<Option<Verdict>>,
    /// Whether a job served so far has a place on it.
    claimed: Vec<bool>,
    claims: Vec<serve::Claim<'a>>,
    contention: make_room::Contention<'a>,
    turnover: turnover::Turnover,
    /// Whether what has been learnt may be used to trade waits against money. Under a cap that binds, it may not.
    is_thrifty: bool,
    plan: Plan,
}

impl<'a> Pass<'a> {
    pub fn new(planner: &'a Planner, world: &'a World<'a>) -> Self {
        let queue = planner.demand.queue.clone();
        let is_thrifty = planner.rules.scaling.idle_timeout.is_none()
            && planner.history.boot.is_some()
            && planner.contended.is_none_or(|at| world.now >= at + CONTENTION_LINGERS)
            && world.why_not_buy().is_none_or(|pause| pause == Pause::Listing)
            && !world.queue_is_stale;
        Self {
            planner,
            rules: &planner.rules,
            market: &planner.market,
            demand: &planner.demand,
            world,
            usage: Usage::of(&planner.rules, world.nodes),
            rooms: Rooms::default(),
            sites: None,
            room_of: vec![None; world.nodes.len()],
            verdicts: vec![None; world.nodes.len()],
            claimed: vec![false; world.nodes.len()],
            claims: Vec::new(),
            contention: make_room::Contention::default(),
            turnover: turnover::Turnover::default(),
            is_thrifty,
            plan: Plan {
                reasons: vec![JobReason::HasRoom; queue.waiting.len()],
                queue,
                creates: Vec::new(),
                verdicts: Vec::new(),
                places: Vec::new(),
                held_back: 0,
                revisit: Time::NEVER,
                relist: Time::NEVER,
            },
        }
    }

    pub fn run(mut self) -> Outcome {
        if let Some(listed) = self.world.nodes_listed {
            self.settle_faults(listed);
            self.shed_excess();
            self.find_rooms();
            if self.world.queue_is_stale {
                self.plan.reasons.fill(JobReason::Paused { pause: Pause::QueueStale });
            } else {
                self.serve_queue();
                self.open_claimed();
            }
            self.keep_minimum();
            if self.is_thrifty && self.contention.is_contended {
                // Room that was refused as too dear may be all that there is.
                self.is_thrifty = false;
                self.revisit_at(self.world.now);
            }
            if self.is_thrifty {
                self.keep_spare();
            }
            self.settle_unclaimed(listed);
        } else {
            self.plan.reasons.fill(JobReason::Paused { pause: Pause::NodesStale });
        }
        let finish = |(verdict, node): (Option<Verdict>, &Node)| match verdict {
            _ if node.order == Some(Order::Destroy)
                && !matches!(node.stage, Stage::Requested | Stage::Leaving { .. }) =>
            {
                Verdict::act(Action::Destroy, NodeReason::Ordered)
            }
            Some(Verdict { action: None | Some(Action::Drain | Action::Destroy), .. })
                if node.order == Some(Order::Hold) =>
            {
                Verdict::keep(NodeReason::Held)
            }
            Some(Verdict { action: Some(Action::Drain | Action::Destroy), .. })
                if self.world.cloud_is_stale(node.cloud) =>
            {
                Verdict::keep(NodeReason::Unknown)
            }
            Some(verdict) => verdict,
            None => Verdict::keep(NodeReason::Unknown),
        };
        self.plan.verdicts = self.verdicts.into_iter().zip(self.world.nodes).map(finish).collect();
        Outcome {
            plan: self.plan,
            newly_blocked: self.contention.newly_blocked,
            is_contended: self.contention.is_contended,
        }
    }

    /// Our nodes that no step has settled yet.
    fn unsettled(&self) -> impl DoubleEndedIterator<Item = (usize, &'a Node)> {
        self.world.nodes.iter().enumerate().filter(|(index, _)| self.verdicts[*index].is_none())
    }

    fn settle(&mut self, index: usize, verdict: Verdict) {
        self.verdicts[index] = Some(verdict);
    }

    fn revisit_at(&mut self, time: Time) {
        self.plan.revisit = self.plan.revisit.min(time);
    }

    fn relist_at(&mut self, time: Time) {
        self.plan.relist = self.plan.relist.min(time);
    }

    /// The scheduler fills open nodes at once, the cheapest first, so those come first here too.
    fn find_rooms(&mut self) {
        let stalls = &self.planner.stalls;
        for (index, node) in self.world.foreign.iter().enumerate() {
            if node.free.millicpus > 0 && !stalls.shuns(&node.name, node.free) {
                let (host, features) = (Host::Foreign(index as u32), node.features.as_deref());
                self.rooms.push(Room::new(host, Readiness::Open, None, features, node.free, node.jobs));
            }
        }
        let with_room =
            self.unsettled().filter_map(|(index, node)| Some((index, node.price, self.room_on(index, node)?)));
        let mut ours: Vec<_> = with_room.collect();
        ours.sort_by_key(|(_, price, room)| (room.readiness, *price));
        for (index, _, room) in ours {
            self.room_of[index] = Some(self.rooms.push(room) as u32);
        }
    }

    fn room_on(&self, index: usize, node: &'a Node) -> Option<Room<'a>> {
        if node.unusable || (node.jobs > 0 && node.free.millicpus == 0) {
            return None;
        }
        let readiness = match node.stage {
            Stage::Open => Readiness::Open,
            Stage::Closing | Stage::Closed => Readiness::Closed,
            _ => Readiness::Booting,
        };
        let size = node.size.map(|size| self.market.size(size));
        let free = match size {
            Some(size) if node.jobs == 0 && readiness != Readiness::Open => size.capacity,
            // Most schedulers do not count scratch.
            Some(size) => Resources { scratch_mib: node.free.scratch_mib.min(size.capacity.scratch_mib), ..node.free },
            None => node.free,
        };
        let mut room = Room::new(Host::Ours(index as u32), readiness, size, node.features.as_deref(), free, node.jobs);
        room.site = Some(node.site());
        (node.jobs == 0 || !self.planner.stalls.shuns(&node.name, node.free)).then_some(room)
    }
}

/// The next step towards a node's end: drain it, and destroy it once a later listing shows it drained and empty.
fn retire(node: &Node, reason: NodeReason) -> Verdict {
    match node.stage {
        Stage::Closed if node.jobs == 0 => Verdict::act(Action::Destroy, reason),
        Stage::Requested => Verdict::act(Action::Withdraw, reason),
        _ => close(node, reason),
    }
}

fn close(node: &Node, reason: NodeReason) -> Verdict {
    Verdict { action: (node.stage == Stage::Open).then_some(Action::Drain), reason }
}

fn open(node: &Node, reason: NodeReason) -> Verdict {
    Verdict { action: matches!(node.stage, Stage::Closing | Stage::Closed).then_some(Action::Open), reason }
}

/// The open nodes on which `plan` expects a job to start at once, each with the first such job.
pub(crate) fn offers<'a>(plan: &Plan, world: &World<'a>, queue: &'a Queue) -> Vec<Offer<'a>> {
    let mut seen = rustc_hash::FxHashSet::default();
    let startable = plan.places.iter().filter(|place| match place.host {
        Host::Ours(index) if world.nodes[index as usize].stage != Stage::Open => false,
        Host::New(_) => false,
        _ => {
            queue.waiting[place.job as usize].shape.nodes == 1 || plan.reasons[place.job as usize] == JobReason::HasRoom
        }
    });
    let offer = |place: &crate::Place| {
        let job = &queue.waiting[place.job as usize];
        match place.host {
            Host::Ours(index) => {
                let node = &world.nodes[index as usize];
                Some(Offer { node: &node.name, free: node.free, is_ours_and_idle: node.jobs == 0, job })
            }
            Host::Foreign(index) => {
                let node = &world.foreign[index as usize];
                Some(Offer { node: &node.name, free: node.free, is_ours_and_idle: false, job })
            }
            Host::New(_) => None,
        }
    };
    startable.filter(|place| seen.insert(place.host)).filter_map(offer).collect()
}
