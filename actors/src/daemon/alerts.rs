//! What a person should look at. Alerts are derived in each round, and their comings and goings are events.

use nodetide_planner::{BarCause, Name, counted};

use super::Daemon;
use crate::ledger::{Entry, Progress};
use crate::{Alert, AlertKind, EventKind, NodeState};

pub(super) fn alert(alert: AlertKind, subject: impl Into<Name>, message: String) -> Alert {
    Alert { alert, subject: subject.into(), message }
}

impl Daemon {
    pub(super) fn review_alerts(&mut self) {
        let mut alerts = self.source_alerts();
        alerts.extend(self.node_alerts());
        alerts.extend(self.supply_alerts());
        alerts.extend(self.budget_alerts());
        alerts.extend(self.workless_alert());
        alerts.extend(self.held_idle_alert());
        if let Some(error) = self.eviction_error.as_ref().filter(|_| !self.to_evict().is_empty()) {
            alerts.push(alert(AlertKind::DrainStuck, "evictions", format!("a forced drain is refused: {error}")));
        }
        if let Some(failure) = self.outlets.recorder.failure() {
            alerts.push(alert(
                AlertKind::JournalFailing,
                "journal",
                format!("nothing is bought until this is mended: {failure}"),
            ));
        }
        if let Some(why) = &self.rejection {
            alerts.push(alert(
                AlertKind::PlanRejected,
                "planner",
                format!("a plan was not acted on, because {why}; this is a bug"),
            ));
        }
        let lacks = |alerts: &[Alert], one: &Alert| {
            !alerts.iter().any(|other| (other.alert, &other.subject) == (one.alert, &one.subject))
        };
        for cleared in self.alerts.iter().filter(|old| lacks(&alerts, old)) {
            self.outlets.recorder.announce(self.now, EventKind::AlertCleared(cleared.clone()));
        }
        for raised in alerts.iter().filter(|new| lacks(&self.alerts, new)) {
            self.outlets.recorder.announce(self.now, EventKind::AlertRaised(raised.clone()));
        }
        self.alerts = alerts;
    }

    /// Whether a source has failed or recovered, which matters even if its listing is the same as before.
    pub(super) fn has_source_news(&mut self) -> bool {
        let is_troubled = self.feeds.posts().any(|post| post.has_failed() || post.is_unknown(self.now));
        std::mem::replace(&mut self.was_source_troubled, is_troubled) || is_troubled
    }

    fn source_alerts(&mut self) -> Vec<Alert> {
        let now = self.now;
        let failing = self.feeds.posts().filter(|post| post.has_failed());
        if let Some(next) = failing.map(|post| post.stale_at()).filter(|&at| at > now).min() {
            self.wake_at(next);
        }
        let stale = self.feeds.posts().filter(|post| now >= post.stale_at()).map(|post| {
            let cause = post.health(now).error.unwrap_or_else(|| "its poll has not returned".to_owned());
            alert(AlertKind::StaleSource, post.name.clone(), format!("{} is stale: {cause}", post.name))
        });
        let mut alerts: Vec<Alert> = stale.collect();
        for (state, terms) in
            self.clouds.iter().zip(&self.settings.rules.clouds).filter(|(state, _)| state.of_other_clusters > 0)
        {
            let (count, owner) = (counted(state.of_other_clusters, "instance"), &self.settings.owner);
            let message = format!("left alone as foreign: {count} of another cluster, tagged with the name {owner}");
            alerts.push(alert(AlertKind::OtherClustersInstances, terms.name.clone(), message));
        }
        alerts
    }

    /// One alert for each kind of trouble, however many nodes have it.
    fn node_alerts(&self) -> Vec<Alert> {
        let mut troubles: Vec<(Trouble, &Name, usize)> = Vec::new();
        for (node, entry) in self.ledger.iter() {
            let Some(trouble) = trouble(entry) else { continue };
            match troubles.iter_mut().find(|(known, ..)| *known == trouble) {
                Some((.., count)) => *count += 1,
                None => troubles.push((trouble, &node.name, 1)),
            }
        }
        let describe = |((kind, what), first, count)| {
            alert(kind, "pool", format!("{}, such as {first}: {what}", counted(count, "node")))
        };
        troubles.into_iter().map(describe).collect()
    }

    fn supply_alerts(&self) -> impl Iterator<Item = Alert> {
        let subject = |(cloud, size): &(usize, Name)| format!("{}/{size}", self.settings.rules.clouds[*cloud].name);
        let refusals = self.supply.refusals(self.now).filter(|(_, refused)| refused.cause != BarCause::Capacity);
        let refusals = refusals.map(move |(size, refused)| {
            alert(
                AlertKind::CreateRefused,
                subject(size),
                format!("{} is not bought for now, as {}: {}", size.1, refused.cause, refused.message),
            )
        });
        let breakers = self.supply.on_probation().map(move |size| {
            let message = format!("nodes of size {} keep failing to boot, so the breaker is open and they are tried one at a time, rarely", size.1);
            alert(AlertKind::BreakerOpen, subject(size), message)
        });
        refusals.chain(breakers)
    }
}

type Trouble = (AlertKind, &'static str);

fn trouble(entry: &Entry) -> Option<Trouble> {
    match entry.state {
        NodeState::Destroying if entry.is_stuck() => {
            Some((AlertKind::InstanceWillNotDie, "the destroy does not take effect, and the caps still count them"))
        }
        NodeState::Requested if matches!(entry.progress(), Some(Progress::Answered(_))) => Some((
            AlertKind::CreateUnsettled,
            "the create may or may not have worked, and the caps count them until listings tell",
        )),
        NodeState::Booting if entry.reprieved => Some((
            AlertKind::ManyNodesDown,
            "long running, yet the cluster lists none of ours; suspect the controller. They are destroyed after six times boot_timeout",
        )),
        NodeState::Ready | NodeState::Draining if entry.outage.is_some_and(|outage| outage.with_others) => Some((
            AlertKind::ManyNodesDown,
            "down together with others; suspect the controller or the network. None that had work is destroyed",
        )),
        NodeState::Ready | NodeState::Draining if entry.is_stuck() => {
            Some((AlertKind::DrainStuck, "cannot be opened, drained or released"))
        }
        _ => None,
    }
}
