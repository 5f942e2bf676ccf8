//! The promises that can be broken in an instant, checked against the world's own truth and what it has shown to the
//! daemon, and never against what the daemon believes. Leaks and starvation take time: see `Lab::settle`.
//!
//! It collects breaches instead of panicking, since the daemon survives a panic in a driver.

mod caps;
mod destroys;
mod knowledge;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use nodetide_actors::Clock;
use nodetide_planner::{Name, Time};
use nodetide_pool::{ClusterNode, ClusterNodeState, Settings};
use nodetide_sim::{NodeLife, World};

pub use caps::Ticket;

use super::{Call, MINUTE, is_ours};

/// A listing may wait this long for the daemon to take it in.
const UPTAKE: Duration = MINUTE;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promise {
    CapsHold,
    NoJobIsKilled,
    NothingLeaks,
    NothingForeignIsTouched,
    NotKnowingIsNotEmptiness,
    NoJobStarves,
    MoneyBuysWork,
    /// A part of [`CapsHold`](Self::CapsHold).
    BudgetHolds,
}

/// What is known of one instance of ours.
#[derive(Default)]
struct Dossier {
    sight: caps::Sight,
    fate: destroys::Fate,
    /// Since when the listings have shown that a person holds it.
    shown_held: Option<Time>,
    has_operators_hold: bool,
}

pub struct Oracle {
    clock: Clock,
    world: Rc<World>,
    /// Every config that the daemon was given, and the place of the one that it has.
    configs: Vec<Settings>,
    in_force: usize,
    dossiers: BTreeMap<Name, Dossier>,
    /// When the last listing of each kind that reached this process began.
    heard: BTreeMap<Call, Time>,
    breaches: RefCell<Vec<(Promise, String)>>,
}

impl Oracle {
    pub fn new(clock: Clock, world: Rc<World>, settings: &Settings) -> Self {
        let (dossiers, heard, breaches) = Default::default();
        Self { clock, world, configs: vec![settings.clone()], in_force: 0, dossiers, heard, breaches }
    }

    pub fn first_breach(&self) -> Option<(Promise, String)> {
        self.breaches.borrow().first().cloned()
    }

    /// Its caps may be used from now on, though the old ones stand until [`adopt`](Self::adopt).
    pub fn offer(&mut self, settings: &Settings) {
        self.configs.push(settings.clone());
    }

    pub fn adopt(&mut self, settings: &Settings) {
        self.in_force = self.configs.len();
        self.offer(settings);
    }

    pub fn note_start(&mut self, is_journalled: impl Fn(&str) -> bool) {
        self.heard.clear();
        for (name, dossier) in &mut self.dossiers {
            dossier.sight.restart(is_journalled(name));
            dossier.shown_held = None;
        }
    }

    pub fn note_journal_lost(&mut self) {
        for dossier in self.dossiers.values_mut() {
            dossier.sight.orphan();
            dossier.has_operators_hold = false;
        }
    }

    pub fn note_hold(&mut self, name: &Name, is_held: bool) {
        self.dossier(name).has_operators_hold = is_held;
    }

    /// The listing has reached the daemon.
    pub fn note_nodes(&mut self, began: Time, listing: &[ClusterNode]) {
        let (pool, now) = (self.pool(), self.clock.now());
        self.watch_absences(&pool, listing);
        for node in pool {
            let is_held = listing.iter().any(|own| own.name == node.name && own.state == ClusterNodeState::Held);
            let shown_held = &mut self.dossier(&node.name).shown_held;
            *shown_held = is_held.then_some(shown_held.unwrap_or(now));
        }
        self.note_listing(Call::Nodes, began);
    }

    /// A call that changes something is about to be made.
    pub fn check_call(&mut self, call: Call, names: &[Name]) {
        for name in names {
            self.require(Promise::NothingForeignIsTouched, is_ours(name), || format!("{call:?} names {name}"));
            if is_ours(name) {
                self.check_holds(call, name);
                self.check_knowledge(call, name);
                if let Call::Destroy(_) = call {
                    self.check_destroy(name);
                }
            }
        }
    }

    fn check_holds(&mut self, call: Call, name: &Name) {
        let (now, is_gone) = (self.clock.now(), self.living(name).is_none());
        let dossier = self.dossier(name);
        let is_held = match call {
            _ if is_gone || dossier.fate.is_sealed() => false,
            Call::Open | Call::Drain | Call::Release | Call::Destroy(_) => {
                dossier.shown_held.is_some_and(|since| now > since + UPTAKE)
                    || (dossier.has_operators_hold && matches!(call, Call::Release | Call::Destroy(_)))
            }
            _ => false,
        };
        self.require(Promise::NothingForeignIsTouched, !is_held, || format!("{call:?} names {name}, which is held"));
    }

    fn settings(&self) -> &Settings {
        &self.configs[self.in_force]
    }

    fn dossier(&mut self, name: &Name) -> &mut Dossier {
        self.dossiers.entry(name.clone()).or_default()
    }

    fn pool(&self) -> Vec<NodeLife> {
        self.world.look(|state| state.living().filter(|node| is_ours(&node.name)).cloned().collect())
    }

    fn living(&self, name: &str) -> Option<NodeLife> {
        self.world.look(|state| state.living().find(|node| node.name == name).cloned())
    }

    pub fn require(&self, promise: Promise, holds: bool, breach: impl FnOnce() -> String) {
        self.breaches.borrow_mut().extend((!holds).then(|| (promise, breach())));
    }
}
