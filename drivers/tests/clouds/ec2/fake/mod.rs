//! An EC2 that keeps state, honours client tokens, enforces the documented rates if asked, and goes wrong on demand.
//!
//! The binary's tests take it in too, so it uses nothing else of this folder.

mod catalog;
mod describe;
mod form;
mod run;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use axum::body::Body;
use axum::http::HeaderMap;
use axum::response::Response;
use tokio::sync::oneshot;

pub use form::{Form, Tags};

pub const IMAGE: &str = "ami-0a";
/// An HTTP status and a code.
pub type Error = (u16, &'static str);

#[derive(Clone)]
pub struct Machine {
    pub id: String,
    pub launch_index: usize,
    pub state: &'static str,
    pub reason: Option<&'static str>,
    pub tags: Tags,
    pub order: Arc<Form>,
    pub launched: jiff::Timestamp,
    pub is_lagging: bool,
    pub is_protected: bool,
    /// It is spot, and has had its two minutes' notice.
    pub is_marked: bool,
}

/// A volume or a network interface.
pub struct Attachment {
    pub id: String,
    pub holder: Option<String>,
    pub goes_with_holder: bool,
    pub tags: Tags,
    pub created: jiff::Timestamp,
}

#[derive(Default)]
pub struct Troubles {
    pub loses_launch_replies: bool,
    pub lags: bool,
    pub fails_later_pages: bool,
    pub kills_new_instances: bool,
    pub forgets_tokens: bool,
    pub answers_garbage: bool,
    pub fails_all: Option<Error>,
    pub fails_launches: Option<Error>,
    pub room: Option<usize>,
    /// Subnets, or `spot`.
    pub sold_out: Vec<&'static str>,
    /// Launches and dry runs with this value in any parameter get this error.
    pub forbids: Option<(&'static str, Error)>,
    /// New instances stay so, with this reason.
    pub shuts_down: Option<&'static str>,
}

#[derive(Default)]
pub struct State {
    pub machines: Vec<Machine>,
    pub attachments: Vec<Attachment>,
    pub troubles: Troubles,
    /// The one access key that is accepted.
    pub key: String,
    pub page_size: Option<usize>,
    pub enforces_rates: bool,
    pub throttled: usize,
    pub requests: Vec<(Instant, Form)>,
    /// By client token, also of launches that were refused.
    bound_tokens: BTreeMap<String, Form>,
    buckets: BTreeMap<String, (f64, Instant)>,
}

pub struct Fake {
    pub url: String,
    state: Arc<Mutex<State>>,
    _stop: oneshot::Sender<()>,
}

impl Fake {
    pub fn start() -> Self {
        let state = Arc::new(Mutex::new(State { key: "AKIAFIRST".into(), ..State::default() }));
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (shared, (stop, stopped)) = (state.clone(), oneshot::channel());
        let answer = async move |headers: HeaderMap, body: String| shared.lock().unwrap().answer(&headers, &body);
        let serve = async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
            stopped.await.ok();
        };
        std::thread::spawn(|| {
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(serve)
        });
        Self { url, state, _stop: stop }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// What a credentials file must hold.
    pub fn credentials(&self) -> String {
        let rest = "aws_secret_access_key = dummy-secret\naws_session_token = dummy-session-token";
        format!("[default]\naws_access_key_id = {}\n{rest}\n", self.state().key)
    }
}

impl State {
    pub fn living(&self) -> impl Iterator<Item = &Machine> {
        self.machines.iter().filter(|machine| machine.state != "terminated")
    }

    pub fn machine(&mut self, id: &str) -> &mut Machine {
        self.machines.iter_mut().find(|machine| machine.id == id).unwrap()
    }

    pub fn sent(&self, action: &str) -> Vec<Form> {
        self.requests.iter().map(|(_, form)| form).filter(|form| form.get("Action") == action).cloned().collect()
    }

    /// It stays in sight for a while, without its tags.
    pub fn end(&mut self, id: &str, reason: &'static str) {
        let machine = self.machine(id);
        (machine.state, machine.reason, machine.tags) = ("terminated", Some(reason), Tags::new());
        self.attachments.retain_mut(|it| it.holder.take_if(|holder| holder == id).is_none() || !it.goes_with_holder);
    }

    fn answer(&mut self, headers: &HeaderMap, body: &str) -> Response {
        let header = |name| headers.get(name).map_or("", |value| value.to_str().unwrap());
        let form = Form::parse(body);
        self.requests.push((Instant::now(), form.clone()));
        let action = form.get("Action");
        let outcome = match self.troubles.fails_all {
            Some(error) => Err(error),
            None if self.troubles.answers_garbage => return Response::new("<html><p>Sign in</p></html>".into()),
            None if !header("authorization").contains(&format!("Credential={}/", self.key)) => {
                Err((400, "RequestExpired"))
            }
            None if header("x-amz-target").ends_with("GetServiceQuota") => {
                return Response::new(catalog::quota(body).into());
            }
            None if !header("x-amz-target").is_empty() => return Response::new(catalog::products(body).into()),
            None => self.carry_out(&form),
        };
        let (status, text) = match outcome {
            Ok(_) if action == "RunInstances" && self.troubles.loses_launch_replies => {
                let reset = futures_util::stream::iter([Err::<Vec<u8>, _>(std::io::Error::other("lost"))]);
                return Response::new(Body::from_stream(reset));
            }
            Ok(inner) => (200, format!("<{action}Response><requestId>r</requestId>{inner}</{action}Response>")),
            // AWS repeats the request's token when it finds fault with a signature.
            Err((status, code)) => {
                let error = format!("<Code>{code}</Code><Message>no\n{}</Message>", header("x-amz-security-token"));
                (
                    status,
                    format!("<Response><Errors><Error>{error}</Error></Errors><RequestID>r</RequestID></Response>"),
                )
            }
        };
        Response::builder().status(status).body(format!("<?xml version=\"1.0\"?>\n{text}").into()).unwrap()
    }

    fn carry_out(&mut self, form: &Form) -> Result<String, Error> {
        match form.get("Action") {
            "RunInstances" => self.take("run", 1, 5.0, 2.0).and_then(|()| self.run(form)),
            "TerminateInstances" => self.take("terminate", 1, 100.0, 5.0).and_then(|()| self.terminate(form)),
            "GetConsoleOutput" if form.get("Latest") == "true" => Err((400, "UnsupportedOperation")),
            // "cloud-init: no munge key", in base64.
            "GetConsoleOutput" => Ok("<output>Y2xvdWQtaW5pdDogbm8gbXVuZ2Uga2V5</output>".into()),
            "DeleteVolume" => self.delete(form.get("VolumeId")),
            "DeleteNetworkInterface" => self.delete(form.get("NetworkInterfaceId")),
            action => self.take(action, 1, 100.0, 20.0).and_then(|()| self.describe(form)),
        }
    }

    fn take(&mut self, bucket: &str, count: usize, burst: f64, per_second: f64) -> Result<(), Error> {
        let (tokens, counted) = self.buckets.entry(bucket.to_owned()).or_insert((burst, Instant::now()));
        (*tokens, *counted) = (burst.min(*tokens + counted.elapsed().as_secs_f64() * per_second), Instant::now());
        if self.enforces_rates && *tokens < count as f64 {
            self.throttled += 1;
            return Err((503, "RequestLimitExceeded"));
        }
        *tokens -= count as f64;
        Ok(())
    }

    fn terminate(&mut self, form: &Form) -> Result<String, Error> {
        let ids = form.list("InstanceId");
        self.take("terminated instances", ids.len(), 1000.0, 20.0)?;
        for id in &ids {
            let machine = self.machines.iter().find(|it| it.id == *id).ok_or((400, "InvalidInstanceID.NotFound"))?;
            if machine.is_protected {
                return Err((400, "OperationNotPermitted"));
            }
        }
        ids.iter().for_each(|id| self.end(id, "Client.UserInitiatedShutdown"));
        Ok("<instancesSet/>".into())
    }

    fn delete(&mut self, id: &str) -> Result<String, Error> {
        let place = self.attachments.iter().position(|it| it.id == id).ok_or((400, "InvalidVolume.NotFound"))?;
        if self.attachments[place].holder.is_some() {
            return Err((400, "VolumeInUse"));
        }
        self.attachments.remove(place);
        Ok("<return>true</return>".into())
    }
}
