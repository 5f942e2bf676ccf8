//! Which sizes are worth considering for each shape of job.

use std::cell::OnceCell;
use std::time::Duration;

use rustc_hash::FxHashMap;
use smol_str::ToSmolStr;

use crate::{Bar, BarCause, JobReason, Money, Resources, Rules, Shape, Size, Stage, Time, World};

/// How long one node's word is taken that its size offers less than the config says.
const SHORTFALL_MEMORY: Duration = Duration::from_hours(1);
/// Shapes remembered beyond those in the queue, so that memory stays flat.
const SPARE_SHAPES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct ShapeId(pub u32);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Fit {
    pub size: usize,
    pub cloud: usize,
    /// Jobs of the shape that one node holds.
    pub slots: u32,
    pub price: Money,
}

struct Known {
    shape: Shape,
    all: OnceCell<Vec<Fit>>,
    on_sale: OnceCell<Vec<Fit>>,
}

pub(crate) struct Market {
    sizes: Vec<Size>,
    by_price: Vec<usize>,
    shortfalls: FxHashMap<usize, (Resources, Time)>,
    bars: Vec<Bar>,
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
        Self {
            sizes,
            by_price,
            shortfalls: FxHashMap::default(),
            bars: Vec::new(),
            stale_clouds: Vec::new(),
            ids: FxHashMap::default(),
            shapes: Vec::new(),
        }
    }

    /// Takes in which sizes are barred, and what idle nodes say that their sizes really offer. Without the latter, a
    /// job that fits a size only on paper would have one node after another bought for it.
    pub fn update(&mut self, rules: &Rules, world: &World<'_>) {
        let mut resized = false;
        for (size, _) in self.shortfalls.extract_if(|_, (_, until)| *until <= world.now) {
            self.sizes[size].capacity = rules.sizes[size].capacity;
            resized = true;
        }
        let mut offered: FxHashMap<usize, Resources> = FxHashMap::default();
        for node in world.nodes.iter().filter(|node| node.idle_listings >= 2 && node.stage == Stage::Open) {
            if let Some(size) = node.size {
                let most = offered.entry(size).or_default();
                *most = most.max(node.free).min(rules.sizes[size].capacity);
            }
        }
        for (size, capacity) in offered {
            resized |= std::mem::replace(&mut self.sizes[size].capacity, capacity) != capacity;
            if capacity != rules.sizes[size].capacity {
                self.shortfalls.insert(size, (capacity, world.now + SHORTFALL_MEMORY));
            }
        }
        if resized || self.bars != world.bars || self.stale_clouds != world.stale_clouds {
            self.bars = world.bars.to_vec();
            self.stale_clouds = world.stale_clouds.to_vec();
            for known in &mut self.shapes {
                known.all.take();
                known.on_sale.take();
            }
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
        // A job that asks for nothing must still not fit a full node, nor fit any node without end.
        let need = Resources { millicpus: shape.need.millicpus.max(1), ..shape.need };
        let shape = Shape { need, nodes: shape.nodes.max(1), ..shape.clone() };
        self.shapes.push(Known { shape, all: OnceCell::new(), on_sale: OnceCell::new() });
        id
    }

    pub fn shape(&self, id: ShapeId) -> &Shape {
        &self.shapes[id.0 as usize].shape
    }

    /// With the capacity that its nodes really have.
    pub fn size(&self, size: usize) -> &Size {
        &self.sizes[size]
    }

    /// By rising price, leaving out sizes that hold no more jobs than a cheaper one of the same cloud.
    pub fn fits(&self, id: ShapeId) -> &[Fit] {
        let known = &self.shapes[id.0 as usize];
        known.all.get_or_init(|| self.frontier(&known.shape, self.by_price.iter().copied()))
    }

    /// Like [`fits`](Self::fits), among the sizes that can be bought now.
    pub fn on_sale(&self, id: ShapeId) -> &[Fit] {
        if self.bars.is_empty() && self.stale_clouds.is_empty() {
            return self.fits(id);
        }
        let known = &self.shapes[id.0 as usize];
        known.on_sale.get_or_init(|| self.frontier(&known.shape, self.sizes_on_sale()))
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

    fn frontier(&self, shape: &Shape, candidates: impl Iterator<Item = usize>) -> Vec<Fit> {
        let mut fits = Vec::new();
        let mut most_by_cloud: Vec<u32> = Vec::new();
        for index in candidates {
            let size = &self.sizes[index];
            if most_by_cloud.len() <= size.cloud {
                most_by_cloud.resize(size.cloud + 1, 0);
            }
            let most = &mut most_by_cloud[size.cloud];
            let is_beaten = (shape.is_solitary() && *most > 0) || !size.capacity.holds(shape.need * (*most + 1));
            if is_beaten || !size.suits(shape) {
                continue;
            }
            let slots = if shape.is_solitary() { 1 } else { size.capacity.slots(shape.need) };
            fits.push(Fit { size: index, cloud: size.cloud, slots, price: size.price });
            // A size with a limit of its own may run out, so it hides no other.
            if size.max_nodes.is_none() {
                *most = slots.min(u32::MAX - 1);
            }
        }
        fits
    }

    /// Why [`fits`](Self::fits) is empty.
    pub fn why_none_fits(&self, id: ShapeId) -> JobReason {
        let shape = self.shape(id);
        let mut large_enough = self.sizes.iter().filter(|size| size.capacity.holds(shape.need)).peekable();
        if large_enough.peek().is_none() {
            return JobReason::NoSizeFits { need: shape.need };
        }
        let with_spot = Shape { spot: true, ..shape.clone() };
        match &shape.constraint {
            Some(constraint) if !large_enough.any(|size| size.suits(&with_spot)) => {
                JobReason::NoSizeMatches { features: constraint.to_smolstr() }
            }
            _ => JobReason::OnlySpotFits,
        }
    }
}
