//! Why a request to the API server failed.

use std::error::Error;
use std::fmt::Display;

use nodetide_pool::DriverError;

use crate::limits::{ITEMS, PAGES};
use crate::wording::{fit_to_show, root_cause};

pub const FORBIDDEN: u16 = 403;
pub const NOT_FOUND: u16 = 404;
pub const CONFLICT: u16 = 409;
pub const EXPIRED: u16 = 410;
pub const TOO_MANY_REQUESTS: u16 = 429;
pub const INTERNAL_ERROR: u16 = 500;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("Kubernetes: {message}")]
pub struct Failure {
    /// From the API server's own `Status`. A proxy's refusal has none: its 404 does not say that an object is gone.
    pub code: Option<u16>,
    /// Of the HTTP reply, whoever sent it.
    pub http_status: Option<u16>,
    message: String,
}

impl Failure {
    pub fn new(code: Option<u16>, doing: &str, why: impl Display) -> Self {
        Self { code, http_status: code, message: fit_to_show(&format!("{doing}: {why}"), &[]) }
    }

    pub fn of_http(status: http::StatusCode, doing: &str) -> Self {
        Self { http_status: Some(status.as_u16()), ..Self::new(None, doing, format_args!("HTTP {status}")) }
    }

    /// Only the first line: further ones may quote a kubeconfig, or what a credential plug-in printed.
    pub fn of(doing: &str, error: &(dyn Error + 'static)) -> Self {
        Self::new(None, doing, root_cause(error).to_string().lines().next().unwrap_or_default())
    }

    pub fn too_many(path: &str) -> Self {
        Self::new(None, path, format_args!("more than {PAGES} pages or {ITEMS} objects"))
    }
}

impl From<Failure> for DriverError {
    fn from(failure: Failure) -> Self {
        Self::new(failure.to_string())
    }
}

/// Turns the given status codes into `None`.
pub fn unless<T>(codes: &[u16], outcome: Result<T, Failure>) -> Result<Option<T>, Failure> {
    match outcome {
        Err(Failure { code: Some(code), .. }) if codes.contains(&code) => Ok(None),
        outcome => outcome.map(Some),
    }
}
