//! What a person should look at. Alerts are derived in each round, and their comings and goings are events.

use std::collections::BTreeSet;

use nodetide_planner::{BarCause, Name, Time, counted};

use super::money_alerts;
use crate::brakes::Cause;
use crate::calls::{Calls, to_evict};
use crate::node::{Life, Node, Outage, Progress, Request};
use crate::pairing::UNPAIRED_GRACE;
use crate::planning::Planning;
use crate::state::State;
use crate::{Alert, AlertKind, BrakeView, EventKind};

const MOST_BRAKE_ALERTS: usize = 20;

#[derive(Default)]
pub(crate) struct Alerts {
    pub raised: Vec<Alert>,
    /// Since when nodes have been paid for with no job on any.
    workless_since: Option<Time>,
}

pub(super) fn alert(alert: AlertKind, subject: impl Into<Name>, message: String) -> Alert {
    Alert { alert, subject: subject.into(), message }
}

impl Alerts {
    pub fn review(&mut self, state: &mut State, planning: &Planning, calls: &Calls, of_other_clusters: &[usize]) {
        let mut alerts = of_sources(state, of_other_clusters);
        alerts.extend(of_nodes(state));
        alerts.extend(of_unpaired_nodes(state));
        alerts.extend(of_sizes(state));
        alerts.extend(of_brakes(state));
        alerts.extend(money_alerts::of_budget(state, planning));
        alerts.extend(money_alerts::of_teams(state, &planning.teams.spending));
        alerts.extend(money_alerts::of_workless_pool(state, &mut self.workless_since));
        alerts.extend(money_alerts::of_held_nodes(state));
        if let Some(error) = calls.eviction_error.as_ref().filter(|_| !to_evict(state).is_empty()) {
            alerts.push(alert(
                AlertKind::DrainStuck,
                "evictions",
                format!("the jobs of a forced drain or a spot eviction cannot be requeued: {error}"),
            ));
        }
        if let Some(failure) = state.recorder.failure() {
            let message = format!("nothing is bought until this is mended: {failure}");
            alerts.push(alert(AlertKind::JournalFailing, "journal", message));
        }
        if let Some(why) = &planning.rejection {
            let message = format!("a plan was not acted on, because {why}; this is a bug");
            alerts.push(alert(AlertKind::PlanRejected, "planner", message));
        }
        self.replace(state, alerts);
    }

    fn replace(&mut self, state: &mut State, alerts: Vec<Alert>) {
        let key = |alert: &Alert| (alert.alert, alert.subject.clone());
        let [before, now] = [&self.raised, &alerts].map(|alerts| alerts.iter().map(key).collect::<BTreeSet<_>>());
        for cleared in self.raised.iter().filter(|old| !now.contains(&key(old))) {
            state.announce(EventKind::AlertCleared(cleared.clone()));
        }
        for raised in alerts.iter().filter(|new| !before.contains(&key(new))) {
            state.announce(EventKind::AlertRaised(raised.clone()));
        }
        self.raised = alerts;
    }
}

fn of_sources(state: &State, of_other_clusters: &[usize]) -> Vec<Alert> {
    let mut alerts = Vec::new();
    for status in state.sources.statuses() {
        if state.now >= status.stale_at() {
            let cause = status.error.as_deref().unwrap_or("its poll has not returned");
            alerts.push(alert(
                AlertKind::StaleSource,
                status.name.clone(),
                format!("{} is stale: {cause}", status.name),
            ));
        } else if status.has_failed() {
            state.wake_at(status.stale_at());
        }
    }
    for (count, terms) in of_other_clusters.iter().zip(&state.settings.rules.clouds).filter(|(count, _)| **count > 0) {
        let (count, owner) = (counted(count, "instance"), &state.settings.owner);
        let message = format!("left alone as foreign: {count} of another cluster, tagged with the name {owner}");
        alerts.push(alert(AlertKind::OtherClustersInstances, terms.name.clone(), message));
    }
    alerts
}

/// One alert for each kind of trouble, however many nodes have it.
fn of_nodes(state: &State) -> Vec<Alert> {
    let mut troubles: Vec<(Trouble, &Node, usize)> = Vec::new();
    for node in state.ledger.eventful_nodes() {
        let Some(trouble) = trouble(state, node) else { continue };
        match troubles.iter_mut().find(|(known, ..)| *known == trouble) {
            Some((.., count)) => *count += 1,
            None => troubles.push((trouble, node, 1)),
        }
    }
    let describe = |((kind, what), first, count): (Trouble, &Node, usize)| {
        let failure = first.record.failure.as_ref().map(|failure| format!(". That one {failure}")).unwrap_or_default();
        alert(kind, "pool", format!("{}, such as {}: {what}{failure}", counted(count, "node"), first.name()))
    };
    troubles.into_iter().map(describe).collect()
}

