//! Google's own library finds the credentials, and renews their tokens.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use google_cloud_auth::credentials::{self as google, CacheableResource};
use reqwest::{Request, Url};
use serde_json::Value;

use crate::clouds::api::{Credentials, Fault, read_text};
use crate::wording::root_cause;

pub const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
/// The library would try for a minute to reach a metadata server that is not there.
const PATIENCE: Duration = Duration::from_secs(20);

pub struct Google {
    file: Option<PathBuf>,
    metadata_endpoint: Option<Url>,
    /// Dropped after any failure: the library never recovers from some, and the file may have been replaced.
    held: RefCell<Option<google::Credentials>>,
}

impl Google {
    pub fn new(file: Option<PathBuf>, metadata_endpoint: Option<Url>) -> Self {
        Self { file, metadata_endpoint, held: RefCell::default() }
    }

    fn credentials(&self) -> Result<google::Credentials, Fault> {
        if let Some(held) = &*self.held.borrow() {
            return Ok(held.clone());
        }
        let found = match (&self.file, &self.metadata_endpoint) {
            (Some(file), _) => from_file(file)?,
            (None, Some(url)) => {
                let builder = google::mds::Builder::default().with_endpoint(url.origin().ascii_serialization());
                builder.build().map_err(Fault::unknown)?
            }
            (None, None) => google::Builder::default().with_scopes([SCOPE]).build().map_err(|_| {
                Fault::unknown("cannot read the application default credentials: see GOOGLE_APPLICATION_CREDENTIALS")
            })?,
        };
        Ok(self.held.borrow_mut().insert(found).clone())
    }
}

/// The library's errors may quote the file, so they are not passed on.
fn from_file(path: &Path) -> Result<google::Credentials, Fault> {
    let json: Value = serde_json::from_str(&read_text(path)?).unwrap_or_default();
    let kind = json["type"].as_str().unwrap_or_default().to_owned();
    let built = match kind.as_str() {
        "service_account" => google::service_account::Builder::new(json).build().ok(),
        "external_account" => google::external_account::Builder::new(json).with_scopes([SCOPE]).build().ok(),
        "impersonated_service_account" => google::impersonated::Builder::new(json).with_scopes([SCOPE]).build().ok(),
        "authorized_user" => google::user_account::Builder::new(json).build().ok(),
        _ => None,
    };
    built.ok_or_else(|| Fault::unknown(format_args!("{} is not a whole Google credentials file", path.display())))
}

#[async_trait(?Send)]
impl Credentials for Google {
    async fn authorize(&self, request: &mut Request) -> Result<(), Fault> {
        let cause = match tokio::time::timeout(PATIENCE, self.credentials()?.headers(http::Extensions::new())).await {
            Ok(Ok(CacheableResource::New { data, .. })) => {
                request.headers_mut().extend(data);
                return Ok(());
            }
            Ok(Err(error)) => root_cause(&error).to_string(),
            _ => "no answer; outside Google Cloud, set `credentials_file`".to_owned(),
        };
        self.forget();
        Err(Fault::unknown(format_args!("cannot get a Google token: {cause}")))
    }

    fn forget(&self) {
        self.held.take();
    }
}
