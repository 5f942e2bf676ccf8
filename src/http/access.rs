//! Who may ask what over TCP.

use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use axum::http::response::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Request, StatusCode, header};
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;

use crate::settings::{HttpSettings, NamedFile, read_text};

/// The probes are open, and the last has rules of its own.
const UNGUARDED: [&str; 3] = ["/healthz", "/readyz", "/_health/ping"];

/// It has no `Debug`, to stay out of logs.
pub struct Tokens {
    read: Option<String>,
    admin: Option<String>,
}

pub struct Denial(StatusCode, &'static str);

impl Tokens {
    pub fn read(settings: &HttpSettings) -> Result<Self> {
        let read = |file: &NamedFile| read_token(file).with_context(|| file.place.clone());
        Ok(Self {
            read: settings.token_file.as_ref().map(read).transpose()?,
            admin: settings.admin_token_file.as_ref().map(read).transpose()?,
        })
    }

    pub(super) fn admit<Body>(&self, request: &Request<Body>, listens_on: IpAddr) -> Result<(), Denial> {
        let refusal = |why| Denial(StatusCode::FORBIDDEN, why);
        let headers = request.headers();
        if !request.method().is_safe() {
            return check_bearer(headers, &[&self.admin], refusal("changes over TCP need [http] admin_token_file"));
        }
        if UNGUARDED.contains(&request.uri().path()) {
            return Ok(());
        }
        if !listens_on.to_canonical().is_loopback() {
            return self.check_reader(headers, refusal("reading on this address needs [http] token_file"));
        }
        // A web page can point its own name at 127.0.0.1, but it cannot send our names as `Host`.
        if headers.get_all(header::HOST).iter().all(names_loopback) {
            return Ok(());
        }
        self.check_reader(headers, refusal("without [http] token_file, Host must be localhost or a loopback address"))
    }

    /// As Arvados Node Manager's health check answers.
    pub(super) fn admit_ping(&self, headers: &HeaderMap) -> Result<(), Denial> {
        let verdict = self.check_reader(headers, Denial(StatusCode::NOT_FOUND, "disabled"));
        verdict.map_err(|denial| {
            if denial.0 == StatusCode::FORBIDDEN { Denial(denial.0, "authorization error") } else { denial }
        })
    }

    pub(super) fn has_admin(&self) -> bool {
        self.admin.is_some()
    }

    fn check_reader(&self, headers: &HeaderMap, if_none_is_set: Denial) -> Result<(), Denial> {
        check_bearer(headers, &[&self.read, &self.admin], if_none_is_set)
    }
}

fn read_token(file: &NamedFile) -> Result<String> {
    let token = read_text(&file.path)?.trim().to_owned();
    let is_word = !token.is_empty() && token.chars().all(|c| c.is_ascii_graphic());
    ensure!(is_word, "{} must hold one token, of ASCII characters without spaces", file.path.display());
    Ok(token)
}

fn check_bearer(headers: &HeaderMap, accepted: &[&Option<String>], if_none_is_set: Denial) -> Result<(), Denial> {
    let mut accepted = accepted.iter().copied().flatten().peekable();
    accepted.peek().ok_or(if_none_is_set)?;
    let given = headers.get(header::AUTHORIZATION).ok_or(Denial(StatusCode::UNAUTHORIZED, "authorization required"))?;
    let (scheme, given) = given.to_str().unwrap_or_default().split_once(' ').unwrap_or_default();
    if scheme.eq_ignore_ascii_case("Bearer") && accepted.any(|token| token.as_bytes().ct_eq(given.as_bytes()).into()) {
        Ok(())
    } else {
        Err(Denial(StatusCode::FORBIDDEN, "that token is wrong"))
    }
}

fn names_loopback(host: &HeaderValue) -> bool {
    Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback())
    })
}

impl Denial {
    pub(super) fn head(&self) -> Parts {
        let challenge = (self.0 == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (self.0, challenge, ()).into_response().into_parts().0
    }
}

impl IntoResponse for Denial {
    fn into_response(self) -> Response {
        (self.head(), self.1).into_response()
    }
}
