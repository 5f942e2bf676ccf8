//! Reads a job's logs and results, one run after another, while they are being written.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex};

use tokio::sync::watch;

use super::engine::Engine;
use super::error::JobError;
use super::job::Stream;
use super::outcome::Outcome;
use super::scheduler::Phase;
use super::spec::JobId;
use crate::files::{if_present, with_path};
use crate::threads::{blocking, lock};

const CHUNK_BYTES: u64 = 256 << 10;
const MAX_EVENTS: usize = 256;

#[derive(Debug, PartialEq, Eq)]
pub enum JobEvent {
    Printed(Stream, Vec<u8>),
    /// A run that did not succeed. `run` is left out unless the job is an array.
    Failed {
        run: Option<u32>,
        outcome: Outcome,
    },
    /// Always the last. The code is that of the first run that failed.
    Finished {
        exit_code: u8,
    },
}

pub struct Follower {
    cursor: Arc<Mutex<Cursor>>,
    progress: Option<watch::Receiver<()>>,
}

struct Cursor {
    engine: Arc<Engine>,
    id: JobId,
    runs: u32,
    run: u32,
    /// Empty if only results are wanted.
    logs: Vec<(Stream, Option<File>)>,
    exit_code: u8,
    has_reported_cancel: bool,
}

impl Follower {
    pub(super) fn new(engine: Arc<Engine>, id: JobId, with_logs: bool) -> Result<Self, JobError> {
        let runs = lock(&engine.store).runs(id)?;
        let progress = lock(&engine.scheduler).job(id).map(|job| job.progress.subscribe());
        let logs = if with_logs { vec![(Stream::Output, None), (Stream::Error, None)] } else { Vec::new() };
        let cursor = Cursor { engine, id, runs, run: 0, logs, exit_code: 0, has_reported_cancel: false };
        Ok(Self { cursor: Arc::new(Mutex::new(cursor)), progress })
    }

    /// Returns a bounded part of what is new. An empty list means that there is nothing more for now.
    pub async fn read(&mut self) -> Result<Vec<JobEvent>, JobError> {
        self.progress.iter_mut().for_each(watch::Receiver::mark_unchanged);
        let cursor = self.cursor.clone();
        blocking(move || lock(&cursor).read()).await
    }

    /// Moves on from an unfinished run to the next one, if that has started. Returns whether it did.
    pub fn skip(&mut self) -> bool {
        let mut cursor = lock(&self.cursor);
        let next = cursor.run + 1;
        let has_begun = next < cursor.runs && !lock(&cursor.engine.scheduler).is_pending(cursor.id, next);
        if has_begun {
            cursor.move_to(next);
        }
        has_begun
    }

    /// Returns when there may be more to read.
    pub async fn changed(&mut self) {
        if let Some(progress) = &mut self.progress {
            let _ = progress.changed().await;
        }
    }
}

impl Cursor {
    fn read(&mut self) -> Result<Vec<JobEvent>, JobError> {
        let (mut events, mut bytes_left) = (Vec::new(), CHUNK_BYTES);
        while self.run < self.runs {
            // The state is read first: the logs of a run that had ended by then are whole.
            let (is_unfinished, phase) = {
                let scheduler = lock(&self.engine.scheduler);
                (scheduler.is_unfinished(self.id, self.run), scheduler.phase)
            };
            bytes_left = bytes_left.saturating_sub(self.read_logs(&mut events)?);
            if is_unfinished && phase == Phase::Stopped && events.is_empty() {
                return Err(JobError::Stopped(self.id));
            }
            if is_unfinished || bytes_left == 0 || events.len() >= MAX_EVENTS {
                return Ok(events);
            }
            events.extend(self.end_run()?);
        }
        events.push(JobEvent::Finished { exit_code: self.exit_code });
        Ok(events)
    }

    /// Returns how many bytes it read. Less than a chunk means that the logs hold no more.
    fn read_logs(&mut self, events: &mut Vec<JobEvent>) -> io::Result<u64> {
        let mut total = 0;
        for (stream, log) in &mut self.logs {
            // A run that is repeated replaces its logs.
            if !log.as_ref().is_some_and(|file| file.metadata().is_ok_and(|file| file.nlink() > 0)) {
                let path = self.engine.files(self.id).log(self.run, *stream);
                *log = if_present(File::open(&path)).map_err(with_path(&path))?;
            }
            let mut bytes = Vec::new();
            if let Some(file) = log
                && file.take(CHUNK_BYTES).read_to_end(&mut bytes)? > 0
            {
                total += bytes.len() as u64;
                events.push(JobEvent::Printed(*stream, bytes));
            }
        }
        Ok(total)
    }

    fn end_run(&mut self) -> Result<Option<JobEvent>, JobError> {
        let found = lock(&self.engine.store).next_result(self.id, self.run)?;
        let (run, (next, outcome)) = (
            self.run,
            match found {
                Some((run, outcome)) if run == self.run => (run + 1, outcome),
                later => (later.map_or(self.runs, |(run, _)| run), Outcome::Cancelled),
            },
        );
        self.move_to(next);
        if self.exit_code == 0 {
            self.exit_code = outcome.exit_code();
        }
        Ok(match outcome {
            Outcome::Succeeded => None,
            Outcome::Cancelled if std::mem::replace(&mut self.has_reported_cancel, true) => None,
            Outcome::Cancelled => Some(JobEvent::Failed { run: None, outcome }),
            _ => Some(JobEvent::Failed { run: (self.runs > 1).then_some(run), outcome }),
        })
    }

    fn move_to(&mut self, run: u32) {
        self.run = run;
        self.logs.iter_mut().for_each(|(_, log)| *log = None);
    }
}
