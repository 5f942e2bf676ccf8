//! The listings of the queue and the nodes, and what is remembered between them to keep each to one command.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use nodetide_planner::{Name, Queue, Size};
use nodetide_pool::{ClusterNode, DriverResult};
use rustc_hash::{FxHashMap, FxHashSet};
use tokio::time::Instant;

use super::demand::Demand;
use super::node::Node;
use super::request::{Details, Request};
use super::rows::{Row, RowFormat};
use super::site::{Site, SiteListing};
use super::tools::Tools;
use super::{epoch_seconds, queue};

/// The site is read again after this long, or later if reading it took more than a hundredth of that.
const SITE_LIFE: Duration = Duration::from_secs(5);
const SITE_LIFE_PER_COST: u32 = 100;
const LONGEST_SITE_LIFE: Duration = Duration::from_mins(2);
const LOOK_UPS_PER_LISTING: usize = 32;
/// Slurm shows an undrained node as not responding until it has answered, which takes about a second.
const ANSWER_TIME: Duration = Duration::from_secs(15);

pub struct Reader {
    pub tools: Tools,
    pub format: RowFormat,
    sizes: RefCell<Vec<Size>>,
    /// With the time until which it is trusted.
    site: RefCell<Option<(Rc<Site>, Instant)>>,
    /// By the text of the request, for the jobs last listed.
    requests: RefCell<FxHashMap<Box<str>, Known>>,
    last: RefCell<Last>,
    undrained: RefCell<FxHashMap<Name, Instant>>,
}

struct Known {
    request: Option<Request>,
    details: Option<Details>,
    /// With the site that it was worked out for.
    demand: Option<(Rc<Demand>, Rc<Site>)>,
}

/// What the last listing of the queue says about nodes.
#[derive(Default)]
struct Last {
    queue: Arc<Queue>,
    jobs_on: FxHashMap<Name, u32>,
    with_suspended_jobs: FxHashSet<Name>,
    named: FxHashSet<Name>,
}

impl Reader {
    pub fn new(tools: Tools, sizes: &[Size]) -> Self {
        Self {
            tools,
            format: RowFormat::new(fastrand::u64(..)),
            sizes: sizes.to_vec().into(),
            site: RefCell::default(),
            requests: RefCell::default(),
            last: RefCell::default(),
            undrained: RefCell::default(),
        }
    }

    pub fn sizes(&self) -> Vec<Size> {
        self.sizes.borrow().clone()
    }

    pub fn set_sizes(&self, sizes: &[Size]) {
        self.sizes.replace(sizes.to_vec());
        self.site.take();
    }

    pub async fn slurm_nodes(&self) -> DriverResult<Vec<Node>> {
        let mut nodes = Node::all(&self.tools.show(&["nodes"]).await?)?;
        nodes.retain(|node| !node.is_placeholder());
        let mut undrained = self.undrained.borrow_mut();
        undrained.retain(|_, since| since.elapsed() < ANSWER_TIME);
        nodes.iter_mut().filter(|node| undrained.contains_key(&node.name)).for_each(|node| node.is_silent = false);
        Ok(nodes)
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
        let site = self.site().await?;
        let last = self.last.borrow();
        let describe = |node: &Node| {
            let has_work = node.shows_work() || last.with_suspended_jobs.contains(&node.name);
            ClusterNode {
                name: node.name.clone(),
                state: node.state(),
                jobs: if has_work { last.jobs_on.get(&node.name).copied().unwrap_or(1) } else { 0 },
                jobs_have_ended: false,
                is_marked_ours: false,
                free: node.free(),
                features: Some(node.features_as_unmanaged().collect()),
                named: last.named.contains(&node.name) || site.reservations.nodes.contains(&node.name),
                allocatable: None,
                instance: None,
                reason: None,
            }
        };
        Ok(nodes.iter().map(describe).collect())
    }

