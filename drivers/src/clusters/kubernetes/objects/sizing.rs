//! How much room a pod takes, as the scheduler counts it.

use nodetide_planner::{Name, Resources};

use crate::clusters::kubernetes::settings::{KubernetesSettings, STANDARD_RESOURCES, unit_of};
use crate::clusters::kubernetes::wire::{Amounts, Container, ContainerStatus, PodSpec, PodStatus};

const THOUSANDTHS_PER_MIB: u64 = 1000 << 20;

/// Turns Kubernetes' named amounts into [`Resources`].
pub struct Sizing {
    gpu_resource: Name,
    /// In the order of `Resources::extended`.
    extended: Vec<Name>,
    ignored: Vec<Name>,
}

impl Sizing {
    pub fn new(settings: &KubernetesSettings) -> Self {
        let (gpu_resource, ignored) = (settings.gpu_resource.clone(), settings.ignored_resources.clone());
        Self { gpu_resource, extended: settings.extended_resources(), ignored }
    }

    pub fn need(&self, spec: &PodSpec, status: &PodStatus) -> Resources {
        Resources { pods: 1, ..self.resources(|resource| requested(spec, status, resource), u64::div_ceil) }
    }

    pub fn offered(&self, amounts: &Amounts) -> Resources {
        self.resources(|resource| amount(amounts, resource).unwrap_or(0), u64::div_euclid)
    }

    /// A resource that the pod asks for and that no size declares.
    pub fn undeclared<'a>(&self, spec: &'a PodSpec) -> Option<&'a Name> {
        let containers = spec.containers.iter().chain(&spec.init_containers).map(|container| &container.resources);
        let asked = containers.chain([&spec.resources]).flat_map(|asked| asked.requests.iter().chain(&asked.limits));
        asked.filter(|(_, quantity)| quantity.0 > 0).map(|(name, _)| name).find(|name| {
            !STANDARD_RESOURCES.contains(&name.as_str())
                && **name != self.gpu_resource
                && !self.extended.contains(name)
                && !self.ignored.contains(name)
        })
    }

    /// The extended resources in `amounts`, each with its count and its name.
    pub fn extended_in(&self, amounts: Resources) -> impl Iterator<Item = (u16, &Name)> {
        amounts.extended.into_iter().zip(&self.extended)
    }

    /// With the resources that only this driver has names for.
    pub fn describe(&self, need: Resources) -> String {
        let extended = self.extended_in(need).filter(|(count, _)| *count > 0);
        let extended = extended.map(|(count, name)| format!(", {count} of {name}"));
        let volumes = (need.volumes > 0).then(|| format!(", attached volumes: {}", need.volumes));
        [need.to_string()].into_iter().chain(extended).chain(volumes).collect()
    }

    fn resources(&self, thousandths: impl Fn(&str) -> u64, divide: fn(u64, u64) -> u64) -> Resources {
        let count = |resource, unit| divide(thousandths(resource), unit).try_into().unwrap_or(u32::MAX);
        let extended = |name: &Name| divide(thousandths(name), unit_of(name)).try_into().unwrap_or(u16::MAX);
        let [cpu, memory, storage, pods] = STANDARD_RESOURCES;
        Resources {
            millicpus: count(cpu, 1),
            memory_mib: count(memory, THOUSANDTHS_PER_MIB),
            gpus: count(&self.gpu_resource, 1000),
            scratch_mib: count(storage, THOUSANDTHS_PER_MIB),
            pods: count(pods, 1000),
            volumes: 0,
            extended: std::array::from_fn(|slot| self.extended.get(slot).map_or(0, extended)),
        }
    }
}

fn amount(amounts: &Amounts, resource: &str) -> Option<u64> {
    amounts.get(resource).map(|quantity| quantity.0)
}

/// The peak over the pod's life: each init container runs beside the sidecars before it, the rest beside them all.
fn requested(spec: &PodSpec, status: &PodStatus, resource: &str) -> u64 {
    let (mut lasting, mut peak) = (0u64, 0);
    for container in &spec.init_containers {
        let beside = lasting.saturating_add(of_container(container, &status.init_container_statuses, resource));
        peak = peak.max(beside);
        if container.is_sidecar() {
            lasting = beside;
        }
    }
    let containers =
        spec.containers.iter().map(|container| of_container(container, &status.container_statuses, resource));
    let peak = peak.max(containers.fold(lasting, u64::saturating_add));
    let whole = amount(&spec.resources.requests, resource).unwrap_or(peak);
    whole.saturating_add(amount(&spec.overhead, resource).unwrap_or(0))
}

/// A template has not yet had its limits copied into its requests. During a resize, the larger figure counts.
fn of_container(container: &Container, statuses: &[ContainerStatus], resource: &str) -> u64 {
    let asked =
        amount(&container.resources.requests, resource).or_else(|| amount(&container.resources.limits, resource));
    let status = statuses.iter().find(|status| status.name == container.name);
    let held = status.and_then(|status| {
        amount(&status.resources.requests, resource).max(amount(&status.allocated_resources, resource))
    });
    asked.max(held).unwrap_or(0)
}
