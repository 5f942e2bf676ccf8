//! From a request to the nodes that would serve it.

use std::sync::Arc;
use std::time::Duration;

use nodetide_planner::{Constraint, Name, Resources, Shape, Size};

use super::constraint::{FeatureRequest, all};
use super::features::{
    self, ON_DEMAND_FEATURE, PARTITION_FEATURE, SPOT_FEATURE, UNMANAGED_FEATURE, prefixed, sizes_or_others,
};
use super::partition::Partition;
use super::request::{Details, Request};
use super::setup::Setup;
use super::usage::Claim;
use crate::limits;

/// All that follows from a request, so jobs with the same request share one.
#[derive(Clone, Debug)]
pub struct Needs {
    /// More than one if the constraint has counts.
    pub parts: Vec<Shape>,
    pub limit: Option<Duration>,
    pub user: Option<Name>,
    pub account: Option<Name>,
    pub tier: u16,
    pub claims: Vec<Claim>,
    /// Some size could run it.
    pub is_buyable: bool,
    /// No size could, but its partitions have other nodes, and Slurm took it for those.
    pub is_for_own_nodes: bool,
    /// Why Slurm would start no such job on a new node.
    pub held: Option<Name>,
    /// It rests on a guess that [`Details`] would settle.
    pub is_guess: bool,
    /// Details are unlikely to change it, but could.
    pub is_unchecked: bool,
}

impl Needs {
    pub fn unreadable() -> Self {
        Self {
            parts: vec![Shape::new(Resources::NONE, 1)],
            limit: None,
            user: None,
            account: None,
            tier: 0,
            claims: Vec::new(),
            is_buyable: false,
            is_for_own_nodes: false,
            held: Some("nodetide cannot read its request".into()),
            is_guess: false,
            is_unchecked: false,
        }
    }

    pub fn new(request: &Request, details: Option<Details>, setup: &Setup) -> Self {
        let partitions: Vec<_> = setup.partitions.iter().filter(|own| request.partitions.contains(&own.name)).collect();
        let Some(wanted) = FeatureRequest::parse(&request.constraint, &|name| feature(name, &setup.sizes)) else {
            return Self::unreadable();
        };
        let fitter = Fitter::new(request, details, wanted, &setup.sizes);
        if fitter.min_nodes() > limits::NODES {
            return Self::unreadable();
        }
        let fitted = partitions.iter().find_map(|&partition| fitter.fewest_nodes(partition));
        let nodes = fitted.unwrap_or_else(|| fitter.min_nodes());
        let need = fitter.need(nodes);
        let refusal = |partition: &Partition| partition.refusal(request, nodes, need.cpus());
        let usable: Vec<_> = partitions.iter().copied().filter(|&partition| refusal(partition).is_none()).collect();
        let held = if usable.is_empty() {
            Some(partitions.first().and_then(|&first| refusal(first)).unwrap_or("its partition is unknown".into()))
        } else if request.reservation.is_empty() || setup.reservations.flexible.contains(&request.reservation) {
            None
        } else {
            Some(format!("it runs only on the nodes of reservation {}", request.reservation).into())
        };
        Self {
            parts: fitter.parts(nodes, if usable.is_empty() { &partitions } else { &usable }),
            limit: request.limit,
            user: Some(request.user.clone()),
            account: Some(request.account.clone()).filter(|account| !account.is_empty()),
            tier: usable.iter().map(|partition| partition.tier).max().unwrap_or(0),
            claims: claims(request, setup, &usable, nodes),
            is_buyable: fitted.is_some(),
            is_for_own_nodes: fitted.is_none() && partitions.iter().any(|partition| partition.has_others),
            held,
            is_guess: details.is_none() && fitter.is_guess(nodes),
            is_unchecked: details.is_none()
                && request.may_hide_gpus()
                && setup.sizes.iter().any(|size| size.capacity.gpus > 0),
        }
    }
}

/// Sizes know nothing of the two features that mark our nodes in Slurm.
fn feature(name: &str, sizes: &[Size]) -> Constraint {
    match name {
        ON_DEMAND_FEATURE | SPOT_FEATURE => {
            sizes_or_others(sizes, |index| features::pool_feature(&sizes[index]) == name, vec![name.into()])
        }
        _ => Constraint::Has(name.into()),
    }
}

/// A limit stops a job only if it binds it in every partition that it could use.
fn claims(request: &Request, setup: &Setup, partitions: &[&Partition], nodes: u32) -> Vec<Claim> {
    let in_each = partitions.iter().map(|partition| setup.accounting.claims(request, partition, nodes));
    let common = in_each.reduce(|common, own| common.into_iter().filter(|claim| own.contains(claim)).collect());
    let licenses = request.licenses.iter().filter(|(_, count)| *count > 0).filter_map(|(name, count)| {
        Some(Claim::pooled(format!("the count of licence {name}"), *setup.licenses.get(name)?, *count))
    });
    common.into_iter().flatten().chain(licenses).collect()
}

/// Settles what a request leaves open: how many nodes, and which of matching features.
struct Fitter<'a> {
    request: &'a Request,
    details: Option<Details>,
    wanted: FeatureRequest,
    sizes: &'a [Size],
}

impl<'a> Fitter<'a> {
    fn new(request: &'a Request, details: Option<Details>, mut wanted: FeatureRequest, sizes: &'a [Size]) -> Self {
        wanted.each = all(wanted.each.into_iter().chain(request.gres_features().iter().cloned().map(Constraint::Has)));
        Self { request, details, wanted, sizes }
    }

    fn memory_is_per_cpu(&self) -> bool {
        let told = self.details.map(|details| details.memory_is_per_cpu);
        told.or(self.request.memory_is_per_cpu()).unwrap_or(false)
    }

