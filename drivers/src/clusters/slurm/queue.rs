//! From `squeue`'s rows to the planner's queue.

use std::cmp::Reverse;
use std::sync::Arc;

use nodetide_planner::{Job, Name, Queue, Running, Shape, Time};
use rustc_hash::FxHashMap;

use super::needs::Needs;
use super::rows::Row;
use super::text::Tasks;
use super::usage::{Claim, LimitUsage};

/// `throttles` are by the array's id. `previous` lends the running jobs that have not changed. `now` is in seconds since
/// the epoch.
pub fn build(rows: &[(&Row, &Needs)], throttles: &FxHashMap<&str, u32>, previous: &Queue, now: u64) -> Queue {
    let (waiting, running): (Vec<_>, Vec<_>) = rows.iter().partition(|(row, _)| row.is_waiting());
    let claim = |(&array, &most)| (array, Claim::pooled(format!("the throttle of array {array}"), u64::from(most), 1));
    let throttles = throttles.iter().map(claim).collect();
    let mut admission = Admission { usage: LimitUsage::default(), throttles, now };
    let known: FxHashMap<_, _> = previous.running.iter().map(|running| (&running.job.id, running)).collect();
    let mut queue = Queue { waiting: Vec::with_capacity(waiting.len()), running: Vec::with_capacity(running.len()) };
    for (row, needs) in running.into_iter().filter(|(row, _)| !row.is_completing()) {
        let on = row.nodes();
        admission.usage.count_running(&needs.claims, on);
        admission.usage.grant(admission.throttles.get(row.array), 1);
        let shape = Shape { nodes: on.len().max(1) as u32, ..needs.parts[0].clone() };
        // The parts of a heterogeneous job run under their own ids.
        let id = if row.whole.is_empty() { row.name() } else { row.id.into() };
        let started = Time::from_millis(row.started.unwrap_or(now).saturating_mul(1000));
        let running = Running { job: job(id, shape, needs), started, on: on.to_vec() };
        let unchanged = known.get(&running.job.id).filter(|&&known| **known == running);
        queue.running.push(unchanged.map_or_else(|| Arc::new(running), |&known| known.clone()));
    }
    for whole in in_turn(waiting).chunk_by(|(left, _), (right, _)| !left.whole.is_empty() && left.whole == right.whole)
    {
        let (count, held) = admission.admit(whole);
        let (id, priority) = (whole[0].0.name(), priority(whole[0]));
        for (row, needs) in whole {
            let parts = needs.parts.iter().map(|shape| without_named_nodes(shape, row, needs));
            queue.waiting.extend(parts.map(|shape| Job {
                count,
                priority,
                held: held.clone(),
                ..job(id.clone(), shape, needs)
            }));
        }
    }
    queue
}

fn job(id: Name, shape: Shape, needs: &Needs) -> Job {
    Job { limit: needs.limit, group: needs.user.clone(), account: needs.account.clone(), ..Job::new(id, shape) }
}

fn priority((row, needs): (&Row, &Needs)) -> i64 {
    i64::from(needs.tier) << 32 | i64::from(row.priority)
}

/// Slurm's order: by priority, then by id. A heterogeneous job's parts follow its first.
fn in_turn<'a>(mut waiting: Vec<(&'a Row<'a>, &'a Needs)>) -> Vec<(&'a Row<'a>, &'a Needs)> {
    let firsts = waiting.iter().filter(|(row, _)| row.whole == row.id);
    let of_wholes: FxHashMap<_, _> = firsts.map(|&first| (first.0.id, priority(first))).collect();
    waiting.sort_by_cached_key(|&(row, needs)| {
        let family = if row.whole.is_empty() { row.array } else { row.whole };
        let priority = of_wholes.get(row.whole).copied().unwrap_or_else(|| priority((row, needs)));
        (Reverse(priority), family.parse::<u32>().ok(), row.id.parse::<u32>().ok())
    });
    waiting
}

/// The nodes of `--nodelist` exist, so only the rest can be bought.
fn without_named_nodes(shape: &Shape, row: &Row, needs: &Needs) -> Shape {
    match shape.nodes.checked_sub(row.named_nodes().len() as u32) {
        Some(nodes) if nodes > 0 && needs.parts.len() == 1 => Shape { nodes, ..shape.clone() },
        _ => shape.clone(),
    }
}

struct Admission<'a> {
    usage: LimitUsage,
    throttles: FxHashMap<&'a str, Claim>,
    now: u64,
}

impl Admission<'_> {
    /// How many copies of a job could start, or how many wait and why none could.
    fn admit(&mut self, whole: &[(&Row, &Needs)]) -> (u32, Option<Name>) {
        let first = whole[0].0;
        let Some(Tasks { count, .. }) = Tasks::parse(&first.tasks) else {
            return (1, Needs::unreadable().held);
        };
        if let Some(why) = whole.iter().find_map(|&(row, needs)| hold(row, needs, self.now)) {
            return (count, Some(why));
        }
        let claims = || whole.iter().flat_map(|(_, needs)| &needs.claims).chain(self.throttles.get(first.array));
        let room = match self.usage.room(claims(), count) {
            Ok(room) => room,
            Err(claim) => return (count, Some(format!("it would exceed {}", claim.limit).into())),
        };
        if let Some((row, _)) = whole.iter().find(|(row, _)| row.has_blocking_reason()) {
            return (count, Some(format!("Slurm says {}", row.reason.escape_debug()).into()));
        }
        if whole.iter().all(|(_, needs)| needs.is_for_own_nodes) {
            return (count, Some("it waits for the cluster's own nodes, as none of nodetide's could run it".into()));
        }
        // A job that we cannot help must not use up the turn of one that we can.
        if whole.iter().all(|(_, needs)| needs.is_buyable) {
            self.usage.grant(claims(), room);
        }
        (room, None)
    }
}

fn hold(row: &Row, needs: &Needs, now: u64) -> Option<Name> {
    let nodes = || needs.parts.iter().map(|shape| shape.nodes as usize).sum();
    let why = if let Some(why) = row.own_hold(now) {
        why
    } else if needs.held.is_some() {
        return needs.held.clone();
    } else if row.named_nodes().len() >= nodes() {
        format!("it runs only on {}", row.pinned_to.escape_debug())
    } else if needs.is_guess {
        "nodetide is still reading its request".to_owned()
    } else {
        return None;
    };
    Some(why.into())
}
