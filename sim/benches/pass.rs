//! Times the running daemon with 10,000 nodes and 100,000 waiting jobs, on the simulated world and its paused clock.
//!
//! One kind of round runs from one more job being submitted until the snapshot shows it. So besides a pass it holds
//! both of the cluster's listings, their pairing, the plan's check and the snapshot. The other follows an operator's
//! order, and holds all that but the listings.
//!
//! With the argument `teams`, the pool has 100 partitions of 49 sizes, and the jobs are of 1,000 accounts. All have budgets.
//! With `tenth`, there are a tenth as many nodes and jobs.

use std::time::{Duration, Instant};

use nodetide_actors::{Clock, Parts};
use nodetide_planner::{Constraint, Job, Limits, Money, Partition, Resources, Shape, Size, Time};
use nodetide_pool::{Budget, NoJournal, Payer, Per, Settings, Steer, TeamBudget};
use nodetide_sim::{Submission, World};

const NODES: u32 = 10_000;
const WAITING: usize = 100_000;
const SHAPES: u32 = 500;
const ROUNDS: usize = 41;
const PARTITIONS: u32 = 100;
const ACCOUNTS: u32 = 1000;

/// 686 sizes: 14 families, each in 7 shares of memory and 7 widths.
fn sizes() -> Vec<Size> {
    let size = |index: u32| {
        let (family, gib_per_cpu, cpus) = (index / 49, 1 + index / 7 % 7, 1 << (index % 7));
        let price = Money::from_billionths(u64::from(cpus * (300 + 40 * gib_per_cpu + 7 * family)) * 100_000);
        Size {
            name: format!("s{index}").into(),
            capacity: Resources::new(cpus, cpus * gib_per_cpu * 970, 0),
            price,
            ..Size::default()
        }
    };
    (0..686).map(size).collect()
}

fn job(random: &mut fastrand::Rng, id: usize, at: Time) -> Submission {
    let shape = random.u32(..SHAPES);
    let need = Resources::new(4 + shape % 25, 2000 * (1 + shape / 25), 0);
    let job = Job { group: Some(format!("g{}", shape % 40).into()), ..Job::new(id.to_string(), Shape::new(need, 1)) };
    Submission { job, at, run: Duration::from_hours(1000) }
}

fn settings(max_nodes: u32) -> Settings {
    let mut settings = Settings::of_catalog("bench", sizes());
    settings.rules.limits.max_nodes = max_nodes;
    settings
}

fn with_teams(mut settings: Settings) -> Settings {
    let limits = Limits { max_nodes: settings.rules.limits.max_nodes / PARTITIONS, ..Limits::UNCAPPED };
    let partitions = (0..PARTITIONS).map(|index| Partition { limits, ..Partition::new(format!("p{index}")) });
    let family = |size: &Size| size.name[1..].parse().map_or(0, |index: usize| index / 49);
    settings.rules.divide(partitions.collect(), |partition, size| family(size) == partition % 14);
    let budget = Budget { amount: Money::from_billionths(10u64.pow(15)), longest_job: Duration::from_hours(2000) };
    let team = |index| TeamBudget { payer: Payer::Account(format!("a{index}").into()), budget, per: Per::Month };
    let of_partition = |own: &Partition| TeamBudget { payer: Payer::Partition(own.name.clone()), ..team(0) };
    settings.spend.teams = (0..ACCOUNTS).map(team).chain(settings.rules.partitions.iter().map(of_partition)).collect();
    settings
}

/// Each shape of job belongs to one partition.
fn in_a_team(mut submission: Submission, random: &mut fastrand::Rng) -> Submission {
    let Job { shape, account, .. } = &mut submission.job;
    let partition = (shape.need.cpus() + shape.need.memory_mib / 2000 * 25) % PARTITIONS;
    shape.constraint = Constraint::all_of([Partition::new(format!("p{partition}")).feature()]);
    *account = Some(format!("a{}", random.u32(..ACCOUNTS)).into());
    submission
}

async fn measure() -> Result<(), Box<dyn std::error::Error>> {
    let [has_teams, is_tenth] = ["teams", "tenth"].map(|word| std::env::args().any(|argument| argument == word));
    let (nodes, backlog) = if is_tenth { (NODES / 10, WAITING / 10) } else { (NODES, WAITING) };
    let settings = if has_teams { with_teams(settings(nodes)) } else { settings(nodes) };
    let clock = Clock::starting_at(Time::from_millis(1_000_000_000_000));
    let world = World::new(clock, Duration::from_secs(90), &settings.rules.sizes);
    let parts =
        Parts { cluster: world.cluster(), clouds: vec![world.cloud(0)], journal: Box::new(NoJournal), clock, seed: 0 };
    let daemon = nodetide_actors::start(settings, parts)?;
    let (mut snapshots, mut random, mut submitted) = (daemon.snapshots(), fastrand::Rng::with_seed(1), 0);
    let mut submit = |count: usize| {
        let jobs = (submitted..submitted + count).map(|id| {
            let job = job(&mut random, id, clock.now());
            if has_teams { in_a_team(job, &mut random) } else { job }
        });
        world.act(|state| jobs.for_each(|job| state.submit(job)));
        submitted += count;
    };
    let mut waiting = 0;
    while waiting < backlog {
        submit(backlog - waiting);
        let settled = clock.now() + Duration::from_mins(5);
        while clock.now() < settled {
            world.step(settled).await;
        }
        waiting = world.look(|state| state.queue().waiting.len());
    }
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        let before = snapshots.borrow_and_update().quote.queue.clone();
        let jobs_before = before.waiting.len() + before.running.len();
        drop(before);
        submit(1);
        world.step(clock.now()).await;
        // The simulated scheduler's own copy of the queue is not the daemon's work.
        world.look(|state| state.queue());
        let began = Instant::now();
        snapshots
            .wait_for(|seen| seen.quote.queue.waiting.len() + seen.quote.queue.running.len() > jobs_before)
            .await?;
        rounds.push(began.elapsed());
    }
    let (mut orders, node) = (Vec::new(), snapshots.borrow().nodes[0].name.clone());
    for order in [Steer::Hold, Steer::Release].into_iter().cycle().take(ROUNDS) {
        let began = Instant::now();
        daemon.steer(order(node.clone())).await?;
        daemon.ping().await?;
        orders.push(began.elapsed());
    }
    let seen = snapshots.borrow();
    let (nodes, queue) = (seen.nodes.len(), &seen.quote.queue);
    println!("{nodes} nodes, {} running and {} waiting jobs", queue.running.len(), queue.waiting.len());
    for (cause, mut times) in [("one more job", rounds), ("an order", orders)] {
        times.sort();
        let [fastest, median, slowest] = [0, ROUNDS / 2, ROUNDS - 1].map(|place| times[place]);
        println!("a round after {cause}: fastest {fastest:.1?}, median {median:.1?}, slowest {slowest:.1?}");
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
    tokio::task::LocalSet::new().block_on(&runtime, measure())
}