    pub async fn queue(&self) -> DriverResult<Arc<Queue>> {
        let output = self.tools.squeue(&self.format.columns).await?;
        let rows = self.format.rows(&output)?;
        let demands = self.demands(&rows).await?;
        let jobs: Vec<_> = rows.iter().map(|row| (row, &*demands[row.request])).collect();
        let previous = self.last.borrow().queue.clone();
        let queue = queue::build(&jobs, &previous, epoch_seconds());
        let queue = if queue == *previous { previous } else { Arc::new(queue) };
        self.last.replace(Last::new(queue.clone(), &rows));
        Ok(queue)
    }

    async fn demands<'a>(&self, rows: &[Row<'a>]) -> DriverResult<FxHashMap<&'a str, Rc<Demand>>> {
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
        let site = self.site().await?;
        let waiting =
            examples.values().filter(|row| row.is_waiting()).map(|&row| (row, self.demand(row.request, &site)));
        let mut doubtful: Vec<_> = waiting.filter(|(_, demand)| demand.is_guess || demand.is_unchecked).collect();
        doubtful.sort_by_key(|(row, demand)| Reverse((demand.is_guess, row.priority)));
        join_all(doubtful.iter().take(LOOK_UPS_PER_LISTING).map(|(row, _)| self.look_up(row))).await;
        Ok(examples.into_keys().map(|request| (request, self.demand(request, &site))).collect())
    }

    /// The site is read at once for a job that brings up a new name: it may be a new partition or reservation, and a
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
                self.site.take();
            }
        }
        requests.retain(|text, _| examples.contains_key(&**text));
        requests.extend(
            new.into_iter().map(|(text, request)| (text.into(), Known { request, details: None, demand: None })),
        );
    }

    fn demand(&self, text: &str, site: &Rc<Site>) -> Rc<Demand> {
        let mut requests = self.requests.borrow_mut();
        let Some(Known { request: Some(request), details, demand }) = requests.get_mut(text) else {
            return Rc::new(Demand::unreadable());
        };
        demand.take_if(|(_, used)| !Rc::ptr_eq(used, site));
        demand.get_or_insert_with(|| (Rc::new(Demand::new(request, *details, site)), site.clone())).0.clone()
    }

    /// A failure is no failure of the listing: the job may just have ended, and if not it is asked about again.
    async fn look_up(&self, row: &Row<'_>) {
        let output = self.tools.show(&["job", row.id]).await.unwrap_or_default();
        let mut requests = self.requests.borrow_mut();
        if let Some((known, details)) = requests.get_mut(row.request).zip(Details::parse(&output)) {
            known.request.iter_mut().for_each(|request| request.add_hidden_gpus(details));
            (known.details, known.demand) = (Some(details), None);
        }
    }

    async fn site(&self) -> DriverResult<Rc<Site>> {
        let began = Instant::now();
        let last = self.site.borrow().clone();
        if let Some((site, _)) = last.as_ref().filter(|(_, until)| began < *until) {
            return Ok(site.clone());
        }
        let listing = SiteListing::read(&self.tools).await?;
        let site = Site::new(&listing, &self.sizes.borrow());
        let site = last.map(|(last, _)| last).filter(|last| **last == site).unwrap_or_else(|| Rc::new(site));
        let life = (began.elapsed() * SITE_LIFE_PER_COST).clamp(SITE_LIFE, LONGEST_SITE_LIFE);
        self.site.replace(Some((site.clone(), began + life)));
        Ok(site)
    }
}

impl Last {
    fn new(queue: Arc<Queue>, rows: &[Row]) -> Self {
        let mut jobs_on = FxHashMap::default();
        for node in queue.running.iter().flat_map(|running| &running.on) {
            *jobs_on.entry(node.clone()).or_default() += 1;
        }
        Self {
            queue,
            jobs_on,
            with_suspended_jobs: rows.iter().filter(|row| row.is_suspended()).flat_map(Row::nodes).cloned().collect(),
            named: rows.iter().flat_map(Row::named_nodes).cloned().collect(),
        }
    }
}
