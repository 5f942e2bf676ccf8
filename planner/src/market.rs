//! Which sizes are worth considering for each shape of job, and in which zones.

use std::cell::OnceCell;

use rustc_hash::FxHashMap;
use smol_str::ToSmolStr;

use crate::{Bar, BarCause, FullZone, JobReason, Money, Name, Resources, Rules, Shape, Site, Size, Time, World};

/// Shapes remembered beyond those in the queue, so that memory stays flat.
const SPARE_SHAPES: usize = 4096;
const NEARLY_AS_CHEAP: f64 = 1.1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ShapeId(pub(crate) u32);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Fit {
    pub size: usize,
    /// Jobs of the shape that one node holds.
    pub slots: u32,
    pub price: Money,
}

/// What one node's share of a job costs an hour.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Prices {
    /// On the cheapest node of its own.
    pub alone: f64,
    /// On the size that is cheapest when it is full of such jobs. This is the job's worth.
    pub packed: f64,
    /// Not a share: the whole price of the largest size that is nearly as cheap when full.
    pub largest: f64,
}

struct Known {
    shape: Shape,
    all: OnceCell<Vec<Fit>>,
    on_sale: OnceCell<Vec<Fit>>,
    prices: OnceCell<Option<Prices>>,
}

pub(crate) struct Market {
    sizes: Vec<Size>,
    /// For each cloud.
    zones: Vec<Vec<Name>>,
    partitions: usize,
    by_price: Vec<usize>,
    /// By rising price, the sizes for which no like size offers as much for less.
    efficient: Vec<usize>,
    bars: Vec<Bar>,
    full_zones: Vec<FullZone>,
    stale_clouds: Vec<usize>,
    ids: FxHashMap<Shape, ShapeId>,
    shapes: Vec<Known>,
}

impl Market {
    pub fn new(rules: &Rules) -> Self {
        let sizes = rules.sizes.clone();
        let mut by_price: Vec<usize> = (0..sizes.len()).collect();
        // A spot size's price is the most that it can cost, so of two alike it is the cheaper.
        by_price.sort_by_key(|&size| (sizes[size].price, !sizes[size].spot));
        let mut efficient: Vec<usize> = Vec::new();
        for (index, size) in by_price.iter().map(|&index| (index, &sizes[index])) {
            let beats = |other: &Size| {
                (other.partition, other.cloud, other.spot) == (size.partition, size.cloud, size.spot)
                    && other.capacity.holds(size.capacity)
            };
            if !efficient.iter().any(|&other| beats(&sizes[other])) {
                efficient.push(index);
            }
        }
        Self {
            sizes,
            zones: rules.clouds.iter().map(|cloud| cloud.zones.clone()).collect(),
            partitions: rules.partitions.len(),
            by_price,
            efficient,
            bars: Vec::new(),
            full_zones: Vec::new(),
            stale_clouds: Vec::new(),
            ids: FxHashMap::default(),
            shapes: Vec::new(),
        }
    }

    pub fn resize(&mut self, capacity_of: impl Fn(usize) -> Resources) {
        self.sizes.iter_mut().enumerate().for_each(|(index, size)| size.capacity = capacity_of(index));
        for known in &mut self.shapes {
            (known.all, known.on_sale, known.prices) = Default::default();
        }
    }

    /// Takes in what cannot be bought just now.
    pub fn update(&mut self, world: &World<'_>) {
        if self.bars != world.bars || self.full_zones != world.full_zones || self.stale_clouds != world.stale_clouds {
            self.bars = world.bars.to_vec();
            self.full_zones = world.full_zones.to_vec();
            self.stale_clouds = world.stale_clouds.to_vec();
            self.shapes.iter_mut().for_each(|known| known.on_sale = OnceCell::new());
        }
    }

    /// Forgets every shape if far more are known than `in_use`, and returns whether it did. Old ids are then void.
    pub fn forget_shapes_beyond(&mut self, in_use: usize) -> bool {
        let is_cluttered = self.shapes.len() > 2 * in_use + SPARE_SHAPES;
        if is_cluttered {
            self.ids.clear();
            self.shapes.clear();
        }
        is_cluttered
    }

