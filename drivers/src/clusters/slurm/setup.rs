//! What changes seldom: partitions, reservations, licences and accounting limits.

use futures_util::future::try_join5;
use nodetide_planner::{Name, Size};
use nodetide_pool::DriverResult;
use rustc_hash::{FxHashMap, FxHashSet};

use super::accounting::Accounting;
use super::hostlist;
use super::node::Node;
use super::partition::Partition;
use super::text::{Config, Record, items};
use super::tools::Tools;

/// What `scontrol` printed.
pub struct SetupListing {
    pub config: Config,
    pub partitions: String,
    /// With the placeholders.
    pub nodes: Vec<Node>,
    pub reservations: String,
    pub licenses: String,
    /// Empty unless limits are enforced.
    pub accounting: String,
}

impl SetupListing {
    pub async fn read(tools: &Tools) -> DriverResult<Self> {
        let (config, partitions, nodes, reservations, licenses) = try_join5(
            tools.show(&["config"]),
            tools.show(&["partitions"]),
            tools.show(&["nodes", "--future"]),
            tools.show(&["reservations"]),
            tools.show(&["licenses"]),
        )
        .await?;
        let config = Config(config);
        let has_limits = items(config.get("AccountingStorageEnforce")).any(|what| what == "limits");
        let accounting = if has_limits { tools.show(&["assoc_mgr", "flags=assoc,qos"]).await? } else { String::new() };
        Ok(Self { config, partitions, nodes: Node::all(&nodes)?, reservations, licenses, accounting })
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Setup {
    pub sizes: Vec<Size>,
    pub partitions: Vec<Partition>,
    pub reservations: Reservations,
    pub licenses: FxHashMap<Name, u64>,
    pub accounting: Accounting,
}

impl Setup {
    pub fn new(listing: &SetupListing, sizes: &[Size]) -> Self {
        let license = |record: Record| Some((record.get("LicenseName").into(), record.number("Total")?));
        let partitions = Record::all(&listing.partitions, "PartitionName");
        Self {
            sizes: sizes.to_vec(),
            partitions: partitions
                .map(|record| Partition::new(record, &listing.config, &listing.nodes, sizes))
                .collect(),
            reservations: Reservations::parse(&listing.reservations),
            licenses: Record::all(&listing.licenses, "LicenseName").filter_map(license).collect(),
            accounting: Accounting::parse(&listing.accounting),
        }
    }
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Reservations {
    /// The nodes that some reservation, present or future, counts on, each with the name of one.
    pub nodes: FxHashMap<Name, Name>,
    /// Those in force whose jobs may also run on other nodes.
    pub flexible: FxHashSet<Name>,
}

impl Reservations {
    pub fn parse(output: &str) -> Self {
        let mut reservations = Self::default();
        for record in Record::all(output, "ReservationName") {
            let has_flag = |wanted: &[&str]| items(record.get("Flags")).any(|flag| wanted.contains(&flag));
            // Next month's maintenance needs no node kept, and paid for, until then.
            if !has_flag(&["MAINT"]) {
                let nodes = hostlist::expand(record.get("Nodes")).unwrap_or_default();
                reservations.nodes.extend(nodes.into_iter().map(|node| (node, record.get("ReservationName").into())));
            }
            if record.get("State") == "ACTIVE" && has_flag(&["FLEX", "ANY_NODES"]) {
                reservations.flexible.insert(record.get("ReservationName").into());
            }
        }
        reservations
    }
}
