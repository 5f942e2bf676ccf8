//! Tokens from Microsoft Entra: for a secret, a workload identity, a managed identity or the user of `az`.
//!
//! `azure_identity` 1.0 would replace part of these 160 lines with 14 more crates, four of them macros, and 42,000 lines
//! to compile, even without its default features. It also changes the features of `futures`, `time` and `uuid`, and asks
//! a fixed address for a machine's managed identity, which `login_endpoint` must be able to change.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Method, Request, RequestBuilder, Url};
use serde::Deserialize;
use serde_json::Value;

use super::settings::{AzureSettings, Source};
use crate::clouds::api::{
    Anonymous, Api, Call, Credentials, Expiring, Fault, Launch, Reply, below, read_text, secret_header, url_or,
    variable,
};
use crate::process;

pub const LOGIN: Call = Call::new("login", 20, 5.0);
const ASSERTION_TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
/// `az` hands out a token that lasts at least five minutes.
const SHORTEST_LIFE: Duration = Duration::from_mins(5);
const CLI_TIMEOUT: Duration = Duration::from_mins(1);

pub struct Entra {
    api: Api,
    source: Source,
    endpoint: Url,
    /// Container Apps and App Service have an endpoint of their own, which wants this.
    identity_header: Option<String>,
    resource: String,
    tenant: Option<String>,
    client_id: Option<String>,
    file: Option<PathBuf>,
    token: Expiring<HeaderValue>,
}

#[derive(Deserialize)]
struct Token {
    #[serde(alias = "accessToken")]
    access_token: String,
    /// Seconds, as a number or as text.
    #[serde(default)]
    expires_in: Value,
}

impl Entra {
    pub fn new(settings: &AzureSettings, launch: &Launch, management: &Url) -> Result<Self, Fault> {
        let federated = variable("AZURE_FEDERATED_TOKEN_FILE").map(PathBuf::from);
        let source = settings.credentials.unwrap_or(match (variable("AZURE_CLIENT_SECRET"), &federated) {
            (Some(_), _) => Source::Secret,
            (None, Some(_)) => Source::WorkloadIdentity,
            (None, None) => Source::ManagedIdentity,
        });
        let (override_name, default) = match source {
            Source::ManagedIdentity => ("IDENTITY_ENDPOINT", "http://169.254.169.254/metadata/identity/oauth2/token"),
            _ => ("AZURE_AUTHORITY_HOST", authority_for(management)),
        };
        let parse = |url: String| url.parse().map_err(|_| Fault::unknown(format_args!("{override_name} is not a URL")));
        let from_environment =
            variable(override_name).filter(|_| settings.login_endpoint.is_none()).map(parse).transpose()?;
        let identity_header = variable("IDENTITY_HEADER").filter(|_| from_environment.is_some());
        let endpoint = url_or(&settings.login_endpoint.clone().or(from_environment), default);
        let file = settings.credentials_file.as_ref().map(|file| launch.folder.join(file));
        Ok(Self {
            api: Api::new(&endpoint, &launch.common, Rc::new(Anonymous), read_error)?,
            source,
            endpoint,
            identity_header,
            resource: management.origin().ascii_serialization(),
            tenant: settings.tenant.clone().or_else(|| variable("AZURE_TENANT_ID")),
            client_id: settings.client_id.clone().or_else(|| variable("AZURE_CLIENT_ID")),
            file: file.or(federated.filter(|_| source == Source::WorkloadIdentity)),
            token: Expiring::default(),
        })
    }

    async fn fetch(&self) -> Result<(HeaderValue, Duration), Fault> {
        let token: Token = match self.source {
            Source::Secret | Source::WorkloadIdentity => self.api.json(LOGIN, self.client_request()?).await?,
            Source::ManagedIdentity => self.api.json(LOGIN, self.identity_request()?).await?,
            Source::Cli => self.ask_cli().await?,
        };
        let life = token.expires_in.as_u64().or_else(|| token.expires_in.as_str()?.parse().ok());
        Ok((secret_header(&format!("Bearer {}", token.access_token))?, life.map_or(SHORTEST_LIFE, Duration::from_secs)))
    }

