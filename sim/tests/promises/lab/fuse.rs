//! A crash at an exact step: just before or just after a write to the journal, the cloud or the cluster.

use std::cell::Cell;

/// Once it has blown, nothing that the daemon does has any effect.
#[derive(Default)]
pub struct Fuse(Cell<Option<u32>>);

impl Fuse {
    pub fn set(&self, steps: Option<u32>) {
        self.0.set(steps);
    }

    pub fn is_blown(&self) -> bool {
        self.0.get() == Some(0)
    }

    pub fn step(&self) {
        self.0.set(self.0.get().map(|steps| steps.saturating_sub(1)));
    }

    pub async fn halt_if_blown(&self) {
        if self.is_blown() {
            std::future::pending().await
        }
    }
}
