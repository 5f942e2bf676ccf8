//! The real daemon and journal on a simulated cloud, through months of virtual time.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use nodetide_actors::{Clock, Handle, Parts};
use nodetide_planner::{Job, Money, Partition, Resources, Running, Shape, Time};
use nodetide_pool::{Charge, Cloud, Cluster, JobCharge, Settings, SpendBucket};
use nodetide_sim::{History, Submission, World};
use tempfile::TempDir;
use tokio::runtime::Runtime;
use tokio::task::LocalSet;

use super::books::DAY;
use super::*;
use crate::settings::Config;

pub const MINUTE: Duration = Duration::from_mins(1);
pub const HOUR: Duration = Duration::from_hours(1);
/// The first of March 2027, in UTC.
pub const MARCH: Time = Time::from_millis(1_803_859_200_000);

const CONFIG: &str = r#"name = "lab"
limits = { max_nodes = 60, max_total_price = 40.0, MORE_LIMITS }
polling = { watchdog = "1h" }
cluster = { driver = "exec", command = ["unused"] }
[[cloud]]
name = "by-second"
driver = "exec"
command = ["unused"]
size = [{ name = "small", cpus = 4, memory = "8GiB", price = 0.192 }]
[[cloud]]
name = "by-hour"
driver = "exec"
command = ["unused"]
billing_period = "1h"
size = [{ name = "large", cpus = 16, memory = "64GiB", price = 0.93 }]
"#;

pub struct Simulation {
    pub settings: Settings,
    pub clock: Clock,
    pub world: Rc<World>,
    pub folder: TempDir,
    runtime: Runtime,
}

impl Simulation {
    pub fn new(more_limits: &str, jobs: impl Iterator<Item = Submission>) -> Self {
        let settings = Config::parse("lab.toml", &CONFIG.replace("MORE_LIMITS", more_limits)).unwrap().settings;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let (clock, world) = runtime.block_on(async {
            let clock = Clock::starting_at(MARCH);
            let world = World::new(clock, MINUTE, &settings.rules.sizes);
            world.act(|state| jobs.for_each(|job| state.submit(job)));
            (clock, world)
        });
        Self { settings, clock, world, folder: TempDir::new().unwrap(), runtime }
    }

    /// Starts a daemon, which crashes at `until`.
    fn run_daemon(&self, until: Time) {
        self.with_daemon(self.world.cluster(), self.world.cloud(0), async |_| self.go_on(until).await);
    }

    /// The daemon crashes when `story` ends.
    pub fn with_daemon(&self, cluster: Rc<dyn Cluster>, first_cloud: Rc<dyn Cloud>, story: impl AsyncFnOnce(Handle)) {
        let journal = SqliteJournal::open(self.folder.path()).unwrap();
        // Only the daemon crashes here, not the machine.
        journal.connection().execute_batch("PRAGMA synchronous = OFF").unwrap();
        LocalSet::new().block_on(&self.runtime, async {
            let (clock, clouds) = (self.clock, vec![first_cloud, self.world.cloud(1)]);
            let parts = Parts { cluster, clouds, journal: Box::new(journal), clock, seed: clock.now().as_millis() };
            story(nodetide_actors::start(self.settings.clone(), parts).unwrap()).await;
        });
    }

    pub async fn go_on(&self, until: Time) {
        while self.clock.now() < until {
            self.world.step(until).await;
        }
    }

    fn stay_down(&self, time: Duration) {
        self.runtime.block_on(async { tokio::time::sleep(time).await });
    }

    fn history(&self) -> History {
        self.runtime.block_on(async { self.world.look(|state| state.history().clone()) })
    }
}

pub fn submission(id: u32, cpus: u32, at: Time, run: Duration, limit: Duration) -> Submission {
    let job = Job::new(id.to_string(), Shape::new(Resources::new(cpus, 1024, 0), 1));
    let account = Some(format!("team{}", id % 2).into());
    Submission {
        job: Job { account, limit: Some(limit), group: Some(format!("user{}", id % 3).into()), ..job },
        at,
        run,
    }
}