    fn need(&self, nodes: u32) -> Resources {
        self.request.need(nodes, self.memory_is_per_cpu())
    }

    /// An exclusive job gets all of a node's CPUs, and Slurm wants its memory per CPU for each of them.
    fn has_memory_for_all_cpus(&self, size: &Size) -> bool {
        !self.memory_is_per_cpu() || self.request.fits_alone_if_per_cpu(size.capacity)
    }

    fn counted_nodes(&self) -> u32 {
        self.wanted.counted.iter().map(|&(_, count)| count).fold(0, u32::saturating_add)
    }

    fn min_nodes(&self) -> u32 {
        self.request.min_nodes().max(self.counted_nodes())
    }

    fn is_guess(&self, nodes: u32) -> bool {
        let request = self.request;
        let memory_matters = request.need(nodes, true) != request.need(nodes, false)
            || self.sizes.iter().any(|size| !request.fits_alone_if_per_cpu(size.capacity));
        nodes > request.max_nodes.max(self.min_nodes()) || (memory_matters && request.memory_is_per_cpu().is_none())
    }

    /// The sizes in `partition` that could be each of `nodes` nodes.
    fn fitting(&self, partition: &Partition, nodes: u32) -> impl Iterator<Item = &'a Size> {
        let need = self.need(nodes);
        let members = self.sizes.iter().zip(&partition.joined_by).filter(|(_, joins)| **joins).map(|(size, _)| size);
        members.filter(move |size| {
            size.capacity.holds(need)
                && self.has_memory_for_all_cpus(size)
                && (partition.is_spot || !size.spot)
                && self.wanted.each.iter().all(|each| meets(size, each))
        })
    }

    fn fewest_nodes(&self, partition: &Partition) -> Option<u32> {
        let request = self.request;
        let has_node_count = self.details.map_or(request.total("node") > 1, |details| details.has_node_count);
        let least = self.min_nodes().max(partition.min_nodes);
        let most = if has_node_count { request.max_nodes } else { request.widest() }.max(least);
        let is_enough =
            |nodes| partition.allows_cpus(self.need(nodes).cpus()) && self.fitting(partition, nodes).next().is_some();
        // A node's share only shrinks as nodes are added, so the fewest can be found by halving.
        let (mut too_few, mut enough) = (least - 1, Some(most.min(limits::NODES)).filter(|&most| is_enough(most))?);
        while too_few + 1 < enough {
            let middle = too_few.midpoint(enough);
            if is_enough(middle) { enough = middle } else { too_few = middle }
        }
        (enough >= least && partition.refusal(request, enough, 0).is_none()).then_some(enough)
    }

    fn parts(&self, nodes: u32, partitions: &[&Partition]) -> Vec<Shape> {
        // A job runs within one partition, so its nodes must not be bought in several of the config's.
        let could_be_split = nodes > 1 && self.sizes.first().is_some_and(|size| size.partition.is_some());
        let price = |partition| self.fitting(partition, nodes).map(|size| size.price).min();
        let priced = partitions.iter().filter(|_| could_be_split).filter_map(|own| Some((price(own)?, own)));
        let partitions =
            priced.min_by_key(|(price, _)| *price).map_or(partitions, |(_, own)| std::slice::from_ref(own));
        let spot = partitions.iter().any(|partition| partition.is_spot);
        let takes_all_memory = self.request.names_no_memory() && partitions.iter().any(|own| own.counts_memory);
        let common =
            [self.wanted.each.clone(), self.alike(nodes, partitions), self.place(partitions, spot), self.memory_rule()];
        let part = |own: Option<&Constraint>, count| Shape {
            constraint: all(own.into_iter().chain(common.iter().flatten()).cloned()).map(Arc::new),
            spot,
            exclusive: self.request.exclusive || takes_all_memory,
            ..Shape::new(self.need(nodes), count)
        };
        let counted = self.wanted.counted.iter().map(|(own, count)| part(Some(own), *count));
        let rest = nodes - self.counted_nodes();
        counted.chain((rest > 0).then(|| part(None, rest))).collect()
    }

    /// The planner cannot be asked for nodes that are alike, so the choice of the cheapest size stands for all.
    fn alike(&self, nodes: u32, partitions: &[&Partition]) -> Option<Constraint> {
        let sizes = partitions.iter().flat_map(|partition| self.fitting(partition, nodes));
        let cheapest = sizes.filter(|_| nodes > 1).min_by_key(|size| size.price)?;
        self.wanted.alike.iter().find(|choice| meets(cheapest, choice)).cloned()
    }

    fn memory_rule(&self) -> Option<Constraint> {
        let has_enough = |index: usize| self.has_memory_for_all_cpus(&self.sizes[index]);
        let is_needed = !(0..self.sizes.len()).all(has_enough);
        is_needed.then(|| sizes_or_others(self.sizes, has_enough, vec![UNMANAGED_FEATURE.into()]))
    }

    /// Keeps the job within its partitions. None is needed if they hold everything that it could otherwise use.
    fn place(&self, partitions: &[&Partition], spot: bool) -> Option<Constraint> {
        let joins = |index: usize| partitions.iter().any(|partition| partition.joined_by[index]);
        let has_all_sizes = self.sizes.iter().enumerate().all(|(index, size)| joins(index) || (size.spot && !spot));
        if has_all_sizes && partitions.iter().any(|partition| partition.has_all_others) {
            return None;
        }
        let others = partitions.iter().map(|partition| prefixed(PARTITION_FEATURE, &partition.name)).collect();
        Some(sizes_or_others(self.sizes, |index| has_all_sizes || joins(index), others))
    }
}

fn meets(size: &Size, constraint: &Constraint) -> bool {
    constraint.is_met(&|feature| size.has_feature(feature))
}
