//! From `squeue`'s rows to the planner's queue.

use std::cmp::Reverse;
use std::sync::Arc;

use nodetide_planner::{Job, Name, Queue, Running, Shape, Time};
use rustc_hash::FxHashMap;

use super::demand::Demand;
use super::ledger::{Claim, Ledger};
use super::rows::Row;
use super::text::Tasks;

/// How the reasons begin that no new node would cure. Slurm gives them late, so what can be is also worked out.
const BLOCKING_REASONS: [&str; 11] = [
    "Account",
    "Assoc",
    "BurstBuffer",
    "Cleaning",
    "FrontEndDown",
    "Invalid",
    "Licenses",
    "Max",
    "QOS",
    "ReservationDeleted",
    "SystemFailure",
];

/// `previous` lends the running jobs that have not changed. `now` is in seconds since the epoch.
pub fn build(rows: &[(&Row, &Demand)], previous: &Queue, now: u64) -> Queue {
    let (waiting, running): (Vec<_>, Vec<_>) = rows.iter().partition(|(row, _)| row.is_waiting());
    let mut gate = Gate { ledger: Ledger::default(), throttles: throttles(&waiting), now };
    let known: FxHashMap<_, _> = previous.running.iter().map(|running| (&running.job.id, running)).collect();
    let mut queue = Queue { waiting: Vec::with_capacity(waiting.len()), running: Vec::with_capacity(running.len()) };
    for (row, demand) in running.into_iter().filter(|(row, _)| !row.is_completing()) {
        let on = row.nodes();
        gate.ledger.count_running(&demand.claims, on);
        gate.ledger.grant(gate.throttles.get(row.array), 1);
        let shape = Shape { nodes: on.len().max(1) as u32, ..demand.parts[0].clone() };
        // The parts of a heterogeneous job run under their own ids.
        let id = if row.whole.is_empty() { row.name() } else { row.id.into() };
        let started = Time::from_millis(row.started.unwrap_or(now).saturating_mul(1000));
        let running = Running { job: job(id, shape, demand), started, on: on.to_vec() };
        let unchanged = known.get(&running.job.id).filter(|&&known| **known == running);
        queue.running.push(unchanged.map_or_else(|| Arc::new(running), |&known| known.clone()));
    }
    for whole in in_turn(waiting).chunk_by(|(left, _), (right, _)| !left.whole.is_empty() && left.whole == right.whole)
    {
        let (count, held) = gate.admit(whole);
        let (id, priority) = (whole[0].0.name(), priority(whole[0]));
        for (row, demand) in whole {
            let parts = demand.parts.iter().map(|shape| without_named_nodes(shape, row, demand));
            queue.waiting.extend(parts.map(|shape| Job {
                count,
                priority,
                held: held.clone(),
                ..job(id.clone(), shape, demand)
            }));
        }
    }
    queue
}

fn job(id: Name, shape: Shape, demand: &Demand) -> Job {
    Job { limit: demand.limit, group: demand.user.clone(), ..Job::new(id, shape) }
}

fn priority((row, demand): (&Row, &Demand)) -> i64 {
    i64::from(demand.tier) << 32 | i64::from(row.priority)
}

/// Slurm's order: by priority, then by id. A heterogeneous job's parts follow its first.
fn in_turn<'a>(mut waiting: Vec<(&'a Row<'a>, &'a Demand)>) -> Vec<(&'a Row<'a>, &'a Demand)> {
    let firsts = waiting.iter().filter(|(row, _)| row.whole == row.id);
    let of_wholes: FxHashMap<_, _> = firsts.map(|&first| (first.0.id, priority(first))).collect();
    waiting.sort_by_cached_key(|&(row, demand)| {
        let family = if row.whole.is_empty() { row.array } else { row.whole };
        let priority = of_wholes.get(row.whole).copied().unwrap_or_else(|| priority((row, demand)));
        (Reverse(priority), family.parse::<u32>().ok(), row.id.parse::<u32>().ok())
    });
    waiting
}

/// By the array's id. Only the row of the tasks never tried shows the throttle.
fn throttles<'a>(waiting: &[(&'a Row, &Demand)]) -> FxHashMap<&'a str, Claim> {
    let throttle = |&(row, _): &(&'a Row, &Demand)| {
        let most = Tasks::parse(row.tasks)?.throttle?;
        Some((row.array, Claim::pooled(format!("the throttle of array {}", row.array), most.into(), 1)))
    };
    waiting.iter().filter_map(throttle).collect()
}

/// The nodes of `--nodelist` exist, so only the rest can be bought.
fn without_named_nodes(shape: &Shape, row: &Row, demand: &Demand) -> Shape {
    match shape.nodes.checked_sub(row.named_nodes().len() as u32) {
        Some(nodes) if nodes > 0 && demand.parts.len() == 1 => Shape { nodes, ..shape.clone() },
        _ => shape.clone(),
    }
}

struct Gate<'a> {
    ledger: Ledger,
    throttles: FxHashMap<&'a str, Claim>,
    now: u64,
}

impl Gate<'_> {
    /// How many copies of a job could start, or how many wait and why none could.
    fn admit(&mut self, whole: &[(&Row, &Demand)]) -> (u32, Option<Name>) {
        let first = whole[0].0;
        let Some(Tasks { count, .. }) = Tasks::parse(first.tasks) else {
            return (1, Demand::unreadable().held);
        };
        if let Some(why) = whole.iter().find_map(|&(row, demand)| hold(row, demand, self.now)) {
            return (count, Some(why));
        }
        let claims = || whole.iter().flat_map(|(_, demand)| &demand.claims).chain(self.throttles.get(first.array));
        let room = match self.ledger.room(claims(), count) {
            Ok(room) => room,
            Err(claim) => return (count, Some(format!("it would exceed {}", claim.limit).into())),
        };
        let mut reasons = whole.iter().map(|(row, _)| row.reason);
        if let Some(reason) = reasons.find(|reason| BLOCKING_REASONS.iter().any(|start| reason.starts_with(start))) {
            return (count, Some(format!("Slurm says {}", reason.escape_debug()).into()));
        }
        // A job that we cannot help must not use up the turn of one that we can.
        if whole.iter().all(|(_, demand)| demand.is_buyable) {
            self.ledger.grant(claims(), room);
        }
        (room, None)
    }
}

fn hold(row: &Row, demand: &Demand, now: u64) -> Option<Name> {
    let nodes = || demand.parts.iter().map(|shape| shape.nodes as usize).sum();
    let why = if row.priority == 0 {
        format!("it is held ({})", row.reason.escape_debug())
    } else if !row.dependency.is_empty() {
        format!("it depends on {}", row.dependency.escape_debug())
    } else if row.eligible.is_some_and(|time| time > now) || (row.eligible.is_none() && row.reason == "BeginTime") {
        "its begin time has not come".to_owned()
    } else if demand.held.is_some() {
        return demand.held.clone();
    } else if row.named_nodes().len() >= nodes() {
        format!("it runs only on {}", row.pinned_to.escape_debug())
    } else if demand.is_guess {
        "nodetide is still reading its request".to_owned()
    } else {
        return None;
    };
    Some(why.into())
}
