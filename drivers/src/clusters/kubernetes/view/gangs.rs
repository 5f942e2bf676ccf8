//! Which pods belong together, and whether a gang is ready to be bought for.

use std::rc::Rc;
use std::time::Duration;

use nodetide_planner::{Name, Resources};
use rustc_hash::{FxHashMap, FxHashSet};
use tokio::time::Instant;

use crate::clusters::kubernetes::objects::ById;
use crate::clusters::kubernetes::objects::gang::{Gang, GangId};
use crate::clusters::kubernetes::objects::pod::{Pod, Template};
use crate::clusters::kubernetes::objects::request::{PodTemplate, Request};
use crate::clusters::kubernetes::sources::{JOBS, REQUESTS, Source};

/// How long pods are taken to be on their way out after their Job has gone, or on their way in while a JobSet or a
/// Kubeflow job lacks some. It is bounded because a Job also vanishes from our watch when it loses its label, and
/// because those two do not promise that all of their pods exist at once.
const PATIENCE: Duration = Duration::from_secs(60);
/// The API allows no more in one pod set.
const MOST_REQUESTED_PODS: u32 = 16_384;

pub struct GangObjects<'a> {
    /// Of the sources that can be read.
    pub gangs: Vec<(&'static Source, &'a ById<Gang>)>,
    pub requests: &'a ById<Request>,
    pub pod_templates: &'a ById<PodTemplate>,
}

/// A gang or a ProvisioningRequest, as it stands.
pub struct Roll {
    pub id: GangId,
    pub pods_needed: u32,
    is_staggered: bool,
    pub hold: Option<Name>,
    /// The needs of its pods that have a node.
    pub placed: Vec<Resources>,
}

/// What listings do not show of gangs.
#[derive(Default)]
pub struct GangHistory {
    /// All-or-nothing Jobs, and since when those that have gone are missing.
    jobs: FxHashMap<Name, Option<Instant>>,
    incomplete_since: FxHashMap<GangId, Instant>,
    /// The UIDs of the requests whose pods have all had nodes.
    pub fulfilled: FxHashSet<Name>,
}

pub struct Gangs<'a, 'h> {
    objects: &'a GangObjects<'a>,
    history: &'h mut GangHistory,
    was_incomplete_since: FxHashMap<GangId, Instant>,
    pub rolls: Vec<Roll>,
    by_id: FxHashMap<GangId, Option<usize>>,
    by_template: FxHashMap<*const Template, Option<usize>>,
}

impl GangHistory {
    /// Something here will change with time alone.
    pub fn has_deadline(&self) -> bool {
        self.jobs.values().any(Option::is_some)
            || self.incomplete_since.values().any(|since| since.elapsed() < 2 * PATIENCE)
    }
}

impl Roll {
    pub fn is_request(&self) -> bool {
        self.id.source == REQUESTS
    }
}

impl<'a> GangObjects<'a> {
    fn of(&self, source: &Source) -> Option<&'a ById<Gang>> {
        self.gangs.iter().find(|(known, _)| *known == source).map(|(_, gangs)| *gangs)
    }
}

impl<'a, 'h> Gangs<'a, 'h> {
    pub fn new(objects: &'a GangObjects<'a>, history: &'h mut GangHistory, pods: &'a ById<Pod>) -> Self {
        if let Some(jobs) = objects.of(JOBS) {
            history
                .jobs
                .retain(|id, gone| jobs.contains_key(id) || gone.get_or_insert_with(Instant::now).elapsed() < PATIENCE);
            history.jobs.extend(jobs.keys().map(|id| (id.clone(), None)));
        }
        let living: FxHashSet<&Name> = objects.requests.values().map(|request| &request.uid).collect();
        history.fulfilled.retain(|uid| living.contains(uid));
        let was_incomplete_since = std::mem::take(&mut history.incomplete_since);
        let (by_id, by_template) = Default::default();
        let mut gangs = Self { objects, history, was_incomplete_since, rolls: Vec::new(), by_id, by_template };
        for pod in pods.values().filter(|pod| pod.node().is_some()) {
            if let Some(roll) = gangs.of(pod) {
                gangs.rolls[roll].placed.push(pod.template.need);
            }
        }
        gangs
    }

