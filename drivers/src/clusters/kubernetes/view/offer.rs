//! One size, as a Kubernetes node.

use std::collections::BTreeMap;
use std::num::NonZeroU16;

use nodetide_planner::{Name, Resources, Size};

use crate::clusters::kubernetes::labels::{INSTANCE_TYPE, LabelOrTaint, Labels, Taint};
use crate::clusters::kubernetes::objects::Context;
use crate::clusters::kubernetes::objects::node::Node;
use crate::clusters::kubernetes::objects::placement::HostPort;
use crate::clusters::kubernetes::objects::selectors::NodeFacts;
use crate::clusters::kubernetes::objects::sizing::Sizing;
use crate::clusters::kubernetes::quantity::{Amount, Quantity};
use crate::clusters::kubernetes::settings::{CLOUD_LABEL, HUGE_PAGES, Override, POOL_LABEL};

/// The kubelet and the cloud set these. Each has a guess, which a size's first node corrects.
const LEARNT_LABELS: [(&str, &str); 3] =
    [("kubernetes.io/os", "linux"), ("kubernetes.io/arch", "amd64"), (INSTANCE_TYPE, "")];
/// For a size without `scratch`: what a root disk of 20 GiB leaves.
const GUESSED_SCRATCH_MIB: u32 = 16 << 10;
/// No real node has this name.
const NEW_NODE: &str = "(new)";

pub struct Offer {
    pub size: Size,
    by_key: BTreeMap<Name, Name>,
    /// The same, as selectors read them.
    pub labels: Labels,
    /// Those that keep pods off once it has started.
    taints: Vec<Taint>,
    /// What the config says that its nodes allocate.
    pub on_paper: Resources,
    /// What they are taken to lose beyond that, until a node of their cloud has been seen.
    pub guessed_reserve: Resources,
    /// What its nodes do allocate, less their static pods.
    pub learnt: Option<Resources>,
    /// `learnt` is from before a restart, and the image may have been mended since.
    pub is_recalled: bool,
    pub daemon_ports: Vec<HostPort>,
}

impl Offer {
    pub fn new(size: &Size, context: &Context) -> Self {
        let mut by_key: BTreeMap<Name, Name> = LEARNT_LABELS.map(|(key, guess)| (key.into(), guess.into())).into();
        let mut taints = Vec::new();
        for feature in size.features.iter().filter_map(|feature| LabelOrTaint::parse(feature).ok()) {
            match feature {
                LabelOrTaint::Label(key, value) => drop(by_key.insert(key, value)),
                LabelOrTaint::Taint(taint) => taints.extend(taint.is_binding().then_some(taint)),
            }
        }
        let declared = context.settings.declared(by_key.get(CLOUD_LABEL).map_or("", Name::as_str), size);
        let lifted: Vec<_> =
            declared.startup_taints.iter().filter_map(|taint| LabelOrTaint::parse(taint).ok()).collect();
        taints.retain(|taint| !lifted.contains(&LabelOrTaint::Taint(taint.clone())));
        let guess = if declared.reserved.contains_key("cpu") { 0 } else { usual_reserve(size.capacity.cpus()) };
        Self {
            size: size.clone(),
            labels: by_key.clone().into(),
            by_key,
            taints,
            on_paper: on_paper(size, &declared, context),
            guessed_reserve: Resources { millicpus: guess, ..Resources::NONE },
            learnt: None,
            is_recalled: false,
            daemon_ports: Vec::new(),
        }
    }

    /// Takes over what was learnt before the config was reloaded, unless the size has changed.
    pub fn inherit(&mut self, old: &Self) {
        if (self.size.capacity, &self.size.features) == (old.size.capacity, &old.size.features) {
            (self.by_key, self.labels, self.learnt) = (old.by_key.clone(), old.labels.clone(), old.learnt);
            self.is_recalled = old.is_recalled;
        }
    }

