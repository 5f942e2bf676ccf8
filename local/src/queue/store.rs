//! The jobs and their results, in SQLite.
//!
//! A start is not written down: after a restart, a run without a result waits again whether or not it had begun.
//! A write outlasts the process at once, and a power cut after [`sync`].

use std::fs::File;
use std::io;
use std::path::Path;

use nodetide_planner::Time;
use rusqlite::{Connection, OpenFlags, OptionalExtension, params};

use super::error::JobError;
use super::outcome::Outcome;
use super::pending::PendingRuns;
use super::spec::{JobId, JobSpec};
use crate::settings::Access;

const VERSION: i64 = 1;
const SCHEMA: &str = "
    CREATE TABLE jobs (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        submitted_ms INTEGER NOT NULL,
        finished_ms INTEGER,
        runs INTEGER NOT NULL,
        runs_left INTEGER NOT NULL,
        suspended INTEGER NOT NULL DEFAULT 0
    );
    CREATE INDEX jobs_by_finish ON jobs (finished_ms);
    -- Of unfinished jobs only, since a spec holds the submitter's environment.
    CREATE TABLE specs (job INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE, spec TEXT NOT NULL);
    -- A run of a finished job that has no result here was cancelled before it began.
    CREATE TABLE results (
        job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
        run INTEGER NOT NULL,
        outcome TEXT NOT NULL,
        PRIMARY KEY (job, run)
    ) WITHOUT ROWID;";

pub const FILE: &str = "jobs.db";

pub struct Store(Connection);

pub struct Unfinished {
    pub id: JobId,
    pub spec: JobSpec,
    pub suspended: bool,
    pub pending: PendingRuns,
}

type Result<T> = std::result::Result<T, JobError>;

impl Store {
    pub fn open(file: &Path, access: Access) -> Result<Self> {
        let db = match access {
            Access::Owner => Connection::open(file)?,
            Access::ReadOnly if file.exists() => Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY)?,
            Access::ReadOnly => Connection::open_in_memory()?,
        };
        match db.pragma_query_value(None, "user_version", |row| row.get(0))? {
            0 => db.execute_batch(&format!(
                "PRAGMA journal_mode = WAL; BEGIN; {SCHEMA} PRAGMA user_version = {VERSION}; COMMIT;"
            ))?,
            VERSION => {}
            other => return Err(JobError::Version(other)),
        }
        db.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;")?;
        Ok(Self(db))
    }

    pub fn unfinished(&self) -> Result<Vec<Unfinished>> {
        let mut jobs = self.0.prepare("SELECT id, spec, suspended FROM specs JOIN jobs ON id = job")?;
        let mut results = self.0.prepare("SELECT run FROM results WHERE job = ? ORDER BY run")?;
        let load = |row: &rusqlite::Row<'_>| {
            let (id, spec) = (row.get(0)?, serde_json::from_str::<JobSpec>(&row.get::<_, String>(1)?)?);
            let mut pending = PendingRuns::all(spec.count);
            for run in results.query_map([id], |row| row.get(0))? {
                pending.skip(run?);
            }
            Ok(Unfinished { id, spec, suspended: row.get(2)?, pending })
        };
        jobs.query_and_then([], load)?.collect()
    }

    pub fn add(&mut self, spec: &JobSpec, now: Time) -> Result<JobId> {
        self.write(|db| {
            db.prepare_cached("INSERT INTO jobs (submitted_ms, runs, runs_left) VALUES (?1, ?2, ?2)")?
                .execute(params![millis(now), spec.count])?;
            let id = db.last_insert_rowid();
            db.prepare_cached("INSERT INTO specs VALUES (?, ?)")?.execute(params![id, to_json(spec)?])?;
            Ok(id)
        })
    }

    /// Returns whether the job is finished now.
    pub fn record(&mut self, id: JobId, run: u32, outcome: &Outcome, now: Time) -> Result<bool> {
        self.write(|db| {
            let outcome = to_json(outcome)?;
            db.prepare_cached("INSERT INTO results VALUES (?, ?, ?)")?.execute(params![id, run, outcome])?;
            let count_down = "UPDATE jobs SET runs_left = runs_left - 1 WHERE id = ? RETURNING runs_left";
            let left: u32 = db.prepare_cached(count_down)?.query_row([id], |row| row.get(0))?;
            if left == 0 { finish(db, id, now).map(|()| true) } else { Ok(false) }
        })
    }

    pub fn cancel(&mut self, id: JobId, now: Time) -> Result<()> {
        self.write(|db| finish(db, id, now))
    }

    pub fn set_suspended(&mut self, id: JobId, suspended: bool) -> Result<()> {
        let update = "UPDATE jobs SET suspended = ? WHERE id = ?";
        self.write(|db| Ok(db.execute(update, params![suspended, id]).map(drop)?))
    }

    /// How many runs the job has in all.
    pub fn runs(&self, id: JobId) -> Result<u32> {
        let mut query = self.0.prepare_cached("SELECT runs FROM jobs WHERE id = ?")?;
        query.query_row([id], |row| row.get(0)).optional()?.ok_or(JobError::Unknown(id))
    }

    /// Of the first run from `run` on that has one.
    pub fn next_result(&self, id: JobId, run: u32) -> Result<Option<(u32, Outcome)>> {
        let mut query =
            self.0.prepare_cached("SELECT run, outcome FROM results WHERE job = ? AND run >= ? ORDER BY run")?;
        let found: Option<(u32, String)> = query.query_row(params![id, run], |row| row.try_into()).optional()?;
        found.map(|(run, outcome)| Ok((run, serde_json::from_str(&outcome)?))).transpose()
    }

    pub fn finished_before(&self, time: Time) -> Result<Vec<JobId>> {
        let mut query = self.0.prepare_cached("SELECT id FROM jobs WHERE finished_ms < ?")?;
        query.query_and_then([millis(time)], |row| Ok(row.get(0)?))?.collect()
    }

    pub fn remove(&mut self, id: JobId) -> Result<()> {
        Ok(self.0.prepare_cached("DELETE FROM jobs WHERE id = ?")?.execute([id]).map(drop)?)
    }

    /// Deleting a spec overwrites it in the database, but SQLite's write-ahead log keeps the old pages until this is
    /// called. Returns false if a reader was in the way.
    pub fn erase_deleted_specs(&self) -> Result<bool> {
        let is_busy: bool = self.0.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))?;
        Ok(!is_busy)
    }

    fn write<T>(&mut self, change: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let transaction = self.0.transaction()?;
        let value = change(&transaction)?;
        transaction.commit()?;
        Ok(value)
    }
}

