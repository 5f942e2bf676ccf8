//! A create from its sending to its outcome: accepted, refused, or unknown until asked again or listed.

use std::sync::Arc;
use std::time::Duration;

use nodetide_planner::{BarCause, Name, Size, Time};
use rustc_hash::FxHashMap;

use super::Daemon;
use crate::backoff::{Backoff, FIRST_RETRY};
use crate::ledger::{Entry, Progress, Task, Verb};
use crate::{NodeState, naming};
use nodetide_pool::{
    BATCH_TAG, Batch, CLUSTER_TAG, ClusterNodeState, Created, DriverResult, OWNER_TAG, PRICE_TAG, Refusal, RefusalKind,
    SIZE_TAG, Tags, VERSION_TAG, ZONE_TAG,
};

/// Listings begun after `listing_lag` that must lack an unknown create before it no longer counts. It has no id to
/// look up, and one listing may be wrongly empty.
const ABSENCES_TO_SETTLE: u32 = 3;
/// Sizes that may be refused one after another before the cloud as a whole is asked less often.
const FREE_REFUSALS: u32 = 3;

impl Daemon {
    /// `members` are nodes of one batch, whose size the config still has.
    pub(super) fn batch(&self, members: &[usize]) -> Option<Batch> {
        let first = &self.ledger.nodes[members[0]];
        let size = Size { price: first.price, ..self.settings.rules.sizes[first.size?].clone() };
        let (owner, id) = (self.settings.owner.clone(), Name::from(naming::batch_id(&first.name)));
        let mut tags = Tags::from([
            (OWNER_TAG.into(), owner.clone()),
            (CLUSTER_TAG.into(), self.cluster_id.clone()?),
            (BATCH_TAG.into(), id.clone()),
            (SIZE_TAG.into(), size.name.clone()),
            (PRICE_TAG.into(), size.price.to_string().into()),
        ]);
        let entry = &self.ledger.entries[members[0]];
        let (zone, version) = (entry.zone.clone(), self.settings.clouds[first.cloud].version.clone());
        tags.extend(zone.clone().map(|zone| (ZONE_TAG.into(), zone)));
        tags.extend(version.map(|version| (VERSION_TAG.into(), version)));
        let names = members.iter().map(|&index| self.ledger.nodes[index].name.clone()).collect();
        Some(Batch { owner, id, size, tags: Arc::new(tags), names, zone, together: entry.request.together })
    }

    pub(super) fn take_created(&mut self, cloud: usize, batch: &Batch, reply: DriverResult<&[Created]>) {
        let outcomes: FxHashMap<&Name, &Result<Name, Refusal>> =
            reply.iter().copied().flatten().map(|created| (&created.name, &created.outcome)).collect();
        let (mut accepted, mut refusal) = (0, None);
        for name in &batch.names {
            let Some(index) = self.ledger.find(name) else { continue };
            match outcomes.get(name) {
                Some(Ok(id)) => {
                    self.accept(index, id.clone(), "the cloud has accepted it");
                    accepted += 1;
                }
                Some(Err(refused)) => {
                    self.take_refusal(index, refused);
                    refusal = Some(refused);
                }
                None => self.take_unknown(index, reply.as_ref().err().and_then(|error| error.retry_after)),
            }
        }
        self.counters.create_node_errors += u64::from(accepted < batch.names.len());
        self.pace_creates(cloud, accepted > 0, refusal);
        match refusal {
            None if accepted > 0 => self.supply.accept(&(cloud, batch.size.name.clone()), self.now),
            Some(refusal) if batch.together && refusal.kind != RefusalKind::Throttled => self.roll_back(batch),
            _ => {}
        }
    }

    /// Its nodes may take jobs as they join, so they go the safe way: drained first.
    fn roll_back(&mut self, batch: &Batch) {
        for node in self.ledger.nodes.iter_mut().filter(|node| naming::batch_id(&node.name) == batch.id) {
            node.rolled_back = true;
        }
    }

    fn pace_creates(&mut self, cloud: usize, has_accepted: bool, refusal: Option<&Refusal>) {
        let backoff = &mut self.clouds[cloud].creates;
        if has_accepted {
            backoff.failures = 0;
        }
        let Some(refusal) = refusal else { return };
        let longest = self.settings.polling.max_backoff;
        if refusal.kind == RefusalKind::Throttled {
            backoff.fail(self.now, FIRST_RETRY, longest);
            backoff.obey(self.now, refusal.retry_after);
        } else if backoff.failures >= FREE_REFUSALS {
            backoff.fail(self.now, FIRST_RETRY / (1 << FREE_REFUSALS), longest);
        } else {
            backoff.failures += 1;
        }
    }

    pub(super) fn accept(&mut self, index: usize, id: Name, reason: &str) {
        // An attempt that was not answered may be the one that made it. The first listing tells.
        let is_first_attempt = self.ledger.entries[index].request.unknown_attempts == 0;
        self.bill_from(index, if is_first_attempt { self.now } else { self.ledger.nodes[index].created });
        let entry = &mut self.ledger.entries[index];
        (entry.instance, entry.task, entry.backoff, entry.since) = (Some(id), None, Backoff::default(), self.now);
        entry.accepted = self.now;
        if entry.listed.is_some() {
            self.await_nodes();
        }
        self.enter(index, NodeState::Booting, reason);
    }

