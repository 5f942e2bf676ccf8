//! How much room a pod takes, as the scheduler counts it.

use nodetide_planner::{Name, Resources};

use super::KubernetesSettings;
use super::wire::{Amounts, Container, ContainerStatus, PodSpec, PodStatus};

const COUNTED: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];
const THOUSANDTHS_PER_MIB: u64 = 1000 << 20;

pub fn need(spec: &PodSpec, status: &PodStatus, settings: &KubernetesSettings) -> Resources {
    resources(|resource| requested(spec, status, resource), u64::div_ceil, settings)
        .max(Resources { pods: 1, ..Resources::NONE })
}

pub fn allocatable(amounts: &Amounts, settings: &KubernetesSettings) -> Resources {
    resources(|resource| amount(amounts, resource).unwrap_or(0), u64::div_euclid, settings)
}

/// A resource that the pod asks for and that sizes do not describe, such as huge pages.
pub fn uncounted<'a>(spec: &'a PodSpec, settings: &KubernetesSettings) -> Option<&'a Name> {
    let wishes = spec.containers.iter().chain(&spec.init_containers).map(|container| &container.resources);
    let asked = wishes.chain([&spec.resources]).flat_map(|wishes| &wishes.requests);
    asked.filter(|(_, quantity)| quantity.0 > 0).map(|(name, _)| name).find(|name| {
        !COUNTED.contains(&name.as_str())
            && **name != settings.gpu_resource
            && !settings.ignored_resources.contains(name)
    })
}

fn resources(
    thousandths: impl Fn(&str) -> u64,
    divide: fn(u64, u64) -> u64,
    settings: &KubernetesSettings,
) -> Resources {
    let count = |resource, unit| divide(thousandths(resource), unit).try_into().unwrap_or(u32::MAX);
    let [cpu, memory, storage] = COUNTED;
    Resources {
        millicpus: count(cpu, 1),
        memory_mib: count(memory, THOUSANDTHS_PER_MIB),
        gpus: count(&settings.gpu_resource, 1000),
        scratch_mib: count(storage, THOUSANDTHS_PER_MIB),
        pods: count("pods", 1000),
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
    let wished =
        amount(&container.resources.requests, resource).or_else(|| amount(&container.resources.limits, resource));
    let status = statuses.iter().find(|status| status.name == container.name);
    let held = status.and_then(|status| {
        amount(&status.resources.requests, resource).max(amount(&status.allocated_resources, resource))
    });
    wished.max(held).unwrap_or(0)
}
