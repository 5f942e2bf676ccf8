//! What a node offers and a job needs.

use std::fmt;
use std::ops::{Add, Mul, Sub};

use serde::{Deserialize, Serialize};

/// Arithmetic saturates in each resource.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Resources {
    pub millicpus: u32,
    pub memory_mib: u32,
    pub gpus: u32,
    pub scratch_mib: u32,
    /// Kubernetes limits the pods on a node. Other schedulers' jobs need none of these.
    #[serde(default)]
    pub pods: u32,
    /// Disks attached to a node, where the scheduler limits them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub volumes: u16,
    /// Kubernetes' extended resources, such as EFA devices or huge pages. The driver knows which is which.
    #[serde(default, skip_serializing_if = "is_default")]
    pub extended: [u16; 5],
}

fn is_default<T: Default + PartialEq>(amount: &T) -> bool {
    *amount == T::default()
}

impl Resources {
    pub const NONE: Self = Self::new(0, 0, 0);

    pub const fn new(cpus: u32, memory_mib: u32, gpus: u32) -> Self {
        Self {
            millicpus: cpus.saturating_mul(1000),
            memory_mib,
            gpus,
            scratch_mib: 0,
            pods: 0,
            volumes: 0,
            extended: [0; 5],
        }
    }

    /// Whole CPUs, rounded up.
    pub const fn cpus(self) -> u32 {
        self.millicpus.div_ceil(1000)
    }

    #[inline]
    pub fn holds(self, need: Self) -> bool {
        (self.millicpus >= need.millicpus)
            & (self.memory_mib >= need.memory_mib)
            & (self.gpus >= need.gpus)
            & (self.scratch_mib >= need.scratch_mib)
            & (self.pods >= need.pods)
            & (!need.has_rare() || self.rare().into_iter().zip(need.rare()).all(|(have, need)| have >= need))
    }

    /// How many times `need` fits.
    #[inline]
    pub fn slots(self, need: Self) -> u32 {
        let fit = |have: u32, need| have.checked_div(need).unwrap_or(u32::MAX);
        let each = self.combine(need, fit);
        let slots = each.millicpus.min(each.memory_mib).min(each.gpus).min(each.scratch_mib).min(each.pods);
        if !need.has_rare() {
            return slots;
        }
        self.rare().into_iter().zip(need.rare()).map(|(have, need)| fit(have.into(), need.into())).fold(slots, u32::min)
    }

    /// Those that few jobs need.
    #[inline]
    fn rare(self) -> [u16; 6] {
        let [a, b, c, d, e] = self.extended;
        [self.volumes, a, b, c, d, e]
    }

    #[inline]
    fn has_rare(self) -> bool {
        self.rare() != [0; 6]
    }

    /// The largest share of its CPUs, memory or GPUs that is in use when `free` is left.
    pub fn share_taken(self, free: Self) -> f64 {
        let taken = self - free;
        let share = |taken: u32, all: u32| f64::from(taken) / f64::from(all.max(1));
        let of_cpus = share(taken.millicpus, self.millicpus);
        of_cpus.max(share(taken.memory_mib, self.memory_mib)).max(share(taken.gpus, self.gpus))
    }

    #[inline]
    pub fn max(self, other: Self) -> Self {
        self.combine(other, u32::max)
    }

    #[inline]
    pub fn min(self, other: Self) -> Self {
        self.combine(other, u32::min)
    }

    #[inline]
    fn combine(self, other: Self, with: impl Fn(u32, u32) -> u32) -> Self {
        let narrow = |own: u16, other: u16| with(own.into(), other.into()).min(u16::MAX.into()) as u16;
        Self {
            millicpus: with(self.millicpus, other.millicpus),
            memory_mib: with(self.memory_mib, other.memory_mib),
            gpus: with(self.gpus, other.gpus),
            scratch_mib: with(self.scratch_mib, other.scratch_mib),
            pods: with(self.pods, other.pods),
            volumes: narrow(self.volumes, other.volumes),
            extended: std::array::from_fn(|slot| narrow(self.extended[slot], other.extended[slot])),
        }
    }
}

impl Add for Resources {
    type Output = Self;
    #[inline]
    fn add(self, other: Self) -> Self {
        self.combine(other, u32::saturating_add)
    }
}

impl Sub for Resources {
    type Output = Self;
    #[inline]
    fn sub(self, other: Self) -> Self {
        self.combine(other, u32::saturating_sub)
    }
}

impl Mul<u32> for Resources {
    type Output = Self;
    #[inline]
    fn mul(self, count: u32) -> Self {
        self.combine(self, |amount, _| amount.saturating_mul(count))
    }
}

impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = |is_one: bool| if is_one { "" } else { "s" };
        let cpus = f64::from(self.millicpus) / 1000.0;
        write!(f, "{cpus} CPU{}, {} MiB", plural(self.millicpus == 1000), self.memory_mib)?;
        if self.gpus > 0 {
            write!(f, ", {} GPU{}", self.gpus, plural(self.gpus == 1))?;
        }
        if self.scratch_mib > 0 {
            write!(f, ", {} MiB of scratch", self.scratch_mib)?;
        }
        Ok(())
    }
}