    /// In whatever zone.
    pub fn facts(&self) -> NodeFacts<'_> {
        let Self { labels, taints, .. } = self;
        NodeFacts { name: NEW_NODE, hostname: Some(NEW_NODE), labels, location: None, is_located: false, taints }
    }

    /// Returns whether it is news.
    pub fn learn(&mut self, mut room: Resources, example: &Node) -> bool {
        // A new node has no attach limit until its storage driver has started.
        if room.volumes == u16::MAX {
            room.volumes = self.learnt.unwrap_or(self.on_paper).volumes;
        }
        let shown = |key| example.labels.get(key).unwrap_or_default();
        let is_known = LEARNT_LABELS.iter().all(|(key, _)| self.labels.get(key) == Some(shown(key)));
        if !is_known {
            self.by_key.extend(LEARNT_LABELS.map(|(key, _)| (key.into(), shown(key).into())));
            self.labels = self.by_key.clone().into();
        }
        self.is_recalled = false;
        self.learnt.replace(room) != Some(room) || !is_known
    }

    /// How a node of this size is not, or not yet, what was bought.
    pub fn shortcoming(&self, node: &Node, allocatable: Resources, sizing: &Sizing) -> Option<String> {
        // Nodes bought by 0.1.0 have no pool label.
        let is_promised = |key: &Name| key != POOL_LABEL && LEARNT_LABELS.iter().all(|(learnt, _)| key != learnt);
        let mut promised = self.by_key.iter().filter(|(key, _)| is_promised(key));
        let mut extended = sizing.extended_in(self.on_paper).zip(allocatable.extended);
        if node.not_ready.is_some() {
            Some("it is not Ready".to_owned())
        } else if allocatable.gpus < self.on_paper.gpus {
            Some(format!("it offers {} of its {} GPUs", allocatable.gpus, self.on_paper.gpus))
        } else if let Some(((declared, name), offered)) = extended.find(|((declared, _), offered)| offered < declared) {
            Some(format!("it offers {offered} of its {declared} {name}"))
        } else if let Some(taint) = node.taints.iter().find(|taint| !self.taints.contains(taint)) {
            Some(format!("it has the taint {taint}"))
        } else {
            let (key, value) = promised.find(|(key, value)| node.labels.get(key) != Some(value))?;
            Some(format!("it lacks the label {key}={value} of its size"))
        }
    }
}

/// In millicpus, as on EKS and GKE: 6% of the first CPU, 1% of the second, 0.5% of the next two and 0.25% of the rest.
fn usual_reserve(cpus: u32) -> u32 {
    match cpus {
        ..=1 => 60,
        2..=4 => 60 + 5 * cpus,
        _ => 80 + (cpus - 4) * 5 / 2,
    }
}

fn on_paper(size: &Size, declared: &Override, context: &Context) -> Resources {
    let quantities = |amounts: &BTreeMap<Name, Amount>| -> BTreeMap<Name, Quantity> {
        amounts.iter().map(|(name, amount)| (name.clone(), amount.0)).collect()
    };
    let mut reserved = quantities(&declared.reserved);
    // Huge pages come out of the memory that pods can ask for.
    for (_, Amount(pages)) in declared.resources.iter().filter(|(name, _)| name.starts_with(HUGE_PAGES)) {
        let memory = reserved.entry("memory".into()).or_default();
        memory.0 = memory.0.saturating_add(pages.0);
    }
    let further = context.sizing.offered(&quantities(&declared.resources));
    let is_sliced = declared.resources.contains_key(&context.settings.gpu_resource);
    let scratch = size.capacity.scratch_mib;
    let whole = Resources {
        // By default a kubelet keeps a tenth of the disk back.
        scratch_mib: if scratch == 0 { GUESSED_SCRATCH_MIB } else { scratch - scratch / 10 },
        gpus: if is_sliced { further.gpus } else { size.capacity.gpus },
        volumes: declared.max_volumes.map_or(u16::MAX, NonZeroU16::get),
        extended: further.extended,
        ..size.capacity
    };
    whole - context.sizing.offered(&reserved)
}