/// Needs no connection, so that others can write while it waits for the disk. SQLite keeps no lock on its log.
pub fn sync(folder: &Path) -> Result<()> {
    Ok(File::open(folder.join(format!("{FILE}-wal")))?.sync_data()?)
}

fn finish(db: &Connection, id: JobId, now: Time) -> Result<()> {
    db.prepare_cached("UPDATE jobs SET finished_ms = ? WHERE id = ?")?.execute([millis(now), id])?;
    Ok(db.prepare_cached("DELETE FROM specs WHERE job = ?")?.execute([id]).map(drop)?)
}

fn to_json(value: &impl serde::Serialize) -> io::Result<String> {
    Ok(serde_json::to_string(value)?)
}

fn millis(time: Time) -> i64 {
    time.as_millis().try_into().unwrap_or(i64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_runs_without_a_result_wait_after_a_restart() {
        let folder = tempfile::tempdir().unwrap();
        let (file, now) = (folder.path().join("jobs.db"), Time::from_millis(5));
        let mut store = Store::open(&file, Access::Owner).unwrap();
        let [array, done, cancelled] =
            [3, 1, 2].map(|count| store.add(&JobSpec { count, ..JobSpec::default() }, now).unwrap());
        store.record(array, 1, &Outcome::TimeLimit, now).unwrap();
        store.record(done, 0, &Outcome::Succeeded, now).unwrap();
        store.cancel(cancelled, now).unwrap();
        drop(store);

        let store = Store::open(&file, Access::ReadOnly).unwrap();
        let waiting: Vec<_> = store
            .unfinished()
            .unwrap()
            .into_iter()
            .map(|job| (job.id, [0, 1, 2].map(|run| job.pending.contains(run))))
            .collect();
        assert_eq!(waiting, [(array, [true, false, true])]);
        assert_eq!(store.next_result(array, 0).unwrap(), Some((1, Outcome::TimeLimit)));
        assert_eq!(store.finished_before(Time::from_millis(6)).unwrap(), [done, cancelled]);
    }

    #[test]
    fn a_store_from_a_later_release_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("jobs.db");
        Connection::open(&file).unwrap().pragma_update(None, "user_version", 2).unwrap();
        let error = Store::open(&file, Access::Owner).err().unwrap();
        assert!(error.to_string().contains("version 2"), "{error}");
    }
}
