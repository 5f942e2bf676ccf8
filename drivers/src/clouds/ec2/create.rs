//! A batch as launches that can be repeated.
//!
//! A name's index alone decides its launch, and so its client token. However few of a launch's names are sent again,
//! EC2 therefore answers with the first launch or says that it differs, and never makes a second.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use nodetide_planner::Name;
use nodetide_pool::{BATCH_TAG, Batch, InstanceState, OWNER_TAG, RefusalKind};
use rustc_hash::FxHashMap;
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use super::indexes::WIDEST_SPAN;
use super::model::{Described, Reservation};
use super::query::{Query, RUN, RUN_INSTANCES};
use super::{Ec2, boot};
use crate::clouds::api::{Fault, Step, follow};

/// AWS launches small requests sooner, and five of these use up both of its bursts at once.
const USUAL_LAUNCH: usize = 200;
/// A launch that fails for a volume's quota or key does so at once. Later deaths count as failures to boot.
const WATCH_NEW_INSTANCES: Duration = Duration::from_secs(4);

type Outcomes = Vec<(Name, Result<Name, Fault>)>;
/// By index.
type Names = BTreeMap<usize, Name>;

fn all_fail<'a>(names: impl IntoIterator<Item = &'a Name>, fault: &Fault) -> Outcomes {
    names.into_iter().map(|name| (name.clone(), Err(fault.clone()))).collect()
}

impl Ec2 {
    pub(super) async fn create_all(&self, batch: &Batch) -> Outcomes {
        let span = match (boot::can_share(&self.launch), batch.together) {
            (false, _) => 1,
            (true, false) => USUAL_LAUNCH,
            (true, true) => WIDEST_SPAN,
        };
        let mut launches: BTreeMap<usize, Names> = BTreeMap::new();
        for name in &batch.names {
            let Some(index) = name.rsplit('-').next().and_then(|index| index.parse::<usize>().ok()) else {
                let fault = Fault::refused(RefusalKind::Invalid, format_args!("`{name}` ends in no index"));
                return all_fail(&batch.names, &fault);
            };
            launches.entry(index / span).or_default().insert(index, name.clone());
        }
        // No launch is sent yet, so whatever went wrong, the same names can be tried again.
        if let Err(fault) = self.image().await {
            return all_fail(&batch.names, &Fault { refusal: fault.refusal.or(Some(RefusalKind::Throttled)), ..fault });
        }
        let launches = launches.iter().map(|(number, names)| self.create_once(batch, number * span, names));
        let mut outcomes: Outcomes = join_all(launches).await.into_iter().flatten().collect();
        self.watch(&mut outcomes).await;
        outcomes
    }

    async fn create_once(&self, batch: &Batch, first_index: usize, names: &Names) -> Outcomes {
        let hash = Sha256::digest(format!("{}-{}-{first_index}", batch.owner, batch.id));
        let token: String = hash[..16].iter().map(|byte| format!("{byte:02x}")).collect();
        // AWS does not say how long it remembers a token.
        let is_repeat = !self.unanswered.borrow_mut().insert(token.clone());
        let earlier = if is_repeat { self.made_earlier(batch, names).await } else { None };
        let outcomes = match earlier {
            Some(outcomes) => outcomes,
            None => match self.launch_what_there_is(batch, names, &token).await {
                Ok(outcomes) => outcomes,
                Err(fault) if fault.code.starts_with("Idempotent") => {
                    self.made_earlier(batch, names).await.unwrap_or_else(|| all_fail(names.values(), &fault))
                }
                Err(fault) => all_fail(names.values(), &fault),
            },
        };
        let is_settled = |outcome: &Result<Name, Fault>| match outcome {
            Ok(_) => true,
            Err(fault) => fault.refusal.is_some() && !is_repeat,
        };
        if outcomes.iter().all(|(_, outcome)| is_settled(outcome)) {
            self.unanswered.borrow_mut().remove(&token);
        }
        outcomes
    }

    /// `None` if none of the names shows. Those that are missing beside others may only be late, so they are unknown.
    async fn made_earlier(&self, batch: &Batch, names: &Names) -> Option<Outcomes> {
        let query = Query::new("DescribeInstances").tagged(OWNER_TAG, &batch.owner).tagged(BATCH_TAG, &batch.id);
        let found = self.describe_instances(query).await.ok()?;
        let ids: FxHashMap<Name, Name> =
            found.into_iter().filter_map(|it| Some((it.name()?, it.instance_id))).collect();
        let outcome = |name| ids.get(name).cloned().ok_or_else(|| Fault::unknown("an earlier launch does not list it"));
        let outcomes: Outcomes = names.values().map(|name| (name.clone(), outcome(name))).collect();
        outcomes.iter().any(|(_, outcome)| outcome.is_ok()).then_some(outcomes)
    }

    /// Asks for all first, because only a refusal says whether it is capacity or quota that is short.
    async fn launch_what_there_is(&self, batch: &Batch, names: &Names, token: &str) -> Result<Outcomes, Fault> {
        let indexes: Vec<usize> = names.keys().copied().collect();
        let order = self.order(self.image().await?, batch, &indexes)?.with("ClientToken", token);
        let can_be_split = !batch.together && names.len() > 1;
        let (made, shortage) = match self.run(&order, names.len(), names.len()).await {
            Err(fault) if can_be_split && matches!(fault.refusal, Some(RefusalKind::Capacity | RefusalKind::Quota)) => {
                (self.run(&order, 1, names.len()).await?, fault)
            }
            all => (all?, Fault::unknown("RunInstances: the reply lacks an instance")),
        };
        let ids: FxHashMap<usize, Name> = made.into_iter().map(|it| (it.ami_launch_index, it.instance_id)).collect();
        let outcome = |place| ids.get(&place).cloned().ok_or_else(|| shortage.clone());
        Ok(names.values().enumerate().map(|(place, name)| (name.clone(), outcome(place))).collect())
    }

    async fn run(&self, order: &Query, least: usize, most: usize) -> Result<Vec<Described>, Fault> {
        self.api.pace(RUN_INSTANCES, most as u32).await?;
        let reply = self.call::<Reservation>(RUN, &order.clone().with("MinCount", least).with("MaxCount", most)).await;
        let made = reply.as_ref().map_or(0, |reservation| reservation.instances_set.item.len());
        self.api.give_back(RUN_INSTANCES, most.saturating_sub(made) as u32);
        Ok(reply?.instances_set.item)
    }

    /// Turns the instances that die before they run into refusals. If it cannot look, they stay accepted.
    async fn watch(&self, outcomes: &mut Outcomes) {
        let ids: Vec<Name> = outcomes.iter().filter_map(|(_, outcome)| outcome.clone().ok()).collect();
        let deaths = std::cell::RefCell::new(FxHashMap::default());
        let look = || async {
            let found = self.by_id(&ids).await?;
            deaths
                .replace(found.iter().filter_map(|it| Some((it.instance_id.clone(), it.cause_of_death()?))).collect());
            let is_open = |it: &Described| matches!(it.state(), Some(InstanceState::Pending | InstanceState::Deleting));
            Ok(if found.len() < ids.len() || found.iter().any(is_open) { Step::Going(None) } else { Step::Done(()) })
        };
        follow(Instant::now() + WATCH_NEW_INSTANCES.min(self.launch.common.timeout / 4), look).await.ok();
        let mut deaths = deaths.into_inner();
        for (_, outcome) in outcomes {
            if let Some(death) = outcome.as_ref().ok().and_then(|id| deaths.remove(id)) {
                *outcome = Err(death);
            }
        }
    }
}
