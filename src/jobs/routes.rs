//! The daemon's side.

use std::convert::Infallible;
use std::io;

use axum::body::Body;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get, post, put};
use axum::{Json, Router, middleware};
use bytesize::ByteSize;
use futures_util::{StreamExt, stream};
use nodetide_actors::Handle;
use nodetide_local::{Input, JobAction, JobError, JobId, JobSpec, LocalQueue};

use super::{Feed, View};
use crate::http::limit_body;

/// Room for the most arguments and environment that Linux passes to a program, with JSON's escapes.
const LARGEST_SPEC: ByteSize = ByteSize::mib(32);

#[derive(Clone)]
struct Backend {
    queue: LocalQueue,
    daemon: Handle,
}

struct Refusal(JobError);

pub fn routes(queue: LocalQueue, daemon: Handle) -> Router {
    let limited = (DefaultBodyLimit::disable(), middleware::from_fn_with_state(LARGEST_SPEC, limit_body));
    Router::new()
        .route("/jobs", post(submit).layer(limited))
        .route("/jobs/{id}/input", put(take_input))
        .route("/jobs/{id}/feed/{view}", get(feed))
        .route("/jobs/{id}/{action}", post(act))
        .with_state(Backend { queue, daemon })
}

/// In place of [`routes`], for a daemon that serves another cluster.
pub fn no_routes() -> Router {
    let refuse = async || {
        (
            StatusCode::NOT_FOUND,
            "this daemon has no queue of its own. Use your cluster's tools, such as sbatch or kubectl",
        )
    };
    Router::new().route("/jobs", any(refuse)).route("/jobs/{*rest}", any(refuse))
}

async fn submit(State(backend): State<Backend>, Json(spec): Json<JobSpec>) -> Result<Json<JobId>, Refusal> {
    backend.queue.submit(spec).await.map(Json).map_err(Refusal)
}

async fn act(State(backend): State<Backend>, Path((id, action)): Path<(JobId, JobAction)>) -> Result<(), Refusal> {
    backend.queue.act(id, action).await.map_err(Refusal)
}

async fn feed(State(backend): State<Backend>, Path((id, view)): Path<(JobId, View)>) -> Result<Body, Refusal> {
    let feed = Feed::new(backend.queue, backend.daemon, id, view).await.map_err(Refusal)?;
    Ok(Body::from_stream(stream::unfold(feed, async |mut feed| {
        let mut bytes = Vec::new();
        feed.next().await?.iter().for_each(|frame| frame.encode(&mut bytes));
        Some((Ok::<_, Infallible>(bytes), feed))
    })))
}

async fn take_input(State(Backend { queue, .. }): State<Backend>, Path(id): Path<JobId>, body: Body) {
    let Some(mut input) = queue.input(id) else { return };
    let mut has_begun = false;
    let outcome = match pass_on(body, &mut input, &mut has_begun).await {
        Ok(()) => input.finish().await.map_err(JobError::from),
        Err(error) if !has_begun || error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        // Closing the input now would let the job take a part for the whole.
        Err(error) => {
            tracing::warn!(job = id, %error, "cancelling a job whose standard input broke off");
            queue.act(id, JobAction::Cancel).await
        }
    };
    outcome.unwrap_or_else(|error| tracing::warn!(job = id, %error, "could not pass on standard input"));
}

async fn pass_on(body: Body, input: &mut Input, has_begun: &mut bool) -> io::Result<()> {
    let mut chunks = body.into_data_stream();
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(io::Error::other)?;
        *has_begun = true;
        input.send(&chunk).await?;
    }
    Ok(())
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = match self.0 {
            JobError::Invalid(_) => StatusCode::BAD_REQUEST,
            JobError::Unknown(_) => StatusCode::NOT_FOUND,
            JobError::Finished(_) => StatusCode::CONFLICT,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (status, self.0.to_string()).into_response()
    }
}
