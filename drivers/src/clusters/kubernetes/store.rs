//! The mirrors of one cluster, and the view that is worked out from them.

use std::cell::{Cell, Ref, RefCell};
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::watch;
use tokio::time::Instant;

use super::api::{Api, Failure};
use super::mirror::{Link, Mirror};
use super::objects::claims::{AttachLimit, DeviceClaim, DeviceSlice, StorageClass, Volume, VolumeClaim};
use super::objects::gang::Gang;
use super::objects::node::{DaemonSet, Node};
use super::objects::pod::Pod;
use super::objects::request::{PodTemplate, Request};
use super::objects::{Context, Kind};
use super::settings::KubernetesSettings;
use super::sources;
use super::view::{Claims, GangObjects, Objects, View};

/// For a view that can go out of date with time alone.
const VIEW_LIFE: Duration = Duration::from_secs(1);

pub struct Store {
    pub link: Rc<Link>,
    pub pods: Mirror<Pod>,
    pub nodes: Mirror<Node>,
    daemons: Mirror<DaemonSet>,
    /// In the order of [`sources::gangs`].
    pub gangs: Vec<Mirror<Gang>>,
    pub requests: Mirror<Request>,
    pod_templates: Mirror<PodTemplate>,
    volume_claims: Mirror<VolumeClaim>,
    volumes: Mirror<Volume>,
    storage_classes: Mirror<StorageClass>,
    attach_limits: Mirror<AttachLimit>,
    device_claims: Mirror<DeviceClaim>,
    device_slices: Mirror<DeviceSlice>,
    /// As of the last call of [`current_view`](Self::current_view).
    pub view: RefCell<View>,
    viewed: Cell<Instant>,
    /// Marked changed while the view is out of date.
    unseen: RefCell<watch::Receiver<()>>,
}

impl Store {
    pub fn new(settings: KubernetesSettings, owner: &str) -> Self {
        let (changes, mut unseen) = watch::channel(());
        unseen.mark_changed();
        let link = Rc::new(Link { api: Api::new(settings.clone()), context: Context::new(settings, owner), changes });
        if !link.context.settings.provisioning_classes.is_empty() {
            link.context.want(sources::REQUESTS);
        }
        Self {
            pods: Mirror::new(sources::PODS, &link),
            nodes: Mirror::new(sources::NODES, &link),
            daemons: Mirror::new(sources::DAEMON_SETS, &link),
            gangs: sources::gangs().map(|source| Mirror::new(source, &link)).collect(),
            requests: Mirror::new(sources::REQUESTS, &link),
            pod_templates: Mirror::new(sources::POD_TEMPLATES, &link),
            volume_claims: Mirror::new(sources::VOLUME_CLAIMS, &link),
            volumes: Mirror::new(sources::VOLUMES, &link),
            storage_classes: Mirror::new(sources::STORAGE_CLASSES, &link),
            attach_limits: Mirror::new(sources::CSI_NODES, &link),
            device_claims: Mirror::new(sources::DEVICE_CLAIMS, &link),
            device_slices: Mirror::new(sources::DEVICE_SLICES, &link),
            view: RefCell::default(),
            viewed: Cell::new(Instant::now()),
            unseen: RefCell::new(unseen),
            link,
        }
    }

    pub fn mark_changed(&self) {
        self.link.changes.send_replace(());
    }

    pub async fn current_view(&self) -> Result<Ref<'_, View>, Failure> {
        // What arrives meanwhile may refer to further sources.
        let mut sources = usize::MAX;
        while std::mem::replace(&mut sources, self.link.context.sources_wanted()) != sources {
            self.await_optional_sources().await;
            let jobs = &self.gangs[0];
            tokio::try_join!(self.pods.reaches(0), self.nodes.reaches(0), self.daemons.reaches(0), jobs.reaches(0))?;
        }
        let has_changed = self.unseen.borrow_mut().borrow_and_update().has_changed();
        if has_changed || (self.viewed.get().elapsed() >= VIEW_LIFE && self.view.borrow().has_deadline()) {
            self.update_view();
        }
        Ok(self.view.borrow())
    }

    /// One of these that fails holds up only the pods that refer to it.
    async fn await_optional_sources(&self) {
        tokio::join!(
            join_all(self.gangs.iter().map(|gangs| self.await_if_wanted(gangs))),
            self.await_if_wanted(&self.requests),
            self.await_if_wanted(&self.pod_templates),
            self.await_if_wanted(&self.volume_claims),
            self.await_if_wanted(&self.volumes),
            self.await_if_wanted(&self.storage_classes),
            self.await_if_wanted(&self.attach_limits),
            self.await_if_wanted(&self.device_claims),
            self.await_if_wanted(&self.device_slices),
        );
    }

    async fn await_if_wanted<K: Kind>(&self, mirror: &Mirror<K>) {
        if self.link.context.wants(mirror.source()) {
            _ = mirror.reaches(0).await;
        }
    }

    fn update_view(&self) {
        let gangs: Vec<_> =
            self.gangs.iter().filter_map(|gangs| Some((gangs.source(), gangs.items_if_available()?))).collect();
        let (volume_claims, volumes) = (self.volume_claims.items_if_available(), self.volumes.items_if_available());
        let (storage_classes, device_claims) =
            (self.storage_classes.items_if_available(), self.device_claims.items_if_available());
        let objects = Objects {
            pods: &self.pods.items(),
            nodes: &self.nodes.items(),
            daemons: &self.daemons.items(),
            claims: Claims {
                volume_claims: volume_claims.as_deref(),
                volumes: volumes.as_deref(),
                storage_classes: storage_classes.as_deref(),
                attach_limits: &self.attach_limits.items(),
                device_claims: device_claims.as_deref(),
                device_slices: &self.device_slices.items(),
            },
            gangs: GangObjects {
                gangs: gangs.iter().map(|(source, gangs)| (*source, &**gangs)).collect(),
                requests: &self.requests.items(),
                pod_templates: &self.pod_templates.items(),
            },
        };
        self.view.borrow_mut().update(&objects, &self.link.context);
        self.viewed.set(Instant::now());
    }
}
