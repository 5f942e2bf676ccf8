//! `/metrics`. Labels are states, kinds and names from the config: never a job's or a node's.

use std::collections::BTreeMap;
use std::mem;
use std::sync::atomic::{AtomicU64, Ordering};

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::Response;
use nodetide_planner::Time;
use nodetide_pool::{Mode, Snapshot};
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use rustc_hash::FxHashMap;
use serde_json::json;

use super::backend::{Backend, Board, Problem};
use super::status::word;
use super::teams::{BudgetRow, PartitionRow};

type Labels = Vec<(&'static str, String)>;

struct Metrics(Registry);

pub async fn scrape(State(backend): State<Backend>) -> Result<Response, Problem> {
    let render = |board: &Board| {
        let snapshot = board.snapshot();
        let mut metrics = Metrics(Registry::with_prefix("nodetide"));
        metrics.add_pool(&snapshot);
        metrics.add_partitions(&PartitionRow::all(&snapshot));
        metrics.add_team_budgets(&snapshot.team_spending.iter().map(BudgetRow::new).collect::<Vec<_>>());
        metrics.add_queue(&snapshot);
        metrics.add_money(&snapshot);
        metrics.add_sources(&snapshot);
        metrics.add_daemon(board, &snapshot);
        let mut text = String::new();
        prometheus_text::encode(&mut text, &metrics.0).map_err(Problem::internal)?;
        Ok(([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text))
    };
    backend.for_scrapes().answer(render).await
}

impl Metrics {
    fn add_pool(&mut self, Snapshot { counts, limits, nodes, nodes_wish, known, .. }: &Snapshot) {
        let by_state = [
            ("booting", counts.booting),
            ("unpaired", counts.unpaired),
            ("idle", counts.idle),
            ("busy", counts.busy),
            ("down", counts.down),
            ("fail", counts.fail),
            ("shutdown", counts.shutdown),
        ];
        let name = |state| if known.nodes || !["idle", "busy"].contains(&state) { state } else { "unknown" };
        let mut states: BTreeMap<&str, u32> = BTreeMap::new();
        by_state.into_iter().for_each(|(state, nodes)| *states.entry(name(state)).or_default() += nodes);
        self.gauges(
            "nodes",
            "Nodes that count against the caps",
            states.into_iter().map(|(it, n)| (label("state", it), n)),
        );
        let mut by_size: BTreeMap<_, u32> = BTreeMap::new();
        nodes.iter().for_each(|node| *by_size.entry((&node.cloud, &node.size)).or_default() += 1);
        let by_size = by_size.into_iter().map(|(it, n)| ([label("cloud", it.0), label("size", it.1)].concat(), n));
        self.gauges("size_nodes", "Nodes of each size in use", by_size);
        self.gauge("wished_nodes", "Nodes that waiting jobs need and that are not ready", *nodes_wish);
        self.gauge("max_nodes", "The cap on nodes", limits.max_nodes);
        self.gauge("min_nodes", "Nodes kept even without work", limits.min_nodes);
    }

    fn add_partitions(&mut self, partitions: &[PartitionRow]) {
        let mut add = |name, help, value: fn(&PartitionRow) -> Option<f64>| {
            self.gauges(
                name,
                help,
                partitions.iter().filter_map(|it| Some((label("partition", &it.name), value(it)?))),
            );
        };
        add("partition_nodes", "Nodes of each partition", |it| Some(it.nodes.into()));
        add("partition_min_nodes", "Nodes that a partition keeps even without work", |it| Some(it.min_nodes.into()));
        add("partition_max_nodes", "A partition's cap on nodes", |it| it.max_nodes.map(f64::from));
        add("partition_price_per_hour", "What a partition costs now", |it| Some(it.total_price.into()));
        add("partition_max_price_per_hour", "A partition's cap on the price", |it| it.max_total_price.map(f64::from));
    }

    fn add_team_budgets(&mut self, budgets: &[BudgetRow]) {
        let mut add = |name, help, value: fn(&BudgetRow) -> f64| {
            let labels = |it: &BudgetRow| [label("kind", &it.kind), label("name", &it.name)].concat();
            self.gauges(name, help, budgets.iter().map(|it| (labels(it), value(it))));
        };
        add("team_budget", "What an account or a partition may spend in a period", |it| it.amount.into());
        add("team_spent", "What it has spent in this period", |it| it.spent.into());
        add("team_committed", "What its running jobs may still cost in this period", |it| it.committed.into());
        add("team_budget_limiting", "1 while its budget holds jobs back", |it| it.is_limiting.into());
    }
    fn add_queue(&mut self, Snapshot { quote, jobs_waiting, known, .. }: &Snapshot) {
        if !known.waiting {
            return;
        }
        let mut by_kind = FxHashMap::default();
        let mut previous = None;
        for (job, reason) in quote.queue.waiting.iter().zip(quote.reasons.iter()) {
            // Neighbours that share an id are one job.
            if previous.replace(&job.id) != Some(&job.id) {
                by_kind.entry(mem::discriminant(reason)).or_insert((reason, 0.0)).1 += f64::from(job.count);
            }
        }
        let kind = |reason| label("reason", json!(reason)["kind"].as_str().unwrap_or_default());
        self.gauge("waiting_jobs", "Jobs that wait, with each task of an array counted", *jobs_waiting as f64);
        self.gauges(
            "reason_jobs",
            "Jobs that wait for each reason",
            by_kind.into_values().map(|(it, n)| (kind(it), n)),
        );
        if known.running {
            self.gauge("running_jobs", "Jobs that run, if the scheduler lists them", quote.queue.running.len() as f64);
        }
    }

    fn add_money(&mut self, Snapshot { spending, total_price, limits, spent, .. }: &Snapshot) {
        self.gauge("price_per_hour", "What the pool costs now", *total_price);
        self.gauge("max_price_per_hour", "The cap on the price", limits.max_total_price);
        self.counter("spent", "Money spent since the process started", *spent);
        self.gauge("period_spent", "Money spent in the budget's period, or in this month", spending.spent);
        self.gauge("period_committed", "What the pool may still cost if drained now", spending.committed);
        self.gauge("period_forecast", "What the whole period is expected to cost", spending.forecast);
        self.gauge("period_incomplete", "1 if the journal began within the period", spending.incomplete);
        self.gauge("period_end_timestamp_seconds", "When the period ends", seconds(spending.until));
        if let Some(budget) = &spending.budget {
            self.gauge("budget", "What a period may cost", budget.amount);
            self.gauge("budget_overrun", "By how much spent and committed exceed the budget", budget.overrun);
            self.gauge("budget_limiting", "1 while the budget holds the pool back", budget.is_limiting);
        }
    }

    fn add_sources(&mut self, Snapshot { sources, counters, .. }: &Snapshot) {
        let each = || sources.iter().map(|source| (label("source", &source.name), source));
        let listed = each().filter_map(|(labels, source)| Some((labels, seconds(source.listed?))));
        self.gauges("source_listed_timestamp_seconds", "When the last whole listing began", listed);
        self.gauges("source_stale", "1 while a source is stale", each().map(|(labels, it)| (labels, it.stale)));
        self.counters("poller_restarts", "Pollers replaced", each().map(|(labels, it)| (labels, it.restarts)));
        let failed = [
            ("list", counters.list_nodes_errors),
            ("create", counters.create_node_errors),
            ("destroy", counters.destroy_node_errors),
        ];
        self.counters("cloud_failures", "Cloud calls that failed", failed.map(|(it, n)| (label("call", it), n)));
        self.counter("cloud_unknown_outcomes", "Cloud calls with no clear answer", counters.cloud_errors as f64);
        self.counter("boot_failures", "Instances that never joined", counters.boot_failures as f64);
        self.counter("panics", "Panics of pollers and operations", counters.actor_exceptions as f64);
    }

    fn add_daemon(&mut self, board: &Board, Snapshot { alerts, mode, .. }: &Snapshot) {
        self.gauges("build_info", "Always 1", [(label("version", env!("CARGO_PKG_VERSION")), 1)]);
        let modes = [Mode::Auto, Mode::Paused, Mode::Down].map(|it| (label("mode", &word(it)), it == *mode));
        self.gauges("mode", "1 for the mode that an operator has set", modes);
        self.gauges("alerts", "Alerts that stand", alerts.iter().map(|it| (label("kind", &word(it.alert)), 1)));
        self.gauge("stalled", "1 while the daemon makes no progress", board.is_stalled.load(Ordering::Relaxed));
        let is_reloaded = board.reload_error.borrow().is_none();
        self.gauge("config_last_reload_successful", "0 if the last reload was refused", is_reloaded);
    }

    fn gauge(&mut self, name: &str, help: &str, value: impl Into<f64>) {
        self.0.register(name, help, ConstGauge::new(value.into()));
    }

    /// Values with equal labels add up.
    fn gauges(&mut self, name: &str, help: &str, values: impl IntoIterator<Item = (Labels, impl Into<f64>)>) {
        let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        for (labels, value) in values {
            family.get_or_create(&labels).inc_by(value.into());
        }
        self.0.register(name, help, family);
    }

    fn counter(&mut self, name: &str, help: &str, value: impl Into<f64>) {
        self.0.register(name, help, ConstCounter::new(value.into()));
    }

    fn counters(&mut self, name: &str, help: &str, values: impl IntoIterator<Item = (Labels, u64)>) {
        let family = Family::<Labels, Counter>::default();
        for (labels, value) in values {
            family.get_or_create(&labels).inc_by(value);
        }
        self.0.register(name, help, family);
    }
}

fn label(name: &'static str, value: &str) -> Labels {
    vec![(name, value.to_owned())]
}

fn seconds(time: Time) -> f64 {
    (time - Time::default()).as_secs_f64()
}
