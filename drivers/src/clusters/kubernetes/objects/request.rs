//! ProvisioningRequests, by which Kueue asks for all of a workload's nodes before any of its pods exists.

use jiff::Timestamp;
use nodetide_planner::Name;
use serde::de::IgnoredAny;

use super::context::{Context, Kind};
use super::pod::{self, Pod, Verdict};
use crate::clusters::kubernetes::sources::POD_TEMPLATES;
use crate::clusters::kubernetes::wire::{self, Metadata, Object, PodStatus};

/// With any of these conditions, a request asks for nothing more.
const ENDINGS: [&str; 3] = ["Failed", "BookingExpired", "CapacityRevoked"];

#[derive(Debug, PartialEq)]
pub struct Request {
    pub uid: Name,
    pub created: Timestamp,
    /// The id of each PodTemplate, and how many pods it stands for.
    pub pod_sets: Vec<(Name, u32)>,
    pub provisioned: Option<Timestamp>,
    /// What its `Provisioned` condition says.
    pub message: String,
}

impl Kind for Request {
    type Wire = Object<wire::RequestSpec, wire::RequestStatus>;

    fn digest(Object { metadata, spec, status }: Self::Wire, context: &Context) -> Option<Self> {
        let mut holding = status.conditions.iter().filter(|condition| condition.status == "True");
        if !context.settings.provisioning_classes.contains(&spec.provisioning_class_name)
            || metadata.deletion_timestamp.is_some()
            || holding.any(|condition| ENDINGS.contains(&&*condition.r#type))
        {
            return None;
        }
        context.want(POD_TEMPLATES);
        let provisioned = status.conditions.into_iter().find(|condition| condition.r#type == "Provisioned");
        let provisioned = provisioned.unwrap_or_default();
        Some(Self {
            pod_sets: spec
                .pod_sets
                .iter()
                .map(|set| (metadata.sibling(&set.pod_template_ref.name), set.count))
                .collect(),
            created: metadata.creation_timestamp.unwrap_or_default(),
            uid: metadata.uid,
            provisioned: provisioned.last_transition_time.filter(|_| provisioned.status == "True"),
            message: provisioned.message,
        })
    }
}

/// The pod that a PodTemplate would become.
#[derive(Debug, PartialEq)]
pub struct PodTemplate(pub Pod);

impl Kind for PodTemplate {
    type Wire = Object<wire::Template, IgnoredAny>;

    fn digest(Object { metadata, spec: template, .. }: Self::Wire, context: &Context) -> Option<Self> {
        let held = pod::unsupported(&template.spec, context);
        let metadata =
            Metadata { namespace: metadata.namespace, labels: template.metadata.labels, ..Metadata::default() };
        let pod = Object { metadata, spec: template.spec, status: PodStatus::default() };
        Some(Self(Pod::new(pod, Verdict::Unschedulable, held, context)))
    }
}
