//! The running jobs: which have started and ended since the last listing, and which run on each node.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Name, Running};

type Jobs<'a> = Vec<&'a Arc<Running>>;

#[derive(Default)]
pub(super) struct Tenants(FxHashMap<Name, Vec<Arc<Running>>>);

impl Tenants {
    pub fn of(&self, node: &Name) -> &[Arc<Running>] {
        self.0.get(node).map_or(&[], Vec::as_slice)
    }

    /// Returns the jobs that have ended, and those that have started.
    pub fn update<'a>(&mut self, before: &'a [Arc<Running>], after: &'a [Arc<Running>]) -> (Jobs<'a>, Jobs<'a>) {
        let (ended, started) = difference(before, after);
        let ended_ids: FxHashSet<&Name> = ended.iter().map(|running| &running.job.id).collect();
        for node in ended.iter().flat_map(|running| &running.on).collect::<FxHashSet<_>>() {
            let Some(tenants) = self.0.get_mut(node) else { continue };
            tenants.retain(|tenant| !ended_ids.contains(&tenant.job.id));
            if tenants.is_empty() {
                self.0.remove(node);
            }
        }
        for &running in &started {
            running.on.iter().for_each(|node| self.0.entry(node.clone()).or_default().push(running.clone()));
        }
        (ended, started)
    }
}

/// The jobs that only `before` has, and those that only `after` has. It is one scan if the rest kept their order.
fn difference<'a>(before: &'a [Arc<Running>], after: &'a [Arc<Running>]) -> (Jobs<'a>, Jobs<'a>) {
    let key = |running: &'a Arc<Running>| (running.started, &running.job.id, running.job.shape.need);
    let (mut gone, mut next) = (Vec::new(), 0);
    for old in before {
        match after.get(next) {
            Some(new) if Arc::ptr_eq(old, new) || old == new => next += 1,
            _ => gone.push(old),
        }
    }
    let mut come: Jobs<'a> = after[next..].iter().collect();
    if !gone.is_empty() && !come.is_empty() {
        // A job whose limit or nodes were changed ends and starts again here, which keeps the counts right.
        let earlier: FxHashMap<_, &Arc<Running>> = gone.iter().map(|&old| (key(old), old)).collect();
        let mut same = FxHashSet::default();
        come.retain(|&new| !(earlier.get(&key(new)) == Some(&new) && same.insert(key(new))));
        gone.retain(|&old| !same.contains(&key(old)));
    }
    (gone, come)
}
