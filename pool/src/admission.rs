//! Which of a plan's creates go ahead. A brake allows one probe and a budget pays for so many nodes, which the
//! planner is not told in advance. The next plan then finds the rest barred.

use std::collections::BTreeMap;

use nodetide_planner::{Host, Job, Name, Plan};

use crate::JobTag;
use crate::budget::{BudgetGuard, NewNode, TeamBudgets};
use crate::state::State;

/// A place in the plan's creates, with the first job that it is for.
pub(crate) type Admitted = (usize, Option<JobTag>);

pub(crate) fn admit(
    state: &mut State,
    budget: &mut BudgetGuard,
    teams: &mut TeamBudgets,
    plan: &Plan,
) -> Vec<Admitted> {
    if plan.creates.is_empty() {
        return Vec::new();
    }
    // The first job of each create, and whether that needs several nodes.
    let mut rows: Vec<Option<(u32, bool)>> = vec![None; plan.creates.len()];
    let mut jobs: Vec<Vec<&Job>> = vec![Vec::new(); plan.creates.len()];
    let mut wide: BTreeMap<&Name, Vec<usize>> = BTreeMap::new();
    for (place, is_wide) in
        plan.wide_places().map(|place| (place, true)).chain(plan.places.iter().map(|place| (place, false)))
    {
        if let Host::New(create) = place.host
            && rows[create as usize].is_none()
        {
            rows[create as usize] = Some((place.job, is_wide));
            if is_wide {
                wide.entry(&plan.queue.waiting[place.job as usize].id).or_default().push(create as usize);
            }
        }
    }
    for place in plan.places.iter().take_while(|_| !state.settings.spend.teams.is_empty()) {
        if let Host::New(create) = place.host {
            jobs[create as usize].push(&plan.queue.waiting[place.job as usize]);
        }
    }
    let mut admitted = Vec::with_capacity(plan.creates.len());
    for (create, row) in rows.iter().enumerate() {
        let job = row.map(|(row, _)| &plan.queue.waiting[row as usize]);
        // A wide job's nodes go ahead all or none, when the first of them comes up.
        let members = job.filter(|_| matches!(row, Some((_, true)))).and_then(|job| wide.get(&job.id));
        let members = members.map_or(std::slice::from_ref(&create), Vec::as_slice);
        if members[0] != create {
            continue;
        }
        let (tag, rules) = (job.map(JobTag::of), &state.settings.rules);
        let sizes = || members.iter().map(|&member| &rules.sizes[plan.creates[member].size]);
        let nodes: Vec<NewNode<'_>> = sizes().zip(members.iter().map(|&member| &jobs[member][..])).collect();
        if teams.accounts.can_pay(state.now, &nodes)
            && state.brakes.admit(tag.as_ref(), sizes(), rules, state.now)
            && teams.admit(state, job.map(|job| &job.id), sizes())
            && budget.admit(state, job.map(|job| &job.id), sizes())
        {
            teams.accounts.pay(state.now, &nodes);
            admitted.extend(members.iter().map(|&member| (member, tag.clone())));
        }
    }
    if teams.accounts.has_news || (!admitted.is_empty() && admitted.len() < plan.creates.len()) {
        state.wake_at(state.now.just_after());
    }
    admitted.sort_by_key(|(create, _)| *create);
    admitted
}
