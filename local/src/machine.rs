//! Default sizes, caps and timeouts that fit this machine.

use std::time::Duration;

use nodetide_planner::{Limits, Money, Resources, Scaling, Size, usable_memory_mib};

use crate::enclosure::own_memory_limit;

/// Nobody is billed: prices keep the pool within the machine's CPUs. This is near what clouds ask for one.
const PRICE_PER_CPU: Money = Money::from_billionths(50_000_000);

/// What this process may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Machine {
    pub cpus: u32,
    pub memory_mib: u32,
}

impl Machine {
    pub fn detect() -> Self {
        let cpus = std::thread::available_parallelism().map_or(1, |cpus| cpus.get().try_into().unwrap_or(u32::MAX));
        let memory = installed_memory().min(own_memory_limit().unwrap_or(u64::MAX));
        Self { cpus, memory_mib: (memory >> 20).try_into().unwrap_or(u32::MAX) }
    }

    /// 1, 2, 4... CPUs and the whole machine, each with its share of the memory.
    pub fn sizes(self, cloud: usize, node_mem_scaling: f64) -> Vec<Size> {
        let parts = (0..u32::BITS).map(|power| 1 << power).take_while(|&cpus| cpus < self.cpus);
        let size = |cpus: u32| {
            let share = u64::from(self.memory_mib) * u64::from(cpus) / u64::from(self.cpus);
            Size {
                name: format!("cpu{cpus}").into(),
                cloud,
                capacity: Resources::new(cpus, usable_memory_mib(share as u32, node_mem_scaling), 0),
                price: PRICE_PER_CPU * cpus,
                ..Size::default()
            }
        };
        parts.chain([self.cpus]).map(size).collect()
    }

    /// Any mix of [`sizes`](Self::sizes) within these fits the machine.
    pub fn limits(self) -> Limits {
        Limits { max_nodes: self.cpus, max_total_price: PRICE_PER_CPU * self.cpus, min_nodes: 0 }
    }

    pub fn scaling() -> Scaling {
        Scaling {
            // Long enough to stay warm between the commands of a person at a prompt.
            idle_timeout: Some(Duration::from_secs(10)),
            // The caps are always near, so a large job should not wait long behind a stream of small ones.
            blocked_timeout: Duration::from_secs(5),
            ..Scaling::default()
        }
    }
}

#[cfg(target_os = "linux")]
fn installed_memory() -> u64 {
    let system = rustix::system::sysinfo();
    system.totalram as u64 * u64::from(system.mem_unit)
}

#[cfg(not(target_os = "linux"))]
fn installed_memory() -> u64 {
    let reply = std::process::Command::new("sysctl").args(["-n", "hw.memsize"]).output();
    reply.ok().and_then(|reply| String::from_utf8_lossy(&reply.stdout).trim().parse().ok()).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_pool_within_the_caps_exceeds_the_machine() {
        for cpus in [1, 2, 6, 64, 192] {
            let machine = Machine { cpus, memory_mib: 10_007 };
            let sizes = machine.sizes(0, 1.0);
            assert_eq!(sizes.last().unwrap().capacity, Resources::new(cpus, 10_007, 0));
            for size in sizes {
                let most = machine.limits().max_total_price.buys(size.price) as u32;
                assert!(most >= 1 && Resources::new(cpus, 10_007, 0).holds(size.capacity * most), "{size:?}");
            }
        }
    }
}
