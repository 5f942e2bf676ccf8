//! What counts against the caps, and what more they allow.

use rustc_hash::FxHashMap;

use crate::{Cap, CloudTerms, Money, Node, Partition, Rules, World};

/// One of the caps, by index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Limit {
    Nodes,
    Price,
    Budget,
    Cloud(usize),
    /// By the size's first copy.
    Size(usize),
    PartitionNodes(usize),
    PartitionPrice(usize),
    PartitionBudget(usize),
}

impl Limit {
    pub fn is_pool_wide(self) -> bool {
        matches!(self, Self::Nodes | Self::Price | Self::Budget)
    }

    /// Whether retiring `node` gives room under this limit.
    pub fn counts(self, node: &Node, rules: &Rules) -> bool {
        match self {
            Self::Nodes => true,
            Self::Price | Self::Budget => node.price > Money::ZERO,
            Self::Cloud(cloud) => node.cloud == cloud,
            Self::Size(size) => node.size.is_some_and(|own| rules.sizes[own].is_copy_of(&rules.sizes[size])),
            Self::PartitionNodes(partition) => node.partition == Some(partition),
            Self::PartitionPrice(partition) | Self::PartitionBudget(partition) => {
                node.partition == Some(partition) && node.price > Money::ZERO
            }
        }
    }

    /// `None` for a budget, which is no cap of the config.
    pub fn cap(self, rules: &Rules) -> Option<Cap> {
        Some(match self {
            Self::Nodes => Cap::Nodes { max: rules.limits.max_nodes },
            Self::Price => Cap::Price { max: rules.limits.max_total_price },
            Self::Budget | Self::PartitionBudget(_) => return None,
            Self::Cloud(cloud) => {
                let cloud = &rules.clouds[cloud];
                Cap::Cloud { cloud: cloud.name.clone(), max: cloud.max_nodes? }
            }
            Self::Size(size) => {
                let size = &rules.sizes[size];
                Cap::Size { size: size.name.clone(), max: size.max_nodes? }
            }
            Self::PartitionNodes(partition) => {
                let Partition { name, limits, .. } = &rules.partitions[partition];
                Cap::PartitionNodes { partition: name.clone(), max: limits.max_nodes }
            }
            Self::PartitionPrice(partition) => {
                let Partition { name, limits, .. } = &rules.partitions[partition];
                Cap::PartitionPrice { partition: name.clone(), max: limits.max_total_price }
            }
        })
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Usage<'a> {
    pub rules: &'a Rules,
    nodes: u32,
    price: Money,
    budget_price: Money,
    partition_budget_prices: &'a [Money],
    per_cloud: Vec<u32>,
    /// Only sizes that have a limit of their own, by their first copies.
    per_size: FxHashMap<usize, u32>,
    /// Nodes, and their price.
    per_partition: Vec<(u32, Money)>,
}

impl<'a> Usage<'a> {
    pub fn empty(rules: &'a Rules) -> Self {
        Self {
            rules,
            nodes: 0,
            price: Money::ZERO,
            budget_price: Money::UNLIMITED,
            partition_budget_prices: &[],
            per_cloud: vec![0; rules.clouds.len()],
            per_size: FxHashMap::default(),
            per_partition: vec![(0, Money::ZERO); rules.partitions.len()],
        }
    }

    pub fn within_budget(self, world: &World<'a>) -> Self {
        let budget_price = world.budget_price.unwrap_or(Money::UNLIMITED);
        Self { budget_price, partition_budget_prices: world.partition_budget_prices, ..self }
    }

    pub fn of(rules: &'a Rules, world: &World<'a>) -> Self {
        let mut usage = Self::empty(rules).within_budget(world);
        world
            .census()
            .for_each(|(kind, count)| usage.count(kind.site.cloud, kind.size, kind.partition, kind.price, count));
        usage
    }

    pub fn nodes(&self) -> u32 {
        self.nodes
    }

    pub fn free_slots(&self) -> u32 {
        let left = |(cloud, used): (&CloudTerms, &u32)| cloud.max_nodes.unwrap_or(u32::MAX).saturating_sub(*used);
        let of_clouds = self.rules.clouds.iter().zip(&self.per_cloud).map(left).fold(0, u32::saturating_add);
        self.rules.limits.max_nodes.saturating_sub(self.nodes).min(of_clouds)
    }

    /// The price that may be added.
    pub fn headroom(&self) -> Money {
        self.rules.limits.max_total_price.min(self.budget_price) - self.price
    }

    /// Counts it as spent.
    pub fn set_aside(&mut self, price: Money) {
        self.price += price;
    }

    pub fn buy(&mut self, size: usize, count: u32) {
        let bought = &self.rules.sizes[size];
        self.count(bought.cloud, Some(size), bought.partition, bought.price, count);
    }

    #[inline]
    fn count(&mut self, cloud: usize, size: Option<usize>, partition: Option<usize>, price: Money, count: u32) {
        self.nodes += count;
        self.price += price * count;
        self.per_cloud[cloud] += count;
        if let Some(size) = self.limited(size) {
            *self.per_size.entry(size).or_default() += count;
        }
        if let Some(used) = partition.map(|partition| &mut self.per_partition[partition]) {
            *used = (used.0 + count, used.1 + price * count);
        }
    }

    pub fn release(&mut self, node: &Node) {
        self.nodes -= 1;
        self.price -= node.price;
        self.per_cloud[node.cloud] -= 1;
        if let Some(count) = self.limited(node.size).and_then(|size| self.per_size.get_mut(&size)) {
            *count -= 1;
        }
        if let Some(used) = node.partition.map(|partition| &mut self.per_partition[partition]) {
            *used = (used.0 - 1, used.1 - node.price);
        }
    }