    /// The file is read each time, since Kubernetes replaces a workload's token every hour.
    fn client_request(&self) -> Result<RequestBuilder, Fault> {
        let missing = |key, name| Fault::unknown(format_args!("set `{key}` or {name}"));
        let tenant = self.tenant.as_ref().ok_or_else(|| missing("tenant", "AZURE_TENANT_ID"))?;
        let client_id = self.client_id.as_ref().ok_or_else(|| missing("client_id", "AZURE_CLIENT_ID"))?;
        let proof = match (&self.file, self.source) {
            (Some(file), _) => read_text(file)?,
            (None, Source::Secret) => {
                variable("AZURE_CLIENT_SECRET").ok_or_else(|| missing("credentials_file", "AZURE_CLIENT_SECRET"))?
            }
            (None, _) => return Err(missing("credentials_file", "AZURE_FEDERATED_TOKEN_FILE")),
        };
        let scope = format!("{}/.default", self.resource);
        let mut form = vec![("grant_type", "client_credentials"), ("client_id", client_id), ("scope", &scope)];
        match self.source {
            Source::Secret => form.push(("client_secret", proof.trim())),
            _ => form.extend([("client_assertion_type", ASSERTION_TYPE), ("client_assertion", proof.trim())]),
        }
        Ok(self.api.request(Method::POST, below(&self.endpoint, &format!("{tenant}/oauth2/v2.0/token"))).form(&form))
    }

    fn identity_request(&self) -> Result<RequestBuilder, Fault> {
        let request = self.api.request(Method::GET, self.endpoint.clone());
        let request = request.query(&[("resource", Some(&self.resource)), ("client_id", self.client_id.as_ref())]);
        Ok(match &self.identity_header {
            Some(secret) => {
                request.query(&[("api-version", "2019-08-01")]).header("x-identity-header", secret_header(secret)?)
            }
            None => request.query(&[("api-version", "2018-02-01")]).header("metadata", "true"),
        })
    }

    async fn ask_cli(&self) -> Result<Token, Fault> {
        let mut az = tokio::process::Command::new("az");
        az.args(["account", "get-access-token", "--output", "json", "--resource", &self.resource]);
        az.args(self.tenant.iter().flat_map(|tenant| ["--tenant", tenant]));
        let output = process::run(&mut az, &[], CLI_TIMEOUT).await;
        let output = output.map_err(|error| Fault::unknown(format_args!("`az` {error}")))?;
        serde_json::from_slice(&output.stdout).map_err(|_| Fault::unknown("`az` gave no token: run `az login`"))
    }
}

/// Each national cloud has its own.
fn authority_for(management: &Url) -> &'static str {
    match management.host_str() {
        Some("management.usgovcloudapi.net") => "https://login.microsoftonline.us",
        Some("management.chinacloudapi.cn") => "https://login.chinacloudapi.cn",
        _ => "https://login.microsoftonline.com",
    }
}

/// Only the codes are passed on: the description may quote what was sent.
fn read_error(reply: &Reply) -> Fault {
    let body: Value = reply.json().unwrap_or_default();
    let number = body["error_codes"][0].as_u64().map(|number| format!(" (AADSTS{number})")).unwrap_or_default();
    Fault::login_failed(reply.status, format_args!("{}{number}", body["error"].as_str().unwrap_or_default()))
}

#[async_trait(?Send)]
impl Credentials for Entra {
    async fn authorize(&self, request: &mut Request) -> Result<(), Fault> {
        request.headers_mut().insert(AUTHORIZATION, self.token.get(self.fetch()).await?);
        Ok(())
    }

    fn forget(&self) {
        self.token.forget();
    }
}
