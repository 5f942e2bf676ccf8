//! Which size the trial buys, and whether the caps and the budget have room for it.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nodetide_actors::{Clock, within};
use nodetide_planner::{Money, Name, Size};
use nodetide_pool::{CLUSTER_TAG, Instance, Journal, PARTITION_TAG, PRICE_TAG, is_day_within};

use crate::journal::SqliteJournal;
use crate::service::Drivers;
use crate::settings::Config;

pub struct Choice<'a> {
    pub size: &'a Size,
    pub boot_timeout: Duration,
    /// If it takes all of `boot_timeout`.
    pub most_cost: Money,
}

/// The cheapest size that the limits allow, or the one that `wanted` names as `SIZE` or `CLOUD/SIZE`.
pub async fn choose<'a>(
    config: &'a Config,
    drivers: &Drivers,
    cluster: &Name,
    wanted: Option<&str>,
) -> Result<Choice<'a>> {
    let (rules, owner) = (&config.settings.rules, &config.settings.owner);
    let mut existing: Vec<(usize, Instance)> = Vec::new();
    for (index, cloud) in drivers.clouds.iter().enumerate() {
        let is_ours = |it: &Instance| {
            it.owner == *owner && it.tags.as_ref().is_none_or(|tags| tags.get(CLUSTER_TAG) == Some(cluster))
        };
        let listed = within(cloud.timeout(), cloud.list(owner)).await?;
        existing.extend(listed.into_iter().filter(is_ours).map(|instance| (index, instance)));
    }
    let is_wanted = |size: &&Size| {
        wanted.is_none_or(|it| size.name == it || format!("{}/{}", rules.clouds[size.cloud].name, size.name) == it)
    };
    ensure!(rules.sizes.iter().any(|size| is_wanted(&size)), "there is no size `{}`", wanted.unwrap_or_default());

    let dearest = rules.sizes.iter().map(|size| size.price).max().unwrap_or_default();
    let price_of = |it: &Instance| it.tags.as_ref()?.get(PRICE_TAG)?.parse::<Money>().ok();
    let in_force = config.settings.rules_at(Clock::system().now());
    let has_room_in = |partition: Option<usize>, size: &Size| {
        let (limits, name) = (in_force.limits_of(partition), rules.partition_name(partition));
        let is_in =
            |it: &&Instance| name.is_none() || it.tags.as_ref().is_none_or(|tags| tags.get(PARTITION_TAG) == name);
        let own = existing.iter().map(|(_, instance)| instance).filter(is_in);
        let hourly: Money = own.clone().map(|instance| price_of(instance).unwrap_or(dearest)).sum();
        own.count() < limits.max_nodes as usize && hourly + size.price <= limits.max_total_price
    };
    let has_room = |size: &&Size| {
        let in_cloud = || existing.iter().filter(|(cloud, _)| *cloud == size.cloud);
        let is_below = |count: usize, most: Option<u32>| most.is_none_or(|most| count < most as usize);
        has_room_in(None, size)
            && has_room_in(size.partition, size)
            && is_below(in_cloud().count(), rules.clouds[size.cloud].max_nodes)
            && is_below(in_cloud().filter(|(_, instance)| instance.size == size.name).count(), size.max_nodes)
    };
    let size = rules.sizes.iter().filter(is_wanted).filter(has_room).min_by_key(|size| size.price);
    let size = size.context("the caps leave no room for one more node, so nothing was bought")?;

    let (terms, boot_timeout) = (&rules.clouds[size.cloud], size.boot_timeout.unwrap_or(rules.scaling.boot_timeout));
    let most_cost = size.price.over(terms.billed(boot_timeout));
    require_budget(config, most_cost)?;
    Ok(Choice { size, boot_timeout, most_cost })
}

fn require_budget(config: &Config, cost: Money) -> Result<()> {
    let Some(budget) = config.settings.spend.budget else { return Ok(()) };
    let period = config.settings.spend.calendar.period(Clock::system().now());
    let days = SqliteJournal::open(&config.state_dir)?.load()?.days;
    let spent: i64 =
        days.iter().filter(|(day, _)| is_day_within(*day, &period)).map(|(_, billionths)| billionths).sum();
    let spent = Money::from_billionths(spent.max(0).unsigned_abs());
    ensure!(
        spent + cost <= budget.amount,
        "the budget leaves no room for a node that may cost {cost:.4}, so nothing was bought"
    );
    Ok(())
}
