//! The queue of waiting jobs, from the pods that wait and the pods that ProvisioningRequests ask for.

use std::collections::BTreeMap;
use std::rc::Rc;

use nodetide_planner::{Job, Name, Resources, Shape, Time};
use rustc_hash::FxHashMap;

use super::claims::{ClaimHold, Claims};
use super::classes::{Class, Classes};
use super::gangs::{Gangs, Roll};
use super::hosts::Host;
use super::offers::Offers;
use super::parts::Packer;
use super::topology::{Obstacle, Topology};
use crate::clusters::kubernetes::objects::ById;
use crate::clusters::kubernetes::objects::pod::{Place, Pod, Verdict};
use crate::clusters::kubernetes::objects::sizing::Sizing;
use crate::time;
use crate::wording::fit_to_show;

/// Work that is kept from the scheduler until these rows of the queue have room on ready nodes. Work for which no node
/// can be bought has no rows: the scheduler may know of a place for it.
#[derive(Debug, PartialEq)]
pub struct Admission {
    pub rows: Vec<Name>,
    pub of: Admitted,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Admitted {
    Request(Name),
    GatedPods(Vec<Name>),
}

#[derive(Default)]
pub struct Demand {
    /// Oldest first, with gangs ahead of other pods of their priority.
    pub waiting: Vec<Job>,
    pub admissions: Vec<Admission>,
    /// A size's capacity has been revised for one of the pods, so this must be worked out again.
    pub is_outdated: bool,
}

/// One waiting pod.
struct Entry<'a> {
    pod: &'a Pod,
    created: Time,
    verdict: Verdict,
    gang: Option<usize>,
    job: Job,
    /// Unless it was held before it got one.
    class: Option<Rc<Class<'a>>>,
    /// It is held because a claim is not ready, which holds it for the scheduler too.
    awaits_claim: bool,
}

impl Entry<'_> {
    /// No node is bought for it, although the scheduler might start it.
    fn is_left_to_scheduler(&self) -> bool {
        self.job.held.is_some() && !self.awaits_claim && self.verdict != Verdict::Withheld
    }
}

pub struct DemandReader<'a, 'v> {
    pub hosts: &'v [Host<'a>],
    pub claims: &'v Claims<'a>,
    pub classes: &'v mut Classes<'a>,
    pub gangs: Gangs<'a, 'v>,
    pub offers: &'v mut Offers,
    pub capacities: &'v [Resources],
    pub sizing: &'v Sizing,
}

