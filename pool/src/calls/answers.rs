//! What the answer to each call means for its nodes, its size and its cloud.

use std::time::Duration;

use nodetide_planner::Name;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Answer, Calls, Operation};
use crate::backoff::{Backoff, FIRST_RETRY};
use crate::node::{Node, NodeId, Progress, Task, Verb};
use crate::state::State;
use crate::{Batch, Created, DriverResult, Instance, Refusal, RefusalKind, naming, refusals, spot};

/// Sizes that may be refused one after another before the cloud as a whole is asked less often.
const FREE_REFUSALS: u32 = 3;
const AFTER_FAILED_NOTICES: Duration = Duration::from_mins(1);

impl Calls {
    pub fn take_answer(&mut self, state: &mut State, Answer { operation, reply, panicked }: Answer) {
        self.in_flight.entry(operation.lane()).and_modify(|calls| *calls -= 1);
        self.in_flight.retain(|_, calls| *calls > 0);
        state.counters.actor_exceptions += u64::from(panicked);
        state.counters.cloud_errors += u64::from(reply.is_err() && operation.cloud().is_some());
        let (now, longest_wait) = (state.now, state.settings.polling.max_backoff);
        match operation {
            Operation::Create { cloud, batch } => {
                self.take_created(state, cloud, &batch, reply.map(|reply| reply.created))
            }
            Operation::Destroy { names, .. } => {
                let reply = reply.map(drop);
                state.counters.destroy_node_errors += u64::from(reply.is_err());
                for id in awaiting(state, &names, Verb::Destroy) {
                    state.change(id, |node| node.on_destroy_answered(&reply));
                }
            }
            Operation::LookUp { cloud, ids, .. } => {
                self.take_look_up(state, cloud, &ids, reply.map(|reply| reply.found))
            }
            Operation::Inspect { name, .. } => {
                let console = reply.ok().and_then(|reply| reply.console);
                for id in awaiting(state, [&name], Verb::Inspect) {
                    state.change(id, |node| node.on_inspected(console.as_deref()));
                }
            }
            Operation::Open(nodes) => await_listing(state, nodes.iter().map(|node| &node.name), Verb::Open),
            Operation::Drain(names) => await_listing(state, &names, Verb::Drain),
            Operation::Release(names) => {
                let released: Option<FxHashSet<Name>> = reply.ok().map(|reply| reply.released.into_iter().collect());
                for id in awaiting(state, &names, Verb::Release) {
                    let is_released = released.as_ref().map(|released| released.contains(state.ledger[id].name()));
                    state.change(id, |node| node.on_release_answered(is_released));
                }
            }
            Operation::Forget { names, .. } => state.tombstones.take_answer(&names, reply.is_err(), now, longest_wait),
            Operation::Evict(_) => {
                self.eviction_error = reply.err().map(|error| error.message);
                self.evictions.fail(now, FIRST_RETRY, longest_wait);
            }
            Operation::EvictionNotices { cloud, .. } => match reply {
                Ok(reply) => spot::noticed_nodes(state, cloud, &reply.noticed)
                    .into_iter()
                    .for_each(|id| state.change(id, |node| node.on_eviction_notice())),
                Err(error) => {
                    self.clouds[cloud].spot.put_off_notices(now + error.retry_after.unwrap_or(AFTER_FAILED_NOTICES))
                }
            },
            Operation::SpotPrices { cloud, .. } => {
                reply
                    .into_iter()
                    .for_each(|reply| spot::set_prices(&mut state.settings.rules.sizes, cloud, reply.prices));
            }
            Operation::Greet(_) | Operation::Ping(_) | Operation::Sweep { .. } => {}
        }
    }

