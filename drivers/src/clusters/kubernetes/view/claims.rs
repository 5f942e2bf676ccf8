//! What a pod's volume and device claims add to its need, and where they tie it.

use std::rc::Rc;

use nodetide_planner::{Name, Resources};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::clusters::kubernetes::objects::ById;
use crate::clusters::kubernetes::objects::claims::{
    AttachLimit, Binding, DeviceClaim, DeviceSlice, StorageClass, Volume, VolumeClaim,
};
use crate::clusters::kubernetes::objects::pod::{Claim, Pod};
use crate::clusters::kubernetes::objects::selectors::NodeSelector;

/// Each `None` is a source that we may not read.
pub struct Claims<'a> {
    pub volume_claims: Option<&'a ById<VolumeClaim>>,
    pub volumes: Option<&'a ById<Volume>>,
    pub storage_classes: Option<&'a ById<StorageClass>>,
    pub attach_limits: &'a ById<AttachLimit>,
    pub device_claims: Option<&'a ById<DeviceClaim>>,
    pub device_slices: &'a ById<DeviceSlice>,
}

/// Why a claim keeps its pod from getting a node.
pub enum ClaimHold {
    NotReady(Name),
    Unsupported(&'static str),
}

impl<'a> Claims<'a> {
    /// With its claims.
    pub fn need_of(&self, pod: &Pod) -> Resources {
        pod.claims.iter().fold(pod.template.need, |need, claim| need + self.share_of(claim))
    }

    /// Of pods on one node, where a claim that several have counts once.
    pub fn need_of_all(&self, pods: &[&Pod]) -> Resources {
        let claims: FxHashSet<&Claim> = pods.iter().flat_map(|pod| &pod.claims).collect();
        let needs =
            pods.iter().map(|pod| pod.template.need).chain(claims.into_iter().map(|claim| self.share_of(claim)));
        needs.fold(Resources::NONE, |sum, need| sum + need)
    }

    fn share_of(&self, claim: &Claim) -> Resources {
        match claim {
            Claim::Volume(id) => {
                let claim = self.volume_claims.and_then(|claims| claims.get(id));
                Resources { volumes: claim.is_some_and(|claim| claim.is_disk).into(), ..Resources::NONE }
            }
            Claim::Device(id) => {
                let gpus = self.device_claims.and_then(|claims| claims.get(id)?.gpus);
                Resources { gpus: gpus.unwrap_or(0), ..Resources::NONE }
            }
        }
    }

    /// The selectors that its claims add, or why it can have no node yet.
    pub fn selectors_of(&self, pod: &Pod) -> Result<Vec<Rc<NodeSelector>>, ClaimHold> {
        let each = pod.claims.iter().map(|claim| match claim {
            Claim::Volume(id) => self.selector_of_volume(id).map_err(ClaimHold::NotReady),
            Claim::Device(id) => self.selector_of_device(id),
        });
        each.filter_map(Result::transpose).map(|selector| selector.cloned()).collect()
    }

    /// The scheduler's message cannot be relied on to name a claim that is not ready: in a cluster without nodes it
    /// looks at no claim, and other schedulers have other words.
    fn selector_of_volume(&self, id: &Name) -> Result<Option<&'a Rc<NodeSelector>>, Name> {
        let (Some(claims), Some(volumes), Some(classes)) = (self.volume_claims, self.volumes, self.storage_classes)
        else {
            return Ok(None);
        };
        let claim = claims.get(id).filter(|claim| !claim.is_being_deleted);
        let unbound = || format!("its volume claim {id} is not bound yet, which a new node would not change").into();
        match &claim.ok_or_else(|| format!("its volume claim {id} is missing or being deleted"))?.binding {
            Binding::Unbound(class) => Ok(classes.get(class).ok_or_else(unbound)?.0.as_ref()),
            Binding::Proposed => Err(unbound()),
            Binding::Bound(volume) => {
                Ok(volumes.get(volume).ok_or_else(|| format!("its volume {volume} is missing"))?.0.as_ref())
            }
        }
    }

    fn selector_of_device(&self, id: &Name) -> Result<Option<&'a Rc<NodeSelector>>, ClaimHold> {
        let claims = self
            .device_claims
            .ok_or(ClaimHold::Unsupported("it has resource claims, which nodetide cannot read in this cluster"))?;
        match claims.get(id) {
            None => Err(ClaimHold::NotReady("one of its resource claims has not been created".into())),
            Some(DeviceClaim { nodes: Some(nodes), .. }) => Ok(Some(nodes)),
            Some(DeviceClaim { gpus: Some(_), .. }) => Ok(None),
            Some(_) => Err(ClaimHold::Unsupported(
                "nodetide buys nodes only for resource claims that ask for a number of whole GPUs",
            )),
        }
    }

    pub fn attach_limit_of(&self, node: &Name) -> u16 {
        self.attach_limits.get(node).map_or(u16::MAX, |limit| limit.0)
    }

    /// Those that nodes offer through ResourceSlices.
    pub fn gpus_by_node(&self) -> FxHashMap<&'a Name, u32> {
        let mut gpus: FxHashMap<&Name, u32> = FxHashMap::default();
        self.device_slices.values().for_each(|slice| *gpus.entry(&slice.node).or_default() += slice.gpus);
        gpus
    }
}
