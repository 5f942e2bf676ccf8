//! A stateful fake of a cloud with a JSON API. A [`Dialect`] makes it Google's, Azure's or OpenStack's.

mod at_rest;
#[macro_use]
pub mod cases;
mod wire;
mod world;

use std::marker::PhantomData;
use std::path::Path;
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::Router;
use axum::response::{Html, IntoResponse, Response};
use nodetide_drivers::clouds::api::{Provider, ProviderSettings, RealSettings};
use nodetide_planner::{Name, Size};
use nodetide_pool::{Batch, Cloud, RefusalKind, Tags};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tempfile::TempDir;

pub use self::wire::{Reply, Request};
pub use self::world::{Attachment, Life, Machine, World, numbered};
use crate::conformance::{Subject, Trouble};
use crate::support::{self, lost_reply, serve};

pub const USER_DATA: &str = "#!/bin/sh\nhostname '{{name}}'\n";

pub trait Dialect: 'static {
    const NAME: &str;
    type Settings: ProviderSettings + DeserializeOwned + 'static;

    /// The common keys and the driver's own, with credentials that only the fake at `url` is asked about.
    fn keys(url: &str, folder: &Path) -> (Value, Value);

    fn size() -> Size;

    fn zone() -> Name;

    /// Answers what needs no token.
    fn answer_anyone(world: &mut World, request: &Request) -> Option<Reply>;

    fn is_create(request: &Request) -> bool;

    /// `None` for a token that is not valid.
    fn refuse(kind: Option<RefusalKind>) -> Reply;

    /// A 403 for one request, from a policy.
    fn forbid() -> Reply;

    fn answer(world: &mut World, request: &Request) -> Reply;

    fn stray(tags: &Tags) -> Attachment;
}

pub struct Fake<D> {
    world: Arc<Mutex<World>>,
    pub url: String,
    pub folder: TempDir,
    dialect: PhantomData<D>,
}

impl<D: Dialect> Fake<D> {
    pub fn world(&self) -> MutexGuard<'_, World> {
        let mut world = self.world.lock().unwrap();
        world.catch_up();
        world
    }

    /// With more keys, or other values for the dialect's.
    pub fn settings(&self, common: Value, own: Value, user_data: &str) -> RealSettings {
        let merge = |mut keys: Value, more: Value| {
            keys.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
            keys.as_object_mut().unwrap().retain(|_, value| !value.is_null());
            keys
        };
        let keys = D::keys(&self.url, self.folder.path());
        support::settings::<D::Settings>(merge(keys.0, common), merge(keys.1, own), user_data)
    }

    pub fn provider(&self, common: Value, own: Value) -> Rc<dyn Provider> {
        let settings = self.settings(common, own, USER_DATA);
        settings.validate(support::OWNER, &[D::size()]).unwrap();
        settings.connect().unwrap()
    }

    pub fn plain(&self) -> Rc<dyn Provider> {
        self.provider(json!({}), json!({}))
    }

    pub fn batch(&self, id: &str, count: usize) -> Batch {
        support::batch(id, 0..count, &D::size(), Some(D::zone()))
    }

    pub fn batch_of(&self, id: &str, size: &str) -> Batch {
        support::batch(id, 0..1, &support::size_named(size), Some(D::zone()))
    }

    pub fn last_create(&self) -> Value {
        self.world().log.iter().rfind(|(request, _)| D::is_create(request)).unwrap().0.json()
    }

    fn reply(world: &mut World, request: &Request) -> Reply {
        if let Some(reply) = D::answer_anyone(world, request) {
            return reply;
        }
        match world.trouble {
            _ if !world.accepts(request.token()) => D::refuse(None),
            Some(Trouble::Throttling) => D::refuse(Some(RefusalKind::Throttled)),
            Some(Trouble::Refusals(kind)) if kind == RefusalKind::Auth || D::is_create(request) => {
                D::refuse(Some(kind))
            }
            _ if world.forbids_creates && D::is_create(request) => D::forbid(),
            _ => D::answer(world, request),
        }
    }

    fn respond(world: &mut World, request: Request) -> Response {
        world.catch_up();
        if world.trouble == Some(Trouble::Garbage) {
            return Html("<h1>Sign in to the proxy</h1>").into_response();
        }
        let reply = Self::reply(world, &request);
        let is_lost = world.trouble == Some(Trouble::LostCreateReplies) && D::is_create(&request);
        world.log.push((request, reply.clone()));
        if is_lost { lost_reply() } else { reply.into_response() }
    }
}

impl<D: Dialect> Subject for Fake<D> {
    async fn start() -> Self {
        let world = Arc::new(Mutex::new(World::default()));
        let shared = world.clone();
        let handler = async move |method, uri, headers, body| {
            Self::respond(&mut shared.lock().unwrap(), Request::new(method, uri, headers, body))
        };
        let url = serve(Router::new().fallback(handler)).await;
        Self { world, url, folder: TempDir::new().unwrap(), dialect: PhantomData }
    }

    fn driver(&self) -> Rc<dyn Cloud> {
        self.plain()
    }

    fn size(&self) -> Size {
        D::size()
    }

    fn zone(&self) -> Option<Name> {
        Some(D::zone())
    }

    fn inject(&self, trouble: Trouble) {
        match trouble {
            Trouble::ExpiredTokens => self.world().expire_tokens(),
            _ => self.world().trouble = Some(trouble),
        }
    }

    fn heal(&self) {
        self.world().trouble = None;
    }

    fn instances(&self) -> Vec<Name> {
        self.world().machines.keys().map(Name::from).collect()
    }

    fn attachments(&self) -> usize {
        self.world().attachments.len()
    }

    fn evict(&self, id: &str) {
        self.world().remove(id);
    }

    fn stop(&self, id: &str) {
        self.world().machines.get_mut(id).unwrap().set(Life::Stopped);
    }

    fn plant_stray(&self, tags: &Tags) {
        let mut stray = D::stray(tags);
        stray.name += &self.attachments().to_string();
        self.world().attachments.push(stray);
    }
}
