//! What a dry run has in place of a journal. It may read the daemon's books, and write finished jobs to a trace.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use nodetide_planner::{Money, Name, Time};
use nodetide_pool::{
    JobCharge, Journal, JournalEntry, JournalError, JournalWrite, Mode, NodeRecord, PoolRecord, Settings, StoredState,
};
use rustc_hash::FxHashMap;

use crate::http::TraceRows;
use crate::journal::{FinishedJob, JobRecord, JournalReader};
use crate::settings::Config;

pub struct DryRunJournal {
    books: StoredState,
    trace: Option<Arc<Mutex<TraceFile>>>,
}

struct TraceFile {
    path: PathBuf,
    file: File,
    rows: TraceRows,
    /// Of the jobs that still run, by id and start.
    costs: FxHashMap<(Name, Time), Money>,
}

impl DryRunJournal {
    pub fn new(config: &Config, trace: Option<&Path>) -> Result<Self> {
        let trace = trace.map(|path| TraceFile::create(path).with_context(|| format!("--trace {}", path.display())));
        Ok(Self { books: read_books(config), trace: trace.transpose()?.map(|trace| Arc::new(trace.into())) })
    }
}

/// What the daemon has spent, if a budget depends on it. Its nodes come too, or they would be charged again.
fn read_books(Config { settings, state_dir, .. }: &Config) -> StoredState {
    let has_budget = settings.spend.budget.is_some() || !settings.spend.teams.is_empty();
    if !has_budget || !JournalReader::is_in(state_dir) {
        return StoredState::default();
    }
    match JournalReader::open(state_dir).and_then(|journal| journal.stored()) {
        Ok(mut stored) => {
            stored.nodes.retain(|record| is_within_sight(record, settings));
            let pool = stored.pool.map(|pool| PoolRecord { mode: Mode::default(), ..pool });
            StoredState { pool, values: Default::default(), ..stored }
        }
        Err(_) => {
            eprintln!("The journal in {} cannot be read, so the budgets start from no spend.", state_dir.display());
            StoredState::default()
        }
    }
}

fn is_within_sight(record: &NodeRecord, settings: &Settings) -> bool {
    let mut clouds = settings.rules.clouds.iter().zip(&settings.clouds);
    record.owner == settings.owner
        && clouds.any(|(terms, cloud)| terms.name == record.cloud && cloud.place == record.place)
}

impl Journal for DryRunJournal {
    fn load(&mut self) -> Result<StoredState, JournalError> {
        Ok(std::mem::take(&mut self.books))
    }

    fn write(&mut self, entry: Arc<JournalEntry>) -> JournalWrite {
        let Some(trace) = self.trace.clone().filter(|_| !entry.jobs.is_empty()) else {
            return Box::pin(async { Ok(()) });
        };
        let append = tokio::task::spawn_blocking(move || {
            let mut trace = trace.lock().unwrap_or_else(PoisonError::into_inner);
            trace.append(&entry.jobs).map_err(|error| JournalError(format!("{}: {error}", trace.path.display())))
        });
        Box::pin(async { append.await.unwrap_or_else(|error| Err(JournalError(error.to_string()))) })
    }

    fn keeps_history(&self) -> bool {
        self.trace.is_some()
    }
}

impl TraceFile {
    /// Weeks of history are not to be lost to a repeated command, so a file that exists is refused.
    fn create(path: &Path) -> io::Result<Self> {
        let mut file = File::options().append(true).create_new(true).open(path)?;
        file.write_all(TraceRows::header().as_bytes())?;
        Ok(Self { path: path.to_owned(), file, rows: TraceRows::default(), costs: FxHashMap::default() })
    }

    /// All of them or none, since a write that fails is repeated.
    fn append(&mut self, charges: &[JobCharge]) -> io::Result<()> {
        let (mut running, mut finished) = (FxHashMap::default(), Vec::new());
        for charge @ JobCharge { run, .. } in charges {
            let key = (run.job.id.clone(), run.started);
            let cost = charge.cost + running.remove(&key).or(self.costs.get(&key).copied()).unwrap_or_default();
            if let Some(ended) = charge.ended {
                let (id, record) = (run.job.id.to_string(), JobRecord::of(charge));
                finished.push(FinishedJob { id, record, started: run.started, ended, cost });
            } else {
                running.insert(key, cost);
            }
        }
        let length = self.file.metadata()?.len();
        if let Err(error) = self.file.write_all(&self.rows.of(&finished)?) {
            return self.file.set_len(length).and(Err(error));
        }
        self.costs.extend(running);
        for job in finished {
            self.costs.remove(&(job.id.into(), job.started));
        }
        Ok(())
    }
}
