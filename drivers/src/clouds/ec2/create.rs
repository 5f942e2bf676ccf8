//! A batch as launches that can be repeated.
//!
//! A name's index alone decides its launch, and so its client token. However few of a launch's names are sent again,
//! EC2 therefore answers with the first launch or says that it differs, and never makes a second. A token
//! stays bound to its parameters even if the launch is refused, so no other request is ever sent under it.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use nodetide_planner::Name;
use nodetide_pool::{BATCH_TAG, Batch, Created, DriverResult, InstanceState, OWNER_TAG, RefusalKind};
use rustc_hash::FxHashMap;
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use super::driver::Ec2;
use super::indexes::WIDEST_SPAN;
use super::model::{Described, Reservation};
use super::query::{Query, RUN, RUN_INSTANCES};
use super::run_instances::RunInstances;
use crate::clouds::api::{Fault, SharedScript, Step, follow, outcomes};

/// AWS launches small requests sooner, and five of these use up both of its bursts at once.
const USUAL_LAUNCH: usize = 200;
/// A launch that fails for a volume's quota or key does so at once. Later listings report the rest.
const WATCH_NEW_INSTANCES: Duration = Duration::from_secs(4);

type Outcomes = Vec<(Name, Result<Name, Fault>)>;
/// By index.
type Names = BTreeMap<usize, Name>;

fn all_fail<'a>(names: impl IntoIterator<Item = &'a Name>, fault: &Fault) -> Outcomes {
    names.into_iter().map(|name| (name.clone(), Err(fault.clone()))).collect()
}

impl Ec2 {
    pub(super) async fn create_all(&self, batch: &Batch) -> DriverResult<Vec<Created>> {
        let request = match RunInstances::prepare(self, batch).await {
            Ok(request) => request,
            // No launch is sent yet, so whatever went wrong, the same names can be tried again.
            Err(fault) => {
                let refusal = fault.refusal.or(Some(RefusalKind::Throttled));
                return outcomes(all_fail(&batch.names, &Fault { refusal, ..fault }));
            }
        };
        let span = match (SharedScript::is_possible(request.spec.template), batch.together) {
            (false, _) => 1,
            (true, false) => USUAL_LAUNCH,
            (true, true) => WIDEST_SPAN,
        };
        let mut launches: BTreeMap<usize, Names> = BTreeMap::new();
        for name in &batch.names {
            let Some(index) = name.rsplit('-').next().and_then(|index| index.parse::<usize>().ok()) else {
                return outcomes(all_fail(&batch.names, &Fault::invalid(format_args!("`{name}` ends in no index"))));
            };
            launches.entry(index / span).or_default().insert(index, name.clone());
        }
        let launches = launches.iter().map(|(number, names)| self.create_once(&request, batch, number * span, names));
        let mut created = outcomes(join_all(launches).await.into_iter().flatten())?;
        self.watch(&mut created).await;
        Ok(created)
    }

    async fn create_once(
        &self,
        request: &RunInstances<'_>,
        batch: &Batch,
        first_index: usize,
        names: &Names,
    ) -> Outcomes {
        let hash = Sha256::digest(format!("{}-{}-{first_index}", batch.owner, batch.id));
        let token: String = hash[..16].iter().map(|byte| format!("{byte:02x}")).collect();
        // AWS does not say how long it remembers a token.
        let is_repeat = !self.unanswered.borrow_mut().insert(token.clone());
        let earlier = if is_repeat { self.made_earlier(batch, names).await } else { None };
        let outcomes = match earlier {
            Some(outcomes) => outcomes,
            None => match self.launch_once(request, batch.together, names, &token).await {
                Ok(outcomes) => outcomes,
                Err(fault) if fault.code.starts_with("Idempotent") => {
                    self.made_earlier(batch, names).await.unwrap_or_else(|| all_fail(names.values(), &fault))
                }
                Err(fault) => all_fail(names.values(), &fault.of_create()),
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

    /// EC2 does not say why it made fewer than were asked for. If a quota is short, the next launch will tell.
    async fn launch_once(
        &self,
        request: &RunInstances<'_>,
        together: bool,
        names: &Names,
        token: &str,
    ) -> Result<Outcomes, Fault> {
        let (indexes, most) = (Vec::from_iter(names.keys().copied()), names.len());
        let query = request.query(&indexes)?.with("ClientToken", token);
        let query = query.with("MinCount", if together { most } else { 1 }).with("MaxCount", most);
        self.api.pace(RUN_INSTANCES, most as u32).await?;
        let reply = self.call::<Reservation>(RUN, &query).await.map(|reservation| reservation.instances_set.item);
        let made = reply.as_ref().map_or(0, Vec::len);
        self.api.give_back(RUN_INSTANCES, most.saturating_sub(made) as u32);
        let ids: FxHashMap<usize, Name> = reply?.into_iter().map(|it| (it.ami_launch_index, it.instance_id)).collect();
        let shortage = if together || made == 0 || made >= most {
            Fault::unknown("RunInstances: the reply lacks an instance")
        } else {
            Fault::refused(RefusalKind::Capacity, format_args!("RunInstances: EC2 launched only {made} of {most}"))
        };
        let outcome = |place| ids.get(&place).cloned().ok_or_else(|| shortage.clone());
        Ok(names.values().enumerate().map(|(place, name)| (name.clone(), outcome(place))).collect())
    }

    /// Notes the instances that fail before they run. If it cannot look, they stay accepted.
    async fn watch(&self, created: &mut [Created]) {
        let ids: Vec<Name> = created.iter().filter_map(|it| it.outcome.clone().ok()).collect();
        let latest = std::cell::RefCell::new(Vec::new());
        let look = || async {
            let found = self.by_id(&ids).await?;
            let is_open = |it: &Described| matches!(it.state(), Some(InstanceState::Pending | InstanceState::Deleting));
            let is_settled = found.len() >= ids.len() && !found.iter().any(is_open);
            latest.replace(found);
            Ok(if is_settled { Step::Done(()) } else { Step::Going(None) })
        };
        follow(Instant::now() + WATCH_NEW_INSTANCES.min(self.launch.common.timeout / 4), look).await.ok();
        let failure = |it: Described| Some((it.instance_id.clone(), (it.launch_failure()?.to_refusal()?, it.state())));
        let mut failures: FxHashMap<_, _> = latest.into_inner().into_iter().filter_map(failure).collect();
        for it in created {
            match it.outcome.as_ref().ok().and_then(|id| failures.remove(id)) {
                Some((refusal, None)) => it.outcome = Err(refusal),
                Some((refusal, Some(_))) => it.failure = Some(refusal),
                None => {}
            }
        }
    }
}