    fn take_refusal(&mut self, index: usize, refusal: &Refusal) {
        let cause = match refusal.kind {
            RefusalKind::Throttled => return self.ledger.entries[index].ask(Verb::Create),
            RefusalKind::Quota => BarCause::Quota,
            RefusalKind::Capacity => BarCause::Capacity,
            RefusalKind::Invalid => BarCause::Invalid,
            RefusalKind::Auth => BarCause::Auth,
        };
        let zones = &self.settings.clouds[self.ledger.nodes[index].cloud].zones;
        let full_zone = self.ledger.entries[index].zone.clone().filter(|_| cause == BarCause::Capacity);
        let size = self.size_key(index);
        if !full_zone.is_some_and(|zone| self.supply.fill_zone(size, zone, zones, self.now)) {
            self.bar(index, cause, &refusal.message, refusal.retry_after);
        }
        let entry = &mut self.ledger.entries[index];
        if entry.request.unknown_attempts == 0 {
            return self.enter(index, NodeState::Failed, format_args!("{cause}: {}", refusal.message));
        }
        // The instance of an earlier attempt may be the very thing that used up the quota.
        entry.request.refused = true;
        entry.task = Some(Task { verb: Verb::Create, progress: Progress::Answered(self.now) });
    }

    fn bar(&mut self, index: usize, cause: BarCause, message: &str, retry_after: Option<Duration>) {
        self.supply.refuse(
            self.size_key(index),
            cause,
            message,
            retry_after,
            self.now,
            self.settings.polling.max_backoff,
        );
    }

    fn take_unknown(&mut self, index: usize, retry_after: Option<Duration>) {
        let attempts = self.settings.clouds[self.ledger.nodes[index].cloud].max_create_attempts;
        self.back_off(index, retry_after);
        let entry = &mut self.ledger.entries[index];
        entry.request.unknown_attempts += 1;
        (entry.request.absences, entry.accepted) = (0, self.now);
        let progress =
            if entry.request.unknown_attempts < attempts { Progress::Due } else { Progress::Answered(self.now) };
        entry.task = Some(Task { verb: Verb::Create, progress });
    }

    /// Whether only listings can still say what became of this request.
    pub(super) fn awaits_listings(&self, index: usize) -> bool {
        let entry = &self.ledger.entries[index];
        if entry.state != NodeState::Requested || entry.request.unknown_attempts == 0 {
            return false;
        }
        let is_sent_no_more = match entry.progress() {
            Some(Progress::Due) => entry.request.withdrawn || self.ledger.nodes[index].size.is_none(),
            Some(Progress::InFlight) => false,
            Some(Progress::Answered(_)) | None => true,
        };
        // A node that works in the cluster exists, whatever the cloud lists.
        let may_work =
            self.feeds.nodes.is_unknown(self.now) || entry.listed.is_some_and(|state| state != ClusterNodeState::Down);
        is_sent_no_more && !may_work
    }

    pub(super) fn miss_request(&mut self, index: usize, began: Time) {
        let entry = &self.ledger.entries[index];
        let is_past_lag = began >= entry.accepted + self.settings.clouds[self.ledger.nodes[index].cloud].listing_lag;
        if !(is_past_lag && self.awaits_listings(index)) {
            return;
        }
        let Entry { request, listed, .. } = &mut self.ledger.entries[index];
        request.absences += 1;
        if request.absences < ABSENCES_TO_SETTLE {
            return;
        }
        if listed.is_some() {
            return self.bury(index);
        }
        const REASON: &str = "its create was never answered, and the cloud does not list it";
        if !request.withdrawn && !request.refused {
            self.bar(index, BarCause::CreatesFail, REASON, None);
        }
        self.enter(index, NodeState::Failed, REASON);
    }

    /// Ends the request if nothing can have come of it, and else only stops sending it.
    pub(super) fn withdraw(&mut self, index: usize, reason: impl ToString) {
        let entry = &mut self.ledger.entries[index];
        entry.request.withdrawn = entry.listed.is_none();
        if entry.request.unknown_attempts == 0 && !entry.is_in_flight() {
            self.enter(index, NodeState::Failed, reason);
        }
    }

    pub(super) fn drop_unsent_requests(&mut self) {
        for index in 0..self.ledger.len() {
            if self.ledger.entries[index].state == NodeState::Requested {
                self.withdraw(index, "the daemon is stopping");
            }
        }
        self.ledger.sweep();
    }

    pub(super) fn note_boot_failure(&mut self, index: usize) {
        self.counters.boot_failures += 1;
        if !self.ledger.entries[index].inherited {
            let (created, timeout) = (self.ledger.nodes[index].created, self.settings.rules.scaling.boot_timeout);
            self.supply.boot_failed(self.size_key(index), created, self.now, timeout);
        }
    }
}
