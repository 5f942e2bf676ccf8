//! The dashboard: one page that holds no data, and asks the API for it.

mod charts;

use std::sync::LazyLock;

use axum::http::header::CONTENT_SECURITY_POLICY;
use axum::response::{Html, IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use sha2::{Digest, Sha256};

pub(super) use charts::charts;

const STYLE: &str = concat!(include_str!("../../replay/templates/shared.css"), include_str!("page.css"));
const SCRIPT: &str = concat!(
    include_str!("text.js"),
    include_str!("daemon.js"),
    include_str!("connection.js"),
    include_str!("dialogs.js"),
    include_str!("tables.js"),
    include_str!("figures.js"),
    include_str!("teams.js"),
    include_str!("main.js"),
);

static PAGE: LazyLock<String> = LazyLock::new(|| format!(include_str!("page.html"), style = STYLE, script = SCRIPT));

/// Only this very style and script may run, and they may talk only to the daemon.
static POLICY: LazyLock<String> = LazyLock::new(|| {
    let [style, script] = [STYLE, SCRIPT].map(|text| BASE64_STANDARD.encode(Sha256::digest(text)));
    format!(
        "default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; connect-src 'self'; \
         img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
});

pub async fn page() -> Response {
    ([(CONTENT_SECURITY_POLICY, POLICY.as_str())], Html(PAGE.as_str())).into_response()
}
