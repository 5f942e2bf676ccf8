//! What befalls the nodes and the daemon, and what operators do to both.

use nodetide_planner::Name;
use nodetide_pool::Steer;

use super::{STEPS, Storm};
use crate::lab::*;

type Happening = fn(&mut Storm);

/// Each with how likely it is.
const HAPPENINGS: [(u32, &str, Happening); 20] = [
    (40, "jobs come", Storm::submit),
    (16, "a few calls fail", Storm::fail_a_few_calls),
    (6, "calls fail for a while", Storm::fail_for_a_while),
    (5, "a listing lies", Storm::lie),
    (3, "an instance is evicted or vanishes", Storm::evict),
    (5, "a node is down, faulty or held", Storm::afflict_one),
    (1, "the network splits", Storm::afflict_all),
    (2, "a node dies, and its jobs are requeued", Storm::kill),
    (1, "an instance is stopped", Storm::stop_instance),
    (2, "something begins to waste nodes", Storm::curse),
    (4, "the waste is mended", |storm| storm.lab.lift_curses()),
    (1, "boots change pace", Storm::change_boots),
    (2, "a foreigner comes or goes", Storm::foreigner),
    (4, "an operator steers", Storm::steer),
    (4, "the config is reloaded", Storm::reload),
    (2, "the disk fills or is cleared", Storm::toggle_disk),
    (2, "the daemon is frozen", Storm::freeze),
    (2, "the daemon crashes", Storm::restart),
    (4, "the daemon will crash", Storm::light_fuse),
    (1, "the daemon is stopped", Storm::stop),
];

impl Storm {
    pub(super) fn meddle(&mut self) {
        let lots =
            HAPPENINGS.iter().flat_map(|(lots, what, happen)| std::iter::repeat_n((what, happen), *lots as usize));
        let (what, happen) = self.pick(lots).unwrap();
        self.lab.narrate(|| what.to_string());
        happen(self);
    }

    pub(super) fn recover(&mut self) {
        for (name, _) in self.afflicted.extract_if(.., |_, (_, until)| *until <= self.step) {
            self.lab.set_condition(&[name], None);
        }
        if self.lab.outside.fuse.is_blown() {
            self.restart();
        }
        if self.lab.outside.journal.is_full.get() && self.one_in(5) {
            self.toggle_disk();
        }
    }

    fn any_node(&mut self) -> Option<Name> {
        self.pick(self.lab.pool())
    }

    fn evict(&mut self) {
        if let Some(name) = self.any_node() {
            self.lab.outside.world.act(|state| state.destroy(&name));
        }
    }

    fn kill(&mut self) {
        if let Some(name) = self.any_node().filter(|name| !self.afflicted.contains_key(name)) {
            self.lab.kill(&[name]);
        }
    }

    fn stop_instance(&mut self) {
        if let Some(name) = self.any_node().filter(|name| !self.afflicted.contains_key(name)) {
            self.afflicted.insert(name.clone(), (ClusterNodeState::Down, usize::MAX));
            self.lab.stop_instance(&name);
        }
    }

    /// A faulty node stays so: resuming one that was seen empty is a race that no daemon could win.
    fn afflict(&mut self, name: Name, state: ClusterNodeState, steps: usize) {
        if !self.afflicted.contains_key(&name) && self.lab.state_of(&name) != Some(ClusterNodeState::Faulty) {
            self.lab.set_condition(std::slice::from_ref(&name), Some(state));
            let until = if state == ClusterNodeState::Faulty { usize::MAX } else { self.step + steps };
            self.afflicted.insert(name, (state, until));
        }
    }

    fn afflict_one(&mut self) {
        use ClusterNodeState::{Down, Faulty, Held};
        if let (Some(name), Some(state)) = (self.any_node(), self.pick([Down, Down, Faulty, Held])) {
            let steps = if state == Down && self.one_in(3) { STEPS } else { self.random.usize(1..20) };
            self.afflict(name, state, steps);
        }
    }

    fn afflict_all(&mut self) {
        let steps = self.random.usize(1..30);
        self.lab.pool().into_iter().for_each(|name| self.afflict(name, ClusterNodeState::Down, steps));
    }

    /// Now and then they end just about when `boot_timeout` does.
    fn change_boots(&mut self) {
        let seconds = if self.one_in(3) { self.random.u32(590..620) } else { self.random.u32(0..200) };
        self.lab.outside.world.act(|state| state.boot_time = SECOND * seconds);
    }

    /// Another owner's, or that of a copy of our config on another cluster.
    fn foreigner(&mut self) {
        if self.random.bool() {
            self.dismiss_foreigner();
        } else {
            let (name, owner) = (Name::from(format!("theirs-{}-0", self.step)), self.pick(["theirs", OWNER]).unwrap());
            self.lab.plant(&name, owner);
            self.foreigners.push(name);
        }
    }

    pub(super) fn dismiss_foreigner(&mut self) {
        if let Some(name) = self.foreigners.pop() {
            self.lab.outside.world.act(|state| state.destroy(&name));
        }
    }

    fn steer(&mut self) {
        let (node, force) = (self.any_node().unwrap_or_default(), self.one_in(3));
        let steer = match self.random.u32(0..13) {
            0..2 => Steer::Hold(node),
            2 => Steer::Release(node),
            3..5 => Steer::Drain { node, force },
            5..7 => Steer::Destroy { node, force },
            7 => Steer::Pause,
            8 => Steer::Down { force },
            9 => Steer::Retry { subject: None, keep_failed: force },
            _ => Steer::Resume,
        };
        self.has_asked_to_keep_a_node |= matches!(steer, Steer::Retry { keep_failed: true, .. });
        let outcome = self.lab.steer(steer.clone());
        self.lab.narrate(|| format!("{steer:?}: {outcome:?}"));
    }

    fn reload(&mut self) {
        let edited = self.edited_settings();
        self.lab.reload(|settings| *settings = edited).unwrap();
    }

    fn toggle_disk(&mut self) {
        self.lab.outside.journal.is_full.update(|is_full| !is_full);
    }

    fn freeze(&mut self) {
        let time = self.span() * 4;
        self.lab.freeze(time);
    }

    fn light_fuse(&mut self) {
        self.lab.outside.fuse.set(Some(self.random.u32(1..12)));
    }

    fn stop(&mut self) {
        self.lab.handle().stop();
        self.lab.block_on(self.lab.handle().ended()).unwrap();
        self.restart();
    }

    /// The journal, the config and the time of day may all be other than they were.
    pub(super) fn restart(&mut self) {
        self.lab.crash();
        if self.one_in(4) {
            self.lab.lose_journal();
        }
        if self.one_in(5) {
            self.lab.settings = self.edited_settings();
        }
        if self.one_in(4) {
            let most = self.pick([SECOND * 90, HOUR * 9, HOUR * 9000]).unwrap().as_millis() as i64;
            self.lab.clock_error = self.random.i64(-most..most);
        }
        let downtime = self.span();
        self.lab.run(downtime);
        self.lab.start();
    }
}
