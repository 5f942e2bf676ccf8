//! One request to a cloud: paced, signed, bounded in time and size, and failing without a secret in its message.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use nodetide_pool::RefusalKind;
use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::{Client, IntoUrl, Method, Request, RequestBuilder, Url};
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::rate::Bucket;
use super::{Call, CommonSettings, Fault, Rate, tls};
use crate::limits::CLOUD_REPLY_MIB;
use crate::wording::{fit_to_show, root_cause};

const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(1);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Below the time after which the clouds' balancers drop an idle connection unannounced.
const IDLE_CONNECTION_LIFE: Duration = Duration::from_secs(15);
/// Hiding anything shorter would garble ordinary words.
const SHORTEST_SECRET: usize = 8;

#[async_trait(?Send)]
pub trait Credentials {
    /// Signs `request`, or adds a token. Headers marked sensitive are hidden from error messages.
    async fn authorize(&self, request: &mut Request) -> Result<(), Fault>;

    /// The cloud has refused them, so the next call should fetch new ones.
    fn forget(&self) {}
}

/// For token services and public price lists.
pub struct Anonymous;

#[async_trait(?Send)]
impl Credentials for Anonymous {
    async fn authorize(&self, _: &mut Request) -> Result<(), Fault> {
        Ok(())
    }
}

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// In seconds or as a date.
    pub fn retry_after(&self) -> Option<Duration> {
        let text = self.header(RETRY_AFTER.as_str())?.trim();
        let as_date = || {
            let date = jiff::fmt::rfc2822::parse(text).ok()?.timestamp();
            jiff::Timestamp::now().duration_until(date).try_into().ok()
        };
        let wait = text.parse().ok().map(Duration::from_secs).or_else(as_date);
        wait.map(|wait| wait.min(LONGEST_RETRY_AFTER))
    }

    /// The error names the field, but never repeats its value, which may be a token.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Fault> {
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(&self.body)).map_err(|error| {
            let problem = error.inner().to_string();
            let problem = if problem.starts_with("missing field") { &problem } else { "not what the API documents" };
            Fault::unknown(format_args!("cannot read the reply at `{}`: {problem}", error.path()))
        })
    }
}

pub struct Api {
    client: Client,
    credentials: Rc<dyn Credentials>,
    read_error: fn(&Reply) -> Fault,
    timeout: Duration,
    rates: BTreeMap<String, Rate>,
    buckets: RefCell<BTreeMap<&'static str, Bucket>>,
}

