//! How much work each node really does, as the mean worth of the jobs that it was seen to run.

use rustc_hash::FxHashMap;

use super::Context;
use crate::{Job, Name, Node, Stage};

/// A node is judged once there are so many measures of it.
const LEAST_MEASURES: u32 = 3;
/// Older measures fade, so that the mean is of about this many.
const MOST_MEASURES: u32 = 10;

/// The mean, and of how many measures it is.
#[derive(Default)]
pub(super) struct Output(FxHashMap<Name, (f64, u32)>);

impl Output {
    /// A node is left out if the cluster does not list its jobs, or if the worth of one is not known.
    pub fn measure(&mut self, cx: &Context<'_>) {
        let worth = |job: &Job| {
            let waited_as = cx.history.flow(&job.shape).and_then(|flow| flow.shape.as_ref());
            Some(cx.market.prices(cx.market.find(waited_as.unwrap_or(&job.shape))?)?.packed)
        };
        let measure = |node: &Node| {
            let tenants = cx.history.tenants(node);
            let work: f64 = tenants.iter().map(|tenant| worth(&tenant.job)).sum::<Option<f64>>()?;
            let (mean, count) = self.0.get(&node.name).copied().unwrap_or_default();
            let count = (count + 1).min(MOST_MEASURES);
            (!tenants.is_empty()).then(|| (node.name.clone(), (mean + (work - mean) / f64::from(count), count)))
        };
        self.0 = cx.world.nodes.iter().filter(|node| node.stage == Stage::Open).filter_map(measure).collect();
    }

    pub fn of(&self, node: &Node) -> Option<f64> {
        self.0.get(&node.name).filter(|(_, count)| *count >= LEAST_MEASURES).map(|(mean, _)| *mean)
    }

    pub fn total(&self) -> f64 {
        self.0.values().map(|(mean, _)| mean).sum()
    }
}
