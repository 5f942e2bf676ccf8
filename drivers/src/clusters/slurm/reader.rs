//! The listings of the queue and the nodes, and what is remembered between them to keep each to one command.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use nodetide_planner::{Name, Queue, Size};
use nodetide_pool::{ClusterNode, ClusterNodeState, DriverResult};
use rustc_hash::{FxHashMap, FxHashSet};
use tokio::time::Instant;

use super::arrays::{self, Throttles};
use super::comments::Commentable;
use super::needs::Needs;
use super::node::Node;
use super::queue;
use super::request::{Details, Request};
use super::rows::{Row, RowFormat};
use super::setup::{Setup, SetupListing};
use super::text::epoch_seconds;
use super::tools::Tools;

/// The setup is read again after this long, or later if reading it took more than a hundredth of that.
const SETUP_LIFE: Duration = Duration::from_secs(5);
const SETUP_LIFE_PER_COST: u32 = 100;
const LONGEST_SETUP_LIFE: Duration = Duration::from_mins(2);
const LOOK_UPS_PER_LISTING: usize = 32;
/// Slurm shows an undrained node as not responding until it has answered, which takes about a second. But it asks only
/// once its last round of pings is over, and a dead node draws that out to some 13 s.
const ANSWER_TIME: Duration = Duration::from_secs(30);

pub struct Reader {
    pub tools: Tools,
    pub format: RowFormat,
    throttles: Throttles,
    sizes: RefCell<Vec<Size>>,
    /// With the time until which it is trusted.
    setup: RefCell<Option<(Rc<Setup>, Instant)>>,
    /// By the text of the request, for the jobs last listed.
    requests: RefCell<FxHashMap<Box<str>, Known>>,
    last: RefCell<Last>,
    undrained: RefCell<FxHashMap<Name, Instant>>,
    /// Of the nodes that were last listed as drained by us.
    drain_reasons: RefCell<FxHashMap<Name, String>>,
}

struct Known {
    request: Option<Request>,
    details: Option<Details>,
    /// With the setup that it was worked out for.
    needs: Option<(Rc<Needs>, Rc<Setup>)>,
}

/// What is kept of the last listing of the queue.
#[derive(Default)]
struct Last {
    queue: Arc<Queue>,
    jobs_on: FxHashMap<Name, u32>,
    with_suspended_jobs: FxHashSet<Name>,
    /// These two have the name of one such job.
    with_completing_jobs: FxHashMap<Name, Name>,
    named: FxHashMap<Name, Name>,
    commentable: Rc<[Commentable]>,
}

impl Reader {
    pub fn new(tools: Tools, sizes: &[Size]) -> Self {
        Self {
            tools,
            format: RowFormat::new(fastrand::u64(..)),
            throttles: Throttles::default(),
            sizes: sizes.to_vec().into(),
            setup: RefCell::default(),
            requests: RefCell::default(),
            last: RefCell::default(),
            undrained: RefCell::default(),
            drain_reasons: RefCell::default(),
        }
    }

    pub fn sizes(&self) -> Vec<Size> {
        self.sizes.borrow().clone()
    }

    pub fn set_sizes(&self, sizes: &[Size]) {
        self.sizes.replace(sizes.to_vec());
        self.setup.take();
    }

    pub fn commentable(&self) -> Rc<[Commentable]> {
        self.last.borrow().commentable.clone()
    }

    /// For [`RowFormat::rows`].
    pub async fn squeue(&self, options: &[&str]) -> DriverResult<String> {
        self.tools.squeue(&self.format.columns, options).await
    }

    pub async fn slurm_nodes(&self) -> DriverResult<Vec<Node>> {
        let mut nodes = Node::all(&self.tools.show(&["nodes"]).await?)?;
        nodes.retain(|node| !node.is_placeholder());
        let mut undrained = self.undrained.borrow_mut();
        undrained.retain(|_, since| since.elapsed() < ANSWER_TIME);
        nodes.iter_mut().filter(|node| undrained.contains_key(&node.name)).for_each(|node| node.is_silent = false);
        let drained = nodes.iter().filter(|node| node.state() == ClusterNodeState::Drained);
        self.drain_reasons.replace(drained.map(|node| (node.name.clone(), node.reason.clone())).collect());
        Ok(nodes)
    }

