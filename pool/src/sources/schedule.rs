//! Tells each poller when the things that the pool waits for are worth a look.

use std::time::Duration;

use nodetide_planner::Time;

use super::{Cadence, ListingSync, PollRequest};
use crate::node::{Life, Progress, Task, Verb};
use crate::planning::Planning;
use crate::state::State;

/// Between the listings that settle an unknown create, so that one fault does not explain them all.
const SETTLING_GAP: Duration = Duration::from_secs(5);

/// The waits between looks with "auto". After an expected moment, each is the time since then over `fade_divisor`.
#[derive(Clone, Copy)]
struct Pace {
    shortest: Duration,
    longest: Duration,
    fade_divisor: u32,
}

const QUEUE: Pace =
    Pace { shortest: Duration::from_millis(150), longest: Duration::from_millis(500), fade_divisor: 600 };
const NODES: Pace = Pace { shortest: Duration::from_millis(50), longest: Duration::from_secs(5), fade_divisor: 10 };
const CLOUD: Pace = Pace { shortest: Duration::from_millis(250), longest: Duration::from_secs(150), fade_divisor: 2 };
const QUEUE_OVER_EMPTY_POOL: Duration = Duration::from_secs(1);
const NODES_OF_EMPTY_POOL: Duration = Duration::from_secs(30);
/// While an instance may vanish: it is spot, booting or down.
const CLOUD_AT_RISK: Duration = Duration::from_mins(1);
const SLOWDOWN_PER_HELD_JOB: Duration = Duration::from_millis(2);
const LONGEST_SLOWDOWN: Duration = Duration::from_secs(20);
/// The end of a long boot is not worth knowing as exactly as that of a short one.
const LOOKS_PER_BOOT: u32 = 100;

fn cadence(fixed: Option<Duration>, mut moments: Vec<Time>, Pace { shortest, longest, fade_divisor }: Pace) -> Cadence {
    moments.sort_unstable();
    moments.dedup();
    fixed.map_or(Cadence::Around { moments, shortest: shortest.min(longest), longest, fade_divisor }, Cadence::Fixed)
}

/// For the queue, the nodes and each cloud, in that order.
pub(crate) fn poll_requests(state: &State, planning: &Planning) -> Vec<PollRequest> {
    // Behind a binding cap, the scheduler refills the nodes by itself and a new job changes little.
    let held = planning.last_plan.as_ref().map_or(0, |plan| plan.held_back.min(plan.queue.waiting.len() as u32));
    let slowdown = (SLOWDOWN_PER_HELD_JOB * held).min(LONGEST_SLOWDOWN);
    // Instances that are going hold their share of the caps, which matters only while one binds.
    let rest = if held > 0 { Duration::ZERO } else { state.ledger.rest() };
    let clouds = (0..state.settings.clouds.len()).map(|cloud| for_cloud(state, cloud, rest));
    [for_queue(state, slowdown), for_nodes(state, planning, slowdown)].into_iter().chain(clouds).collect()
}

/// Often while the queue moves, since a job's wait begins when it is submitted.
fn for_queue(state: &State, slowdown: Duration) -> PollRequest {
    let needed_after = if let ListingSync::AwaitsQueue(since) = state.sources.sync { since } else { Time::NEVER };
    let longest = if state.ledger.len() > 0 { QUEUE.longest } else { QUEUE_OVER_EMPTY_POOL };
    let pace = Pace { shortest: QUEUE.shortest.max(slowdown), longest: longest.max(slowdown), ..QUEUE };
    PollRequest {
        needed_after,
        cadence: cadence(state.settings.polling.queue, vec![state.sources.queue_changed], pace),
    }
}

/// Often around the expected end of a boot. Jobs starting and ending show in the queue, which asks for a look.
fn for_nodes(state: &State, planning: &Planning, slowdown: Duration) -> PollRequest {
    let boot = planning.planner.boot_time().unwrap_or_default();
    let (mut needed_after, mut boots_end) = (state.sources.nodes.needed_after.min(planning.relist()), Vec::new());
    for node in state.ledger.eventful_nodes() {
        match node.life {
            Life::Booting { .. } => boots_end.push(node.accepted.max(node.record.created + boot)),
            Life::InService { task: Some(Task { progress: Progress::Answered(at), .. }), .. } => {
                needed_after = needed_after.min(at.just_after());
            }
            _ => {}
        }
    }
    if let ListingSync::AwaitsNodes(since) = state.sources.sync {
        needed_after = needed_after.min(since);
    }
    let longest = if state.ledger.len() > 0 { NODES.longest.max(slowdown) } else { NODES_OF_EMPTY_POOL };
    let pace = Pace { shortest: NODES.shortest + boot / LOOKS_PER_BOOT, longest, ..NODES };
    PollRequest { needed_after, cadence: cadence(state.settings.polling.nodes, boots_end, pace) }
}

/// Rarely, but for instances that are going: they hold their share of the caps until they are seen gone.
fn for_cloud(state: &State, cloud: usize, rest: Duration) -> PollRequest {
    let (source, lag) = (&state.sources.clouds[cloud], state.settings.clouds[cloud].listing_lag);
    let (mut needed_after, mut going, mut pace) = (source.needed_after, Vec::new(), CLOUD);
    let knows_nodes = state.knows_nodes();
    let sizes = &state.settings.rules.sizes;
    let is_spot = |size: usize| sizes[size].spot && sizes[size].cloud == cloud;
    if state.ledger.working_sizes().any(is_spot) {
        pace.longest = CLOUD_AT_RISK;
    }
    for node in state.ledger.eventful_nodes().filter(|node| node.cloud == cloud) {
        if node.outage().is_some() || node.is_on_its_way() || node.size.is_some_and(is_spot) {
            pace.longest = CLOUD_AT_RISK;
        }
        let past_lag = node.accepted + lag;
        if node.in_cloud.look_up_at.is_some() {
            continue;
        } else if let Some(Task { verb: Verb::Destroy, progress: Progress::Answered(at) }) = node.task() {
            going.push(at);
            let can_be_missed = node.in_cloud.was_listed || source.began >= Some(past_lag);
            needed_after = needed_after.min(node.backoff.until).min(if can_be_missed { Time::NEVER } else { past_lag });
        } else if node.awaits_listings(knows_nodes) {
            needed_after = needed_after.min(past_lag.max(source.began.unwrap_or_default() + SETTLING_GAP.min(lag)));
        }
    }
    // A listing that has been made cannot be asked for again.
    let needed_after = source.began.map_or(needed_after, |began| needed_after.max(began.just_after() + rest));
    pace.shortest = pace.shortest.max(rest);
    PollRequest { needed_after, cadence: cadence(state.settings.polling.cloud, going, pace) }
}
