//! The calls that a hostile cloud and cluster get wrong.
//!
//! Anything may fail, for any time. A listing may also lie, but only a few times running; a look-up by id is the last
//! word, and never does. A new instance shows within `listing_lag`.

use nodetide_pool::InstanceState;

use super::Storm;
use super::site::ZONES;
use crate::lab::*;

impl Storm {
    fn draw_call(&mut self) -> Call {
        let cloud = self.random.usize(..self.base.clouds.len());
        let of_cloud = [
            Call::List,
            Call::List,
            Call::LookUp,
            Call::Create,
            Call::Create,
            Call::Destroy,
            Call::Sweep,
            Call::Console,
        ];
        let of_cluster = [Call::Queue, Call::Nodes, Call::Nodes, Call::Open, Call::Drain, Call::Release, Call::Forget];
        self.pick(of_cloud.map(|call| call(cloud)).into_iter().chain(of_cluster)).unwrap()
    }

    fn draw_failure(&mut self, call: Call) -> Fault {
        let delay = SECOND * self.random.u32(1..40);
        let any = [
            Fault::Fail,
            Fault::LoseReply,
            Fault::Hang,
            Fault::Panic,
            Fault::AskToWait(delay * 10),
            Fault::Slow(delay),
            Fault::SlowReply(delay),
        ];
        let own = match call {
            Call::List(_) => {
                vec![Fault::Lag(delay / 4), Fault::Show(|instance| instance.state = InstanceState::Stopped)]
            }
            Call::Create(_) => vec![
                Fault::Late(delay),
                Fault::Empty,
                Fault::Quota(self.random.usize(0..5)),
                Fault::RoomInZone(ZONES[self.random.usize(..ZONES.len())], self.random.usize(0..5)),
                Fault::FailBoot("small"),
                Fault::FailBoot("big"),
                Fault::Refuse { kind: RefusalKind::Throttled, size: None, retry_after: Some(delay) },
                Fault::Refuse {
                    kind: RefusalKind::Capacity,
                    size: self.pick(["small", "big", "spot"]),
                    retry_after: None,
                },
                Fault::refuse(RefusalKind::Throttled),
                Fault::refuse(RefusalKind::Invalid),
                Fault::refuse(RefusalKind::Auth),
            ],
            Call::Destroy(_) => vec![Fault::Empty, Fault::Late(delay * 5)],
            Call::Open | Call::Drain | Call::Release | Call::Forget => vec![Fault::Empty],
            _ => Vec::new(),
        };
        if own.is_empty() || self.random.bool() { self.pick(any) } else { self.pick(own) }.unwrap()
    }

    pub(super) fn fail_a_few_calls(&mut self) {
        let call = self.draw_call();
        let (fault, times) = (self.draw_failure(call), self.random.usize(1..6));
        self.lab.inject(call, fault, times);
    }

    pub(super) fn fail_for_a_while(&mut self) {
        let call = self.draw_call();
        let (fault, time) = (self.draw_failure(call), self.span() * 3);
        self.lab.inject_for(call, fault, time);
    }

    pub(super) fn lie(&mut self) {
        let cloud = self.random.usize(..self.base.clouds.len());
        let call = self.pick([Call::List(cloud), Call::Nodes, Call::Queue]).unwrap();
        let mut some = self.lab.pool();
        some.retain(|_| self.random.bool());
        let fault = if call == Call::Queue || self.random.bool() { Fault::Empty } else { Fault::Hide(some) };
        self.lab.inject(call, fault, self.random.usize(1..4));
    }
}
