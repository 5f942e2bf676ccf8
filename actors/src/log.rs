//! Events as lines of the log.

use nodetide_pool::{Alert, EventKind, printable};

pub(crate) fn event(event: &EventKind) {
    match event {
        EventKind::Node { name, cloud, size, price, state, reason } => {
            tracing::info!(node = %printable(name), %cloud, size = %printable(size), %price, "{state}: {}", printable(reason));
        }
        EventKind::AlertRaised(Alert { subject, message, .. }) => {
            tracing::warn!(subject = %printable(subject), "alert: {}", printable(message));
        }
        EventKind::AlertCleared(Alert { subject, message, .. }) => {
            tracing::info!(subject = %printable(subject), "alert over: {}", printable(message));
        }
        EventKind::PollerReplaced { source, cause } => tracing::warn!(%source, "poller replaced: {}", printable(cause)),
        // The service logs these itself, with more detail.
        EventKind::Started | EventKind::Stopped => {}
        EventKind::Steered { subject, message } => {
            tracing::info!(subject = %printable(subject), "on an operator's order: {}", printable(message));
        }
    }
}
