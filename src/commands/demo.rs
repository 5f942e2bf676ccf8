use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};
use std::{env, fmt, fs};

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::future::{select_all, try_join_all};
use nodetide_actors::Handle;
use nodetide_local::{JobEvent, JobSpec, LocalQueue};
use nodetide_pool::{Event, EventKind, NodeState};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::broadcast;

use crate::service::{self, Service};
use crate::settings::Config;

/// The same on every machine: the jobs are light enough for any.
const CONFIG: &str = r#"
name = "demo"
limits = { max_nodes = 3, max_total_price = 0.40 }
scaling = { idle_timeout = "1s" }
http = { listen = "off" }
cluster = { driver = "local" }

[[cloud]]
name = "local"
driver = "local"
size = [
    { name = "small", cpus = 1, memory = "512MiB", price = 0.05 },
    { name = "large", cpus = 4, memory = "2GiB", price = 0.19 },
]
"#;

const COUNT_PRIMES: &str = r#"
first=$((NODETIDE_ARRAY_INDEX * 2000)) primes=0 n=$((NODETIDE_ARRAY_INDEX * 2000))
while [ $((n += 1)) -le $((first + 2000)) ]; do
    d=2
    while [ $((d * d)) -le $n ] && [ $((n % d)) -ne 0 ]; do d=$((d + 1)); done
    [ $n -gt 1 ] && [ $((d * d)) -gt $n ] && primes=$((primes + 1))
done
sleep 1
echo "$primes primes from $((first + 1)) to $((first + 2000)), on $NODETIDE_NODE""#;
const GREET: &str = r#"sleep 1; echo "rank $PMI_RANK of $PMI_SIZE, on $NODETIDE_NODE""#;
const CHECKSUM: &str = r#"
sum=$(dd if=/dev/zero bs=1048576 count=64 2>/dev/null | cksum)
sleep 1
echo "64 MiB of zeros have the checksum ${sum%% *}, on $NODETIDE_NODE""#;

const PATIENCE: Duration = Duration::from_mins(1);

pub fn run() -> Result<ExitCode> {
    for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"NODETIDE__")) {
        // SAFETY: no other thread exists yet. An override meant for a real daemon must not reach this one.
        unsafe { env::remove_var(name) };
    }
    service::block_on(async {
        let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::quit(), SignalKind::hangup()];
        let mut signals = kinds.into_iter().map(signal).collect::<io::Result<Vec<_>>>()?;
        let folder = tempfile::Builder::new().prefix("nodetide-demo-").tempdir().context("a temporary folder")?;
        let file = folder.path().join("demo.toml");
        fs::write(&file, CONFIG)?;
        let service = Service::start(Config::load(Some(&file))?)?;
        let (daemon, queue) = (service.handle(), service.queue().context("the demo has no queue")?);
        let outcome = tokio::select! {
            shown = tokio::time::timeout(PATIENCE, show(daemon, queue, folder.path())) => {
                shown.context("the demo did not finish").flatten().map(|()| ExitCode::SUCCESS)
            }
            (_, which, _) = select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))) => {
                Ok(ExitCode::from(128 + kinds[which].as_raw_value() as u8))
            }
            _ = daemon.ended() => Err(anyhow!("the daemon stopped")),
        };
        daemon.stop();
        queue.end_running().await;
        service.ended().await?;
        folder.close()?;
        outcome
    })
}

async fn show(daemon: &Handle, queue: &LocalQueue, folder: &Path) -> Result<()> {
    let (mut snapshots, mut events) = (daemon.snapshots(), daemon.events());
    let limits = snapshots.borrow().limits;
    writeln!(
        io::stdout(),
        "A pool on this machine, capped at {} nodes and {} an hour. The prices are made up; the jobs are real.\n",
        limits.max_nodes,
        limits.max_total_price
    )?;
    let mut story = Story { began: Instant::now(), living: BTreeSet::new(), bought: 0, most: 0 };
    let jobs = [
        ("4 CPUs and 1 GiB", CHECKSUM, JobSpec { cpus: 4, memory_mib: Some(1024), ..JobSpec::default() }),
        ("2 nodes at once", GREET, JobSpec { nodes: 2, ..JobSpec::default() }),
        ("an array of 8, 1 CPU each", COUNT_PRIMES, JobSpec { count: 8, ..JobSpec::default() }),
    ];
    let began = story.began;
    let runs = jobs.map(|(needs, script, spec)| run_job(queue, needs, shell_job(script, folder, spec), began));
    let mut all_run = Box::pin(try_join_all(runs));
    loop {
        tokio::select! {
            biased;
            event = events.recv() => story.tell(event)?,
            run = &mut all_run => break run.map(drop)?,
        }
    }
    while !story.living.is_empty() {
        story.tell(events.recv().await)?;
    }
    let spent = snapshots.wait_for(|snapshot| snapshot.nodes.is_empty()).await?.spent;
    writeln!(
        io::stdout(),
        "\nAll jobs succeeded, and the pool is back to 0 nodes. It bought {}, at most {} at once.\nTotal cost: {spent:.6}",
        story.bought,
        story.most
    )?;
    Ok(())
}

fn shell_job(script: &str, folder: &Path, spec: JobSpec) -> JobSpec {
    let path = env::vars_os().filter(|(name, _)| name == "PATH");
    JobSpec {
        command: ["/bin/sh", "-ec", script].map(|word| OsString::from(word).into()).into(),
        environment: path.map(|(name, value)| (name.into(), value.into())).collect(),
        folder: folder.as_os_str().to_owned().into(),
        ..spec
    }
}

async fn run_job(queue: &LocalQueue, needs: &str, spec: JobSpec, began: Instant) -> Result<()> {
    let id = queue.submit(spec).await?;
    say(began, format_args!("job {id} is submitted: {needs}"))?;
    let mut follower = queue.follow(id, true).await?;
    loop {
        let events = follower.read().await?;
        if events.is_empty() {
            follower.changed().await;
        }
        for event in events {
            match event {
                JobEvent::Printed(_, bytes) => String::from_utf8_lossy(&bytes)
                    .lines()
                    .try_for_each(|line| say(began, format_args!("job {id} says: {line}")))?,
                JobEvent::Failed { outcome, .. } => bail!("job {id} {outcome}"),
                JobEvent::Finished { .. } => return Ok(()),
            }
        }
    }
}

/// What has happened to the nodes.
struct Story {
    began: Instant,
    living: BTreeSet<nodetide_planner::Name>,
    bought: usize,
    most: usize,
}

impl Story {
    fn tell(&mut self, event: Result<Event, broadcast::error::RecvError>) -> Result<()> {
        let EventKind::Node { name, size, price, state, reason, .. } = event?.kind else { return Ok(()) };
        ensure!(state != NodeState::Failed, "node {name} could not be made: {reason}");
        let news = match state {
            NodeState::Requested => {
                self.living.insert(name.clone());
                self.bought += 1;
                self.most = self.most.max(self.living.len());
                format!("is bought ({size}, {price} an hour): {reason}")
            }
            NodeState::Draining => format!("is drained: {reason}"),
            NodeState::Gone => {
                self.living.remove(&name);
                format!("is gone, which leaves {}", self.living.len())
            }
            _ => return Ok(()),
        };
        Ok(say(self.began, format_args!("node {name} {news}"))?)
    }
}

fn say(began: Instant, line: fmt::Arguments<'_>) -> io::Result<()> {
    writeln!(io::stdout(), "{:5.1} s  {line}", began.elapsed().as_secs_f64())
}
