//! Picks up where the journal ends, takes new settings, and refuses whatever would lose sight of living instances.

use std::sync::Arc;

use nodetide_planner::{Name, Time};

use super::Pool;
use crate::billing::BOOKING_GAP;
use crate::brakes::{BRAKES_KEY, Brakes};
use crate::calls::Calls;
use crate::listings::{CloudListings, ClusterListings};
use crate::node::Node;
use crate::planning::{LEARNT_KEY, Planning};
use crate::report::Alerts;
use crate::state::State;
use crate::timetable::{Timetable, WARM_KEY};
use crate::{DaemonError, EventKind, NodeRecord, NodeState, PoolRecord, Sample, Settings, StoredState};

pub(crate) fn would_lose_sight(node: &str, was: std::fmt::Arguments<'_>) -> DaemonError {
    DaemonError::Refused(format!(
        "node {node} may still be running, and was bought {was}. Going on would lose sight of it: \
         undo that change, and make it once the pool is empty"
    ))
}

/// The index of the record's cloud, if these settings still look where its instance is.
fn locate(settings: &Settings, record: &NodeRecord) -> Result<usize, DaemonError> {
    let NodeRecord { name, owner, cloud, place, .. } = record;
    if *owner != settings.owner {
        return Err(would_lose_sight(name, format_args!("under name = \"{owner}\", not \"{}\"", settings.owner)));
    }
    let Some(index) = settings.rules.clouds.iter().position(|terms| terms.name == *cloud) else {
        return Err(would_lose_sight(name, format_args!("from cloud \"{cloud}\", which the config no longer has")));
    };
    match &settings.clouds[index].place {
        now if now == place => Ok(index),
        now => Err(would_lose_sight(name, format_args!("when cloud \"{cloud}\" was {place}, not {now}"))),
    }
}

impl Pool {
    /// `keeps_history` is the journal's. `seed` is for batch ids: real runs need a fresh one, or names would be reused.
    pub fn new(
        settings: Settings,
        stored: StoredState,
        keeps_history: bool,
        seed: u64,
        now: Time,
    ) -> Result<Self, DaemonError> {
        let timetable = Timetable::restore(stored.value(WARM_KEY).unwrap_or_default(), &settings, now);
        let learnt = stored.value(LEARNT_KEY);
        let brakes = Brakes::restore(stored.value(BRAKES_KEY).unwrap_or_default(), &settings, now);
        let StoredState { nodes: mut records, pool, days, shares, .. } = stored;
        let first = PoolRecord { counted_since: now, booked_until: now, shared_until: now, ..PoolRecord::default() };
        let has_run_before = pool.is_some();
        let mut pool = pool.unwrap_or(first);
        // The time of day may have been set back, and no deadline or bill may wait for it to catch up.
        let of_pool = [&mut pool.counted_since, &mut pool.booked_until, &mut pool.shared_until];
        let of_nodes = records.iter_mut().flat_map(|record| {
            let down = record.down.as_mut().map(|down| &mut down.began);
            [&mut record.created, &mut record.billed_until].into_iter().chain(&mut record.billed_from).chain(down)
        });
        of_nodes.chain(of_pool).for_each(|time| *time = now.min(*time));
        let mut state = State::new(settings, pool, days, keeps_history, now);
        state.brakes = brakes;
        state.timetable = timetable;
        shares.into_iter().for_each(|charge| state.billing.count_share(charge));
        records.sort_by(|a, b| (a.created, &a.name).cmp(&(b.created, &b.name)));
        for record in records {
            match (record.state, locate(&state.settings, &record)) {
                (NodeState::Gone, Ok(_)) => state.tombstones.add(record.name, record.instance, record.lost, false, now),
                (NodeState::Gone | NodeState::Failed, _) => state.recorder.remove(record.name),
                (_, cloud) => {
                    state.cluster_id = Some(record.cluster.clone());
                    state.ledger.add(Node::inherited(record, cloud?, &state.settings, now));
                }
            }
        }
        if keeps_history && has_run_before {
            // A daemon that crashed could not mark its end, but it kept the books until about then.
            state.recorder.sample(Sample::unknown(now.min(state.recorder.pool.booked_until + BOOKING_GAP)));
            state.announce(EventKind::Started);
        }
        state.book();
        Ok(Self {
            rules: Arc::new(state.settings.rules.clone()),
            cluster: ClusterListings::default(),
            clouds: CloudListings::new(&state),
            planning: Planning::new(&state.settings, learnt, seed, now),
            calls: Calls::new(state.settings.clouds.len()),
            alerts: Alerts::default(),
            last_sample: None,
            state,
        })
    }

    /// A round should follow.
    pub fn reload(&mut self, settings: Settings) -> Result<(), DaemonError> {
        let state = &mut self.state;
        state.ledger.nodes().try_for_each(|node| locate(&settings, &node.record).map(drop))?;
        let clouds = |settings: &Settings| -> Vec<(Name, Name)> {
            let pairs = settings.rules.clouds.iter().zip(&settings.clouds);
            pairs.map(|(terms, cloud)| (terms.name.clone(), cloud.place.clone())).collect()
        };
        if settings.owner != state.settings.owner || clouds(&settings) != clouds(&state.settings) {
            return Err(DaemonError::Refused("a change of `name` or of the list of clouds needs a restart".to_owned()));
        }
        for (cloud, source) in state.sources.clouds.iter_mut().enumerate() {
            if settings.clouds[cloud].version != state.settings.clouds[cloud].version {
                source.need_after(state.now);
            }
        }
        // What has passed is charged on the old terms, and the period follows the new calendar.
        state.book();
        state.billing.period = settings.spend.calendar.period(state.now);
        state.settings = Settings { dry_run: state.settings.dry_run, ..settings };
        state.timetable.reload(&state.settings);
        state.change_all(|_| true, |node| node.follow_reload());
        self.calls.follow_reload();
        state.brakes.probe_now(state.now);
        self.planning.reload(&state.settings);
        self.rules = Arc::new(state.settings.rules.clone());
        Ok(())
    }
}