    /// Its key in `per_size`, if it has a limit.
    #[inline]
    fn limited(&self, size: Option<usize>) -> Option<usize> {
        size.filter(|&size| self.rules.sizes[size].max_nodes.is_some()).map(|size| self.rules.first_copy(size))
    }

    fn of_size(&self, limited: usize) -> u32 {
        self.per_size.get(&limited).copied().unwrap_or(0)
    }

    /// Under each limit, the greater of the two.
    pub fn max(mut self, other: &Self) -> Self {
        (self.nodes, self.price) = (self.nodes.max(other.nodes), self.price.max(other.price));
        self.per_cloud.iter_mut().zip(&other.per_cloud).for_each(|(own, other)| *own = (*own).max(*other));
        for (&size, &count) in &other.per_size {
            self.per_size.entry(size).and_modify(|own| *own = count.max(*own)).or_insert(count);
        }
        for (own, other) in self.per_partition.iter_mut().zip(&other.per_partition) {
            *own = (own.0.max(other.0), own.1.max(other.1));
        }
        self
    }

    /// How many more of `size` the caps allow, and the tightest of them. Of two as tight, the narrower is named.
    pub fn allows(&self, size: usize) -> (u32, Limit) {
        let (offer, limits) = (&self.rules.sizes[size], self.rules.limits);
        let within = |max: Money, used: Money| match used <= max {
            true => (max - used).buys(offer.price).try_into().unwrap_or(u32::MAX),
            false => 0,
        };
        let left = |max: Option<u32>, used: u32| max.map_or(u32::MAX, |max| max.saturating_sub(used));
        let tighter = |tightest: (u32, Limit), next: (u32, Limit)| if next.0 < tightest.0 { next } else { tightest };
        let mut tightest = match self.limited(Some(size)) {
            Some(first) => (left(offer.max_nodes, self.of_size(first)), Limit::Size(first)),
            None => (u32::MAX, Limit::Size(size)),
        };
        if let Some(partition) = offer.partition {
            let (own, (nodes, price)) = (self.rules.partitions[partition].limits, self.per_partition[partition]);
            tightest = tighter(tightest, (within(own.max_total_price, price), Limit::PartitionPrice(partition)));
            tightest = tighter(tightest, (own.max_nodes.saturating_sub(nodes), Limit::PartitionNodes(partition)));
            if let Some(&max) = self.partition_budget_prices.get(partition) {
                tightest = tighter(tightest, (within(max, price), Limit::PartitionBudget(partition)));
            }
        }
        [
            (left(self.rules.clouds[offer.cloud].max_nodes, self.per_cloud[offer.cloud]), Limit::Cloud(offer.cloud)),
            (within(limits.max_total_price, self.price), Limit::Price),
            (limits.max_nodes.saturating_sub(self.nodes), Limit::Nodes),
            (within(self.budget_price, self.price), Limit::Budget),
        ]
        .into_iter()
        .fold(tightest, tighter)
    }

    /// Buys `count` nodes from `sizes`, the earliest first, or names the limit that stops it.
    pub fn buy_any(&mut self, sizes: impl IntoIterator<Item = usize>, mut count: u32) -> Result<(), Limit> {
        let mut obstacle: Option<Limit> = None;
        for size in sizes {
            let (allowed, limit) = self.allows(size);
            self.buy(size, allowed.min(count));
            count -= allowed.min(count);
            if count == 0 {
                return Ok(());
            }
            if limit.is_pool_wide() {
                return Err(limit);
            }
            obstacle.get_or_insert(limit);
        }
        Err(obstacle.unwrap_or(Limit::Nodes))
    }

    /// A limit that is already broken and that `node` counts against.
    pub fn excess_of(&self, node: &Node) -> Option<Limit> {
        let above = |max: Option<u32>, used: u32| max.is_some_and(|max| used > max);
        let of_size =
            self.limited(node.size).filter(|&size| above(self.rules.sizes[size].max_nodes, self.of_size(size)));
        let of_partition = node.partition.and_then(|partition| self.excess_in(partition));
        if self.nodes > self.rules.limits.max_nodes {
            Some(Limit::Nodes)
        } else if self.price > self.rules.limits.max_total_price && Limit::Price.counts(node, self.rules) {
            Some(Limit::Price)
        } else if above(self.rules.clouds[node.cloud].max_nodes, self.per_cloud[node.cloud]) {
            Some(Limit::Cloud(node.cloud))
        } else {
            of_partition.filter(|limit| limit.counts(node, self.rules)).or(of_size.map(Limit::Size))
        }
    }

    fn excess_in(&self, partition: usize) -> Option<Limit> {
        let (limits, (nodes, price)) = (self.rules.partitions[partition].limits, self.per_partition[partition]);
        let of_price = (price > limits.max_total_price).then_some(Limit::PartitionPrice(partition));
        (nodes > limits.max_nodes).then_some(Limit::PartitionNodes(partition)).or(of_price)
    }

    pub fn is_over(&self) -> bool {
        let Rules { limits, clouds, sizes, .. } = self.rules;
        self.nodes > limits.max_nodes
            || self.price > limits.max_total_price
            || clouds.iter().zip(&self.per_cloud).any(|(cloud, &used)| cloud.max_nodes.is_some_and(|max| used > max))
            || (0..self.per_partition.len()).any(|partition| self.excess_in(partition).is_some())
            || self.per_size.iter().any(|(&size, &used)| sizes[size].max_nodes.is_some_and(|max| used > max))
    }
}
