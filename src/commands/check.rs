use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use nodetide_actors::Clock;
use nodetide_drivers::clouds::api::Finding;
use nodetide_local::Access;
use nodetide_planner::counted;
use nodetide_pool::{Budget, CLUSTER_TAG, Cloud, Cluster, DriverError, DriverResult, Instance, SpendSettings};

use crate::http::Tokens;
use crate::service::{self, Drivers, Webhook};
use crate::settings::Config;
use crate::table::printable;

#[derive(clap::Args)]
pub struct Args {
    /// The config; without one, the embedded defaults
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Also reach the cluster and the clouds, and hold every size against its image, disk, zones and quota; nothing is changed
    #[arg(long)]
    connect: bool,
    /// After --connect, buy one node, see it join, and destroy it again; this costs money
    #[arg(long)]
    launch: bool,
    /// The size to buy, as SIZE or CLOUD/SIZE; without it, the cheapest
    #[arg(long, value_name = "SIZE", requires = "launch")]
    size: Option<String>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let config = Config::load(args.config.as_deref())?;
    Tokens::read(&config.http)?;
    Webhook::read(config.webhook_file.as_ref())?;
    for warning in &config.warnings {
        eprintln!("warning: {warning}");
    }
    let rules = &config.settings.rules;
    writeln!(
        io::stdout(),
        "config: ok, {} in {}, at most {} and {} per hour",
        counted(rules.sizes.len(), "size"),
        counted(rules.clouds.len(), "cloud"),
        counted(rules.limits.max_nodes, "node"),
        rules.limits.max_total_price,
    )?;
    describe_budget(&config.settings.spend)?;
    if args.connect || args.launch {
        service::block_on(connect(&config))?;
    }
    if args.launch {
        service::block_on(super::trial_launch::run(&config, args.size.as_deref()))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// What the budget does to the pool's size, for the jobs whose length it has to guess.
fn describe_budget(spend: &SpendSettings) -> io::Result<()> {
    let Some(Budget { amount, longest_job }) = spend.budget else { return Ok(()) };
    let (per, period) = (spend.calendar.per, spend.calendar.period(Clock::system().now()));
    let period = period.end - period.start;
    let (length, counted_as) = match longest_job.is_zero() {
        true => (period, format!("this {per} and the next, unless you set limits.budget.longest_job")),
        false => (
            longest_job.min(period),
            format!("limits.budget.longest_job = {}", humantime::format_duration(longest_job)),
        ),
    };
    writeln!(
        io::stdout(),
        "budget: {amount} a {per}. A job without a time limit counts as running through {counted_as}. \
         So the nodes of such jobs may cost about {:.2} per hour in all",
        amount.as_f64() * 3600.0 / length.as_secs_f64()
    )
}

async fn connect(config: &Config) -> Result<()> {
    let drivers = Drivers::new(config, Access::ReadOnly)?;
    let cluster = &*drivers.cluster;
    let mut findings = Findings::default();
    let identity = within(cluster.timeout(), cluster.identity()).await;
    findings.add("cluster", identity.clone().map(|identity| format!("its identity is {identity}")))?;
    if identity.is_ok() {
        list_cluster(cluster, &mut findings).await?;
    }
    let faults = cluster.check(config.settings.rules_at_most().limits.max_nodes).await;
    // A server that cannot be reached has been reported already.
    let faults = faults.unwrap_or_else(|error| Vec::from_iter(identity.is_ok().then_some(error.message)));
    faults.into_iter().try_for_each(|fault| findings.add(config.cluster.name(), Err(DriverError::new(fault))))?;
    for (index, (cloud, terms)) in drivers.clouds.iter().zip(&config.settings.rules.clouds).enumerate() {
        let source = format!("cloud:{}", terms.name);
        let listed = list_cloud(&**cloud, &config.settings.owner, identity.as_deref().ok()).await;
        let real = drivers.real_clouds.get(&index).filter(|_| listed.is_ok());
        findings.add(&source, listed)?;
        if let Some(real) = real {
            let sizes: Vec<_> =
                config.settings.rules.sizes.iter().filter(|size| size.cloud == index).cloned().collect();
            for finding in real.provider().check(&config.settings.owner, &sizes).await {
                match finding {
                    Finding::Fine(summary) => findings.add(&source, Ok(summary))?,
                    Finding::Warning(doubt) => eprintln!("{source}: warning: {}", printable(&doubt)),
                    Finding::Problem(fault) => findings.add(&source, Err(DriverError::new(fault)))?,
                }
            }
        }
    }
    ensure!(findings.faults == 0, "found {}", counted(findings.faults, "problem"));
    Ok(())
}

async fn list_cluster(cluster: &dyn Cluster, findings: &mut Findings) -> io::Result<()> {
    let queue = within(cluster.timeout(), cluster.queue()).await;
    findings.add("queue", queue.map(|queue| counted(queue.waiting.len(), "waiting job")))?;
    let nodes = within(cluster.timeout(), cluster.nodes()).await;
    findings.add("nodes", nodes.map(|nodes| counted(nodes.len(), "node")))
}

async fn list_cloud(cloud: &dyn Cloud, owner: &str, identity: Option<&str>) -> DriverResult<String> {
    let mut instances = within(cloud.timeout(), cloud.list(owner)).await?;
    instances.retain(|instance| instance.owner == owner);
    let is_elsewhere = |instance: &&Instance| {
        let tagged = instance.tags.as_ref().and_then(|tags| tags.get(CLUSTER_TAG));
        tagged.zip(identity).is_some_and(|(tagged, identity)| tagged != identity)
    };
    let owned = format!("{} of {owner}", counted(instances.len(), "instance"));
    Ok(match instances.iter().filter(is_elsewhere).count() {
        0 => owned,
        elsewhere => format!("{owned}, {elsewhere} of them another cluster's and so left alone"),
    })
}

async fn within<T>(timeout: Duration, call: impl Future<Output = DriverResult<T>>) -> DriverResult<T> {
    let late = |_| DriverError::new(format!("no answer within {}", humantime::format_duration(timeout)));
    tokio::time::timeout(timeout, call).await.map_err(late)?
}

#[derive(Default)]
struct Findings {
    faults: usize,
}

impl Findings {
    fn add(&mut self, source: &str, finding: DriverResult<String>) -> io::Result<()> {
        match finding {
            Ok(summary) => writeln!(io::stdout(), "{source}: ok, {}", printable(&summary)),
            Err(error) => {
                self.faults += 1;
                writeln!(io::stderr(), "{source}: {}", printable(&error.message))
            }
        }
    }
}