    pub fn intern(&mut self, shape: &Shape) -> ShapeId {
        if let Some(&id) = self.ids.get(shape) {
            return id;
        }
        let id = ShapeId(self.shapes.len() as u32);
        self.ids.insert(shape.clone(), id);
        let shape = Shape { need: shape.least_need(), nodes: shape.nodes.max(1), ..shape.clone() };
        self.shapes.push(Known { shape, all: OnceCell::new(), on_sale: OnceCell::new(), prices: OnceCell::new() });
        id
    }

    pub fn find(&self, shape: &Shape) -> Option<ShapeId> {
        self.ids.get(shape).copied()
    }

    pub fn shape(&self, id: ShapeId) -> &Shape {
        &self.shapes[id.0 as usize].shape
    }

    /// With the capacity that its nodes really have.
    pub fn size(&self, size: usize) -> &Size {
        &self.sizes[size]
    }

    /// By rising price, leaving out sizes that hold no more jobs than a cheaper one of the same cloud and partition.
    pub fn fits(&self, id: ShapeId) -> &[Fit] {
        let known = &self.shapes[id.0 as usize];
        let suits = |size: usize| self.zones_for(size, &known.shape).next().is_some();
        known.all.get_or_init(|| self.frontier(&known.shape, suits))
    }

    /// Like [`fits`](Self::fits), among the sizes that can be bought now, at `site` if there is one.
    pub fn on_sale(&self, id: ShapeId, site: Option<Site>) -> impl Iterator<Item = &Fit> + Clone {
        let known = &self.shapes[id.0 as usize];
        let is_on_sale = |size: usize| self.offer(size, &known.shape, None).is_some();
        let fits = match self.bars.is_empty() && self.full_zones.is_empty() && self.stale_clouds.is_empty() {
            true => self.fits(id),
            false => known.on_sale.get_or_init(|| self.frontier(&known.shape, is_on_sale)),
        };
        fits.iter().filter(move |fit| site.is_none() || self.offer(fit.size, &known.shape, site).is_some())
    }

    /// The sizes that a node for this shape might have, with room for other jobs too. They may not be on sale.
    pub fn choices(&self, id: ShapeId) -> impl Iterator<Item = usize> {
        let shape = self.shape(id);
        let roomier = self.efficient.iter().copied().filter(|&size| self.sizes[size].capacity.holds(shape.need));
        let fits = self.on_sale(id, None).map(|fit| fit.size);
        fits.clone().chain(roomier.filter(move |size| !shape.exclusive && !fits.clone().any(|fit| fit == *size)))
    }

    /// `None` if no size fits.
    pub fn prices(&self, id: ShapeId) -> Option<Prices> {
        *self.shapes[id.0 as usize].prices.get_or_init(|| {
            let each = self.fits(id).iter().map(|fit| (self.sizes[fit.size].cost(), f64::from(fit.slots)));
            let packed = each.clone().map(|(cost, slots)| cost / slots).reduce(f64::min)?;
            let alone = each.clone().map(|(cost, _)| cost).reduce(f64::min)?;
            let fair = each.filter(|(cost, slots)| cost / slots <= packed * NEARLY_AS_CHEAP);
            Some(Prices { alone, packed, largest: fair.map(|(cost, _)| cost).reduce(f64::max)? })
        })
    }

    /// By rising price.
    pub fn sizes_on_sale(&self) -> impl Iterator<Item = usize> {
        self.by_price.iter().copied().filter(|&size| self.bar(size).is_none())
    }

    pub fn bar(&self, size: usize) -> Option<BarCause> {
        match self.bars.binary_search_by_key(&size, |bar| bar.size) {
            Ok(found) => Some(self.bars[found].cause),
            Err(_) => self.stale_clouds.contains(&self.sizes[size].cloud).then_some(BarCause::CloudStale),
        }
    }

