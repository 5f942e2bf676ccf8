//! What a pass has decided to buy, and what the caps still allow.

use std::borrow::Cow;

use super::triage::Triage;
use crate::market::Market;
use crate::model::Holdings;
use crate::room::Room;
use crate::usage::Usage;
use crate::{Create, NodeReason, Site};

pub(super) struct Cart<'a> {
    market: &'a Market,
    pub creates: Vec<Create>,
    pub spot: Holdings,
    pub usage: Usage<'a>,
    /// The same once the teardowns have ended and the jobs that wait for them have their nodes.
    pub projected: Usage<'a>,
    /// Some job waits for teardowns, so what it will need is not to be spent.
    has_set_aside: bool,
}

impl<'a> Cart<'a> {
    pub fn new(market: &'a Market, triage: &Triage<'a>) -> Self {
        let (usage, projected) = (triage.usage.clone(), triage.after_teardowns.clone());
        Self { market, creates: Vec::new(), spot: Holdings::default(), usage, projected, has_set_aside: false }
    }

    /// What a purchase must fit within.
    pub fn spendable(&self) -> Cow<'_, Usage<'a>> {
        match self.has_set_aside {
            true => Cow::Owned(self.usage.clone().max(&self.projected)),
            false => Cow::Borrowed(&self.usage),
        }
    }

    pub fn set_aside(&mut self, projected: Usage<'a>) {
        (self.projected, self.has_set_aside) = (projected, true);
    }

    pub fn add(&mut self, size: usize, site: Site, reason: NodeReason) -> Room<'a> {
        self.usage.buy(size, 1);
        self.projected.buy(size, 1);
        self.spot.add(self.usage.rules, size, site.zone, 1);
        self.creates.push(Create { size, zone: site.zone, reason });
        Room::for_new(self.market, size, site, self.creates.len() - 1)
    }
}
