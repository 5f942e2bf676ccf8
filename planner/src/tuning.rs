//! The constants of the sizing model. docs/sizing.md has the formulas, and `sim/benches/ablation.rs` measures each part.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Not part of the config: one set of values serves every load.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tuning {
    /// The hours over which the past fades: for a burst, a session and a day. Loads use the last of them.
    pub memories: [f64; 3],
    /// Jobs that arrive faster than this many to a boot are a burst, which will not refill a node later.
    pub steady_per_boot: f64,
    /// Until one like it has ended, a job is expected to use this share of its time limit...
    pub unknown_share_of_limit: f64,
    /// ...or, without a limit, to run for this many hours.
    pub unknown_hours: f64,

    /// The longest of k jobs runs 1 + spread x ln(k) times as long as their mean. This is the spread of unknown jobs.
    pub unknown_spread: f64,
    /// That of known jobs is this times the coefficient of variation of their run times.
    pub spread_per_variation: f64,
    /// The spread that remains where a flow of very long jobs refills the nodes.
    pub flow_spread: f64,
    /// How many nodes' worth of room a flow leaves empty. It is what makes large nodes dear for a small flow.
    pub empty_nodes: f64,
    /// The same under full pressure.
    pub empty_nodes_under_pressure: f64,
    /// A node that gets refilled lives this many times as long as the job that it was bought for.
    pub node_life: f64,

    /// The shadow price of a node slot, as a share of the demand for each slot that is left.
    pub slot_price: f64,
    /// The pressure once half of `max_nodes` is in use.
    pub slot_pressure: f64,
    /// The pressure is this times the square of the share of `max_total_price` that demand reaches.
    pub price_pressure: f64,
    /// A growing flow is expected to reach at most this many times its present size.
    pub most_growth: f64,
    /// The hours over which a peak of demand fades.
    pub peak_memory: f64,

    /// Beyond its own nodes' price, a job's wait for a boot costs this share of what the average job would
    /// waste on a node of its own.
    pub wait_share: f64,
    /// An idle node stays for this share of a boot, in which a pipeline submits its next step.
    pub idle_boots: f64,
    /// Spare room is kept while it is expected to earn this many times its price...
    pub return_to_keep: f64,
    /// ...and bought at this many times. The gap keeps nodes from coming and going.
    pub return_to_buy: f64,
    /// Nothing is bought ahead for a flow that began fewer hours ago. It may be one step of a pipeline, soon over.
    pub settled_after: f64,
    /// Scales the number of nodes for a batch of very short jobs, which take turns on them.
    pub turns: f64,
    /// Running jobs are counted on to make room if they should end within this share of a boot.
    pub ending_within: f64,
    /// A burst is sized when it has paused for this share of a boot, or after twice that.
    pub burst_pause: f64,

    /// A guarded node that has been opened stays open for this long. `None` guards no node.
    pub guard_rest: Option<Duration>,
    /// Busy nodes are drained for a blocked job once its wait has cost this many times what the drain would.
    pub drain_margin: f64,
    /// A job without a time limit that holds up such a drain for this long lets other jobs use the room meanwhile.
    pub drain_patience: Duration,
    /// A node is replaced if a better size would gain this many times what the drain loses, over the present backlog.
    pub replace_margin: f64,
    /// A stand-in for a sold-out size is bought at once if it costs no more than this many times as much.
    pub fair_fallback: f64,

    /// If not, spot sizes are compared by price alone, and go to the first zone.
    pub weighs_evictions: bool,
    /// Evictions for each node hour in a calm spot pool...
    pub calm_evictions: f64,
    /// ...and in a harsh one, until some have been seen.
    pub harsh_evictions: f64,
    /// The share of pools that is taken to be harsh at first...
    pub harsh_share: f64,
    /// ...which weighs as much as this many pools that have been tried.
    pub prior_pools: f64,
    /// The hours over which a spot pool's record fades.
    pub spot_memory: f64,
    /// A pool that holds all of our spot nodes counts as harsher by this share.
    pub crowding: f64,
}

/// No field is ever NaN.
impl Eq for Tuning {}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            memories: [0.07, 0.7, 12.0],
            steady_per_boot: 15.0,
            unknown_share_of_limit: 0.2,
            unknown_hours: 0.5,
            unknown_spread: 0.3,
            spread_per_variation: 0.6,
            flow_spread: 0.15,
            empty_nodes: 0.8,
            empty_nodes_under_pressure: 0.5,
            node_life: 6.0,
            slot_price: 0.035,
            slot_pressure: 0.6,
            price_pressure: 4.0,
            most_growth: 8.0,
            peak_memory: 48.0,
            wait_share: 0.35,
            idle_boots: 0.07,
            return_to_keep: 1.0,
            return_to_buy: 1.3,
            settled_after: 2.0,
            turns: 0.2,
            ending_within: 0.5,
            burst_pause: 0.01,
            guard_rest: Some(Duration::from_mins(10)),
            drain_margin: 2.0,
            drain_patience: Duration::from_hours(4),
            replace_margin: 0.7,
            fair_fallback: 1.5,
            weighs_evictions: true,
            calm_evictions: 0.001,
            harsh_evictions: 0.1,
            harsh_share: 0.02,
            prior_pools: 8.0,
            spot_memory: 48.0,
            crowding: 1.0,
        }
    }
}

impl Tuning {
    pub(crate) fn memory(&self) -> f64 {
        self.memories[2]
    }
}
