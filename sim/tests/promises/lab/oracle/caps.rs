//! The caps. The pool grows only by creates, so a check after each covers every instant.

use nodetide_planner::{Money, Rules, Size, Time};
use nodetide_pool::Instance;
use nodetide_sim::NodeLife;

use super::{Call, Oracle, Promise};

/// A cloud that never answers a create, and leaves its instance out of this many listings, has kept it secret.
const LISTINGS_TO_HIDE: u32 = 3;

/// Whether the daemon can know of an instance. The caps cannot hold for one that it cannot.
#[derive(Default)]
pub(super) struct Sight {
    pub known_since: Time,
    pub was_sent: bool,
    was_shown: bool,
    times_hidden: u32,
    /// A journal that had it was lost.
    is_orphan: bool,
}

impl Sight {
    pub fn orphan(&mut self) {
        self.is_orphan = true;
    }

    pub fn restart(&mut self, is_journalled: bool) {
        if self.is_orphan && !is_journalled {
            self.known_since = Time::NEVER;
        }
    }
}

/// When a create was sent, and under which config. A cap that is lowered later cannot call it back.
#[derive(Clone, Copy)]
pub struct Ticket {
    sent: Time,
    config: usize,
}

impl Oracle {
    pub fn ticket(&self) -> Ticket {
        Ticket { sent: self.clock.now(), config: self.in_force }
    }

    pub fn can_be_known(&self, name: &str) -> bool {
        self.dossiers.get(name).is_none_or(|dossier| dossier.sight.known_since != Time::NEVER)
    }

    /// The listing has reached the daemon.
    pub fn note_instances(&mut self, cloud: usize, began: Time, listing: &[Instance]) {
        // Whose an instance is cannot be told before the cluster has said who it is.
        let now = if self.heard.contains_key(&Call::Nodes) { self.clock.now() } else { Time::NEVER };
        for node in self.pool().iter().filter(|node| node.size.cloud == cloud) {
            let shown = listing.iter().find(|instance| instance.name == node.name);
            self.dossier(&node.name).fate.note_instance(shown.map(|instance| instance.state));
            let sight = &mut self.dossier(&node.name).sight;
            if shown.is_some() {
                (sight.was_shown, sight.known_since) = (true, sight.known_since.min(now));
            } else if !sight.was_shown {
                sight.times_hidden += 1;
                if sight.times_hidden >= LISTINGS_TO_HIDE {
                    (sight.is_orphan, sight.known_since) = (true, Time::NEVER);
                }
            }
        }
        self.note_listing(Call::List(cloud), began);
    }

    /// An instance of `size` has just come into being.
    pub fn check_caps(&mut self, ticket: Ticket, size: &Size) {
        let mut pool = self.pool();
        pool.retain(|node| self.dossier(&node.name).sight.known_since <= ticket.sent);
        let broken = self.configs[ticket.config..].iter().map(|settings| broken_cap(&settings.rules, &pool, size));
        if let Some(broken) = broken.collect::<Option<Vec<_>>>() {
            self.require(Promise::CapsHold, false, || broken[0].clone());
        }
    }
}

fn broken_cap(rules: &Rules, pool: &[NodeLife], size: &Size) -> Option<String> {
    let above = |cap: Option<u32>, place: &str, is_there: &dyn Fn(&&NodeLife) -> bool| {
        let nodes = pool.iter().filter(is_there).count();
        (nodes > cap? as usize).then(|| format!("{place} has {nodes} nodes"))
    };
    let (cloud, price) = (&rules.clouds[size.cloud], pool.iter().map(|node| node.size.price).sum::<Money>());
    let of_size = rules.sizes.iter().find(|own| own.name == size.name).and_then(|own| own.max_nodes);
    above(Some(rules.limits.max_nodes), "the pool", &|_| true)
        .or_else(|| above(cloud.max_nodes, &cloud.name, &|node| node.size.cloud == size.cloud))
        .or_else(|| above(of_size, &size.name, &|node| node.size.name == size.name))
        .or_else(|| {
            let partition = rules.partitions.iter().find(|own| size.has_feature(&own.feature()))?;
            let is_in = |node: &&NodeLife| node.size.has_feature(&partition.feature());
            let price: Money = pool.iter().filter(is_in).map(|node| node.size.price).sum();
            let too_dear =
                (price > partition.limits.max_total_price).then(|| format!("{} costs {price}", partition.name));
            above(Some(partition.limits.max_nodes), &partition.name, &is_in).or(too_dear)
        })
        .or_else(|| (price > rules.limits.max_total_price).then(|| format!("the pool costs {price} an hour")))
}