    /// Where a node of `size` would be bought for `shape`: in the first zone that suits and has not just refused it.
    /// If every zone has, the one that did so longest ago is tried again, since the size's own bar has run out.
    pub fn offer(&self, size: usize, shape: &Shape, site: Option<Site>) -> Option<Site> {
        let cloud = self.sizes[size].cloud;
        if self.bar(size).is_some() || site.is_some_and(|site| site.cloud != cloud) {
            return None;
        }
        let mut zones = self.zones_for(size, shape);
        if let Some(site @ Site { zone: Some(_), .. }) = site {
            return zones.any(|zone| zone == site.zone).then_some(site);
        }
        let full_until = |zone: Option<u16>| self.full_until(Site { cloud, zone }, Some(size));
        let zone = zones.min_by_key(|&zone| full_until(zone))?;
        let may_try = full_until(zone).is_none() || self.sites_of(cloud).all(|site| full_until(site.zone).is_some());
        may_try.then_some(Site { cloud, zone })
    }

    /// Until when a zone is taken to have no capacity for a size, or for some size.
    pub fn full_until(&self, site: Site, size: Option<usize>) -> Option<Time> {
        let is_meant = |full: &&FullZone| {
            let refused = &self.sizes[full.size];
            Some(full.zone) == site.zone
                && size.map_or(refused.cloud == site.cloud, |size| self.sizes[size].is_copy_of(refused))
        };
        self.full_zones.iter().filter(is_meant).map(|full| full.until).max()
    }

    /// One for each zone, or one without a zone.
    pub fn sites_of(&self, cloud: usize) -> impl Iterator<Item = Site> + use<> {
        let zones = self.zones[cloud].len() as u16;
        (0..zones.max(1)).map(move |zone| Site { cloud, zone: (zones > 0).then_some(zone) })
    }

    pub fn zone_name(&self, site: Site) -> Option<&str> {
        Some(self.zones[site.cloud].get(usize::from(site.zone?))?.as_str())
    }

    fn zones_for(&self, size: usize, shape: &Shape) -> impl Iterator<Item = Option<u16>> {
        let size = &self.sizes[size];
        self.sites_of(size.cloud).filter(|&site| size.suits_in(shape, self.zone_name(site))).map(|site| site.zone)
    }

    fn frontier(&self, shape: &Shape, suits: impl Fn(usize) -> bool) -> Vec<Fit> {
        let mut fits = Vec::new();
        // For each partition and cloud, since each has caps of its own.
        let mut most_so_far = vec![0; self.zones.len() * self.partitions.max(1)];
        for &index in &self.by_price {
            let size = &self.sizes[index];
            let peers = size.partition.unwrap_or(0) * self.zones.len() + size.cloud;
            // The order is by list price, so a size that is cheaper today hides behind no other.
            let most = if size.market_price.is_some() { 0 } else { most_so_far[peers] };
            let is_beaten = (shape.is_solitary() && most > 0) || !size.capacity.holds(shape.need * (most + 1));
            if is_beaten || !suits(index) {
                continue;
            }
            let slots = if shape.is_solitary() { 1 } else { size.capacity.slots(shape.need) };
            fits.push(Fit { size: index, slots, price: size.price });
            // A size with a limit of its own may run out, and a spot size may be evicted, so they hide no other.
            if size.max_nodes.is_none() && !size.spot {
                most_so_far[peers] = slots.clamp(most_so_far[peers], u32::MAX - 1);
            }
        }
        fits
    }

    /// Why [`fits`](Self::fits) is empty.
    pub fn why_none_fits(&self, id: ShapeId) -> JobReason {
        let shape = self.shape(id);
        let is_large_enough = |size: &usize| self.sizes[*size].capacity.holds(shape.need);
        let mut large_enough = (0..self.sizes.len()).filter(is_large_enough).peekable();
        if large_enough.peek().is_none() {
            return JobReason::NoSizeFits { need: shape.need };
        }
        let with_spot = Shape { spot: true, ..shape.clone() };
        match &shape.constraint {
            Some(constraint) if !large_enough.any(|size| self.zones_for(size, &with_spot).next().is_some()) => {
                JobReason::NoSizeMatches { features: constraint.to_smolstr() }
            }
            _ => JobReason::OnlySpotFits,
        }
    }
}
