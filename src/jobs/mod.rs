//! The embedded queue's routes, which only the state folder's socket serves, and their client.

use nodetide_actors::Handle;
use nodetide_drivers::local::LocalQueue;

pub fn routes(_queue: LocalQueue, _daemon: Handle) -> axum::Router {
    axum::Router::new()
}