impl<'a> DemandReader<'a, '_> {
    pub fn read(mut self, pods: &'a ById<Pod>) -> Demand {
        let mut entries = self.entries(pods);
        entries.sort_by_key(|entry| entry.created);
        let is_outdated = self.classify(&mut entries);
        Demand { is_outdated, ..self.assemble(entries) }
    }

    fn entries(&mut self, pods: &'a ById<Pod>) -> Vec<Entry<'a>> {
        let entry = |pod: &'a Pod, id, created, verdict, gang| Entry {
            pod,
            created,
            verdict,
            gang,
            job: pod.template.job(id),
            class: None,
            awaits_claim: false,
        };
        let mut entries = Vec::new();
        for (id, pod) in pods {
            let Place::Waiting { created, verdict, nominated } = &pod.place else { continue };
            // A nominated pod counts among its gang's placed ones, and a request stands for the pods that consume it.
            let gang = self.gangs.of(pod).filter(|_| nominated.is_none());
            if gang.is_none_or(|gang| !self.gangs.rolls[gang].is_request()) {
                entries.push(entry(pod, id.clone(), *created, *verdict, gang));
            }
        }
        for (request, gang, pods) in self.gangs.requested_pods() {
            let (id, created) = (self.gangs.rolls[gang].id.in_queue(), time(request.created));
            let verdict = if request.provisioned.is_some() { Verdict::Unschedulable } else { Verdict::Gated };
            let pods = pods.into_iter().enumerate();
            entries.extend(
                pods.map(|(index, pod)| entry(pod, format!("{id}/{index}").into(), created, verdict, Some(gang))),
            );
        }
        // A PodGroup of which no pod has been refused may lack a scheduler, not nodes.
        let mut is_demand: Vec<bool> = self.gangs.rolls.iter().map(|roll| !roll.id.is_pod_group()).collect();
        let decided = entries.iter().filter(|entry| entry.verdict != Verdict::Undecided);
        decided.filter_map(|entry| entry.gang).for_each(|gang| is_demand[gang] = true);
        entries.retain(|entry| entry.verdict != Verdict::Undecided || entry.gang.is_some_and(|gang| is_demand[gang]));
        entries
    }

    /// Gives each entry its shape, or the reason for which it is held. Returns whether a capacity was revised.
    fn classify(&mut self, entries: &mut [Entry<'a>]) -> bool {
        let hopeful = entries.iter().enumerate().filter(|(_, entry)| entry.job.held.is_none());
        let mut topology = Topology::new(self.hosts, hopeful.map(|(position, entry)| (position, entry.pod)));
        let mut companions = Vec::new();
        for (position, entry) in entries.iter_mut().enumerate() {
            entry.job.shape.need = self.claims.need_of(entry.pod);
            if entry.job.held.is_none()
                && let Err(why) = self.shape(position, entry, &mut topology, &mut companions)
            {
                entry.job.held = Some(why);
            }
        }
        for (position, beside) in companions {
            let (need, Entry { job, class, .. }) = (entries[position].job.shape.need, &mut entries[beside]);
            if class.as_ref().is_some_and(|class| class.has_size_for(job.shape.need + need, self.capacities)) {
                job.shape.need = job.shape.need + need;
            }
            entries[position].job.held =
                Some(format!("it must share a node with {}, which has none yet", job.id).into());
            // The other pod stands for it, so it must not hold up its gang.
            if let Some(roll) = entries[position].gang.take().map(|gang| &mut self.gangs.rolls[gang]) {
                roll.pods_needed = roll.pods_needed.saturating_sub(1);
            }
        }
        let (mut obstacles, mut is_outdated) = (FxHashMap::default(), false);
        for Entry { job, class, .. } in entries.iter_mut().filter(|entry| entry.job.held.is_none()) {
            let (Some(class), need) = (class, job.shape.need) else { continue };
            let obstacle = obstacles.entry((Rc::as_ptr(&class.allowed), need)).or_insert_with(|| {
                let has_size = class.has_size_for(need, self.capacities);
                is_outdated |= !has_size && self.offers.drop_guess_for(class.sizes(), need, self.capacities);
                (!has_size).then(|| self.why_no_size(class, need)).flatten()
            });
            job.held.clone_from(obstacle);
        }
        self.mark_those_for_existing_nodes(entries);
        is_outdated
    }

    /// A held pod may still fit on a node of ours, as when it is pinned to a host. Then no cordon must keep it off.
    fn mark_those_for_existing_nodes(&self, entries: &mut [Entry<'a>]) {
        let mut suits_one = FxHashMap::default();
        for entry in
            entries.iter_mut().filter(|entry| entry.job.held.is_some() && entry.verdict == Verdict::Unschedulable)
        {
            let placement = entry.class.as_ref().map_or(&entry.pod.template.placement, |class| &class.of_nodes);
            entry.job.needs_existing_node = *suits_one.entry(Rc::as_ptr(placement)).or_insert_with(|| {
                self.hosts.iter().any(|host| host.node.is_ours && placement.objection(&host.node.facts()).is_none())
            });
        }
    }

    fn shape(
        &mut self,
        position: usize,
        entry: &mut Entry<'a>,
        topology: &mut Topology<'a, '_>,
        companions: &mut Vec<(usize, usize)>,
    ) -> Result<(), Name> {
        let mut selectors = self.claims.selectors_of(entry.pod).map_err(|hold| match hold {
            ClaimHold::NotReady(why) => {
                entry.awaits_claim = true;
                why
            }
            ClaimHold::Unsupported(why) => why.into(),
        })?;
        let (mut class, mut is_apart) = (self.classes.of(entry.pod, &selectors, self.offers), false);
        if class.allowed.is_ok() && topology.concerns(entry.pod) {
            let narrowed = topology.narrow(position, entry.pod, entry.gang.is_some(), class.zones(self.offers));
            let narrowing = narrowed.map_err(|obstacle| match obstacle {
                Obstacle::Other(why) => Name::from(why),
                Obstacle::Beside(other) => {
                    companions.push((position, other));
                    Name::default()
                }
            })?;
            selectors.extend(narrowing.selectors);
            (class, is_apart) = (self.classes.of(entry.pod, &selectors, self.offers), narrowing.is_apart);
        }
        entry.job.shape = class.shape(entry.pod, entry.job.shape.need);
        entry.job.shape.apart |= is_apart;
        entry.class = Some(class);
        Ok(())
    }

    /// `None` if it is only that no size at all is large enough: the planner says that itself.
    fn why_no_size(&self, class: &Class<'_>, need: Resources) -> Option<Name> {
        let is_plain = need == Resources { volumes: 0, extended: Resources::NONE.extended, ..need };
        let why = match &*class.allowed {
            Err(why) => why.to_string(),
            Ok(_) if is_plain && !self.capacities.iter().any(|capacity| capacity.holds(need)) => return None,
            Ok(_) => format!("no size that its selectors and tolerations allow offers {}", self.sizing.describe(need)),
        };
        Some(fit_to_show(&why, &[]).into())
    }

    fn assemble(mut self, entries: Vec<Entry<'a>>) -> Demand {
        let (mut singles, mut members) = (Vec::new(), BTreeMap::<usize, Vec<Entry<'a>>>::new());
        for entry in entries {
            let is_needed = |gang: &usize| {
                let (roll, waiting) = (&self.gangs.rolls[*gang], members.get(gang).map_or(0, Vec::len));
                waiting + roll.placed.len() < roll.pods_needed as usize
            };
            match entry.gang.filter(is_needed) {
                Some(gang) => members.entry(gang).or_default().push(entry),
                None => singles.push(entry),
            }
        }
        // A gang that has half started, or has just lost our gate, is finished before another begins.
        let mut members: Vec<_> = members.into_iter().collect();
        members.sort_by_key(|(gang, members)| {
            let roll = &self.gangs.rolls[*gang];
            let is_let_go = !roll.id.is_pod_group() && members.iter().any(|pod| pod.verdict == Verdict::Undecided);
            (roll.placed.is_empty() && !is_let_go, members[0].created, members[0].job.id.clone())
        });

        let (mut demand, mut packer) = (Demand::default(), Packer::new(self.hosts, self.offers, self.capacities));
        for (gang, members) in members {
            let hold = self.gangs.hold(gang, members.len());
            demand.add_gang(members, hold, &self.gangs.rolls[gang], &mut packer);
        }
        // A request whose templates are all missing has no member to carry its reason.
        for roll in self.gangs.rolls.iter().filter(|roll| roll.is_request() && roll.hold.is_some()) {
            let id = roll.id.in_queue();
            if demand.waiting.iter().all(|job| job.id != id) {
                demand.waiting.push(Job { held: roll.hold.clone(), ..Job::new(id, Shape::new(Resources::NONE, 1)) });
            }
        }
        for entry in singles {
            if entry.verdict == Verdict::Gated {
                let pods = vec![entry.job.id.clone()];
                let rows = if entry.is_left_to_scheduler() { Vec::new() } else { pods.clone() };
                demand.admissions.push(Admission { rows, of: Admitted::GatedPods(pods) });
            }
            demand.waiting.push(entry.job);
        }
        demand
    }
}

impl Demand {
    fn add_gang<'a>(&mut self, members: Vec<Entry<'a>>, hold: Option<Name>, roll: &Roll, packer: &mut Packer<'a, '_>) {
        let id = roll.id.in_queue();
        let gated = members.iter().filter(|member| member.verdict == Verdict::Gated);
        let gated: Vec<Name> = gated.map(|member| member.job.id.clone()).collect();
        if let Some(why) = members.iter().find_map(|member| member.job.held.clone()).or(hold.clone()) {
            let is_released = hold.is_none() && !roll.is_request() && members.iter().any(Entry::is_left_to_scheduler);
            if is_released && !gated.is_empty() {
                self.admissions.push(Admission { rows: Vec::new(), of: Admitted::GatedPods(gated) });
            }
            return self.waiting.push(Job { id, held: Some(why), ..members[0].job.clone() });
        }
        let members: Vec<_> = members.into_iter().filter_map(|member| Some((member.job, member.class?))).collect();
        let rows = packer
            .parts(&id, &members, &roll.placed)
            .unwrap_or_else(|| members.into_iter().map(|(job, _)| job).collect());
        if !gated.is_empty() {
            let of = if roll.is_request() { Admitted::Request(roll.id.id.clone()) } else { Admitted::GatedPods(gated) };
            self.admissions.push(Admission { rows: rows.iter().map(|row| row.id.clone()).collect(), of });
        }
        self.waiting.extend(rows);
    }
}