    pub fn is_drained_for_another_reason(&self, node: &Name, reason: &str) -> bool {
        self.drain_reasons.borrow().get(node).is_some_and(|listed| listed != reason)
    }

    /// For nodes about to be undrained.
    pub fn expect_silence(&self, names: &[&Name]) {
        self.undrained.borrow_mut().extend(names.iter().map(|&name| (name.clone(), Instant::now())));
    }

    pub async fn nodes(&self) -> DriverResult<Vec<ClusterNode>> {
        let nodes = self.slurm_nodes().await?;
        if nodes.is_empty() {
            return Ok(Vec::new());
        }
        let setup = self.setup().await?;
        let last = self.last.borrow();
        let describe = |node: &Node| {
            let name = &node.name;
            let listed_jobs = last.jobs_on.get(name).copied();
            let is_in_use = node.has_allocation()
                || last.with_suspended_jobs.contains(name)
                || (node.counts_as_busy() && listed_jobs.is_some());
            let has_work = is_in_use || node.shows_work();
            let jobs = if has_work { listed_jobs.unwrap_or(1) } else { 0 };
            let (named_by, reservation) = (last.named.get(name), setup.reservations.nodes.get(name));
            let completing = last.with_completing_jobs.get(name).filter(|_| has_work);
            let kept_by = (completing.map(|job| format!("job {job} is still completing")))
                .or_else(|| named_by.map(|job| format!("job {job} names it")))
                .or_else(|| reservation.map(|reservation| format!("reservation {reservation} holds it")));
            ClusterNode {
                is_silent: node.is_silent,
                release_delay: node.until_drain_is_saved(),
                jobs_have_ended: completing.is_some() && !is_in_use,
                features: Some(node.features_as_unmanaged().collect()),
                named: named_by.or(reservation).is_some(),
                is_protected: reservation.is_some(),
                allocatable: Some(node.capacity),
                reason: node.trouble().or(kept_by.map(Name::from)),
                ..ClusterNode::new(name.clone(), node.state(), jobs, node.free())
            }
        };
        Ok(nodes.iter().map(describe).collect())
    }

    pub async fn queue(&self) -> DriverResult<Arc<Queue>> {
        let (output, by_task);
        output = self.squeue(&[]).await?;
        let mut rows = self.format.rows(&output)?;
        let throttles = self.throttles.read(&self.tools, &rows).await;
        let merged = arrays::merged(&rows, &throttles);
        if !merged.is_empty() {
            let ids = Vec::from_iter(merged.iter().copied()).join(",");
            by_task = self.squeue(&["--array", "--jobs", &ids]).await?;
            rows.retain(|row| !merged.contains(row.array));
            rows.extend(arrays::by_record(self.format.rows(&by_task)?));
        }
        let all_needs = self.all_needs(&rows).await?;
        let jobs: Vec<_> = rows.iter().map(|row| (row, &*all_needs[row.request])).collect();
        let (previous, now) = (self.last.borrow().queue.clone(), epoch_seconds());
        let queue = queue::build(&jobs, &throttles, &previous, now);
        let queue = if queue == *previous { previous } else { Arc::new(queue) };
        self.last.replace(Last::new(queue.clone(), &rows, Commentable::among(&jobs, now)));
        Ok(queue)
    }

