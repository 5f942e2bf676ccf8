//! A cluster's objects, held as the mirrors hold them. The fuzz targets use this too.

use serde_json::Value;

use crate::clusters::kubernetes::objects::claims::*;
use crate::clusters::kubernetes::objects::gang::Gang;
use crate::clusters::kubernetes::objects::node::{DaemonSet, Node};
use crate::clusters::kubernetes::objects::pod::Pod;
use crate::clusters::kubernetes::objects::request::{PodTemplate, Request};
use crate::clusters::kubernetes::objects::{ById, Context, Kind};
use crate::clusters::kubernetes::sources;
use crate::clusters::kubernetes::view::{Claims, GangObjects, Objects, View};
use crate::clusters::kubernetes::wire::Listed;

#[derive(Default)]
pub struct Kinds {
    pub pods: ById<Pod>,
    pub nodes: ById<Node>,
    daemons: ById<DaemonSet>,
    /// Of every kind.
    pub gangs: ById<Gang>,
    requests: ById<Request>,
    pod_templates: ById<PodTemplate>,
    volume_claims: ById<VolumeClaim>,
    volumes: ById<Volume>,
    storage_classes: ById<StorageClass>,
    attach_limits: ById<AttachLimit>,
    device_claims: ById<DeviceClaim>,
    device_slices: ById<DeviceSlice>,
}

fn put<K: Kind>(all: &mut ById<K>, object: Value, context: &Context) -> serde_json::Result<()> {
    let object: K::Wire = serde_json::from_value(object)?;
    let id = object.metadata().id();
    all.remove(&id);
    all.extend(K::digest(object, context).map(|digest| (id, digest)));
    Ok(())
}

impl Kinds {
    pub fn put(&mut self, kind: &str, object: Value, context: &Context) -> serde_json::Result<()> {
        match kind {
            "Pod" => put(&mut self.pods, object, context),
            "Node" => put(&mut self.nodes, object, context),
            "DaemonSet" => put(&mut self.daemons, object, context),
            "ProvisioningRequest" => put(&mut self.requests, object, context),
            "PodTemplate" => put(&mut self.pod_templates, object, context),
            "PersistentVolumeClaim" => put(&mut self.volume_claims, object, context),
            "PersistentVolume" => put(&mut self.volumes, object, context),
            "StorageClass" => put(&mut self.storage_classes, object, context),
            "CSINode" => put(&mut self.attach_limits, object, context),
            "ResourceClaim" => put(&mut self.device_claims, object, context),
            "ResourceSlice" => put(&mut self.device_slices, object, context),
            _ => put(&mut self.gangs, object, context),
        }
    }

    pub fn update(&self, view: &mut View, context: &Context) {
        let claims = Claims {
            volume_claims: Some(&self.volume_claims),
            volumes: Some(&self.volumes),
            storage_classes: Some(&self.storage_classes),
            attach_limits: &self.attach_limits,
            device_claims: Some(&self.device_claims),
            device_slices: &self.device_slices,
        };
        let gangs = sources::gangs().map(|source| (source, &self.gangs)).collect();
        let gangs = GangObjects { gangs, requests: &self.requests, pod_templates: &self.pod_templates };
        view.update(&Objects { pods: &self.pods, nodes: &self.nodes, daemons: &self.daemons, claims, gangs }, context);
    }
}
