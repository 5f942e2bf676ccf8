mod submit;

use std::io;
use std::process::ExitCode;

use anyhow::{Result, bail};
use nodetide_local::{JobAction, JobId};
use nodetide_pool::printable;
use tokio::io::{AsyncWrite, AsyncWriteExt};

use super::reach::Reach;
use crate::jobs::{Frame, Jobs, View};
use crate::{service, terminal};

/// What a shell reports for a program whose reader has gone.
const BROKEN_PIPE: u8 = 141;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    reach: Reach,
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Queue a command as a job, and print the job's id
    Submit(submit::Args),
    /// Wait for jobs to finish, and exit with the exit code of the first one that failed
    Wait(Ids),
    /// Print a job's standard output and standard error
    Logs {
        /// The job's id, which `job submit` printed
        id: JobId,
        /// Keep printing new output until the job has finished
        #[arg(long, short)]
        follow: bool,
    },
    /// Freeze running jobs, and keep waiting jobs from starting
    Suspend(Ids),
    /// Let suspended jobs continue
    Resume(Ids),
    /// Kill running jobs, and remove waiting jobs from the queue
    Cancel(Ids),
}

#[derive(clap::Args)]
struct Ids {
    /// The jobs' ids, which `job submit` printed
    #[arg(required = true, value_name = "ID")]
    ids: Vec<JobId>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let code = service::block_on(async {
        let jobs = Jobs(args.reach.client()?);
        match args.verb {
            Verb::Submit(args) => submit::run(&jobs, args).await,
            Verb::Wait(Ids { ids }) => Ok(for_each(ids, async |id| show(&jobs, id, View::Results).await).await),
            Verb::Logs { id, follow } => {
                show(&jobs, id, if follow { View::LogsAndResults } else { View::LogsSoFar }).await.map(|_| 0)
            }
            Verb::Suspend(ids) => Ok(act(&jobs, ids, JobAction::Suspend).await),
            Verb::Resume(ids) => Ok(act(&jobs, ids, JobAction::Resume).await),
            Verb::Cancel(ids) => Ok(act(&jobs, ids, JobAction::Cancel).await),
        }
    });
    match code {
        Err(error) if is_broken_pipe(&error) => Ok(BROKEN_PIPE.into()),
        code => code.map(ExitCode::from),
    }
}

async fn act(jobs: &Jobs, Ids { ids }: Ids, action: JobAction) -> u8 {
    for_each(ids, async |id| jobs.act(id, action).await.map(|()| 0)).await
}

/// A wrong id does not keep the others from being served. Returns the first code that is not 0.
async fn for_each(ids: Vec<JobId>, serve: impl AsyncFn(JobId) -> Result<u8>) -> u8 {
    let mut first_failure = None;
    for id in ids {
        let code = serve(id).await.inspect_err(terminal::report).unwrap_or(1);
        first_failure = first_failure.or((code != 0).then_some(code));
    }
    first_failure.unwrap_or(0)
}

/// Returns the job's exit code.
async fn show(jobs: &Jobs, id: JobId, view: View) -> Result<u8> {
    let (mut stdout, mut stderr) = (tokio::io::stdout(), tokio::io::stderr());
    let mut watch = jobs.watch(id, view).await?;
    loop {
        match watch.next().await? {
            Frame::Output(bytes) => print(&mut stdout, &bytes).await?,
            Frame::Error(bytes) => print(&mut stderr, &bytes).await?,
            Frame::Note(note) => print(&mut stderr, format!("nodetide: {}\n", printable(&note)).as_bytes()).await?,
            Frame::End { exit_code } => return Ok(exit_code),
            Frame::Broken(why) => bail!(why),
        }
    }
}

/// Off this thread, so that a reader that has stalled does not keep Ctrl-C from working.
async fn print(to: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> io::Result<()> {
    to.write_all(bytes).await?;
    to.flush().await
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
