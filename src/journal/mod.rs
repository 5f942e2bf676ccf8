//! The journal, in SQLite: the nodes that count against the caps, orders, spend, and a bounded history.

mod books;
mod chargeback;
mod reader;
#[cfg(test)]
mod released;
mod rows;
#[cfg(test)]
mod simulated;
mod statement;
#[cfg(test)]
mod tests;

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{bail, ensure};
use nodetide_planner::Time;
use nodetide_pool::{Journal, JournalEntry, JournalError, JournalWrite, StoredState, printable};
use rusqlite::{Connection, ErrorCode, TransactionBehavior};

pub use chargeback::{FinishedJob, JobRecord};
pub use reader::{EventQuery, EventRow, JournalReader, SpendReport};
pub use statement::{Grouping, IDLE, Line, NO_PARTITION};

const FILE_NAME: &str = "journal.sqlite";
/// "ntid", which tells our file from another program's.
const APPLICATION_ID: i32 = 0x6e74_6964;
/// Each takes the file from one version to the next. Released ones never change.
const MIGRATIONS: [&str; 2] = [include_str!("format-1.sql"), include_str!("format-2.sql")];
const EVENTS_KEPT: i64 = 100_000;
const START_AFRESH: &str = "with nodetide stopped, move it away, with its -wal and -shm files, and start again. \
    Instances are found again by their tags; holds, a pause, the history and the spend so far are lost";

#[derive(Clone)]
pub struct SqliteJournal {
    connection: Arc<Mutex<Connection>>,
    path: PathBuf,
}

impl SqliteJournal {
    /// The caller holds the folder's lock. A file that is refused is left as it was.
    pub fn open(state_dir: &Path) -> Result<Self, JournalError> {
        let path = state_dir.join(FILE_NAME);
        let connection = connect(&path).map_err(|error| match error.downcast_ref::<rusqlite::Error>() {
            Some(error) => failure(&path, error),
            None => JournalError(format!("{} {error}", path.display())),
        })?;
        Ok(Self { connection: Arc::new(connection.into()), path })
    }

    fn connection(&self) -> MutexGuard<'_, Connection> {
        self.connection.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Blocks until `entry` is on the disk.
    fn commit(&self, entry: &JournalEntry) -> Result<(), JournalError> {
        self.transact(entry).map_err(|error| failure(&self.path, &error))
    }

    fn transact(&self, entry: &JournalEntry) -> rusqlite::Result<()> {
        let mut connection = self.connection();
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        rows::save_nodes(&transaction, &entry.saved)?;
        rows::remove_nodes(&transaction, &entry.removed)?;
        rows::append_events(&transaction, &entry.events, EVENTS_KEPT)?;
        rows::save_state(&transaction, &entry.pool, &entry.values)?;
        books::add_charges(&transaction, &entry.charges)?;
        chargeback::add_shares(&transaction, &entry.charges)?;
        chargeback::add_jobs(&transaction, &entry.jobs, chargeback::JOB_ROWS_KEPT)?;
        entry.sample.iter().try_for_each(|sample| books::add_sample(&transaction, sample))?;
        transaction.commit()
    }
}

fn read(connection: &Connection) -> rusqlite::Result<StoredState> {
    Ok(StoredState {
        nodes: rows::load_nodes(connection)?,
        pool: rows::load_pool(connection)?,
        values: rows::load_values(connection)?,
        days: books::load_days(connection, Time::default()..Time::NEVER)?,
        shares: chargeback::load_shares(connection)?,
    })
}

impl Journal for SqliteJournal {
    fn load(&mut self) -> Result<StoredState, JournalError> {
        read(&self.connection()).map_err(|error| failure(&self.path, &error))
    }

    fn write(&mut self, entry: Arc<JournalEntry>) -> JournalWrite {
        let journal = self.clone();
        let commit = tokio::task::spawn_blocking(move || journal.commit(&entry));
        Box::pin(async { commit.await.unwrap_or_else(|error| Err(JournalError(error.to_string()))) })
    }
}

fn connect(path: &Path) -> anyhow::Result<Connection> {
    let mut connection = Connection::open(path)?;
    let version = usable_version(&connection)?;
    connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")?;
    connection.set_prepared_statement_cache_capacity(48);
    if version < MIGRATIONS.len() {
        let transaction = connection.transaction()?;
        MIGRATIONS[version..].iter().try_for_each(|migration| transaction.execute_batch(migration))?;
        // A file that cannot be read is left in its old format.
        read(&transaction)?;
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
        transaction.commit()?;
    }
    Ok(connection)
}

fn usable_version(connection: &Connection) -> anyhow::Result<usize> {
    let number = |sql| connection.query_row(sql, [], |row| row.get::<_, i32>(0));
    if number("SELECT count(*) FROM sqlite_schema")? == 0 {
        return Ok(0);
    }
    ensure!(
        number("PRAGMA application_id")? == APPLICATION_ID,
        "is another program's database: choose another state_dir"
    );
    let (version, known) = (number("PRAGMA user_version")? as usize, MIGRATIONS.len());
    if version > known {
        bail!(
            "was written by a newer nodetide: its format is {version}, and this one reads up to {known}. \
            Run the newer one, or, {START_AFRESH}"
        );
    }
    let verdict: String = connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    ensure!(verdict == "ok", damaged(verdict));
    Ok(version)
}

/// Only a fault of the file itself is called damage: moving it away would not mend a full disk.
fn failure(path: &Path, error: &rusqlite::Error) -> JournalError {
    use ErrorCode::{
        CannotOpen, ConstraintViolation, DatabaseCorrupt, DiskFull, NotADatabase, ReadOnly, SystemIoFailure, Unknown,
    };
    let what = match (error, error.sqlite_error_code()) {
        (rusqlite::Error::FromSqlConversionFailure(.., why), _) => damaged(why),
        (_, None | Some(DatabaseCorrupt | NotADatabase | ConstraintViolation | Unknown)) => damaged(error),
        (_, Some(DiskFull | SystemIoFailure | CannotOpen | ReadOnly)) => {
            format!("cannot be used ({error}): see that its disk has room, and that nodetide may write there")
        }
        _ => format!("cannot be used now ({error})"),
    };
    JournalError(format!("{} {what}", path.display()))
}

fn damaged(how: impl Display) -> String {
    format!("is damaged ({}): {START_AFRESH}", printable(&how.to_string().replace('\n', " ")))
}
