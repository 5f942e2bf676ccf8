//! Reads a job's logs and results, one run after another, while they are being written.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex};

use tokio::sync::watch;

use super::board::Phase;
use super::job::Stream;
use super::{Engine, JobError, JobId, Outcome};
use crate::{at, blocking, if_present, lock};

const CHUNK_BYTES: u64 = 256 << 10;
const MOST_PIECES: usize = 256;

#[derive(Debug, PartialEq, Eq)]
pub enum Piece {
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
    has_told_of_cancel: bool,
}

impl Follower {
    pub(super) fn new(engine: Arc<Engine>, id: JobId, with_logs: bool) -> Result<Self, JobError> {
        let runs = lock(&engine.store).runs(id)?;
        let progress = lock(&engine.board).job(id).map(|job| job.progress.subscribe());
        let logs = if with_logs { vec![(Stream::Output, None), (Stream::Error, None)] } else { Vec::new() };
        let cursor = Cursor { engine, id, runs, run: 0, logs, exit_code: 0, has_told_of_cancel: false };
        Ok(Self { cursor: Arc::new(Mutex::new(cursor)), progress })
    }

    /// What there is so far, a bounded amount at a time. Nothing means that it has caught up.
    pub async fn read(&mut self) -> Result<Vec<Piece>, JobError> {
        self.progress.iter_mut().for_each(watch::Receiver::mark_unchanged);
        let cursor = self.cursor.clone();
        blocking(move || lock(&cursor).read()).await
    }

    /// Gives up on the run that it has caught up with, and goes on to the next that has begun, if there is one.
    pub fn skip(&mut self) -> bool {
        let mut cursor = lock(&self.cursor);
        let next = cursor.run + 1;
        let has_begun = next < cursor.runs && !lock(&cursor.engine.board).is_pending(cursor.id, next);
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
    fn read(&mut self) -> Result<Vec<Piece>, JobError> {
        let (mut pieces, mut bytes_left) = (Vec::new(), CHUNK_BYTES);
        while self.run < self.runs {
            // The state is read first: the logs of a run that had ended by then are whole.
            let (is_unfinished, phase) = {
                let board = lock(&self.engine.board);
                (board.is_unfinished(self.id, self.run), board.phase)
            };
            bytes_left = bytes_left.saturating_sub(self.read_logs(&mut pieces)?);
            if is_unfinished && phase == Phase::Stopped && pieces.is_empty() {
                return Err(JobError::Stopped(self.id));
            }
            if is_unfinished || bytes_left == 0 || pieces.len() >= MOST_PIECES {
                return Ok(pieces);
            }
            pieces.extend(self.end_run()?);
        }
        pieces.push(Piece::Finished { exit_code: self.exit_code });
        Ok(pieces)
    }

    /// Says how many bytes it read. Less than a chunk means that the logs hold no more.
    fn read_logs(&mut self, pieces: &mut Vec<Piece>) -> io::Result<u64> {
        let mut total = 0;
        for (stream, log) in &mut self.logs {
            // A run that is repeated replaces its logs.
            if !log.as_ref().is_some_and(|file| file.metadata().is_ok_and(|file| file.nlink() > 0)) {
                let path = self.engine.files(self.id).log(self.run, *stream);
                *log = if_present(File::open(&path)).map_err(at(&path))?;
            }
            let mut bytes = Vec::new();
            if let Some(file) = log
                && file.take(CHUNK_BYTES).read_to_end(&mut bytes)? > 0
            {
                total += bytes.len() as u64;
                pieces.push(Piece::Printed(*stream, bytes));
            }
        }
        Ok(total)
    }

    fn end_run(&mut self) -> Result<Option<Piece>, JobError> {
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
            Outcome::Cancelled if std::mem::replace(&mut self.has_told_of_cancel, true) => None,
            Outcome::Cancelled => Some(Piece::Failed { run: None, outcome }),
            _ => Some(Piece::Failed { run: (self.runs > 1).then_some(run), outcome }),
        })
    }

    fn move_to(&mut self, run: u32) {
        self.run = run;
        self.logs.iter_mut().for_each(|(_, log)| *log = None);
    }
}