    async fn all_needs<'a>(&self, rows: &[Row<'a>]) -> DriverResult<FxHashMap<&'a str, Rc<Needs>>> {
        // For each request a job that has it, waiting if any is.
        let mut examples = FxHashMap::default();
        for row in rows {
            let example = examples.entry(row.request).or_insert(row);
            *example = if row.is_waiting() && !example.is_waiting() { row } else { example };
        }
        self.learn_requests(&examples);
        if examples.is_empty() {
            return Ok(FxHashMap::default());
        }
        let setup = self.setup().await?;
        let waiting =
            examples.values().filter(|row| row.is_waiting()).map(|&row| (row, self.needs(row.request, &setup)));
        let mut doubtful: Vec<_> = waiting.filter(|(_, needs)| needs.is_guess || needs.is_unchecked).collect();
        doubtful.sort_by_key(|(row, needs)| Reverse((needs.is_guess, row.priority)));
        join_all(doubtful.iter().take(LOOK_UPS_PER_LISTING).map(|(row, _)| self.look_up(row))).await;
        Ok(examples.into_keys().map(|request| (request, self.needs(request, &setup))).collect())
    }

    /// The setup is read at once for a job that brings up a new name: it may be a new partition or reservation, and a
    /// QOS shows its limits per user only while it has jobs.
    fn learn_requests(&self, examples: &FxHashMap<&str, &Row>) {
        let mut requests = self.requests.borrow_mut();
        let new = examples.keys().filter(|&&text| !requests.contains_key(text));
        let new: Vec<_> = new.map(|&text| (text, Request::parse(text))).collect();
        if !new.is_empty() {
            let names = |request: &Request| {
                [request.qos.clone(), request.reservation.clone()].into_iter().chain(request.partitions.clone())
            };
            let seen: FxHashSet<_> = requests.values().flat_map(|known| &known.request).flat_map(names).collect();
            if new.iter().flat_map(|(_, request)| request).flat_map(names).any(|name| !seen.contains(&name)) {
                self.setup.take();
            }
        }
        requests.retain(|text, _| examples.contains_key(&**text));
        requests.extend(
            new.into_iter().map(|(text, request)| (text.into(), Known { request, details: None, needs: None })),
        );
    }

    fn needs(&self, text: &str, setup: &Rc<Setup>) -> Rc<Needs> {
        let mut requests = self.requests.borrow_mut();
        let Some(Known { request: Some(request), details, needs }) = requests.get_mut(text) else {
            return Rc::new(Needs::unreadable());
        };
        needs.take_if(|(_, used)| !Rc::ptr_eq(used, setup));
        needs.get_or_insert_with(|| (Rc::new(Needs::new(request, *details, setup)), setup.clone())).0.clone()
    }

    /// A failure is no failure of the listing: the job may just have ended, and if not it is asked about again.
    async fn look_up(&self, row: &Row<'_>) {
        let output = self.tools.show(&["job", row.id]).await.unwrap_or_default();
        let mut requests = self.requests.borrow_mut();
        if let Some((known, details)) = requests.get_mut(row.request).zip(Details::parse(&output)) {
            known.request.iter_mut().for_each(|request| request.add_hidden_gpus(details));
            (known.details, known.needs) = (Some(details), None);
        }
    }

    async fn setup(&self) -> DriverResult<Rc<Setup>> {
        let began = Instant::now();
        let last = self.setup.borrow().clone();
        if let Some((setup, _)) = last.as_ref().filter(|(_, until)| began < *until) {
            return Ok(setup.clone());
        }
        let listing = SetupListing::read(&self.tools).await?;
        let setup = Setup::new(&listing, &self.sizes.borrow());
        let setup = last.map(|(last, _)| last).filter(|last| **last == setup).unwrap_or_else(|| Rc::new(setup));
        let life = (began.elapsed() * SETUP_LIFE_PER_COST).clamp(SETUP_LIFE, LONGEST_SETUP_LIFE);
        self.setup.replace(Some((setup.clone(), began + life)));
        Ok(setup)
    }
}

impl Last {
    fn new(queue: Arc<Queue>, rows: &[Row], commentable: Rc<[Commentable]>) -> Self {
        let mut jobs_on = FxHashMap::default();
        for node in queue.running.iter().flat_map(|running| &running.on) {
            *jobs_on.entry(node.clone()).or_default() += 1;
        }
        Self {
            queue,
            jobs_on,
            with_suspended_jobs: rows.iter().filter(|row| row.is_suspended()).flat_map(Row::nodes).cloned().collect(),
            with_completing_jobs: by_node(rows.iter().filter(|row| row.is_completing()), Row::nodes),
            named: by_node(rows.iter(), Row::named_nodes),
            commentable,
        }
    }
}

fn by_node<'r, 'a: 'r>(
    rows: impl Iterator<Item = &'r Row<'a>>,
    nodes: impl Fn(&'r Row<'a>) -> &'r [Name],
) -> FxHashMap<Name, Name> {
    rows.flat_map(|row| nodes(row).iter().map(|node| (node.clone(), row.name()))).collect()
}
