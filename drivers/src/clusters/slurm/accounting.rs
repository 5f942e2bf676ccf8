//! The limits of QOSs and associations, from `scontrol show assoc_mgr`.
//!
//! Slurm tests most of them only once it has nodes for a job, which is too late for whoever buys the nodes.

use std::iter::successors;

use nodetide_planner::Name;
use rustc_hash::FxHashMap;

use super::partition::Partition;
use super::request::Request;
use super::text::{Record, items};
use super::usage::Claim;

/// Who must stay within a limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Scope {
    /// All running jobs together.
    Group,
    Account,
    User,
    Job,
    Node,
    /// An allowance that is used up for good.
    Allowance,
}

/// Slurm's key, who it binds, and what a bare number counts. Other values list trackable resources.
const KINDS: [(&str, Scope, &str); 12] = [
    ("GrpJobs", Scope::Group, "jobs"),
    ("GrpTRES", Scope::Group, ""),
    ("MaxJobsPA", Scope::Account, "jobs"),
    ("MaxTRESPA", Scope::Account, ""),
    ("MaxJobsPU", Scope::User, "jobs"),
    ("MaxJobs", Scope::User, "jobs"),
    ("MaxTRESPU", Scope::User, ""),
    ("MaxTRESPJ", Scope::Job, ""),
    ("MaxWallPJ", Scope::Job, "minutes"),
    ("MaxTRESPN", Scope::Node, ""),
    ("GrpTRESMins", Scope::Allowance, ""),
    ("GrpWall", Scope::Allowance, "minutes"),
];

#[derive(Debug, PartialEq, Eq)]
struct Limit {
    /// Such as `QOS short`.
    owner: Name,
    key: &'static str,
    scope: Scope,
    counted: Name,
    /// Zero once an allowance is used up.
    most: u64,
}

impl Limit {
    /// Of a QOS's and an association's limit on the same thing, only the QOS's applies.
    fn is_like(&self, other: &Self) -> bool {
        (self.scope, &self.counted) == (other.scope, &other.counted)
    }
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Accounting {
    qos: FxHashMap<Name, Vec<Limit>>,
    /// With the parent's name.
    accounts: FxHashMap<Name, (Name, Vec<Limit>)>,
    /// By user id, account and partition, which may be empty.
    users: FxHashMap<(u32, Name, Name), Vec<Limit>>,
}

impl Accounting {
    pub fn parse(output: &str) -> Self {
        let mut accounting = Self::default();
        for record in Record::all(output, "QOS") {
            let (name, _) = with_brackets(record.get("QOS"));
            accounting.qos.insert(name.into(), limits(record, &format!("QOS {name}")));
        }
        for record in Record::all(output, "ClusterName") {
            let (account, partition) = (record.get("Account"), record.get("Partition"));
            let (user, uid) = with_brackets(record.get("UserName"));
            if let Ok(uid) = uid.parse() {
                let place = if partition.is_empty() { String::new() } else { format!(" and partition {partition}") };
                let limits = limits(record, &format!("user {user} in account {account}{place}"));
                accounting.users.insert((uid, account.into(), partition.into()), limits);
            } else if user.is_empty() {
                let mut limits = limits(record, &format!("account {account}"));
                // Its other limits are only defaults, which its users' records repeat.
                limits.retain(|limit| matches!(limit.scope, Scope::Group | Scope::Allowance));
                accounting
                    .accounts
                    .insert(account.into(), (with_brackets(record.get("ParentAccount")).0.into(), limits));
            }
        }
        accounting
    }

    /// What `request` would take of each limit that binds it, on `nodes` nodes of `partition`.
    pub fn claims(&self, request: &Request, partition: &Partition, nodes: u32) -> Vec<Claim> {
        let of_qos = [&partition.qos, &request.qos].map(|name| self.qos.get(name).map_or(&[][..], Vec::as_slice));
        // Which of two QOSs prevails hangs on a flag that is not shown. The laxer cannot starve a job.
        let first =
            of_qos[0].iter().filter(|own| !of_qos[1].iter().any(|other| own.is_like(other) && other.most >= own.most));
        let second =
            of_qos[1].iter().filter(|own| !of_qos[0].iter().any(|other| own.is_like(other) && other.most > own.most));
        let is_overridden = |own: &Limit| of_qos.iter().copied().flatten().any(|other| own.is_like(other));
        let of_associations = self.of_associations(request, &partition.name).filter(|own| !is_overridden(own));
        first.chain(second).chain(of_associations).filter_map(|limit| claim(limit, request, nodes)).collect()
    }

    fn of_associations(&self, request: &Request, partition: &Name) -> impl Iterator<Item = &Limit> {
        let of_user = |partition: Name| self.users.get(&(request.uid, request.account.clone(), partition));
        let own = of_user(partition.clone()).or_else(|| of_user(Name::default()));
        let accounts = successors(self.accounts.get(&request.account), |(parent, _)| self.accounts.get(parent));
        own.into_iter().chain(accounts.take(self.accounts.len()).map(|(_, limits)| limits)).flatten()
    }
}

fn claim(limit: &Limit, request: &Request, nodes: u32) -> Option<Claim> {
    let Limit { owner, key, scope, counted, most } = limit;
    let whole = match counted.as_str() {
        "jobs" => 1,
        "minutes" if *scope == Scope::Allowance => 1,
        "minutes" => request.least_limit()?.as_secs() / 60,
        // Slurm's sum is a placeholder's memory.
        "mem" if request.names_no_memory() => 0,
        trackable => request.total(trackable),
    };
    let (amount, whose) = match scope {
        Scope::Account => (whole, format!(" for account {}", request.account)),
        Scope::User if owner.starts_with("QOS") => (whole, format!(" for user {}", request.user)),
        Scope::Node => (whole / u64::from(nodes), String::new()),
        Scope::Allowance => (whole.min(1), String::new()),
        Scope::Group | Scope::User | Scope::Job => (whole, String::new()),
    };
    (amount > 0).then(|| Claim {
        limit: format!("{key} ({counted}) of {owner}{whose}").into(),
        most: *most,
        amount,
        is_pooled: matches!(scope, Scope::Group | Scope::Account | Scope::User),
        counts_nodes: counted == "node",
    })
}

/// A QOS repeats its limits per user and per account for each that has jobs, so the first mention serves for all.
fn limits(record: Record, owner: &str) -> Vec<Limit> {
    let entries = KINDS.into_iter().flat_map(|kind| items(record.get(kind.0)).map(move |item| (kind, item)));
    let limit = |((key, scope, unit), item): ((&'static str, Scope, &str), &str)| {
        let (counted, amounts) = item.split_once('=').unwrap_or((unit, item));
        let (most, used) = with_brackets(amounts);
        let most: u64 = most.parse().ok()?;
        let is_spent = scope == Scope::Allowance && used.parse::<f64>().is_ok_and(|used| used >= most as f64);
        Some(Limit { owner: owner.into(), key, scope, counted: counted.into(), most: if is_spent { 0 } else { most } })
    };
    entries.filter_map(limit).collect()
}

/// Splits `limit(used)` and `name(id)`.
fn with_brackets(text: &str) -> (&str, &str) {
    text.split_once('(').map_or((text, ""), |(before, inside)| (before, inside.trim_end_matches([')', '}'])))
}
