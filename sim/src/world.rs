//! The simulated state, tied to the clock and shared between its drivers.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use nodetide_actors::Clock;
use nodetide_planner::{Size, Time};
use nodetide_pool::{Cloud, Cluster};
use tokio::sync::{Notify, watch};

use super::drivers::{SimCloud, SimCluster};
use super::state::State;

pub struct World {
    clock: Clock,
    state: RefCell<State>,
    acted: Notify,
    pub(super) cloud_changes: Listeners,
    pub(super) cluster_changes: Listeners,
}

/// A channel for each, since one channel wakes its receivers in a random order.
#[derive(Default)]
pub(super) struct Listeners(RefCell<Vec<watch::Sender<()>>>);

impl Listeners {
    pub fn subscribe(&self) -> watch::Receiver<()> {
        let (sender, receiver) = watch::channel(());
        self.0.borrow_mut().push(sender);
        receiver
    }

    fn tell(&self) {
        self.0.borrow_mut().retain(|listener| listener.send(()).is_ok());
    }
}

impl World {
    /// `sizes` only breaks ties in price: a create may ask for any size.
    pub fn new(clock: Clock, boot_time: Duration, sizes: &[Size]) -> Rc<Self> {
        Rc::new(Self {
            clock,
            state: RefCell::new(State::new(clock.now(), boot_time, sizes)),
            acted: Notify::new(),
            cloud_changes: Listeners::default(),
            cluster_changes: Listeners::default(),
        })
    }

    pub fn cloud(self: &Rc<Self>, index: usize) -> Rc<dyn Cloud> {
        Rc::new(SimCloud { world: self.clone(), index })
    }

    pub fn cluster(self: &Rc<Self>) -> Rc<dyn Cluster> {
        Rc::new(SimCluster { world: self.clone() })
    }

    /// Reads the state as it is now.
    pub fn look<T>(&self, look: impl FnOnce(&mut State) -> T) -> T {
        let state = &mut *self.state.borrow_mut();
        state.advance_to(self.clock.now());
        if std::mem::take(&mut state.cloud_changed) {
            self.cloud_changes.tell();
        }
        if std::mem::take(&mut state.cluster_changed) {
            self.cluster_changes.tell();
        }
        look(state)
    }

    /// Changes the state, and lets the scheduler respond.
    pub fn act<T>(&self, act: impl FnOnce(&mut State) -> T) -> T {
        let outcome = self.look(act);
        self.look(|_| self.acted.notify_one());
        outcome
    }

    /// Returns when something may have changed, or at `deadline`. Pollers hear of events only while this is awaited.
    pub async fn step(&self, deadline: Time) {
        let next = self.look(|state| state.next_event()).min(deadline);
        tokio::select! {
            biased;
            () = self.acted.notified() => {}
            () = self.clock.sleep_until(next) => self.look(|_| ()),
        }
    }
}
