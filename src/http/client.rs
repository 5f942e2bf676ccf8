//! How commands reach a running daemon.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use reqwest::{Method, RequestBuilder, Response};

use super::socket::SocketName;
use crate::settings::Config;

const READ_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Client {
    http: reqwest::Client,
    state_dir: PathBuf,
    _socket: SocketName,
}

impl Client {
    /// For the daemon of this config, or with `None` for the embedded one.
    pub fn for_config(file: Option<&Path>) -> Result<Self> {
        Self::new(&Config::state_dir_of(file)?)
    }

    pub fn new(state_dir: &Path) -> Result<Self> {
        let socket = SocketName::within(state_dir).map_err(|error| unreachable(state_dir, &error))?;
        let http = reqwest::Client::builder().no_proxy().unix_socket(socket.path.as_path()).build()?;
        Ok(Self { http, state_dir: state_dir.to_owned(), _socket: socket })
    }

    /// It has no timeout. Pass it to [`send`](Self::send).
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("http://localhost{path}"))
    }

    /// A reply that is not a success becomes an error with its text.
    pub async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let response = request.send().await.map_err(|error| self.explain(error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        match response.text().await?.trim() {
            "" => bail!("the daemon answered {status}"),
            text => bail!("{text}"),
        }
    }

    /// A `GET` under a timeout.
    pub async fn fetch(&self, path: &str) -> Result<Response> {
        self.send(self.request(Method::GET, path).timeout(READ_TIMEOUT)).await
    }

    fn explain(&self, error: reqwest::Error) -> anyhow::Error {
        let is_connect = error.is_connect();
        let error = anyhow::Error::new(error.without_url());
        match error.root_cause().downcast_ref() {
            Some(cause) if is_connect => unreachable(&self.state_dir, cause),
            _ => anyhow!("the daemon in {} did not answer: {}", self.state_dir.display(), error.root_cause()),
        }
    }
}

fn unreachable(state_dir: &Path, cause: &io::Error) -> anyhow::Error {
    let state_dir = state_dir.display();
    match cause.kind() {
        ErrorKind::NotFound | ErrorKind::ConnectionRefused => {
            anyhow!("no daemon is running in {state_dir}: start one with `nodetide run`, or name its --config")
        }
        ErrorKind::PermissionDenied => anyhow!("only the owner of {state_dir} may talk to its daemon"),
        _ => anyhow!("cannot reach the daemon in {state_dir}: {cause}"),
    }
}