    /// The place in `rolls` of a pod's gang.
    pub fn of(&mut self, pod: &Pod) -> Option<usize> {
        let template = &pod.template;
        if template.gang.is_none() && template.request.is_none() {
            return None;
        } else if let Some(&known) = self.by_template.get(&Rc::as_ptr(template)) {
            return known;
        }
        let request = template.request.clone().and_then(|id| self.enrol(GangId { source: REQUESTS, id }));
        let roll = request.or_else(|| self.enrol(template.gang.clone()?));
        self.by_template.insert(Rc::as_ptr(template), roll);
        roll
    }

    fn enrol(&mut self, id: GangId) -> Option<usize> {
        if let Some(&known) = self.by_id.get(&id) {
            return known;
        }
        let place = self.look_up(&id).map(|roll| self.rolls.push(roll)).map(|()| self.rolls.len() - 1);
        self.by_id.insert(id, place);
        place
    }

    fn look_up(&self, id: &GangId) -> Option<Roll> {
        let roll = |pods_needed, is_staggered, hold| Roll {
            id: id.clone(),
            pods_needed,
            is_staggered,
            hold,
            placed: Vec::new(),
        };
        if id.source == REQUESTS {
            let request = self.objects.requests.get(&id.id)?;
            return (!self.history.fulfilled.contains(&request.uid)).then(|| roll(u32::MAX, true, None));
        }
        match self.objects.of(id.source)?.get(&id.id) {
            Some(gang) if !gang.is_being_deleted => (gang.pods > 1).then(|| roll(gang.pods, gang.is_staggered, None)),
            None if id.source == JOBS && !self.history.jobs.contains_key(&id.id) => None,
            _ => Some(roll(u32::MAX, true, Some(format!("its {} is missing or being deleted", id.source.kind).into()))),
        }
    }

    /// For each request that is not fulfilled: its roll, and a pod for each that it asks for and that has no node.
    pub fn requested_pods(&mut self) -> Vec<(&'a Request, usize, Vec<&'a Pod>)> {
        let (mut all, objects) = (Vec::new(), self.objects);
        for (id, request) in objects.requests {
            let Some(place) = self.enrol(GangId { source: REQUESTS, id: id.clone() }) else { continue };
            let (roll, mut sets) = (&mut self.rolls[place], Vec::new());
            for (template, count) in &request.pod_sets {
                match objects.pod_templates.get(template) {
                    None => roll.hold = Some(format!("its PodTemplate {template} is missing").into()),
                    Some(_) if *count > MOST_REQUESTED_PODS => {
                        roll.hold =
                            Some(format!("it asks for more than {MOST_REQUESTED_PODS} pods of one template").into());
                    }
                    Some(PodTemplate(pod)) => sets.push((pod, *count)),
                }
            }
            // Admission may have changed a pod's need, and then it counts for the first set that lacks one.
            for need in &roll.placed {
                let open = sets.iter_mut().filter(|(_, count)| *count > 0);
                open.min_by_key(|(pod, _)| pod.template.need != *need).into_iter().for_each(|(_, count)| *count -= 1);
            }
            let pods: Vec<&Pod> =
                sets.into_iter().flat_map(|(pod, count)| std::iter::repeat_n(pod, count as usize)).collect();
            if pods.is_empty() && roll.hold.is_none() {
                self.history.fulfilled.insert(request.uid.clone());
            }
            all.push((request, place, pods));
        }
        all
    }

    /// Why nothing is bought for a gang of which `waiting` pods wait.
    pub fn hold(&mut self, place: usize, waiting: usize) -> Option<Name> {
        let Roll { id, pods_needed, is_staggered, hold, placed } = &self.rolls[place];
        let present = waiting + placed.len();
        if hold.is_some() || *is_staggered || present >= *pods_needed as usize {
            return hold.clone();
        }
        if id.source != JOBS && !id.is_pod_group() {
            let since = self.was_incomplete_since.get(id).copied().unwrap_or_else(Instant::now);
            self.history.incomplete_since.insert(id.clone(), since);
            if since.elapsed() >= PATIENCE {
                return None;
            }
        }
        Some(
            format!("it is all-or-nothing, and only {present} of its {pods_needed} pods are ready to be placed").into(),
        )
    }
}
