//! The resource limits of an enclosure.

/// A limit is ignored if the machine has no cgroup controller for it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quota {
    pub millicpus: Option<u32>,
    pub memory_mib: Option<u32>,
    pub processes: Option<u32>,
}