fn of_unpaired_nodes(state: &State) -> Option<Alert> {
    let unpaired = &state.pairing.unpaired;
    let (since, name) = unpaired.iter().map(|(name, unpaired)| (unpaired.since, name)).min()?;
    if state.now < since + UNPAIRED_GRACE {
        state.wake_at(since + UNPAIRED_GRACE);
        return None;
    }
    let message = format!(
        "{}, such as {name}: labelled as this pool's, but matching none of its instances by name or by provider id. \
         While they run jobs, no instance that could be one of them is destroyed",
        counted(unpaired.len(), "node")
    );
    Some(alert(AlertKind::UnpairedNode, "pool", message))
}

fn of_sizes(state: &State) -> impl Iterator<Item = Alert> {
    let subject = |(cloud, size): &(usize, Name)| format!("{}/{size}", state.settings.rules.clouds[*cloud].name);
    let refusals = state.refusals.to_report(state.now).filter(|(.., refused)| refused.cause != BarCause::Capacity);
    refusals.map(move |(size, zone, refused)| {
        let (place, cause) = (zone.map(|zone| format!(" in {zone}")).unwrap_or_default(), refused.cause);
        alert(
            AlertKind::CreateRefused,
            subject(size),
            format!("{} is not bought{place} for now, as {cause}: {}", size.1, refused.message),
        )
    })
}

/// The first few, since a wide outage can put a brake on many jobs. Snapshots have them all.
fn of_brakes(state: &State) -> impl Iterator<Item = Alert> {
    let mut brakes = state.brakes.views(&state.queue);
    brakes.sort_by_key(|brake| matches!(brake.cause, Cause::Job(_)));
    brakes.into_iter().take(MOST_BRAKE_ALERTS).map(|BrakeView { subject, evidence, next_probe, .. }| {
        let probes = match next_probe {
            Some(_) => "so only one at a time is bought, ever more rarely",
            None => "and no more are bought while the last is held in the scheduler",
        };
        let message = format!("nodes for {subject} do no useful work, {probes}. Last, {evidence}. Once the cause is mended, run `nodetide retry`");
        alert(AlertKind::BreakerOpen, subject, message)
    })
}

type Trouble = (AlertKind, &'static str);

fn trouble(state: &State, node: &Node) -> Option<Trouble> {
    match node.life {
        Life::Destroying(_) if node.is_stuck() => {
            Some((AlertKind::InstanceWillNotDie, "the destroy does not take effect, and the caps still count them"))
        }
        Life::Requested(Request { progress: Progress::Answered(_), .. }) => Some((
            AlertKind::CreateUnsettled,
            "the create may or may not have worked, and the caps count them until listings tell",
        )),
        Life::Booting { .. } if state.knows_nodes() && node.may_work_unseen(node.boot_timeout(&state.settings)) => {
            Some((
                AlertKind::InstanceUnpaired,
                "found in the cloud, but not in the cluster. If they run jobs, mend the cluster's listing or hold them: they are destroyed after boot_timeout, or six times that while the cluster lists none of ours",
            ))
        }
        Life::InService { .. } if node.in_cloud.disputed_since.is_some() => Some((
            AlertKind::InstanceMissing,
            "the cloud no longer has them, yet the cluster shows them alive. They still count against the caps",
        )),
        Life::InService { outage: Some(Outage { is_suspect: true, .. }), .. } => Some((
            AlertKind::ManyNodesDown,
            "down together with others; suspect the controller or the network. Those that had work are kept meanwhile",
        )),
        Life::InService { .. } if node.is_stuck() => {
            Some((AlertKind::DrainStuck, "cannot be opened, drained or released"))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    #[test]
    fn an_alert_is_one_event_when_it_comes_and_one_when_it_goes_however_its_words_change() {
        let (mut state, mut alerts) = (state(), Alerts::default());
        for message in [Some("one"), Some("two"), None] {
            let raised = message.map(|message| alert(AlertKind::HeldIdle, "pool", message.into()));
            alerts.replace(&mut state, raised.into_iter().collect());
        }
        let events = state.recorder.begin_write(START).unwrap().events.clone();
        let kinds: Vec<_> = events.iter().map(|event| &event.kind).collect();
        assert!(matches!(kinds[..], [EventKind::AlertRaised(_), EventKind::AlertCleared(_)]));
    }
}
