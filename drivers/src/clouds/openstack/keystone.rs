//! A token from Keystone, and with it where the other services are.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use nodetide_pool::RefusalKind;
use reqwest::header::HeaderValue;
use reqwest::{Method, Request, Url};
use serde::Deserialize;

use super::login::Login;
use super::settings::OpenStackSettings;
use crate::clouds::api::{
    Anonymous, Api, Call, CommonSettings, Credentials, Expiring, Fault, Launch, Reply, below, secret_header,
};

pub const LOGIN: Call = Call::new("login", 20, 5.0);

pub struct Keystone {
    api: Api,
    /// With the login's `cacert`.
    pub common: CommonSettings,
    pub url: Url,
    settings: OpenStackSettings,
    folder: PathBuf,
    session: Expiring<Rc<Session>>,
}

struct Session {
    token: HeaderValue,
    interface: String,
    catalog: Vec<Service>,
}

#[derive(Deserialize)]
struct Issued {
    token: Token,
}

#[derive(Deserialize)]
struct Token {
    issued_at: Timestamp,
    expires_at: Timestamp,
    project: Project,
    #[serde(default)]
    catalog: Vec<Service>,
}

#[derive(Deserialize)]
struct Project {
    id: String,
    name: String,
}

#[derive(Deserialize)]
struct Service {
    r#type: String,
    endpoints: Vec<Endpoint>,
}

#[derive(Deserialize)]
struct Endpoint {
    interface: String,
    region_id: Option<String>,
    url: String,
}

/// A catalog, like a login, may give a service's URL with its version, without one, or with an older one.
pub fn versioned(url: &Url, version: &str) -> Url {
    let mut parts: Vec<&str> = url.path().split('/').collect();
    match parts.iter().position(|part| [version, "v2", "v2.0"].contains(part)) {
        Some(place) => parts[place] = version,
        None => return below(url, version),
    }
    let mut versioned = url.clone();
    versioned.set_path(&parts.join("/"));
    versioned
}

/// Keystone's message is not passed on: for a malformed request it quotes the password.
fn read_error(reply: &Reply) -> Fault {
    Fault::login_failed(
        reply.status,
        if reply.status == 401 { "Keystone refuses the credentials" } else { "from Keystone" },
    )
}

impl Keystone {
    pub fn new(settings: &OpenStackSettings, launch: &Launch) -> Result<Self, Fault> {
        let login = Login::load(settings.cloud.as_deref(), settings.clouds_file.as_deref(), &launch.folder)?;
        let url = login.require("auth_url")?.parse().map_err(|_| Fault::unknown("`auth_url` is not a URL"))?;
        let mut common = launch.common.clone();
        common.ca_file = common.ca_file.or_else(|| login.get("cacert").map(|path| launch.folder.join(path)));
        let api = Api::new(&url, &common, Rc::new(Anonymous), read_error)?;
        Ok(Self {
            api,
            common,
            url,
            settings: settings.clone(),
            folder: launch.folder.clone(),
            session: Expiring::default(),
        })
    }

    pub async fn endpoint(&self, kind: &str) -> Result<Url, Fault> {
        let (interface, region) = (&self.session().await?.interface, &self.settings.region);
        self.find_endpoint(&[kind]).await?.ok_or_else(|| {
            Fault::refused(
                RefusalKind::Invalid,
                format_args!("Keystone knows no {interface} {kind} endpoint in region {region}"),
            )
        })
    }

    /// `kinds` are the names under which catalogs list one service.
    pub async fn find_endpoint(&self, kinds: &[&str]) -> Result<Option<Url>, Fault> {
        let (session, region) = (self.session().await?, &self.settings.region);
        let services = session.catalog.iter().filter(|service| kinds.contains(&service.r#type.as_str()));
        let found = services.flat_map(|service| &service.endpoints).find(|found| {
            found.interface == session.interface && found.region_id.as_ref().is_none_or(|id| id == region)
        });
        Ok(found.and_then(|found| found.url.parse().ok()))
    }

    /// Without one nothing is sent, so any failure is a refusal.
    async fn session(&self) -> Result<Rc<Session>, Fault> {
        let session = self.session.get(self.log_in()).await;
        session.map_err(|fault| Fault { refusal: fault.refusal.or(Some(RefusalKind::Auth)), status: 0, ..fault })
    }

    /// The login is read each time, so that a replaced secret needs no restart.
    async fn log_in(&self) -> Result<(Rc<Session>, Duration), Fault> {
        let OpenStackSettings { cloud, clouds_file, project: wanted, .. } = &self.settings;
        let login = Login::load(cloud.as_deref(), clouds_file.as_deref(), &self.folder)?;
        let request = self.api.request(Method::POST, below(&versioned(&self.url, "v3"), "auth/tokens"));
        let explain =
            |fault: Fault| login.unsupported().map_or(fault.clone(), |unsupported| fault.advising(&unsupported));
        let reply = self.api.send(LOGIN, request.json(&login.request(wanted)?)).await.map_err(explain)?;
        let Token { issued_at, expires_at, project, catalog } = reply.json::<Issued>()?.token;
        if project.id != *wanted && !project.name.eq_ignore_ascii_case(wanted) {
            return Err(Fault::unknown(format_args!("the credentials are for project {}, not {wanted}", project.name)));
        }
        let token =
            secret_header(reply.header("x-subject-token").ok_or_else(|| Fault::unknown("Keystone sent no token"))?)?;
        let interface = login.get("interface").unwrap_or("public").trim_end_matches("URL").to_owned();
        Ok((
            Rc::new(Session { token, interface, catalog }),
            issued_at.duration_until(expires_at).try_into().unwrap_or_default(),
        ))
    }
}

#[async_trait(?Send)]
impl Credentials for Keystone {
    async fn authorize(&self, request: &mut Request) -> Result<(), Fault> {
        request.headers_mut().insert("x-auth-token", self.session().await?.token.clone());
        Ok(())
    }

    fn forget(&self) {
        self.session.forget();
    }
}
