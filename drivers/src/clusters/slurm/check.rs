//! The settings of a running Slurm that would stop nodetide working, each with its fix.

use nodetide_planner::Size;

use super::node::Node;
use super::setup::{Setup, SetupListing};
use super::text::{Config, Record, items};

const WRITE_CONF: &str = "put the output of `nodetide slurm-conf` into slurm.conf and restart slurmctld";
/// How many sizes a finding names.
const NAMES_SHOWN: usize = 5;

pub fn findings(listing: &SetupListing, sizes: &[Size], max_nodes: u32) -> Vec<String> {
    let setup = Setup::new(listing, sizes);
    let mut findings = settings(&listing.config, sizes);
    findings.extend(topology(&listing.config, &setup));
    findings.extend(node_count(listing, max_nodes));
    findings.extend(unknown_sizes(&listing.nodes, &setup));
    findings.extend(mixed_partitions(&setup));
    findings
}

/// `users` is the output of `scontrol show assoc_mgr flags=users`.
pub fn privileges(config: &Config, users: &str, uid: u32) -> Option<String> {
    let is_us = |user: &str| user.ends_with(&format!("({uid})"));
    let is_admin = |record: Record| is_us(record.get("UserName")) && record.get("AdminLevel") == "Administrator";
    let slurm_user = config.get("SlurmUser");
    (uid != 0 && !is_us(slurm_user) && !Record::all(users, "UserName").any(is_admin)).then(|| {
        format!("user {uid} may not change nodes: run nodetide as SlurmUser, {slurm_user}, or give it AdminLevel=Admin")
    })
}

fn settings(config: &Config, sizes: &[Size]) -> Vec<String> {
    let mut numbers = config.get("SLURM_VERSION").split('.').map(|number| number.parse().unwrap_or(0));
    let version: (u32, u32) = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
    let is_set = |key| !matches!(config.get(key), "" | "INFINITE" | "NONE");
    let rules = [
        ("SLURM_VERSION", version < (22, 5), "dynamic nodes need 22.05 or later"),
        (
            "SelectType",
            config.get("SelectType") != "select/cons_tres",
            "dynamic nodes need SelectType=select/cons_tres",
        ),
        (
            "TreeWidth",
            version < (23, 11) && config.get("TreeWidth").parse().is_ok_and(|width: u32| width < 65_533),
            "before 23.11 dynamic nodes cannot pass messages on, so set TreeWidth=65533",
        ),
        (
            "GresTypes",
            sizes.iter().any(|size| size.capacity.gpus > 0)
                && !items(config.get("GresTypes")).any(|kind| kind == "gpu"),
            "some sizes have GPUs, so add gpu to GresTypes",
        ),
        (
            "SuspendTime",
            is_set("SuspendProgram")
                && is_set("SuspendTime")
                && !is_set("SuspendExcParts")
                && !is_set("SuspendExcNodes"),
            "Slurm's power saving would take over nodetide's nodes, so name their partitions in SuspendExcParts",
        ),
    ];
    let shown = |key| Some(config.get(key)).filter(|value| !value.is_empty()).unwrap_or("not set");
    rules
        .into_iter()
        .filter(|(_, is_wrong, _)| *is_wrong)
        .map(|(key, _, fix)| format!("{key} is {}: {fix}", shown(key)))
        .collect()
}

/// New nodes are under no switch, so Slurm would refuse their jobs and could not pass messages to them.
fn topology(config: &Config, setup: &Setup) -> Vec<String> {
    let has_parameter = |wanted: &str| items(config.get("TopologyParam")).any(|own| own.eq_ignore_ascii_case(wanted));
    let mut ours = setup.partitions.iter().filter(|partition| partition.joined_by.contains(&true)).peekable();
    let is_set_apart = ours.peek().is_some() && ours.all(|partition| partition.has_own_topology);
    let own_topology = "from Slurm 25.05 on, give nodetide's partitions a flat Topology of their own";
    let placing = match config.get("TopologyPlugin") {
        _ if is_set_apart => None,
        "topology/tree" if !has_parameter("TopoOptional") => Some(format!(
            "TopologyPlugin is topology/tree, and new nodes are under no switch: \
             add TopoOptional to TopologyParam or, {own_topology}"
        )),
        "topology/block" => Some(format!(
            "TopologyPlugin is topology/block, and new nodes are in no block: remove it or, {own_topology}"
        )),
        _ => None,
    };
    let routing = (has_parameter("RouteTree") || config.get("RoutePlugin") == "route/topology").then(|| {
        "messages follow the topology, which lacks new nodes: remove RouteTree or RoutePlugin=route/topology".to_owned()
    });
    placing.into_iter().chain(routing).collect()
}

fn node_count(listing: &SetupListing, max_nodes: u32) -> Option<String> {
    let declared = listing.nodes.iter().filter(|node| !node.is_dynamic() || node.is_placeholder()).count() as u64;
    let (most, needed) = (listing.config.get("MaxNodeCount").parse().unwrap_or(0u64), declared + u64::from(max_nodes));
    (most < needed).then(|| {
        format!("MaxNodeCount is {most}, with {declared} nodes declared and max_nodes at {max_nodes}: set MaxNodeCount={needed}")
    })
}

fn unknown_sizes(nodes: &[Node], setup: &Setup) -> Vec<String> {
    let stands_for = |node: &Node, size: &Size| {
        node.is_placeholder()
            && node.capacity.holds(size.capacity)
            && size.features.iter().all(|own| node.features.contains(own))
    };
    let undeclared = setup.sizes.iter().filter(|size| !nodes.iter().any(|node| stands_for(node, size)));
    let joins = |index: usize| setup.partitions.iter().any(|partition| partition.joined_by[index]);
    let homeless = setup.sizes.iter().enumerate().filter(|&(index, _)| !joins(index)).map(|(_, size)| size);
    let findings = [
        some_of(undeclared).map(|sizes| {
            format!("no State=FUTURE node stands for {sizes}, so sbatch refuses their jobs: {WRITE_CONF}")
        }),
        some_of(homeless).map(|sizes| format!("no PartitionName takes in new nodes of {sizes}: {WRITE_CONF}")),
    ];
    findings.into_iter().flatten().collect()
}

fn mixed_partitions(setup: &Setup) -> impl Iterator<Item = String> {
    setup.partitions.iter().filter(|partition| !partition.is_spot).filter_map(|partition| {
        let members = setup.sizes.iter().zip(&partition.joined_by).filter(|(size, joins)| size.spot && **joins);
        Some(format!(
            "PartitionName={} mixes spot nodes ({}) with others, so jobs that did not opt in could land on them: \
             give it Nodes=nodetide in place of Nodes=ALL, and keep Nodes=nodetide-spot to a partition of its own",
            partition.name,
            some_of(members.map(|(size, _)| size))?
        ))
    })
}

fn some_of<'a>(mut sizes: impl Iterator<Item = &'a Size>) -> Option<String> {
    let names: Vec<_> = sizes.by_ref().take(NAMES_SHOWN).map(|size| size.name.as_str()).collect();
    match sizes.count() {
        _ if names.is_empty() => None,
        0 => Some(names.join(", ")),
        more => Some(format!("{} and {more} more", names.join(", "))),
    }
}
