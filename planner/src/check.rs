//! Checks a plan against the promises before it is acted on. It shares no logic with the code that plans.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::{Action, Host, Money, Name, Node, NodeReason, Order, Plan, Resources, Rules, Stage, World, ZONE_FEATURE};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Violation {
    #[error("it does not give every node and every waiting job a reason")]
    Incomplete,
    #[error("it would break {0}")]
    BreaksCap(&'static str),
    #[error("it buys {size} although {why}")]
    BuysBlind { size: Name, why: &'static str },
    #[error("it would {action} {node} although {why}")]
    Unsafe { node: Name, action: Action, why: &'static str },
    #[error("it gives job {job} {why}")]
    Misplaces { job: Name, why: &'static str },
}

pub fn check(rules: &Rules, world: &World<'_>, plan: &Plan) -> Result<(), Violation> {
    if plan.verdicts.len() != world.nodes.len() || plan.reasons.len() != plan.queue.waiting.len() {
        return Err(Violation::Incomplete);
    }
    for (node, verdict) in world.nodes.iter().zip(&plan.verdicts) {
        if let Some(action) = verdict.action
            && let Some(why) = forbids(rules, world, node, action)
        {
            return Err(Violation::Unsafe { node: node.name.clone(), action, why });
        }
    }
    if !plan.creates.is_empty() {
        check_caps(rules, world, plan)?;
        check_partitions(rules, world, plan)?;
        check_knowledge(rules, world, plan)?;
        check_places(rules, plan)?;
    }
    Ok(())
}

fn forbids(rules: &Rules, world: &World<'_>, node: &Node, action: Action) -> Option<&'static str> {
    match (node.order, action) {
        (Some(Order::Destroy), Action::Destroy) => return None,
        (Some(Order::Hold), Action::Drain | Action::Destroy) => return Some("an operator holds it"),
        _ => {}
    }
    let Some(listed) = world.nodes_listed else { return Some("the cluster's nodes are not known") };
    if matches!(action, Action::Drain | Action::Destroy) && world.stale_clouds.contains(&node.cloud) {
        return Some("its cloud is stale");
    }
    let scaling = &rules.scaling;
    match (action, node.stage) {
        (Action::Open, Stage::Closing | Stage::Closed) | (Action::Drain, Stage::Open) => None,
        (Action::Withdraw, Stage::Requested) => None,
        (Action::Destroy, Stage::Closed | Stage::Faulty) => (node.jobs > 0).then_some("it has work"),
        (Action::Destroy, Stage::Booting { .. } | Stage::Down { .. }) if node.stopped => None,
        (Action::Destroy, Stage::Booting { since }) => {
            (listed - since < rules.boot_timeout(node)).then_some("it may still join")
        }
        (Action::Destroy, Stage::Down { had_work: true, alone: false, .. }) => Some("it went down with many others"),
        (Action::Destroy, Stage::Down { since, had_work, .. }) => {
            let patience = scaling.down_timeout.saturating_mul(if had_work || node.jobs > 0 { 6 } else { 1 });
            (listed - since < patience).then_some("it may still come back")
        }
        _ => Some("its state does not allow that"),
    }
}

/// Nothing that this plan destroys is subtracted: an instance counts until it is confirmed gone.
fn check_caps(rules: &Rules, world: &World<'_>, plan: &Plan) -> Result<(), Violation> {
    let bought = plan
        .creates
        .iter()
        .map(|create| (rules.sizes[create.size].cloud, Some(create.size), rules.sizes[create.size].price, 1));
    let living = world.census().map(|(kind, count)| (kind.site.cloud, kind.size, kind.price, count));
    let (mut nodes, mut price) = (0u64, Money::ZERO);
    let (mut per_cloud, mut per_size) = (vec![0u32; rules.clouds.len()], vec![0u32; rules.sizes.len()]);
    for (cloud, size, node_price, count) in living.chain(bought) {
        nodes += u64::from(count);
        price += node_price * count;
        per_cloud[cloud] += count;
        if let Some(size) = size {
            per_size[size] += count;
        }
    }
    if nodes > rules.limits.max_nodes.into() {
        return Err(Violation::BreaksCap("max_nodes"));
    }
    if price > rules.limits.max_total_price {
        return Err(Violation::BreaksCap("max_total_price"));
    }
    if world.budget_price.is_some_and(|max| price > max) {
        return Err(Violation::BreaksCap("the budget"));
    }
    for size in plan.creates.iter().map(|create| create.size).collect::<BTreeSet<_>>() {
        let size = &rules.sizes[size];
        let is_over = |max: u32| {
            let copies = rules.sizes.iter().zip(&per_size).filter(|(other, _)| other.is_copy_of(size));
            copies.map(|(_, nodes)| nodes).sum::<u32>() > max
        };
        if size.max_nodes.is_some_and(is_over) {
            return Err(Violation::BreaksCap("a size's max_nodes"));
        }
        if rules.clouds[size.cloud].max_nodes.is_some_and(|max| per_cloud[size.cloud] > max) {
            return Err(Violation::BreaksCap("a cloud's max_nodes"));
        }
    }
    Ok(())
}

/// A partition that is above a lowered cap may buy nothing, but the others may.
fn check_partitions(rules: &Rules, world: &World<'_>, plan: &Plan) -> Result<(), Violation> {
    let bought =
        || plan.creates.iter().map(|create| &rules.sizes[create.size]).map(|size| (size.partition, size.price, 1));
    let mut used = vec![(0u32, Money::ZERO); rules.partitions.len()];
    let living = world.census().map(|(kind, count)| (kind.partition, kind.price, count));
    for (partition, price, count) in living.chain(bought()) {
        if let Some(partition) = partition {
            used[partition] = (used[partition].0 + count, used[partition].1 + price * count);
        }
    }
    for partition in bought().filter_map(|(partition, ..)| partition) {
        let (limits, (nodes, price)) = (rules.partitions[partition].limits, used[partition]);
        if nodes > limits.max_nodes {
            return Err(Violation::BreaksCap("a partition's max_nodes"));
        }
        if price > limits.max_total_price {
            return Err(Violation::BreaksCap("a partition's max_total_price"));
        }
        if world.partition_budget_prices.get(partition).is_some_and(|&max| price > max) {
            return Err(Violation::BreaksCap("a partition's budget"));
        }
    }
    Ok(())
}

fn check_knowledge(rules: &Rules, world: &World<'_>, plan: &Plan) -> Result<(), Violation> {
    for create in &plan.creates {
        let size = &rules.sizes[create.size];
        let zones = &rules.clouds[size.cloud].zones;
        let why = if world.nodes_listed.is_none() {
            "the cluster's nodes are not known"
        } else if world.pause.is_some() || world.wind_down.is_some() {
            "buying is paused"
        } else if world.stale_clouds.contains(&size.cloud) {
            "its cloud is stale"
        } else if world.bars.iter().any(|bar| bar.size == create.size) {
            "it is barred"
        } else if create.zone.map_or(!zones.is_empty(), |zone| usize::from(zone) >= zones.len()) {
            "its zone is not one of its cloud's"
        } else if world.queue_is_stale && !matches!(create.reason, NodeReason::MinNodes | NodeReason::Warm) {
            "the queue is stale"
        } else {
            continue;
        };
        return Err(Violation::BuysBlind { size: size.name.clone(), why });
    }
    Ok(())
}

/// Jobs fit the nodes bought for them, and a job of several nodes gets all of them or none.
fn check_places(rules: &Rules, plan: &Plan) -> Result<(), Violation> {
    let mut loads = vec![Resources::NONE; plan.creates.len()];
    let mut wide_seats: FxHashMap<u32, u64> = FxHashMap::default();
    let mut sites: FxHashMap<u32, (usize, Option<u16>)> = FxHashMap::default();
    let misplaced = |row: u32, why| Violation::Misplaces { job: plan.queue.waiting[row as usize].id.clone(), why };
    for place in &plan.places {
        let job = &plan.queue.waiting[place.job as usize];
        if job.shape.nodes > 1 {
            *wide_seats.entry(place.job).or_default() += u64::from(place.copies);
        }
        let Host::New(index) = place.host else { continue };
        let (create, load) = (&plan.creates[index as usize], &mut loads[index as usize]);
        let size = &rules.sizes[create.size];
        let zone =
            create.zone.map(|zone| format!("{ZONE_FEATURE}{}", rules.clouds[size.cloud].zones[usize::from(zone)]));
        let has = |feature: &str| size.has_feature(feature) || zone.as_deref() == Some(feature);
        let is_lone_and_wide = job.shape.nodes > 1 && job.count == 1;
        *load = *load + job.shape.need * place.copies;
        let why = if job.held.is_some() {
            "a node although it is held"
        } else if !size.capacity.holds(*load) {
            "an overfilled node"
        } else if place.copies > job.count {
            "one node twice"
        } else if size.spot && !job.shape.spot {
            "a spot node that it did not ask for"
        } else if job.shape.constraint.as_ref().is_some_and(|needs| !needs.is_met(&has)) {
            "a node without its features"
        } else if is_lone_and_wide
            && *sites.entry(place.job).or_insert((size.cloud, create.zone)) != (size.cloud, create.zone)
        {
            "nodes in several clouds or zones"
        } else {
            continue;
        };
        return Err(misplaced(place.job, why));
    }
    let is_partial = |(&row, seats): (&u32, &u64)| seats % u64::from(plan.queue.waiting[row as usize].shape.nodes) != 0;
    wide_seats
        .iter()
        .find(|&seats| is_partial(seats))
        .map_or(Ok(()), |(&row, _)| Err(misplaced(row, "only some of its nodes")))
}