#[test]
fn a_month_with_restarts_ends_within_its_budget_and_the_journal_equals_the_bill() {
    let mut random = fastrand::Rng::with_seed(7);
    let jobs = (0..900).map(|id| {
        let limit = HOUR * random.u32(1..=8);
        let run = if random.bool() { limit } else { limit / random.u32(2..20) };
        submission(id, [1, 4, 16][random.usize(..3)], MARCH + MINUTE * random.u32(..31 * 24 * 60), run, limit)
    });
    let simulation = Simulation::new(r#"min_nodes = 1, budget = { amount = 800, per = "month" }"#, jobs);
    let april = MARCH + DAY * 31;
    for day in 1..31 {
        simulation.run_daemon(MARCH + DAY * day + MINUTE * random.u32(..600));
        simulation.stay_down(MINUTE * random.u32(..90));
    }
    simulation.run_daemon(april + HOUR);

    let history = simulation.history();
    let mut bill: BTreeMap<String, Money> = BTreeMap::new();
    for node in history.nodes.iter().filter(|node| node.created < april) {
        let life = node.destroyed.unwrap_or(april).min(april) - node.created;
        let billed = simulation.settings.rules.clouds[node.size.cloud].billed(life);
        *bill.entry(node.size.name.to_string()).or_default() += node.size.price.over(billed);
    }
    let spend = JournalReader::open(simulation.folder.path()).unwrap().spend(MARCH, april).unwrap();
    let starts = || history.jobs.iter().filter_map(|job| Some(job.start.as_ref()?.at));
    let started = starts().filter(|&at| at < april).count();
    println!(
        "{} spent on {} nodes for {started} jobs; {} without jobs",
        spend.total,
        history.nodes.len(),
        spend.without_jobs
    );
    assert_eq!(BTreeMap::from_iter(spend.by_size), bill);
    assert_eq!(spend.by_cloud[0], ("by-hour".to_owned(), bill["large"]));
    assert!((790.0..=800.0).contains(&spend.total.as_f64()) && started < 900, "{}", spend.total);
    assert!(history.jobs.iter().all(|job| job.kills == 0));
    assert!(
        spend.by_group.len() == 3 && (Money::from_billionths(1)..spend.by_group[0].1).contains(&spend.without_jobs)
    );
    assert!(starts().count() > started);
}

#[test]
fn groups_share_a_nodes_price_by_their_cpus_also_through_downtime() {
    let jobs = [submission(0, 3, MARCH, HOUR * 10, DAY), submission(1, 1, MARCH, HOUR * 10, DAY)];
    let simulation = Simulation::new("min_nodes = 0", jobs.into_iter());
    simulation.run_daemon(MARCH + HOUR * 2);
    simulation.stay_down(HOUR * 5);
    simulation.run_daemon(MARCH + DAY);
    let spend = JournalReader::open(simulation.folder.path()).unwrap().spend(MARCH, MARCH + DAY).unwrap();
    let shares: Vec<String> = spend.by_group.iter().map(|(group, spent)| format!("{group} {spent:.2}")).collect();
    assert_eq!(shares, ["user0 1.44", "user1 0.48"]);
}

#[test]
fn the_journal_stays_bounded_over_more_than_a_year() {
    const DAYS: u32 = 430;
    let jobs = (0..DAYS * 50).map(|id| submission(id, 4, MARCH + DAY * (id / 50), HOUR, HOUR));
    let simulation = Simulation::new("min_nodes = 0", jobs);
    simulation.run_daemon(MARCH + DAY * DAYS);

    let journal = SqliteJournal::open(simulation.folder.path()).unwrap();
    let number = |sql: &str| journal.connection().query_row(sql, [], |row| row.get::<_, i64>(0)).unwrap();
    assert!(number("SELECT max(id) FROM events") > EVENTS_KEPT && number("SELECT count(*) FROM events") == EVENTS_KEPT);
    assert!(number("SELECT count(*) FROM nodes") <= 50);
    for table in ["spend", "group_spend"] {
        assert_eq!(number(&format!("SELECT count(DISTINCT day_ms) FROM {table}")), 401);
    }
    for (step, kept) in books::STEPS.map(|(step, kept)| (step.as_millis(), kept.as_millis() as i64)) {
        assert!(number(&format!("SELECT max(at_ms) - min(at_ms) FROM samples WHERE step_ms = {step}")) <= kept);
    }
    let bytes = number("PRAGMA page_count") * number("PRAGMA page_size");
    println!("{bytes} bytes after {DAYS} days");
    assert!(bytes < 20 << 20);
}

#[test]
fn every_grouping_adds_up_to_the_bill_and_each_job_is_recorded_through_midnight_and_a_restart() {
    let jobs = (0..4).map(|id| submission(id, 4, MARCH + HOUR * (20 + id), HOUR * 6, HOUR * 7));
    let mut simulation = Simulation::new("min_nodes = 0", jobs);
    simulation.settings.rules.divide(vec![Partition::new("all")], |_, size| size.name == "small");
    simulation.run_daemon(MARCH + HOUR * 23 + MINUTE * 30);
    simulation.stay_down(HOUR);
    simulation.run_daemon(MARCH + DAY * 2);

    let reader = JournalReader::open(simulation.folder.path()).unwrap();
    let by = |grouping| reader.statement(grouping, MARCH, MARCH + DAY * 2, 3).unwrap();
    let bill = reader.spend(MARCH, MARCH + DAY * 2).unwrap().total.billionths() as i64;
    for &grouping in <Grouping as clap::ValueEnum>::value_variants() {
        assert_eq!(by(grouping).iter().map(|line| line.1).sum::<i64>(), bill, "{grouping:?}");
    }
    let is_near = |amount: i64, hours: f64| (amount as f64 / 1e9 / (0.192 * hours) - 1.0).abs() < 0.001;
    let accounts = by(Grouping::Account);
    assert!(accounts.len() == 3 && is_near(accounts[0].1, 12.0) && is_near(accounts[1].1, 12.0), "{accounts:?}");
    assert!(accounts[2].0 == statement::IDLE && accounts[2].1 > 0);
    assert_eq!(by(Grouping::Partition), [("all".to_owned(), bill)]);

    let (finished, history) = (reader.finished_jobs(MARCH, Time::NEVER).unwrap(), simulation.history());
    assert_eq!(finished.len(), 4);
    for (job, truth) in finished.iter().zip(&history.jobs) {
        let (submission, started) = (&truth.submission, truth.start.as_ref().unwrap().at);
        assert_eq!((&job.record.account, job.started), (&submission.job.account, started));
        assert!(job.record.submitted - submission.at < MINUTE / 4 && job.ended - (started + HOUR * 6) < MINUTE / 4);
        assert!(is_near(job.cost.billionths() as i64, 6.0), "{job:?}");
    }
}

#[test]
fn only_so_many_jobs_are_kept() {
    let folder = TempDir::new().unwrap();
    let journal = SqliteJournal::open(folder.path()).unwrap();
    let charge = |id| {
        let run = Running { job: submission(id, 1, MARCH, HOUR, HOUR).job, started: MARCH, on: Vec::new() };
        JobCharge {
            run: run.into(),
            submitted: MARCH,
            ended: Some(MARCH),
            partition: None,
            day: MARCH,
            cost: Money::ZERO,
        }
    };
    chargeback::add_jobs(&journal.connection(), &(0..5).map(charge).collect::<Vec<_>>(), 2).unwrap();
    let kept = JournalReader::open(folder.path()).unwrap().finished_jobs(MARCH, Time::NEVER).unwrap();
    assert_eq!(kept.iter().map(|job| job.id.as_str()).collect::<Vec<_>>(), ["3", "4"]);
}

/// Prints how long a month's spend takes with 1,000 accounts and a million jobs, if `NODETIDE_BENCH` is set.
#[test]
fn a_month_of_many_accounts_and_jobs_adds_up() {
    let jobs_a_day = if std::env::var_os("NODETIDE_BENCH").is_some() { 32_258 } else { 100 };
    let folder = TempDir::new().unwrap();
    let journal = SqliteJournal::open(folder.path()).unwrap();
    for (number, day) in (0..31).map(|number| (number, MARCH + DAY * number)) {
        let charge = |bucket, billionths| Charge { day, bucket, billionths };
        let mut entry = JournalEntry::default();
        entry.charges.push(charge(SpendBucket::Size { cloud: "c".into(), size: "s".into() }, 10_000_000));
        for id in number * jobs_a_day..(number + 1) * jobs_a_day {
            let run = Running { job: submission(id, 1, day, HOUR, HOUR).job, started: day, on: Vec::new() };
            entry.charges.push(charge(SpendBucket::Account(Some(format!("a{}", id % 1000).into())), 7));
            entry.charges.push(charge(SpendBucket::Group(run.job.group.clone()), 7));
            let cost = Money::from_billionths(7);
            entry.jobs.push(JobCharge {
                run: run.into(),
                submitted: day,
                ended: Some(day),
                partition: None,
                day,
                cost,
            });
        }
        journal.commit(&entry).unwrap();
    }
    let reader = JournalReader::open(folder.path()).unwrap();
    for (by, lines) in [(Grouping::Account, 1001), (Grouping::Job, 31 * jobs_a_day as usize + 1)] {
        let began = std::time::Instant::now();
        let statement = reader.statement(by, MARCH, MARCH + DAY * 31, usize::MAX).unwrap();
        println!("by {by:?}: {:.1?}", began.elapsed());
        assert_eq!((statement.len(), statement.iter().map(|line| line.1).sum::<i64>()), (lines, 310_000_000));
    }
}
