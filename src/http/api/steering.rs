//! An operator's orders. Each is in the journal before it is answered.

use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use nodetide_planner::{Name, Warm};
use nodetide_pool::{Steer, SteerError};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::http::backend::{Backend, Problem};

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Outcome {
    /// What will happen now.
    pub message: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct Node {
    #[param(value_type = String)]
    name: Name,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Force {
    /// Go ahead even if it ends running jobs.
    #[serde(default)]
    force: bool,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Retry {
    /// Only the brake on this job, size or cloud.
    #[param(value_type = Option<String>)]
    subject: Option<Name>,
    /// Hold the next node that fails.
    #[serde(default)]
    keep_failed: bool,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct WarmQuery {
    /// Busy nodes count. 0 ends an earlier order.
    count: u32,
    /// For how many seconds.
    #[param(minimum = 1, maximum = 2678400)]
    for_s: u64,
    #[param(value_type = Option<String>)]
    size: Option<Name>,
    #[param(value_type = Option<String>)]
    partition: Option<Name>,
}

/// Longer than this is what `min_nodes` is for.
const LONGEST_WARM: Duration = Duration::from_hours(31 * 24);

type Answer = Result<Json<Outcome>, Problem>;

/// Keep a node until it is released.
#[utoipa::path(post, path = "/api/v1/nodes/{name}/hold", tag = "steering", params(Node), responses((status = 200, body = Outcome)))]
pub(super) async fn hold(backend: State<Backend>, Path(node): Path<Node>) -> Answer {
    steer(&backend, Steer::Hold(node.name)).await
}

/// Take back a hold or a drain.
#[utoipa::path(post, path = "/api/v1/nodes/{name}/release", tag = "steering", params(Node), responses((status = 200, body = Outcome)))]
pub(super) async fn release(backend: State<Backend>, Path(node): Path<Node>) -> Answer {
    steer(&backend, Steer::Release(node.name)).await
}

/// Retire a node once it is empty.
#[utoipa::path(
    post, path = "/api/v1/nodes/{name}/drain", tag = "steering", params(Node, Force), responses((status = 200, body = Outcome))
)]
pub(super) async fn drain(backend: State<Backend>, Path(node): Path<Node>, query: Query<Force>) -> Answer {
    steer(&backend, Steer::Drain { node: node.name, force: query.force }).await
}

/// Destroy a node now.
#[utoipa::path(
    post, path = "/api/v1/nodes/{name}/destroy", tag = "steering", params(Node, Force), responses((status = 200, body = Outcome))
)]
pub(super) async fn destroy(backend: State<Backend>, Path(node): Path<Node>, query: Query<Force>) -> Answer {
    steer(&backend, Steer::Destroy { node: node.name, force: query.force }).await
}

/// Keep at least so many nodes for a while, under the caps. It replaces an order for the same size and partition.
#[utoipa::path(post, path = "/api/v1/warm", tag = "steering", params(WarmQuery), responses((status = 200, body = Outcome)))]
pub(super) async fn warm(backend: State<Backend>, Query(query): Query<WarmQuery>) -> Answer {
    let WarmQuery { count, for_s, size, partition } = query;
    let time = Duration::from_secs(for_s);
    if time > LONGEST_WARM || (time.is_zero() && count > 0) {
        return Err(Problem(StatusCode::BAD_REQUEST, "nodes can be kept warm for one second up to 31 days".to_owned()));
    }
    steer(&backend, Steer::Warm(Warm { count, size, partition }, time)).await
}

/// Stop buying.
#[utoipa::path(post, path = "/api/v1/pause", tag = "steering", responses((status = 200, body = Outcome)))]
pub(super) async fn pause(backend: State<Backend>) -> Answer {
    steer(&backend, Steer::Pause).await
}

/// Go on after `pause` or `down`.
#[utoipa::path(post, path = "/api/v1/resume", tag = "steering", responses((status = 200, body = Outcome)))]
pub(super) async fn resume(backend: State<Backend>) -> Answer {
    steer(&backend, Steer::Resume).await
}

/// Take off the brakes that failing nodes have put on buying.
#[utoipa::path(post, path = "/api/v1/retry", tag = "steering", params(Retry), responses((status = 200, body = Outcome)))]
pub(super) async fn retry(backend: State<Backend>, Query(Retry { subject, keep_failed }): Query<Retry>) -> Answer {
    steer(&backend, Steer::Retry { subject, keep_failed }).await
}

/// Stop buying, and drain and destroy every node.
#[utoipa::path(post, path = "/api/v1/down", tag = "steering", params(Force), responses((status = 200, body = Outcome)))]
pub(super) async fn down(backend: State<Backend>, query: Query<Force>) -> Answer {
    steer(&backend, Steer::Down { force: query.force }).await
}

async fn steer(backend: &Backend, steer: Steer) -> Answer {
    let message = backend.board.daemon.steer(steer).await.map_err(|error| {
        let code = match error {
            SteerError::NoSuchNode(_) | SteerError::NoSuchBrake(_) => StatusCode::NOT_FOUND,
            SteerError::NotRecorded(_) | SteerError::Stopped => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::CONFLICT,
        };
        Problem(code, error.to_string())
    })?;
    Ok(Json(Outcome { message }))
}
