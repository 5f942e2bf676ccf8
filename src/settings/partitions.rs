//! `[[partition]]`.

use nodetide_drivers::pattern::matches;
use nodetide_planner::{Limits, Money, Name, Partition, Rules, Size};
use serde::Deserialize;

use super::ClusterDriver;
use super::document::{Problem, require};
use super::tables::BudgetTable;
use super::values::AutoOrSpan;
use crate::catalog::MAX_SIZES;

const MOST_PARTITIONS: usize = 1000;
const LONGEST_NAME: usize = 40;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct PartitionTable {
    pub name: Name,
    pub budget: Option<BudgetTable>,
    sizes: Option<Vec<String>>,
    #[serde(default)]
    min_nodes: u32,
    max_nodes: Option<u32>,
    max_total_price: Option<Money>,
    idle_timeout: Option<AutoOrSpan>,
}

/// Gives `rules` their partitions, and returns what is probably not meant.
pub fn divide(rules: &mut Rules, tables: &[PartitionTable], cluster: &ClusterDriver) -> Result<Vec<Problem>, Problem> {
    let too_many = format_args!("there may be at most {MOST_PARTITIONS} partitions");
    require(tables.len() <= MOST_PARTITIONS, "partition", too_many)?;
    let full_name = |size: &Size| format!("{}/{}", rules.clouds[size.cloud].name, size.name);
    let names: Vec<String> = rules.sizes.iter().take_while(|_| !tables.is_empty()).map(full_name).collect();
    let (mut partitions, mut members, mut doubts) = (Vec::<Partition>::new(), Vec::new(), Vec::new());
    let mut copies = 0;
    for (index, table) in tables.iter().enumerate() {
        let key = format!("partition[{index}]");
        let is_new = partitions.iter().all(|other| other.name != table.name);
        require(is_new, format!("{key}.name"), format_args!("another partition is named `{}` already", table.name))?;
        partitions.push(partition(table, &key, rules)?);
        let mut own = rustc_hash::FxHashSet::default();
        for pattern in table.sizes.as_deref().unwrap_or(&["*".to_owned()]) {
            let is_matched = |(size, name): &(&Size, &String)| matches(pattern, &size.name) || matches(pattern, name);
            let mut matched = rules.sizes.iter().zip(&names).filter(is_matched).peekable();
            if matched.peek().is_none() {
                doubts.push(Problem::new(format!("{key}.sizes"), format_args!("{pattern:?} matches no size")));
            }
            own.extend(matched.map(|(size, _)| (size.cloud, size.name.clone())));
        }
        let expected = r#"matches no size: write names or patterns, such as "g5.*" or "CLOUD/g5.xlarge""#;
        require(!own.is_empty(), format!("{key}.sizes"), expected)?;
        copies += own.len();
        let too_many = format_args!("all partitions together may have at most {MAX_SIZES} sizes");
        require(copies <= MAX_SIZES, format!("{key}.sizes"), too_many)?;
        members.push(own);
    }
    rules.divide(partitions, |partition, size| members[partition].contains(&(size.cloud, size.name.clone())));
    for size in &mut rules.sizes {
        if let Some(place) = size.partition {
            size.features.extend(mark(cluster, &rules.partitions[place], place == 0, size.spot));
        }
    }
    if !tables.is_empty() && rules.fewest_nodes() > rules.limits.max_nodes {
        doubts
            .push(Problem::new("limits.max_nodes", "it comes first, and is below the partitions' min_nodes together"));
    }
    Ok(doubts)
}

fn partition(table: &PartitionTable, key: &str, rules: &Rules) -> Result<Partition, Problem> {
    let (name, is_word) = (&table.name, |letter: char| letter.is_ascii_alphanumeric());
    let is_plain = name.len() <= LONGEST_NAME
        && name.starts_with(is_word)
        && name.ends_with(is_word)
        && name.chars().all(|letter| is_word(letter) || "-_".contains(letter));
    let expected = format_args!("expected up to {LONGEST_NAME} letters, digits and inner `-` and `_`, found {name:?}");
    require(is_plain, format!("{key}.name"), expected)?;
    let limits @ Limits { min_nodes, max_nodes, .. } = Limits {
        min_nodes: table.min_nodes,
        max_nodes: table.max_nodes.unwrap_or(u32::MAX),
        max_total_price: table.max_total_price.unwrap_or(Money::UNLIMITED),
    };
    require(
        min_nodes <= max_nodes,
        format!("{key}.min_nodes"),
        format_args!("{min_nodes} is above max_nodes, {max_nodes}"),
    )?;
    let is_lone_auto = matches!(table.idle_timeout, Some(AutoOrSpan(None))) && rules.scaling.idle_timeout.is_some();
    let expected = r#"it can be "auto" only if scaling.idle_timeout is; give the other partitions the fixed time"#;
    require(!is_lone_auto, format!("{key}.idle_timeout"), expected)?;
    Ok(Partition { name: name.clone(), limits, idle_timeout: table.idle_timeout.and_then(|given| given.0) })
}

/// The further feature by which the scheduler keeps other jobs off a partition's nodes.
fn mark(cluster: &ClusterDriver, partition: &Partition, is_first: bool, is_spot: bool) -> Option<Name> {
    match cluster {
        ClusterDriver::Slurm(_) => Some(nodetide_drivers::clusters::slurm::node_set(&partition.name, is_spot)),
        ClusterDriver::Kubernetes(_) => (!is_first).then(|| format!("{}:NoSchedule", partition.feature()).into()),
        ClusterDriver::Local(_) | ClusterDriver::Exec(_) => None,
    }
}
