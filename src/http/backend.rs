//! What the routes answer from.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use axum::body::Body;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use jiff::Timestamp;
use nodetide_actors::{Clock, Handle};
use nodetide_planner::{Name, Time};
use nodetide_pool::{JournalError, Snapshot};
use tokio::sync::{Semaphore, mpsc, watch};

use super::Tokens;
use super::limits::MOST_ROWS;
use crate::journal::JournalReader;
use crate::table::printable;

/// Where the rest of the process posts what HTTP shows.
pub struct Board {
    pub owner: Name,
    pub dry_run: bool,
    pub clock: Clock,
    /// What a node is, for each local cloud.
    pub isolation: BTreeMap<Name, String>,
    /// For steering. Readers never ask it anything.
    pub daemon: Handle,
    pub snapshots: watch::Receiver<Arc<Snapshot>>,
    /// A dry run has none.
    pub journal: Option<JournalReader>,
    pub tokens: watch::Sender<Tokens>,
    /// Why the last reload was refused, until one succeeds.
    pub reload_error: watch::Sender<Option<String>>,
    pub is_stalled: AtomicBool,
}

impl Board {
    pub(super) fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshots.borrow().clone()
    }

    pub(super) fn recall<T: Default>(
        &self,
        read: impl FnOnce(&JournalReader) -> Result<T, JournalError>,
    ) -> Result<T, Problem> {
        let recalled = self.journal.as_ref().map_or_else(|| Ok(T::default()), read);
        recalled.map_err(|error| Problem(StatusCode::SERVICE_UNAVAILABLE, error.to_string()))
    }
}

/// Each listener has its own, so that neither keeps the other waiting.
#[derive(Clone)]
pub(super) struct Backend {
    pub board: Arc<Board>,
    /// It serves the socket, which only the daemon's owner can open.
    pub is_for_owner: bool,
    turn: Arc<Semaphore>,
    /// Scrapes wait only for each other, however many searches are queued.
    scrape_turn: Arc<Semaphore>,
}

impl Backend {
    pub fn new(board: Arc<Board>, is_for_owner: bool) -> Self {
        Self { board, is_for_owner, turn: Arc::new(Semaphore::new(1)), scrape_turn: Arc::new(Semaphore::new(1)) }
    }

    pub fn for_scrapes(self) -> Self {
        Self { turn: self.scrape_turn.clone(), ..self }
    }

    /// For whatever reads the journal or grows with the pool: it waits its turn and runs off the probes' thread.
    pub async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Board) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let (board, turn) = (self.board.clone(), self.turn.clone().acquire_owned().await);
        let outcome = tokio::task::spawn_blocking(move || {
            let _held_even_if_the_client_leaves = turn;
            work(&board)
        });
        outcome.await.map_err(Problem::internal)?
    }

    /// As [`compute`](Self::compute), with the answer serialized there too.
    pub async fn answer<T: IntoResponse>(
        &self,
        work: impl FnOnce(&Board) -> Result<T, Problem> + Send + 'static,
    ) -> Result<Response, Problem> {
        self.compute(|board| work(board).map(T::into_response)).await
    }

    /// More rows than TCP may ask for are sent as they are written, so that the whole queue is never in memory as text.
    pub async fn answer_in_json(
        &self,
        rows: u32,
        write: impl FnOnce(&Board, &mut dyn Write) -> io::Result<()> + Send + 'static,
    ) -> Result<Response, Problem> {
        let body = if rows <= MOST_ROWS {
            let mut text = Vec::new();
            Body::from(self.compute(|board| write(board, &mut text).map(|()| text).map_err(Problem::internal)).await?)
        } else {
            let (board, (sender, mut pieces)) = (self.board.clone(), mpsc::channel(4));
            // It fails only when the client has left.
            tokio::task::spawn_blocking(move || write(&board, &mut Pipe(sender)));
            Body::from_stream(stream::poll_fn(move |context| pieces.poll_recv(context)))
        };
        Ok(([(CONTENT_TYPE, "application/json")], body).into_response())
    }
}

struct Pipe(mpsc::Sender<io::Result<Vec<u8>>>);

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.blocking_send(Ok(bytes.to_vec())).map(|()| bytes.len()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Answered as one line of plain text.
pub(super) struct Problem(pub StatusCode, pub String);

impl Problem {
    pub fn internal(error: impl ToString) -> Self {
        Self(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.0, printable(&self.1).into_owned()).into_response()
    }
}

pub(crate) fn timestamp(time: Time) -> Timestamp {
    Timestamp::from_millisecond(time.as_millis().cast_signed()).unwrap_or_default()
}
