//! Runs the real actors against the simulated world, from the first job until there is nothing left to do.

use std::time::Duration;

use nodetide_actors::{Clock, Parts};
use nodetide_planner::{Quote, Rules, Time, quote};
use nodetide_pool::{Calendar, DaemonError, NoJournal, Polling, Settings};
use tokio::task::LocalSet;

use super::history::History;
use super::spot::SpotMarket;
use super::state::State;
use super::workload::Workload;
use super::world::World;

/// How long jobs may wait, or nodes idle, after the last job ended, on top of what the rules ask for.
const PATIENCE: Duration = Duration::from_hours(24);
const WEEK: Duration = Duration::from_hours(7 * 24);

/// How the simulated world behaves.
#[derive(Clone, Copy, Debug, Default)]
pub struct Conditions {
    pub boot_time: Duration,
    pub spot: SpotMarket,
    pub wait_limit: Option<WaitLimit>,
}

impl From<Duration> for Conditions {
    fn from(boot_time: Duration) -> Self {
        Self { boot_time, ..Self::default() }
    }
}

/// The replay is abandoned once more than `jobs` have waited longer than `wait`.
#[derive(Clone, Copy, Debug)]
pub struct WaitLimit {
    pub wait: Duration,
    pub jobs: usize,
}

pub struct Replay {
    pub history: History,
    pub began: Time,
    pub ended: Time,
    pub ending: Ending,
    /// The jobs that were submitted and never ran, and why.
    pub left: Quote,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Every job that can run has finished, and the pool is down to `min_nodes`.
    Settled,
    /// It never came to that.
    Stalled,
    /// It passed its [`WaitLimit`].
    Abandoned,
}

#[derive(Debug, thiserror::Error)]
pub enum ReplayError {
    #[error("cannot start the simulated clock: {0}")]
    Runtime(#[from] std::io::Error),
    #[error(transparent)]
    Daemon(#[from] DaemonError),
}

/// The same arguments give the same replay. `progress` is told how many jobs have finished.
pub fn replay(
    settings: &Settings,
    conditions: impl Into<Conditions>,
    workload: impl Into<Workload>,
    progress: impl FnMut(usize),
) -> Result<Replay, ReplayError> {
    let (workload, Conditions { boot_time, spot, wait_limit }): (Workload, _) = (workload.into(), conditions.into());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
    LocalSet::new().block_on(&runtime, async {
        let began = workload.jobs.iter().map(|job| job.at).min().unwrap_or_default();
        let clock = Clock::starting_at(began);
        let world = World::new(clock, boot_time, &settings.rules.sizes);
        world.act(|state| {
            (state.spot, state.late_after) = (spot, wait_limit.map(|limit| limit.wait));
            state.load(workload);
        });
        let clouds = (0..settings.clouds.len()).map(|index| world.cloud(index)).collect();
        let parts = Parts { cluster: world.cluster(), clouds, journal: Box::new(NoJournal), clock, seed: 0 };
        // No simulated poll hangs, and a patrol each minute would be most of the work in a sparse history.
        let polling = Polling { watchdog: Duration::MAX, ..settings.polling };
        let daemon = nodetide_actors::start(Settings { polling, ..settings.clone() }, parts)?;
        let ending = tokio::select! {
            biased;
            ending = run_out(&world, clock, settings, wait_limit, progress) => ending,
            ended = daemon.ended() => return Err(ended.err().unwrap_or(DaemonError::Stopped).into()),
        };
        let (left, history) = world.look(|state| (left_over(state, &settings.rules_at_most()), state.take_history()));
        Ok(Replay { history, began, ended: clock.now(), ending, left })
    })
}

async fn run_out(
    world: &World,
    clock: Clock,
    settings: &Settings,
    wait_limit: Option<WaitLimit>,
    mut progress: impl FnMut(usize),
) -> Ending {
    // A job that only a scheduled cap allows is not hopeless, and its window may be a week away.
    let (rules, spend) = (&settings.rules_at_most(), &settings.spend);
    let patience = patience(rules) + if settings.schedules.is_empty() { Duration::ZERO } else { WEEK };
    let pers = spend.budget.map(|_| spend.calendar.per).into_iter().chain(spend.teams.iter().map(|team| team.per));
    let calendar = pers.max().map(|per| Calendar { per, time_zone: spend.calendar.time_zone.clone() });
    loop {
        let (finished, late, quiet_since) =
            world.look(|state| (state.finished_jobs(), state.late, state.quiet_since()));
        progress(finished);
        if wait_limit.is_some_and(|limit| late > limit.jobs) {
            return Ending::Abandoned;
        }
        if quiet_since.is_some() && world.look(|state| is_settled(state, rules)) {
            return Ending::Settled;
        }
        // Jobs that a spent budget holds back get their turn in its next period.
        let last_chance = |since| calendar.as_ref().map_or(since, |calendar| calendar.period(since).end);
        let deadline = quiet_since.map_or(Time::NEVER, |since| last_chance(since) + patience);
        if clock.now() >= deadline {
            return Ending::Stalled;
        }
        world.step(deadline).await;
    }
}

fn patience(rules: &Rules) -> Duration {
    let billing = rules.clouds.iter().map(|cloud| cloud.billing_minimum.max(cloud.billing_period));
    let idle = rules.scopes().filter_map(|scope| rules.idle_timeout(scope)).max();
    let waits = rules.scaling.shutdown_windows.iter().copied().chain(idle).chain(billing);
    waits.fold(PATIENCE, Duration::saturating_add)
}

fn is_settled(state: &mut State, rules: &Rules) -> bool {
    state.living().len() <= rules.fewest_nodes() as usize
        && left_over(state, rules).reasons.distinct().all(|reason| reason.is_hopeless())
}

fn left_over(state: &mut State, rules: &Rules) -> Quote {
    quote(rules.clone(), state.queue())
}
