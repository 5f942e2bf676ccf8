//! The processes of one run: starting them, and clearing them away. Every call here blocks.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, thread};

use rustix::process::{Pid, Signal};

use super::job::Stream;
use super::outcome::{Fault, Outcome};
use super::scheduler::Placement;
use super::{input, lifeline, orphans};
use crate::enclosure::{Enclosure, Program, Quota};
use crate::files::{if_present, with_path};

const TEARDOWN_RETRY: Duration = Duration::from_secs(10);

pub struct Launch {
    placement: Arc<Placement>,
    /// One on each node.
    pub enclosures: Arc<[Enclosure]>,
    /// By rank. None is reaped before the teardown, so its id, which also names its group, cannot pass to a stranger.
    tasks: Vec<Pid>,
    /// One for each task. See [`lifeline`].
    lifelines: Vec<PipeWriter>,
}

/// The daemon's ends of the tasks' pipes and sockets.
pub struct TaskIo {
    pub output: PipeReader,
    pub error: PipeReader,
    /// By rank, each with its PMI socket.
    pub tasks: Vec<(Pid, UnixStream)>,
}

impl Launch {
    pub fn new(placement: Arc<Placement>) -> Self {
        let name = format!("job-{}-{}", placement.job.id, placement.run);
        let enclosures = placement.nodes.iter().map(|node| node.enclosure.inner(&name)).collect();
        Self { placement, enclosures, tasks: Vec::new(), lifelines: Vec::new() }
    }

    pub fn start(&mut self) -> Result<TaskIo, Outcome> {
        self.start_tasks().map_err(|error| {
            let program = self.placement.job.spec.command[0].as_ref().to_string_lossy().into_owned();
            let not_found = error.raw_os_error().is_some() && error.kind() == io::ErrorKind::NotFound;
            self.placement
                .failed(self.tasks.len() as u32, Fault::CannotStart { program, error: error.to_string(), not_found })
        })
    }

    fn start_tasks(&mut self) -> io::Result<TaskIo> {
        let placement = self.placement.clone();
        let (job, spec) = (&placement.job, &placement.job.spec);
        for earlier_log in [Stream::Output, Stream::Error].map(|stream| job.files.log(placement.run, stream)) {
            if_present(fs::remove_file(&earlier_log)).map_err(with_path(&earlier_log))?;
        }
        spec.check_folder().map_err(io::Error::other)?;
        let ((output, output_end), (error, error_end)) = (io::pipe()?, io::pipe()?);
        let mut task_io = TaskIo { output, error, tasks: Vec::new() };
        let (input, nothing) = (input::open(job)?, fs::File::open("/dev/null")?);
        for enclosure in self.enclosures.iter() {
            enclosure.make(Quota { memory_mib: spec.memory_mib, ..Quota::default() })?;
            for _ in 0..spec.tasks_per_node {
                let (ours, theirs) = UnixStream::pair()?;
                ours.set_nonblocking(true)?;
                let input = input.as_ref().filter(|_| self.tasks.is_empty()).map_or(nothing.as_fd(), AsFd::as_fd);
                let streams = [input, output_end.as_fd(), error_end.as_fd()];
                let (lifeline_end, lifeline) = io::pipe()?;
                let task = enclosure.spawn(self.next_program(streams, theirs.as_fd(), lifeline_end.as_fd()))?;
                orphans::register_task(task);
                task_io.tasks.push((task, ours));
                self.tasks.push(task);
                self.lifelines.push(lifeline);
                if let Err(error) = lifeline::kill_on_close(lifeline_end, task) {
                    tracing::debug!(job = job.id, %error, "the task would outlive a crash of the daemon");
                }
            }
        }
        Ok(task_io)
    }

    fn next_program<'a>(
        &'a self,
        streams: [BorrowedFd<'a>; 3],
        pmi: BorrowedFd<'a>,
        lifeline: BorrowedFd<'a>,
    ) -> Program<'a> {
        let (Placement { job, run, .. }, rank) = (&*self.placement, self.tasks.len() as u32);
        let folder = Path::new(&job.spec.folder);
        let theirs = job.spec.environment.iter().map(|(name, value)| (name.as_ref(), value.into()));
        let ours = [
            ("NODETIDE_JOB_ID", job.id.to_string()),
            ("NODETIDE_ARRAY_INDEX", run.to_string()),
            ("NODETIDE_NODE", self.placement.node_of(rank).name.to_string()),
            ("NODETIDE_CPUS", job.spec.cpus.to_string()),
            ("PMI_RANK", rank.to_string()),
            ("PMI_SIZE", job.spec.tasks().to_string()),
            ("PMI_FD", pmi.as_raw_fd().to_string()),
        ];
        let ours = ours.map(|(name, value)| (name.as_ref(), value.into()));
        Program {
            words: job.spec.command.iter().map(AsRef::as_ref).collect(),
            environment: theirs.chain(ours).chain([("PWD".as_ref(), folder.into())]).collect(),
            folder,
            streams,
            inherited: vec![pmi, lifeline],
            // Reservations add up to no more than the node has, so a shortage is caused by the jobs without one.
            is_first_oom_victim: job.spec.memory_mib.is_none(),
        }
    }

    /// Blames a failure on memory if the kernel's OOM killer struck. The task itself shows only a signal or an exit code.
    pub fn explain(&self, outcome: Outcome) -> Outcome {
        match outcome {
            Outcome::Failed { node, rank, .. } if self.enclosures.iter().any(Enclosure::ran_out_of_memory) => {
                Outcome::Failed { node, rank, fault: Fault::OutOfMemory }
            }
            other => other,
        }
    }

    /// Does not return while a process is left, so the run's room stays counted.
    pub fn clear(self) {
        let mut left: Vec<&Enclosure> = self.enclosures.iter().collect();
        loop {
            left.retain(|enclosure| {
                let report = |error: &io::Error| tracing::error!(job = self.placement.job.id, %error, "will try again to end the job");
                enclosure.tear_down().inspect_err(report).is_err()
            });
            if left.is_empty() {
                break;
            }
            thread::sleep(TEARDOWN_RETRY);
        }
        for task in self.tasks {
            // A task with the right to do so may have moved itself out of its cgroup.
            let _ = rustix::process::kill_process_group(task, Signal::KILL);
            orphans::reap_task(task);
        }
        orphans::reap();
    }
}
