//! Picks up where the journal ends, takes new settings, and refuses whatever would lose sight of living instances.

use std::sync::Arc;

use nodetide_planner::{Name, Node, NodeReason};

use super::Daemon;
use super::books::Books;
use crate::ledger::{Entry, Verb};
use crate::{DaemonError, Memo, NodeRecord, NodeState, Recollection, Settings};

fn refuse_edit(node: &str, was: std::fmt::Arguments<'_>) -> DaemonError {
    DaemonError::Refused(format!(
        "node {node} may still be running, and was bought {was}. Going on would lose sight of it: \
         undo that change, and make it once the pool is empty"
    ))
}

/// The index of the record's cloud, if these settings still look where its instance is.
fn locate(settings: &Settings, record: &NodeRecord) -> Result<usize, DaemonError> {
    let NodeRecord { name, owner, cloud, place, .. } = record;
    if *owner != settings.owner {
        return Err(refuse_edit(name, format_args!("under name = \"{owner}\", not \"{}\"", settings.owner)));
    }
    let Some(index) = settings.rules.clouds.iter().position(|terms| terms.name == *cloud) else {
        return Err(refuse_edit(name, format_args!("from cloud \"{cloud}\", which the config no longer has")));
    };
    match &settings.clouds[index].place {
        now if now == place => Ok(index),
        now => Err(refuse_edit(name, format_args!("when cloud \"{cloud}\" was {place}, not {now}"))),
    }
}

impl Daemon {
    pub fn recall(&mut self, Recollection { nodes: mut records, memo, days }: Recollection) -> Result<(), DaemonError> {
        let now = self.now;
        let first = Memo { counted_since: now, booked_until: now, shared_until: now, ..Memo::default() };
        let mut memo = memo.unwrap_or(first);
        // The time of day may have been set back, and no deadline or bill may wait for it to catch up.
        let of_memo = [&mut memo.counted_since, &mut memo.booked_until, &mut memo.shared_until, &mut memo.limits_since];
        let of_nodes = records.iter_mut().flat_map(|record| {
            [&mut record.created, &mut record.billed_until].into_iter().chain(&mut record.billed_from)
        });
        of_nodes.chain(of_memo).for_each(|time| *time = now.min(*time));
        (self.outlets.recorder.memo, self.books) = (memo, Books::new(days));
        records.sort_by(|a, b| (a.created, &a.name).cmp(&(b.created, &b.name)));
        for record in records {
            match (record.state, locate(&self.settings, &record)) {
                (NodeState::Gone, Ok(_)) => self.tombs.add(record.name, record.lost, false, self.now),
                (NodeState::Gone | NodeState::Failed, _) => self.outlets.recorder.remove(record.name),
                (_, cloud) => self.recall_node(record, cloud?),
            }
        }
        self.began_blank = self.ledger.len() == 0;
        self.ledger.derive_orders();
        self.book();
        Ok(())
    }

    fn recall_node(&mut self, record: NodeRecord, cloud: usize) {
        let size = self.find_size(cloud, &record.size);
        let node =
            Node { idle_since: self.now, ..Node::requested(record.name, size, cloud, record.price, record.created) };
        let mut entry = Entry {
            instance: record.instance,
            zone: record.zone,
            inherited: true,
            joined: record.joined,
            lost: record.lost,
            order: record.order,
            evicts: record.evicts,
            billed_from: record.billed_from,
            billed_until: record.billed_until,
            ..Entry::new(record.state, NodeReason::Unknown, record.size, self.now)
        };
        match record.state {
            NodeState::Requested => {
                // The crash may have come just after it was sent.
                entry.request.unknown_attempts = 1;
                entry.ask(Verb::Create);
            }
            NodeState::Destroying => entry.ask(if record.lost { Verb::Destroy } else { Verb::Release }),
            _ => {}
        }
        // One that had not joined may have been accepted only just now, so its lag runs from this start.
        if record.joined {
            entry.accepted = record.created;
        }
        self.cluster_id = Some(record.cluster);
        self.enrol(node, entry);
    }

    pub(super) fn take_identity(&mut self, identity: Name) -> Result<(), DaemonError> {
        match (&self.cluster_id, self.ledger.nodes.first()) {
            (Some(known), Some(node)) if *known != identity => {
                Err(refuse_edit(&node.name, format_args!("for cluster \"{known}\", not \"{identity}\"")))
            }
            _ => {
                self.cluster_id = Some(identity);
                Ok(())
            }
        }
    }

    pub(super) fn reload(&mut self, settings: Settings) -> Result<(), DaemonError> {
        for index in 0..self.ledger.len() {
            locate(&settings, &self.record(index))?;
        }
        let clouds = |settings: &Settings| -> Vec<(Name, Name)> {
            let pairs = settings.rules.clouds.iter().zip(&settings.clouds);
            pairs.map(|(terms, cloud)| (terms.name.clone(), cloud.place.clone())).collect()
        };
        if settings.owner != self.settings.owner || clouds(&settings) != clouds(&self.settings) {
            return Err(DaemonError::Refused("a change of `name` or of the list of clouds needs a restart".to_owned()));
        }
        self.feeds.posts().for_each(|post| post.polling.set(settings.polling));
        self.planner.set_rules(settings.rules.clone());
        self.capacities = None;
        for (cloud, feed) in self.feeds.clouds.iter_mut().enumerate() {
            if settings.clouds[cloud].version != self.settings.clouds[cloud].version {
                feed.want_at(self.clock.now());
            }
        }
        // What has passed is charged on the old terms, and the period follows the new calendar.
        self.now = self.clock.now();
        self.book();
        self.books.period = settings.oversight.calendar.period(self.now);
        self.rules = Arc::new(settings.rules.clone());
        self.settings = Settings { dry_run: self.settings.dry_run, ..settings };
        self.rationing = Default::default();
        // Readers keep its reasons until the next pass, but its purchases name the old sizes.
        if let Some(plan) = &mut self.last_plan {
            (plan.creates, plan.places) = Default::default();
        }
        for index in 0..self.ledger.len() {
            self.ledger.entries[index].is_over_budget = false;
            let (cloud, entry) = (self.ledger.nodes[index].cloud, &self.ledger.entries[index]);
            let (size, zone) = (self.find_size(cloud, &entry.size_name), self.find_zone(cloud, entry.zone.as_ref()));
            (self.ledger.nodes[index].size, self.ledger.nodes[index].zone) = (size, zone);
        }
        self.ledger.derive_orders();
        Ok(())
    }
}