    fn take_created(&mut self, state: &mut State, cloud: usize, batch: &Batch, reply: DriverResult<Vec<Created>>) {
        let outcomes: FxHashMap<&Name, &Created> =
            reply.iter().flatten().map(|created| (&created.name, created)).collect();
        let (mut accepted, mut refusal) = (0, None);
        for name in &batch.names {
            let Some(id) = state.ledger.find(name) else { continue };
            match outcomes.get(name) {
                Some(Created { outcome: Ok(instance), failure, .. }) => {
                    state.change(id, |node| {
                        node.on_accepted(instance.clone(), "the cloud has accepted it");
                        failure.iter().for_each(|why| node.on_failed_to_start(why));
                    });
                    accepted += usize::from(failure.is_none());
                    refusal = failure.as_ref().or(refusal);
                }
                Some(Created { outcome: Err(refused), .. }) => {
                    take_refusal(state, id, refused);
                    refusal = Some(refused);
                }
                None => state.change(id, |node| node.on_create_unanswered(reply.as_ref().err())),
            }
        }
        state.counters.create_node_errors += u64::from(accepted < batch.names.len());
        self.pace_creates(state, cloud, accepted > 0, refusal);
        match refusal {
            None if accepted > 0 => state.refusals.accept(&(cloud, batch.size.name.clone()), state.now),
            Some(refusal) if batch.together && refusal.kind != RefusalKind::Throttled => {
                state.change_all(|node| naming::batch_id(node.name()) == batch.id, |node| node.roll_back());
            }
            _ => {}
        }
    }

    fn pace_creates(&mut self, state: &State, cloud: usize, has_accepted: bool, refusal: Option<&Refusal>) {
        let backoff = &mut self.clouds[cloud].creates;
        if has_accepted {
            backoff.failures = 0;
        }
        let Some(refusal) = refusal else { return };
        let longest = state.settings.polling.max_backoff;
        if refusal.kind == RefusalKind::Throttled {
            backoff.fail(state.now, FIRST_RETRY, longest);
            backoff.obey(state.now, refusal.retry_after);
        } else if backoff.failures >= FREE_REFUSALS {
            backoff.fail(state.now, FIRST_RETRY / (1 << FREE_REFUSALS), longest);
        } else {
            backoff.failures += 1;
        }
    }

    fn take_look_up(&mut self, state: &mut State, cloud: usize, asked: &[Name], found: DriverResult<Vec<Instance>>) {
        let backoff = &mut self.clouds[cloud].look_ups;
        let found: FxHashMap<Name, Option<Box<Refusal>>> = match found {
            Ok(found) => found.into_iter().map(|instance| (instance.id, instance.failure)).collect(),
            Err(error) => {
                backoff.fail(state.now, FIRST_RETRY, state.settings.polling.max_backoff);
                return backoff.obey(state.now, error.retry_after);
            }
        };
        *backoff = Backoff::default();
        let knows_nodes = state.knows_nodes();
        let asked: FxHashSet<Name> = asked.iter().cloned().collect();
        let was_asked = |node: &Node| node.record.instance.as_ref().is_some_and(|id| asked.contains(id));
        for id in
            state.ledger.select(|node| node.cloud == cloud && node.in_cloud.look_up_at.is_some() && was_asked(node))
        {
            let found = state.ledger[id].record.instance.as_ref().and_then(|instance| found.get(instance));
            state.change(id, |node| {
                found.into_iter().flatten().for_each(|why| node.on_failed_to_start(why));
                node.on_looked_up(found.is_some(), knows_nodes);
            });
        }
    }
}

/// Those of `names` that still wait for the answer to `verb`.
fn awaiting<'a>(state: &State, names: impl IntoIterator<Item = &'a Name>, verb: Verb) -> Vec<NodeId> {
    let awaited = Some(Task { verb, progress: Progress::InFlight });
    let ids = names.into_iter().filter_map(|name| state.ledger.find(name));
    ids.filter(|&id| state.ledger[id].task() == awaited).collect()
}

/// Whether an open or a drain failed or not, the next listing says how the node stands.
fn await_listing<'a>(state: &mut State, names: impl IntoIterator<Item = &'a Name>, verb: Verb) {
    let answered = Progress::Answered(state.now);
    awaiting(state, names, verb).into_iter().for_each(|id| state.change(id, |node| node.advance(answered)));
}

fn take_refusal(state: &mut State, id: NodeId, refusal: &Refusal) {
    if refusal.kind == RefusalKind::Throttled {
        return state.change(id, |node| node.advance(Progress::Due));
    }
    state.refusals.take(&state.ledger[id].attempt(), refusal, &state.settings, state.now);
    let cause = refusals::cause_of(refusal);
    state.change(id, |node| node.on_refused(format_args!("{cause}: {}", refusal.message)));
}
