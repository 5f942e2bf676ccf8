//! The free room on one node.

use crate::market::Market;
use crate::{Constraint, Host, Name, Resources, Shape, Site, Size, ZONE_FEATURE};

/// How soon a room can take a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Readiness {
    Open,
    Drained,
    Booting,
    New,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Room<'a> {
    pub host: Host,
    pub readiness: Readiness,
    /// `None` if it is not ours.
    pub site: Option<Site>,
    pub size: Option<&'a Size>,
    pub zone: Option<&'a str>,
    /// Beyond those of its size and zone.
    pub features: &'a [Name],
    pub free: Resources,
    pub is_empty: bool,
    pub has_job_apart: bool,
}

impl<'a> Room<'a> {
    /// On a node of which nothing more is known.
    pub fn new(host: Host, readiness: Readiness, free: Resources, jobs: u32) -> Self {
        let (is_empty, has_job_apart) = (jobs == 0, false);
        Self { host, readiness, site: None, size: None, zone: None, features: &[], free, is_empty, has_job_apart }
    }

    /// On the node that a plan's create number `create` buys.
    pub fn for_new(market: &'a Market, size: usize, site: Site, create: usize) -> Self {
        let size = market.size(size);
        let room = Self::new(Host::New(create as u32), Readiness::New, size.capacity, 0);
        Self { site: Some(site), size: Some(size), zone: market.zone_name(site), ..room }
    }

    #[inline]
    pub fn accepts(&self, shape: &Shape) -> bool {
        self.free.holds(shape.need)
            && (self.is_empty || !shape.exclusive)
            && !(self.has_job_apart && shape.apart)
            && (shape.spot || self.size.is_none_or(|size| !size.spot))
            && shape.constraint.as_ref().is_none_or(|constraint| self.meets(constraint))
    }

    #[inline(never)]
    fn meets(&self, constraint: &Constraint) -> bool {
        constraint.is_met(&|wanted: &str| {
            self.size.is_some_and(|size| size.has_feature(wanted))
                || self.zone.is_some_and(|zone| wanted.strip_prefix(ZONE_FEATURE) == Some(zone))
                || self.features.iter().any(|own| own == wanted)
        })
    }

    /// For a shape that it accepts.
    pub fn slots(&self, shape: &Shape) -> u32 {
        if shape.is_solitary() { 1 } else { self.free.slots(shape.need) }
    }

    pub fn take(&mut self, shape: &Shape, copies: u32) {
        self.free = if shape.exclusive { Resources::NONE } else { self.free - shape.need * copies };
        self.is_empty = false;
        self.has_job_apart |= shape.apart;
    }
}
