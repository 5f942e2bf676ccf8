//! Watches over one run from its start to its teardown.

use std::io;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt, TryFutureExt};
use rustix::process::{Pid, WaitId, WaitIdOptions};
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::job::{DesiredState, Job, Stream};
use super::launch::{Launch, TaskIo};
use super::outcome::{Fault, Outcome};
use super::output;
use super::pmi::{Pmi, Session};
use super::scheduler::Placement;
use crate::enclosure::Enclosure;
use crate::threads::blocking;

/// On return no process of the run is left and its logs are whole. `None` means that it is to run again.
pub async fn run(placement: Arc<Placement>, report_frozen: impl Fn(bool)) -> Option<Outcome> {
    let mut launch = Launch::new(placement.clone());
    let (started, launch) = blocking(move || (launch.start(), launch)).await;
    let outcome = match started {
        Ok(task_io) => supervise(&placement, launch, task_io, report_frozen).await,
        Err(outcome) => clear(launch, Some(outcome)).await,
    };
    let lost_a_node = placement.nodes.iter().any(|node| node.is_deleting());
    outcome.filter(|outcome| !(lost_a_node && matches!(outcome, Outcome::Failed { .. })))
}

async fn supervise(placement: &Placement, launch: Launch, task_io: TaskIo, report: impl Fn(bool)) -> Option<Outcome> {
    let (job, is_over) = (&placement.job, watch::Sender::new(false));
    let save = |pipe, stream| output::save(pipe, job, placement.run, stream, is_over.subscribe());
    let saving = try_join(save(task_io.output, Stream::Output), save(task_io.error, Stream::Error))
        .map_err(|error| Outcome::OutputLost { error: error.to_string() })
        .shared();
    let running = async {
        let outcome = tokio::select! {
            biased;
            Err(lost) = saving.clone() => Some(lost),
            outcome = watch_tasks(placement, task_io.tasks) => Some(outcome),
            outcome = enforce_state_and_limit(job, &launch.enclosures, report) => outcome,
        };
        let outcome = clear(launch, outcome).await;
        is_over.send_replace(true);
        outcome
    };
    let (outcome, saved) = tokio::join!(running, saving.clone());
    saved.err().or(outcome)
}

async fn clear(launch: Launch, outcome: Option<Outcome>) -> Option<Outcome> {
    blocking(move || {
        let outcome = outcome.map(|outcome| launch.explain(outcome));
        launch.clear();
        outcome
    })
    .await
}

/// Returns when all tasks have succeeded, or the first has failed.
async fn watch_tasks(placement: &Placement, tasks: Vec<(Pid, UnixStream)>) -> Outcome {
    let pmi = Pmi::new(placement.job.spec.nodes, placement.job.spec.tasks_per_node);
    let watch =
        |(rank, (task, socket))| watch_task(task, socket, &pmi).map_err(move |fault| placement.failed(rank, fault));
    // `try_join_all` would hold a late rank's failure back until the earlier ones had ended.
    let mut watched: FuturesUnordered<_> = (0..).zip(tasks).map(watch).collect();
    while let Some(ended) = watched.next().await {
        if let Err(outcome) = ended {
            return outcome;
        }
    }
    Outcome::Succeeded
}

async fn watch_task(task: Pid, socket: UnixStream, pmi: &Pmi) -> Result<(), Fault> {
    let socket = tokio::net::UnixStream::from_std(socket).map_err(unwatchable)?;
    let mut session = Session::default();
    tokio::select! {
        biased;
        fault = pmi.serve(socket, &mut session) => Err(fault),
        exit = blocking(move || wait_for_exit(task)) => exit.and_then(|()| pmi.leave(&session)),
    }
}

/// Leaves the task unreaped.
fn wait_for_exit(task: Pid) -> Result<(), Fault> {
    let wait = || rustix::process::waitid(WaitId::Pid(task), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
    let status = rustix::io::retry_on_intr(wait).map_err(|error| unwatchable(error.into()))?;
    let status = status.expect("a wait without NOHANG gives a status");
    match (status.terminating_signal(), status.exit_status()) {
        (Some(signal), _) => Err(Fault::Signalled { signal, core_dumped: status.dumped() }),
        (None, Some(0)) => Ok(()),
        (None, code) => Err(Fault::Exited { code: code.unwrap_or(1) }),
    }
}

fn unwatchable(error: io::Error) -> Fault {
    Fault::Pmi { problem: format!("could not be watched: {error}") }
}

/// Suspends and resumes the run, and returns when it must end. Time spent suspended is not held against its limit.
async fn enforce_state_and_limit(
    job: &Job,
    enclosures: &Arc<[Enclosure]>,
    report_frozen: impl Fn(bool),
) -> Option<Outcome> {
    let mut changes = job.desired_state.subscribe();
    let (mut time_left, mut was_suspended) = (job.spec.time_limit.unwrap_or(Duration::MAX), false);
    loop {
        let desired = *changes.borrow_and_update();
        let suspend = match desired {
            DesiredState::Cancelled => return Some(Outcome::Cancelled),
            DesiredState::Requeued => return None,
            DesiredState::Running | DesiredState::Suspended => desired == DesiredState::Suspended,
        };
        if suspend || was_suspended {
            let (enclosures, step) = (enclosures.clone(), if suspend { Enclosure::freeze } else { Enclosure::thaw });
            match blocking(move || enclosures.iter().try_for_each(step)).await {
                Ok(()) => report_frozen(suspend),
                Err(error) => tracing::error!(job = job.id, ?desired, %error, "could not suspend or resume the job"),
            }
        }
        was_suspended = suspend;
        let since = Instant::now();
        if timeout(if suspend { Duration::MAX } else { time_left }, changes.changed()).await.is_err() {
            return Some(Outcome::TimeLimit);
        }
        if !suspend {
            time_left = time_left.saturating_sub(since.elapsed());
        }
    }
}
