//! Why a call failed, and whether it is certain that nothing came of it.

use std::fmt::Display;
use std::time::Duration;

use nodetide_planner::Name;
use nodetide_pool::{Created, DriverError, Refusal, RefusalKind};

#[derive(Clone, Debug, Default, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    /// `None` if the call may have had its effect.
    pub refusal: Option<RefusalKind>,
    /// The HTTP status, or 0 without a reply.
    pub status: u16,
    /// The cloud's own word for it, or empty.
    pub code: String,
    pub message: String,
    pub retry_after: Option<Duration>,
}

impl Fault {
    pub fn unknown(message: impl Display) -> Self {
        Self { message: message.to_string(), ..Self::default() }
    }

    pub fn refused(kind: RefusalKind, message: impl Display) -> Self {
        Self { refusal: Some(kind), ..Self::unknown(message) }
    }

    pub fn coded(refusal: Option<RefusalKind>, code: &str, message: impl Display) -> Self {
        Self { refusal, code: code.to_owned(), ..Self::unknown(format_args!("{code}: {message}")) }
    }

    pub fn to_refusal(&self) -> Option<Refusal> {
        Some(Refusal { retry_after: self.retry_after, ..Refusal::new(self.refusal?, &self.message) })
    }
}

impl From<Fault> for DriverError {
    fn from(Fault { message, retry_after, .. }: Fault) -> Self {
        Self { message, retry_after }
    }
}

/// The reply to a create. Unknown outcomes are left out of it, or are its error if nothing else is known.
pub fn outcomes(results: impl IntoIterator<Item = (Name, Result<Name, Fault>)>) -> Result<Vec<Created>, DriverError> {
    let (mut created, mut unknown) = (Vec::new(), None);
    for (name, result) in results {
        match result.map_err(|fault| fault.to_refusal().ok_or(fault)) {
            Ok(id) => created.push(Created::new(name, Ok(id))),
            Err(Ok(refusal)) => created.push(Created::new(name, Err(refusal))),
            Err(Err(fault)) => unknown = Some(fault),
        }
    }
    match unknown {
        Some(fault) if created.is_empty() => Err(fault.into()),
        Some(fault) => {
            tracing::warn!("the outcome of part of a create is unknown: {fault}");
            Ok(created)
        }
        None => Ok(created),
    }
}