impl Api {
    /// `read_error` gives the refusal, code and message of a reply that is not 2xx. `endpoint` only decides about the
    /// environment's proxy, which loopback and metadata addresses never go through.
    pub fn new(
        endpoint: &Url,
        common: &CommonSettings,
        credentials: Rc<dyn Credentials>,
        read_error: fn(&Reply) -> Fault,
    ) -> Result<Self, Fault> {
        let mut builder = Client::builder()
            .user_agent(concat!("nodetide/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(IDLE_CONNECTION_LIFE)
            .timeout(common.timeout);
        if is_near(endpoint) {
            builder = builder.no_proxy();
        }
        if let Some(path) = &common.ca_file {
            let unreadable = |why| Fault::unknown(format_args!("cannot read {}: {why}", path.display()));
            builder = builder.tls_backend_preconfigured(tls::trusting(path).map_err(unreadable)?);
        }
        let client = builder.build().map_err(transport_fault)?;
        let (timeout, rates) = (common.timeout, common.rates.clone());
        Ok(Self { client, credentials, read_error, timeout, rates, buckets: RefCell::default() })
    }

    pub fn request(&self, method: Method, url: impl IntoUrl) -> RequestBuilder {
        self.client.request(method, url)
    }

    /// A 2xx reply, or a fault. Refused credentials are renewed, and the request is sent once more.
    pub async fn send(&self, call: Call, request: RequestBuilder) -> Result<Reply, Fault> {
        let request = request.build().map_err(|error| Fault::refused(RefusalKind::Invalid, transport_fault(error)))?;
        let spare = request.try_clone();
        match (self.attempt(call, request).await, spare) {
            (Err(fault), Some(spare)) if fault.refusal == Some(RefusalKind::Auth) && fault.status != 0 => {
                self.credentials.forget();
                self.attempt(call, spare).await
            }
            (result, _) => result,
        }
    }

    pub async fn json<T: DeserializeOwned>(&self, call: Call, request: RequestBuilder) -> Result<T, Fault> {
        self.send(call, request).await?.json().map_err(|fault| named(call, fault, &[]))
    }

    /// Waits for `count` tokens, for limits that count something else than requests. A wait that would take a good
    /// part of the timeout is a `Throttled` fault instead, and the daemon comes back then.
    pub async fn pace(&self, call: Call, count: u32) -> Result<(), Fault> {
        match self.with_bucket(call, |bucket| bucket.take(count, Instant::now(), self.timeout / 4)) {
            Ok(wait) if wait.is_zero() => {}
            Ok(wait) => tokio::time::sleep(wait).await,
            Err(wait) => {
                let fault =
                    Fault::refused(RefusalKind::Throttled, format_args!("held back by the rate `{}`", call.name));
                return Err(Fault { retry_after: Some(wait), ..fault });
            }
        }
        Ok(())
    }

    /// Returns tokens of [`Self::pace`] that the cloud did not count.
    pub fn give_back(&self, call: Call, count: u32) {
        self.with_bucket(call, |bucket| bucket.give_back(count));
    }

    fn with_bucket<T>(&self, call: Call, change: impl FnOnce(&mut Bucket) -> T) -> T {
        let full = || Bucket::full(self.rates.get(call.name).copied().unwrap_or(call.rate), Instant::now());
        change(self.buckets.borrow_mut().entry(call.name).or_insert_with(full))
    }

    async fn attempt(&self, call: Call, mut request: Request) -> Result<Reply, Fault> {
        self.pace(call, 1).await?;
        if let Err(fault) = self.credentials.authorize(&mut request).await {
            // Nothing was sent, whatever became of the request for credentials.
            let kind = fault.refusal.filter(|&kind| kind == RefusalKind::Throttled).unwrap_or(RefusalKind::Auth);
            return Err(named(
                call,
                Fault { refusal: Some(kind), scope: None, status: 0, code: String::new(), ..fault },
                &[],
            ));
        }
        let secrets = secrets_of(&request);
        let fault = match self.exchange(request).await {
            Ok(reply) if (200..300).contains(&reply.status) => return Ok(reply),
            Ok(reply) => self.fault_of(&reply),
            Err(fault) => fault,
        };
        if fault.refusal == Some(RefusalKind::Throttled) {
            self.with_bucket(call, |bucket| bucket.pause(Instant::now(), fault.retry_after));
        }
        Err(named(call, fault, &secrets))
    }

    async fn exchange(&self, request: Request) -> Result<Reply, Fault> {
        let mut response = self.client.execute(request).await.map_err(transport_fault)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(transport_fault)? {
            if body.len() + chunk.len() > CLOUD_REPLY_MIB << 20 {
                return Err(Fault::unknown(format_args!("the reply is larger than {CLOUD_REPLY_MIB} MiB")));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Reply { status: response.status().as_u16(), headers: std::mem::take(response.headers_mut()), body })
    }

    fn fault_of(&self, reply: &Reply) -> Fault {
        let fault = (self.read_error)(reply);
        let message = format!("HTTP {} {}", reply.status, fault.message).trim_end().to_owned();
        Fault { status: reply.status, message, retry_after: fault.retry_after.or(reply.retry_after()), ..fault }
    }
}

fn is_near(endpoint: &Url) -> bool {
    let host = endpoint.host_str().unwrap_or_default();
    ["localhost", "[::1]"].contains(&host)
        || host.parse().is_ok_and(|address: std::net::Ipv4Addr| address.is_loopback() || address.is_link_local())
}

/// Names the server, but not the rest of the URL, and gives the first cause.
fn transport_fault(error: reqwest::Error) -> Fault {
    let server = error.url().map(|url| format!("{}: ", url.origin().ascii_serialization())).unwrap_or_default();
    Fault::unknown(format_args!("{server}{}", root_cause(&error.without_url())))
}

fn secrets_of(request: &Request) -> Vec<String> {
    let values =
        request.headers().values().filter(|value| value.is_sensitive()).filter_map(|value| value.to_str().ok());
    values.flat_map(str::split_whitespace).filter(|word| word.len() >= SHORTEST_SECRET).map(str::to_owned).collect()
}

fn named(call: Call, fault: Fault, secrets: &[String]) -> Fault {
    Fault { message: format!("{}: {}", call.name, fit_to_show(&fault.message, secrets)), ..fault }
}
