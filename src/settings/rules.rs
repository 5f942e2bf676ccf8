//! `name`, `[limits]`, `[scaling]` and `[polling]`.

use std::num::NonZeroU32;
use std::time::Duration;

use nodetide_planner::{Limits, Name, Rules, Scaling};
use nodetide_pool::Polling;

use super::document::{Problem, require};
use super::tables::{LimitsTable, PollingTable, ScalingTable};

pub const DEFAULT_NODE_MEM_SCALING: f64 = 0.95;
/// Leaves room for `-BATCH-INDEX` in a host name's 63 characters.
const LONGEST_OWNER: usize = 40;
/// With `min_nodes` or a large array, a higher cap would let one plan take all memory.
pub const MOST_NODES: u32 = 1_000_000;

pub fn owner(name: Name) -> Result<Name, Problem> {
    let fits = name.len() <= LONGEST_OWNER
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && !name.ends_with('-')
        && name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'));
    let rule = format_args!(
        "{name:?} cannot start a host name: use up to {LONGEST_OWNER} lower-case letters, digits and inner hyphens, \
         with a letter first"
    );
    require(fits, "name", rule)?;
    Ok(name)
}

pub fn limits(table: &LimitsTable, default: Option<Limits>) -> Result<Limits, Problem> {
    let missing = |key| Problem::new(key, "is required: no cap is unlimited by default");
    let max_nodes = table.max_nodes.or(default.map(|limits| limits.max_nodes));
    let max_total_price = table.max_total_price.or(default.map(|limits| limits.max_total_price));
    let limits @ Limits { max_nodes, min_nodes, .. } = Limits {
        max_nodes: max_nodes.ok_or_else(|| missing("limits.max_nodes"))?,
        max_total_price: max_total_price.ok_or_else(|| missing("limits.max_total_price"))?,
        min_nodes: table.min_nodes,
    };
    require(max_nodes <= MOST_NODES, "limits.max_nodes", format_args!("must be at most {MOST_NODES}"))?;
    require(min_nodes <= max_nodes, "limits.min_nodes", format_args!("{min_nodes} is above max_nodes, {max_nodes}"))?;
    Ok(limits)
}

pub fn node_mem_scaling(table: &ScalingTable) -> Result<f64, Problem> {
    let scaling = table.node_mem_scaling.unwrap_or(DEFAULT_NODE_MEM_SCALING);
    let expected = format_args!("expected a number above 0 and at most 1, found {scaling}");
    require(scaling > 0.0 && scaling <= 1.0, "scaling.node_mem_scaling", expected)?;
    Ok(scaling)
}

pub fn scaling(table: &ScalingTable, default: Scaling) -> Result<Scaling, Problem> {
    let shutdown_windows: Vec<Duration> = table.shutdown_windows.iter().map(|window| window.0).collect();
    require(
        shutdown_windows.is_empty() || shutdown_windows.iter().skip(1).step_by(2).any(|open| open.as_millis() > 0),
        "scaling.shutdown_windows",
        r#"no window ever opens: write closed and open lengths in turn, such as ["54m", "5m", "1m"]"#,
    )?;
    Ok(Scaling {
        idle_timeout: table.idle_timeout.map_or(default.idle_timeout, |given| given.0),
        consecutive_idle_count: table.consecutive_idle_count.map_or(default.consecutive_idle_count, NonZeroU32::get),
        boot_timeout: table.boot_timeout.map_or(default.boot_timeout, |given| given.0),
        down_timeout: table.down_timeout.map_or(default.down_timeout, |given| given.0),
        blocked_timeout: table.blocked_timeout.map_or(default.blocked_timeout, |given| given.0),
        stall_timeout: table.stall_timeout.map_or(default.stall_timeout, |given| given.0),
        shutdown_windows,
        ..default
    })
}

pub fn polling(table: &PollingTable) -> Polling {
    let default = Polling::default();
    Polling {
        queue: table.queue.map_or(default.queue, |given| given.0),
        nodes: table.nodes.map_or(default.nodes, |given| given.0),
        cloud: table.cloud.map_or(default.cloud, |given| given.0),
        max_backoff: table.max_backoff.map_or(default.max_backoff, |given| given.0),
        stale_after: table.stale_after.map_or(default.stale_after, |given| given.0),
        watchdog: table.watchdog.map_or(default.watchdog, |given| given.0),
    }
}

/// These depend on prices, which change under a config, and they must not stand in the way of lowering a cap.
pub fn doubts(Rules { limits, sizes, .. }: &Rules) -> Vec<Problem> {
    let cap = limits.max_total_price;
    let Some(cheapest) = sizes.iter().filter(|size| size.max_nodes != Some(0)).map(|size| size.price).min() else {
        return vec![Problem::new("cloud", "no node will be bought: every size has max_nodes = 0")];
    };
    let affordable = cap.buys(cheapest);
    let doubt = if affordable == 0 {
        let why = format!("no node will be bought: the cheapest size costs {cheapest}, and the cap is {cap}");
        Some(Problem::new("limits.max_total_price", why))
    } else {
        let why = format!("max_total_price comes first, and pays for only {affordable} of the cheapest size");
        (affordable < limits.min_nodes.into()).then(|| Problem::new("limits.min_nodes", why))
    };
    Vec::from_iter(doubt)
}
