//! Why a job waits and why a node lives, in plain sentences with the figures.

use std::time::Duration;

use nodetide_planner::{
    BarCause, Cap, Job, JobReason, Money, Name, NodeReason, Order, Pause, Resources, Running, Time, counted,
};
use nodetide_pool::{BrakeView, NodeState, NodeView, Payer, Snapshot, TeamSpending};

/// `id` is a node's name, its instance's id or a job's id.
pub fn explain(snapshot: &Snapshot, id: &str, now: Time) -> Option<String> {
    let (quote, view) = (&snapshot.quote, View { snapshot, now });
    let node = || snapshot.nodes.iter().find(|node| node.name == id || node.instance.as_deref() == Some(id));
    let waiting = || quote.queue.waiting.iter().zip(quote.reasons.iter()).find(|(job, _)| job.id == id);
    let running = || quote.queue.running.iter().find(|running| running.job.id == id);
    (node().map(|node| view.node(node)))
        .or_else(|| waiting().map(|(job, reason)| view.waiting(job, reason)))
        .or_else(|| running().map(|running| view.running(running)))
}

/// To the second below an hour, and to the minute above.
fn spoken(time: Duration) -> String {
    let seconds = time.as_secs();
    humantime::format_duration(Duration::from_secs(if seconds < 3600 { seconds } else { seconds / 60 * 60 }))
        .to_string()
}

struct View<'a> {
    snapshot: &'a Snapshot,
    now: Time,
}

fn sentences(first: String, more: Option<String>) -> String {
    more.map_or_else(|| format!("{first}."), |more| format!("{first}. {more}."))
}

