//! Why a call failed, and whether it is certain that nothing came of it.

use std::fmt::Display;
use std::time::Duration;

use nodetide_planner::Name;
use nodetide_pool::{Created, DriverError, Refusal, RefusalKind, Scope};

use crate::wording::fit_to_show;

#[derive(Clone, Debug, Default, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    /// `None` if the call may have had its effect.
    pub refusal: Option<RefusalKind>,
    /// `None` unless the cloud's words show how far the refusal reaches.
    pub scope: Option<Scope>,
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

    pub fn invalid(message: impl Display) -> Self {
        Self::refused(RefusalKind::Invalid, message)
    }

    pub fn scoped(self, scope: impl Into<Option<Scope>>) -> Self {
        Self { scope: scope.into(), ..self }
    }

    /// Adds what a person can do about it.
    pub fn advising(self, advice: &str) -> Self {
        Self { message: format!("{} ({advice})", self.message), ..self }
    }

    /// Never `Auth`, which would have the same password tried twice and bring a lock-out nearer.
    pub fn login_failed(status: u16, message: impl Display) -> Self {
        Self { refusal: (status == 429).then_some(RefusalKind::Throttled), ..Self::unknown(message) }
    }

    /// A 403 to a create says that a policy forbids something in this request. Another size or zone may be allowed.
    pub fn of_create(self) -> Self {
        let is_policy = self.refusal == Some(RefusalKind::Auth) && self.status == 403 && self.scope.is_none();
        Self { refusal: if is_policy { Some(RefusalKind::Invalid) } else { self.refusal }, ..self }
    }

    /// Of a create that was accepted and then failed. Its name is spent, so whatever the cause, it is not sent again.
    pub fn as_final_refusal(&self) -> Self {
        let kind = match self.refusal {
            None | Some(RefusalKind::Throttled) => RefusalKind::Capacity,
            Some(RefusalKind::Auth) => RefusalKind::Invalid,
            Some(kind) => kind,
        };
        Self { refusal: Some(kind), message: fit_to_show(&self.message, &[]), ..self.clone() }
    }

    pub fn to_refusal(&self) -> Option<Refusal> {
        let usual = Refusal::new(self.refusal?, &self.message);
        Some(Refusal { retry_after: self.retry_after, scope: self.scope.unwrap_or(usual.scope), ..usual })
    }

    /// For [`Instance::failure`](nodetide_pool::Instance::failure).
    pub fn to_failure(&self) -> Option<Box<Refusal>> {
        self.as_final_refusal().to_refusal().map(Box::new)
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
