//! What `check --connect` finds, and the comparisons that are the same in every cloud.

use std::collections::BTreeMap;
use std::fmt::Display;

use nodetide_planner::{Size, counted};

use super::catalog::CatalogEntry;
use super::fault::Fault;
use super::launch::instance_type;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    Fine(String),
    /// Nodes can be bought, but not all that the config promises.
    Warning(String),
    Problem(String),
}

impl Finding {
    /// `subject` is what was looked at, such as "image ami-1".
    pub fn of(subject: impl Display, found: Result<impl Display, impl Display>) -> Self {
        match found {
            Ok(summary) => Self::Fine(format!("{subject} {summary}")),
            Err(why) => Self::Problem(format!("{subject}: {why}")),
        }
    }

    /// One line for each reason, so that a catalog of hundreds of sizes stays readable.
    pub fn by_reason<'a>(reasons: Vec<(&'a Size, String)>, level: fn(String) -> Self) -> Vec<Self> {
        let mut names: BTreeMap<String, Vec<&'a str>> = BTreeMap::new();
        reasons.into_iter().for_each(|(size, reason)| names.entry(reason).or_default().push(&size.name));
        let line = |(reason, names): (String, Vec<&str>)| {
            level(format!("size{} {}: {reason}", if names.len() == 1 { "" } else { "s" }, names.join(", ")))
        };
        names.into_iter().map(line).collect()
    }
}

/// Holds each size against what `describe` says that its cloud sells at `place`.
pub fn check_sizes(sizes: &[Size], place: &str, describe: impl Fn(&Size) -> Option<CatalogEntry>) -> Vec<Finding> {
    let (mut problems, mut warnings) = (Vec::new(), Vec::new());
    for size in sizes {
        match describe(size) {
            None => problems.push((size, format!("{place} does not offer {}", instance_type(size)))),
            Some(entry) => match misfit(size, &entry) {
                Some(why) => problems.push((size, why)),
                None if entry.missing_zones.is_empty() => {}
                None => warnings.push((size, format!("not sold in {}", entry.missing_zones.join(" or ")))),
            },
        }
    }
    let fitting = format!("{} of {}", sizes.len() - problems.len(), counted(sizes.len(), "size"));
    let summary = Finding::Fine(format!("{fitting} can launch with their image and disk in {place}"));
    [vec![summary], Finding::by_reason(problems, Finding::Problem), Finding::by_reason(warnings, Finding::Warning)]
        .concat()
}

/// A node that is smaller than its size says would never be able to run the jobs that it was bought for.
fn misfit(size: &Size, entry: &CatalogEntry) -> Option<String> {
    let (CatalogEntry { instance_type, cpus, memory_mib, gpus, .. }, wanted) = (entry, &size.capacity);
    if let Some(image) = entry.image_architecture.filter(|&image| image != entry.architecture) {
        Some(format!("cannot run an image for {}", image.name()))
    } else if wanted.cpus() > *cpus || wanted.memory_mib > *memory_mib || wanted.gpus > *gpus {
        Some(format!("{instance_type} has only {cpus} CPUs, {memory_mib} MiB and {gpus} GPUs"))
    } else {
        entry.misfit.clone()
    }
}

#[derive(Clone)]
pub struct Quota {
    pub name: String,
    pub limit: u64,
    /// `None` where the cloud does not say.
    pub used: Option<u64>,
}

/// `needs` gives the quotas that one node of a size draws on, each with the amount. Quotas are raised on request, so
/// one that shuts out only some sizes is a warning, as is not being allowed to read them.
pub fn check_quotas<Q>(
    sizes: &[Size],
    quotas: Result<Q, Fault>,
    needs: impl Fn(&Q, &Size) -> Vec<(Quota, u64)>,
) -> Vec<Finding> {
    let quotas = match quotas {
        Ok(quotas) => quotas,
        Err(fault) => return vec![Finding::Warning(format!("the quotas were not checked: {fault}"))],
    };
    let (mut relevant, mut shut_out) = (BTreeMap::new(), Vec::new());
    for size in sizes {
        let needs = needs(&quotas, size);
        if let Some((Quota { name, limit, .. }, _)) = needs.iter().find(|(quota, amount)| *amount > quota.limit) {
            shut_out.push((size, format!("even one node is more than the quota {name}, which is {limit}")));
        }
        relevant.extend(needs.into_iter().map(|(quota, _)| (quota.name.clone(), quota)));
    }
    let level = if shut_out.len() == sizes.len() { Finding::Problem } else { Finding::Warning };
    let summary = |Quota { name, limit, used }| {
        let used = used.map(|used| format!(", of which {used} are in use")).unwrap_or_default();
        Finding::Fine(format!("the quota {name} is {limit}{used}"))
    };
    relevant.into_values().map(summary).chain(Finding::by_reason(shut_out, level)).collect()
}
