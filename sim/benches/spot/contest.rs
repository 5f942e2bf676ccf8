//! Three ways to buy, replayed on the same jobs in the same spot market.

use std::ops::Range;
use std::time::Duration;

use nodetide_planner::{Job, Money, Resources, Shape, Size, Time};
use nodetide_pool::Settings;
use nodetide_sim::{Conditions, Ending, HarshPools, History, LostRun, NodeLife, SpotMarket, Submission, replay};

const ORIGIN: Time = Time::from_millis(1_000_000_000_000);
const BOOT: Duration = Duration::from_secs(90);
/// An hour, on demand.
const PRICE_OF_A_CPU: f64 = 0.04;
/// What each family of spot sizes costs, as a share of that.
const SPOT_PRICES: [f64; 3] = [0.35, 0.38, 0.42];
/// The chance of an eviction within an hour in a calm pool: about 30% a month.
const CALM: f64 = 0.0005;
/// Evictions for each node hour in a harsh pool.
const HARSH: f64 = 0.25;

#[derive(Clone, Copy, PartialEq)]
pub enum Policy {
    Default,
    CheapestSpot,
    NeverSpot,
}

/// Jobs of 2, 4 or 8 CPUs that arrive at random, and run for between half and one and a half times `mean_run`.
#[derive(Clone, Copy)]
pub struct Load {
    pub jobs: u64,
    pub mean_gap: Duration,
    pub mean_run: Duration,
}

pub const SHORT: Load = Load { jobs: 3000, mean_gap: Duration::from_secs(40), mean_run: Duration::from_mins(15) };
pub const LONG: Load = Load { jobs: 600, mean_gap: Duration::from_mins(15), mean_run: Duration::from_hours(8) };

/// Means over the seeds, as shares of what the jobs' CPU hours cost on demand.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outcome {
    pub bill: f64,
    /// The CPU hours of the runs that evictions cut short.
    pub lost: f64,
    /// Not a share: the most jobs that were evicted at one moment.
    pub worst_wave: f64,
}

impl Outcome {
    pub fn total(&self) -> f64 {
        self.bill + self.lost
    }
}

/// `harsh` is the share of the pools that are. Each seed draws other jobs, other harsh pools and other evictions.
pub fn contest(policy: Policy, load: Load, harsh: f64, seeds: Range<u64>) -> Outcome {
    let (mut mean, count) = (Outcome::default(), (seeds.end - seeds.start) as f64);
    for seed in seeds {
        let harsh = HarshPools { share: harsh, evictions: HARSH };
        let spot = SpotMarket { evictions: CALM, sold_out: 0.05, harsh, seed };
        let conditions = Conditions { spot, ..BOOT.into() };
        let replayed = replay(&settings(policy), conditions, jobs(policy, load, seed), |_| ()).unwrap();
        assert_eq!(replayed.ending, Ending::Settled);
        let Outcome { bill, lost, worst_wave } = judge(&replayed.history);
        mean.bill += bill / count;
        mean.lost += lost / count;
        mean.worst_wave += worst_wave / count;
    }
    mean
}

fn judge(History { jobs, nodes, lost_runs, .. }: &History) -> Outcome {
    let worth = |job: usize, run: Duration| {
        f64::from(jobs[job].submission.job.shape.need.cpus()) * PRICE_OF_A_CPU * run.as_secs_f64() / 3600.0
    };
    let work: f64 = (0..jobs.len()).map(|job| worth(job, jobs[job].submission.run)).sum();
    let billed = |node: &NodeLife| node.size.price.over(node.destroyed.unwrap() - node.created).as_f64();
    let lost = |run: &LostRun| worth(run.job, run.evicted - run.started);
    Outcome {
        bill: nodes.iter().map(billed).sum::<f64>() / work,
        lost: lost_runs.iter().map(lost).fold(0.0, |sum, lost| sum + lost) / work,
        worst_wave: lost_runs.chunk_by(|a, b| a.evicted == b.evicted).map(<[_]>::len).max().unwrap_or(0) as f64,
    }
}

fn jobs(policy: Policy, load: Load, seed: u64) -> Vec<Submission> {
    let (mut random, mut at) = (fastrand::Rng::with_seed(seed), ORIGIN);
    let job = |id: u64| {
        at = at + load.mean_gap.mul_f64(-(1.0 - random.f64()).ln());
        let need = Resources::new(2 << random.u32(..3), 1000, 0);
        let shape = Shape { spot: policy != Policy::NeverSpot, ..Shape::new(need, 1) };
        let job = Job { limit: Some(load.mean_run * 3), ..Job::new(id.to_string(), shape) };
        Submission { job, at, run: load.mean_run.mul_f64(0.5 + random.f64()) }
    };
    (0..load.jobs).map(job).collect()
}

fn settings(policy: Policy) -> Settings {
    let size = |cpus: u32, share: f64| Size {
        name: format!("c{cpus}-at-{share}").into(),
        capacity: Resources::new(cpus, cpus * 2000, 0),
        price: Money::try_from(PRICE_OF_A_CPU * f64::from(cpus) * share).unwrap(),
        spot: share < 1.0,
        ..Size::default()
    };
    let sizes = SPOT_PRICES.into_iter().chain([1.0]).flat_map(|share| [2, 4, 8, 16].map(|cpus| size(cpus, share)));
    let mut settings = Settings::of_catalog("spot", sizes.collect());
    settings.rules.scaling.tuning.weighs_evictions = policy == Policy::Default;
    settings.rules.clouds[0].zones = vec!["a".into(), "b".into(), "c".into()];
    settings
}