impl View<'_> {
    fn waiting(&self, job: &Job, reason: &JobReason) -> String {
        let needs = match job.shape.nodes {
            0 | 1 => job.shape.need.to_string(),
            nodes => format!("{nodes} nodes of {}", job.shape.need),
        };
        sentences(format!("Job {} needs {needs}, and waits because {reason}", job.id), self.way_out(job, reason))
    }

    fn way_out(&self, job: &Job, reason: &JobReason) -> Option<String> {
        let sizes = || self.snapshot.rules.sizes.iter();
        Some(match reason {
            JobReason::HasRoom | JobReason::Opening | JobReason::AwaitsFinish => return None,
            JobReason::Booting | JobReason::Buying => return self.awaited_boot(job),
            JobReason::Held { .. } => "Nothing is bought for it until the scheduler lets it go".to_owned(),
            JobReason::NoSizeFits { .. } => {
                let most = sizes().map(|size| size.capacity).fold(Resources::NONE, Resources::max);
                format!("The most that sizes offer, each figure on its own, is {most}: add a size, or ask for less")
            }
            JobReason::NoSizeMatches { .. } => "Give a size those features, or ask for others".to_owned(),
            JobReason::OnlySpotFits => "Opt the job in to spot, or add a size that is not spot".to_owned(),
            JobReason::BeyondCap { .. } if self.snapshot.has_schedules => {
                "It waits for a higher cap, which a [[schedule]] may bring at another time".to_owned()
            }
            JobReason::BeyondCap { .. } => "Only a higher cap, or a smaller job, would change that".to_owned(),
            JobReason::SizesBarred { size, cause: BarCause::BootsFail } => {
                let rules = &self.snapshot.rules;
                return self.brake(|brake| sizes().any(|own| own.name == *size && brake.stops_size(own, rules)));
            }
            JobReason::OutOfMoney { payer } => return self.team_budget(|own| own.to_string() == *payer),
            JobReason::SizesBarred { cause: BarCause::PartitionBudget, .. } => {
                let rules = &self.snapshot.rules;
                let has_size = |name: &Name| {
                    sizes().any(|size| size.fits(&job.shape) && rules.partition_name(size.partition) == Some(name))
                };
                return self.team_budget(|own| matches!(own, Payer::Partition(name) if has_size(name)));
            }
            JobReason::SizesBarred { size, cause } => self.refusal(size, *cause),
            JobReason::AwaitsCheaperSize { size } => self.refusal(size, BarCause::Capacity),
            JobReason::AwaitsTeardown { cap } | JobReason::Blocked { cap } | JobReason::MakingRoom { cap } => {
                format!("{}{}. It starts when nodes empty, or if that cap is raised", self.use_of(cap), self.offer(job))
            }
            JobReason::Behind { job: ahead } => {
                format!("A higher priority than job {ahead}'s would put it first; `nodetide explain` tells of that job")
            }
            JobReason::Stalled | JobReason::Braked => return self.brake(|brake| brake.stops_job(job)),
            JobReason::Paused { pause: Pause::Budget } => format!("{}{}", self.budget()?, self.offer(job)),
            JobReason::Paused { pause } => return self.pause(*pause),
        })
    }

    fn awaited_boot(&self, job: &Job) -> Option<String> {
        let coming = || {
            self.snapshot.nodes.iter().filter(|node| matches!(node.state, NodeState::Requested | NodeState::Booting))
        };
        let is_for_job = |node: &&NodeView| matches!(&node.reason, NodeReason::ForJob { job: id } if *id == job.id);
        let (node, which) = match coming().rfind(is_for_job) {
            Some(node) => (node, "It counts on"),
            None => (coming().next_back()?, "The last node on its way is"),
        };
        let age = spoken(self.now - node.created);
        Some(format!("{which} {} ({}), asked for {age} ago; {}", node.name, node.size, self.boots()))
    }

    fn boots(&self) -> String {
        let usual = self.snapshot.boot_time.map(|time| format!("a boot takes about {}, and ", spoken(time)));
        format!("{}boot_timeout is {}", usual.unwrap_or_default(), spoken(self.snapshot.rules.scaling.boot_timeout))
    }

    fn refusal(&self, size: &str, cause: BarCause) -> String {
        match self.snapshot.refusals.iter().find(|refusal| refusal.size == size) {
            Some(refusal) if cause == BarCause::CreatesFail => {
                format!(
                    "Its last create failed: {}. It is tried again in {}",
                    refusal.message,
                    spoken(refusal.until - self.now)
                )
            }
            Some(refusal) => {
                format!(
                    "The cloud said \"{}\", and is asked again in {}",
                    refusal.message,
                    spoken(refusal.until - self.now)
                )
            }
            None => "It is tried again when that passes; another size that fits would be bought at once".to_owned(),
        }
    }

    fn brake(&self, applies: impl Fn(&&BrakeView) -> bool) -> Option<String> {
        let brake = self.snapshot.brakes.iter().find(applies)?;
        let probe = match brake.next_probe {
            _ if brake.is_probing => "One node is being tried now".to_owned(),
            Some(due) => format!("One node is tried in {}", spoken(due - self.now)),
            None => "No node is tried while that one is held in the scheduler".to_owned(),
        };
        Some(format!(
            "The brake is on {}: {}. {probe}; once the cause is mended, `nodetide retry` takes the brake off",
            brake.subject, brake.evidence
        ))
    }

    fn use_of(&self, cap: &Cap) -> String {
        let nodes = |counts: &dyn Fn(&NodeView) -> bool| {
            counted(self.snapshot.nodes.iter().filter(|node| counts(node)).count(), "node")
        };
        match cap {
            Cap::Nodes { .. } => format!("The pool has {}", nodes(&|_| true)),
            Cap::Price { .. } => format!("The pool costs {} an hour", self.snapshot.total_price),
            Cap::Cloud { cloud, .. } => format!("That cloud has {}", nodes(&|node| node.cloud == *cloud)),
            Cap::PartitionNodes { partition, .. } | Cap::PartitionPrice { partition, .. } => {
                let is_in = |node: &NodeView| node.partition.as_ref() == Some(partition);
                let price: Money = self.snapshot.nodes.iter().filter(|node| is_in(node)).map(|node| node.price).sum();
                format!("That partition has {} at {price} an hour", nodes(&is_in))
            }
            Cap::Size { size, .. } => format!("The pool has {} of that size", nodes(&|node| node.size == *size)),
        }
    }

    fn offer(&self, job: &Job) -> String {
        let cheapest =
            self.snapshot.rules.sizes.iter().filter(|size| size.fits(&job.shape)).min_by_key(|size| size.price);
        cheapest.map_or_else(String::new, |size| {
            format!("; the cheapest size that fits is {}, at {} an hour", size.name, size.price)
        })
    }

    fn pause(&self, pause: Pause) -> Option<String> {
        match pause {
            Pause::Operator | Pause::Down => Some("`nodetide resume` ends that".to_owned()),
            Pause::Budget => self.budget(),
            _ => self
                .snapshot
                .sources
                .iter()
                .find_map(|source| Some(format!("{}: {}", source.name, source.error.as_ref()?))),
        }
    }

    fn budget(&self) -> Option<String> {
        let (spending, budget) = (&self.snapshot.spending, self.snapshot.spending.budget.as_ref()?);
        let held = spending.committed + budget.reserved;
        let (length, per) = (spoken(budget.longest_limit), spending.per);
        let why = if budget.lists_running_jobs { "has no time limit" } else { "runs where no running jobs are listed" };
        let job = match &budget.longest_job {
            Some(job) if job.is_endless => format!(
                "job {}, which {why} and so counts as running through this {per} and the next; \
                 limits.budget.longest_job would count it as shorter",
                job.id
            ),
            Some(job) if job.has_limit => format!("job {}, whose limit is {length}", job.id),
            _ if budget.longest_limit.is_zero() => "its boot and teardown".to_owned(),
            _ => format!("a job of {length}, which is limits.budget.longest_job"),
        };
        Some(format!(
            "Of {} this {}, {:.2} is spent, {held:.2} is set aside for the nodes there are, and {:.2} is left. A node \
             must be paid for through {job}. A higher budget or shorter limits would change that, as will the next {} in {}",
            budget.amount,
            spending.per,
            spending.spent,
            budget.amount - spending.spent - held,
            spending.per,
            spoken(spending.until - self.now),
        ))
    }

    fn team_budget(&self, is_meant: impl Fn(&Payer) -> bool) -> Option<String> {
        let TeamSpending { payer, amount, per, until, spent, committed, .. } =
            self.snapshot.team_spending.iter().find(|team| is_meant(&team.payer))?;
        Some(format!(
            "Of {amount} this {per}, {payer} has spent {spent:.2}, and its running jobs may cost {committed:.2} more. A \
             job counts until its time limit, or without one for the budget's longest_job or else through the next {per}. \
             A higher budget or a shorter limit would change that, as may the next {per} in {}",
            spoken(*until - self.now)
        ))
    }

    fn running(&self, running: &Running) -> String {
        let place = match running.on.as_slice() {
            [] => String::new(),
            [only] => format!(" on {only}"),
            [first, others @ ..] => format!(" on {first} and {}", counted(others.len(), "other node")),
        };
        let limit = running.job.limit.map_or("It has no time limit".to_owned(), |limit| {
            format!("Its limit of {} ends in {}", spoken(limit), spoken(running.started + limit - self.now))
        });
        sentences(
            format!("Job {} has run for {}{place}", running.job.id, spoken(self.now - running.started)),
            Some(limit),
        )
    }

    fn node(&self, node: &NodeView) -> String {
        let NodeView { name, size, cloud, price, state, reason, .. } = node;
        let age = self.now - node.created;
        let cost: Money = price.over(age);
        let first = format!(
            "Node {name} ({size} in {cloud}, {price} an hour, about {cost:.2} in its {}) is {state}: {reason}",
            spoken(age)
        );
        let trouble = node.trouble.as_ref().map(|trouble| format!("{first} ({trouble})"));
        sentences(trouble.unwrap_or(first), self.prospect(node))
    }

    fn prospect(&self, node: &NodeView) -> Option<String> {
        let rules = &self.snapshot.rules;
        let partition = node.partition.as_ref().and_then(|name| rules.find_partition(name));
        let idle = || format!("It has been idle for {}", spoken(self.now - node.idle_since.unwrap_or(self.now)));
        Some(match &node.reason {
            _ if node.order == Some(Order::Hold) => "It stays until `nodetide node release`".to_owned(),
            NodeReason::Held => "It stays until it is resumed in the scheduler".to_owned(),
            NodeReason::WindDown { pause } => {
                let parts = [self.work_on(node), self.pause(*pause)];
                return parts.into_iter().flatten().reduce(|work, pause| format!("{work}. {pause}"));
            }
            NodeReason::GuardedForBudget => {
                "With the budget's longest_job set, it would stay open for as long as such a job is paid for".to_owned()
            }
            NodeReason::MinNodes => match partition.map(|partition| &rules.partitions[partition]) {
                Some(own) if own.limits.min_nodes > 0 => {
                    format!("It stays while min_nodes of partition {} is {}", own.name, own.limits.min_nodes)
                }
                _ => format!("It stays while min_nodes is {}", rules.limits.min_nodes),
            },
            NodeReason::Warm => {
                let is_for = |wanted: &Option<Name>, own: Option<&Name>| wanted.is_none() || wanted.as_ref() == own;
                let orders = self.snapshot.warm.iter().filter(|order| {
                    is_for(&order.nodes.size, Some(&node.size))
                        && is_for(&order.nodes.partition, node.partition.as_ref())
                });
                let last = orders.max_by_key(|order| order.until)?;
                format!("The order for {} ends in {}", last.nodes, spoken(last.until - self.now))
            }
            NodeReason::IdleKept => match rules.idle_timeout(partition) {
                Some(timeout) => format!("{}, and goes after idle_timeout = {}", idle(), spoken(timeout)),
                None => format!("{}, and goes once waiting costs more than a new boot would", idle()),
            },
            NodeReason::PaidFor => {
                let terms = rules.clouds.iter().find(|terms| terms.name == node.cloud)?;
                let paid_until = node.created + terms.billed(self.now - node.created);
                format!("{}, and goes before its paid time ends in {}", idle(), spoken(paid_until - self.now))
            }
            NodeReason::WindowClosed => format!("{}, and goes when shutdown_windows next allows", idle()),
            NodeReason::Down | NodeReason::DownWithOthers => format!(
                "down_timeout is {}, or six times that after work; `nodetide node destroy --force` ends it now",
                spoken(rules.scaling.down_timeout)
            ),
            _ if let Some(error) = &node.error => format!("Its create fails: {error}"),
            _ if matches!(node.state, NodeState::Requested | NodeState::Booting) => {
                format!("It has yet to join: {}", self.boots())
            }
            _ => return self.work_on(node),
        })
    }

    fn work_on(&self, node: &NodeView) -> Option<String> {
        let end = |running: &Running| running.job.limit.map_or(Time::NEVER, |limit| running.started + limit);
        let here = self.snapshot.quote.queue.running.iter().filter(|running| running.on.contains(&node.name));
        let last = here.max_by_key(|running| end(running))?;
        Some(match end(last) {
            Time::NEVER => format!("It cannot go before job {} ends, which has no time limit", last.job.id),
            end => {
                format!("It is empty in {} at the latest, by the limit of job {}", spoken(end - self.now), last.job.id)
            }
        })
    }
}
