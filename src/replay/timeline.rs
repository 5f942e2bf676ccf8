//! A replay reduced to the few hundred points that a chart can show.

use std::ops::Range;

use nodetide_planner::{Money, Resources, Time};
use nodetide_sim::{JobRun, Replay};

use super::steps::Steps;
use super::summary::{job_steps, node_steps, price_steps};

const SLICES: u32 = 240;
/// Each band's name, and the seconds that its waits stay below.
const WAIT_BANDS: [(&str, u64); 9] = [
    ("none", 1),
    ("1–30 s", 30),
    ("30–60 s", 60),
    ("1–2 min", 120),
    ("2–5 min", 300),
    ("5–15 min", 900),
    ("15–60 min", 3600),
    ("1–6 h", 21_600),
    ("longer", u64::MAX),
];

/// Each series has one value for each equal slice of the replay.
pub struct Timeline {
    pub(super) span: Range<Time>,
    pub(super) cpus: Load,
    pub(super) gpus: Load,
    pub(super) mean_price: Vec<f64>,
    pub(super) peak_price: Vec<f64>,
    /// The most jobs that waited at once, without those that never ran.
    pub(super) waiting: Vec<f64>,
    /// How many jobs waited how long.
    pub(super) waits: Vec<(&'static str, usize)>,
}

pub(super) struct Load {
    pub pool: Vec<f64>,
    pub running: Vec<f64>,
}

impl Timeline {
    pub fn of(replay: &Replay) -> Self {
        let edge = |slice| replay.began + (replay.ended - replay.began) * slice / SLICES;
        let slices: Vec<Range<Time>> = (0..SLICES).map(|slice| edge(slice)..edge(slice + 1)).collect();
        let means = |steps: &Steps, unit: f64| slices.iter().map(|slice| steps.mean_within(slice) * unit).collect();
        let load = |part: fn(Resources) -> u32, unit| Load {
            pool: means(&node_steps(replay, |node| part(node.size.capacity).into()), unit),
            running: means(&job_steps(replay, part), unit),
        };
        let (price, billionth) = (price_steps(replay), Money::from_billionths(1).as_f64());
        let mut waits: Vec<_> = WAIT_BANDS.iter().map(|(name, _)| (*name, 0)).collect();
        for wait in replay.history.jobs.iter().filter_map(JobRun::wait) {
            waits[WAIT_BANDS.partition_point(|(_, below)| *below <= wait.as_secs())].1 += 1;
        }
        let queued = |job: &JobRun| Some((job.submission.at..job.start.as_ref()?.at, 1));
        let queue = Steps::of(replay.history.jobs.iter().filter_map(queued));
        Self {
            span: replay.began..replay.ended,
            waiting: slices.iter().map(|slice| queue.peak_within(slice)).collect(),
            cpus: load(|all| all.millicpus, 0.001),
            gpus: load(|all| all.gpus, 1.0),
            mean_price: means(&price, billionth),
            peak_price: slices.iter().map(|slice| price.peak_within(slice) * billionth).collect(),
            waits,
        }
    }
}
