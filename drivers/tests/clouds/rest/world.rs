//! What exists in a fake cloud. Machines take a moment to start, to fail and to go.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::{Reply, Request};
use crate::conformance::Trouble;

const MOMENT: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    Starting,
    Running,
    Stopped,
    /// It found no host, and stays until it is deleted.
    Failed,
    Deleting,
    Gone,
}

pub struct Machine {
    pub name: String,
    pub life: Life,
    next: Option<(Instant, Life)>,
    is_listed: bool,
    /// What it was asked for with.
    pub body: Value,
}

impl Machine {
    pub fn set(&mut self, life: Life) {
        (self.life, self.next) = (life, None);
    }
}

#[derive(Default)]
pub struct Attachment {
    pub kind: &'static str,
    pub name: String,
    pub tags: Value,
    /// A machine's id.
    pub holder: Option<String>,
    pub goes_with_holder: bool,
}

pub struct Operation {
    ends: Instant,
    pub is_done: bool,
    pub fails: bool,
}

#[derive(Default)]
pub struct World {
    pub machines: BTreeMap<String, Machine>,
    pub attachments: Vec<Attachment>,
    pub operations: BTreeMap<String, Operation>,
    pub trouble: Option<Trouble>,
    pub forbids_creates: bool,
    /// Machines stay as they are, starting or being deleted.
    pub is_frozen: bool,
    pub deletes_hang: bool,
    /// As the cloud's own, in place of three.
    pub has_full_pages: bool,
    pub log: Vec<(Request, Reply)>,
    tokens: Vec<String>,
    serial: u32,
}

impl World {
    pub fn serial(&mut self) -> u32 {
        self.serial += 1;
        self.serial
    }

    pub fn issue_token(&mut self) -> String {
        let token = format!("token-of-the-fake-{}", self.serial());
        self.tokens.push(token.clone());
        token
    }

    pub fn accepts(&self, token: &str) -> bool {
        self.tokens.iter().any(|issued| issued == token)
    }

    pub fn expire_tokens(&mut self) {
        self.tokens.clear();
    }

    /// Whether `count` more machines find hosts. If so, they take them.
    pub fn take_room(&mut self, count: usize) -> bool {
        match &mut self.trouble {
            Some(Trouble::RoomFor(room)) => room.checked_sub(count).map(|left| *room = left).is_some(),
            trouble => *trouble != Some(Trouble::LateFailures),
        }
    }

    pub fn start(&mut self, id: &str, name: &str, body: Value, becomes: Life) {
        let (next, is_listed) =
            (Some((Instant::now() + MOMENT, becomes)), self.trouble != Some(Trouble::LaggingListings));
        self.machines
            .insert(id.to_owned(), Machine { name: name.to_owned(), life: Life::Starting, next, is_listed, body });
    }

    pub fn attach(&mut self, kind: &'static str, name: String, tags: &Value, holder: &str, goes_with_holder: bool) {
        self.attachments.push(Attachment {
            kind,
            name,
            tags: tags.clone(),
            holder: Some(holder.to_owned()),
            goes_with_holder,
        });
    }

    pub fn begin_operation(&mut self, name: &str, fails: bool) {
        self.operations.insert(name.to_owned(), Operation { ends: Instant::now() + MOMENT, is_done: false, fails });
    }

    /// False if there is no such machine.
    pub fn delete(&mut self, id: &str) -> bool {
        let Some(machine) = self.machines.get_mut(id) else { return false };
        (machine.life, machine.next) =
            (Life::Deleting, (!self.deletes_hang).then(|| (Instant::now() + MOMENT, Life::Gone)));
        true
    }

    pub fn remove(&mut self, id: &str) {
        self.machines.remove(id);
        self.attachments
            .retain_mut(|found| found.holder.take_if(|holder| holder == id).is_none() || !found.goes_with_holder);
    }

    pub fn catch_up(&mut self) {
        if self.is_frozen {
            return;
        }
        let (now, mut gone) = (Instant::now(), Vec::new());
        for (id, machine) in &mut self.machines {
            match machine.next.take_if(|(when, _)| *when <= now) {
                Some((_, Life::Gone)) => gone.push(id.clone()),
                Some((_, life)) => machine.life = life,
                None => {}
            }
        }
        self.operations.values_mut().for_each(|operation| operation.is_done = operation.ends <= now);
        gone.iter().for_each(|id| self.remove(id));
    }

    pub fn listed(&self) -> impl Iterator<Item = (&String, &Machine)> {
        self.machines.iter().filter(|(_, machine)| machine.is_listed)
    }

    /// The items after the key `after`, and the last one's key if more follow. Keys must be in order.
    pub fn page<T>(
        &self,
        items: impl IntoIterator<Item = (String, T)>,
        after: Option<String>,
        full: usize,
    ) -> (Vec<T>, Option<String>) {
        let mut rest = items.into_iter().filter(|(key, _)| after.as_ref().is_none_or(|after| key > after));
        let (mut keys, page): (Vec<_>, Vec<_>) = rest.by_ref().take(if self.has_full_pages { full } else { 3 }).unzip();
        (page, rest.next().and_then(|_| keys.pop()))
    }

    pub fn attachments_of(&self, kind: &str) -> BTreeMap<String, &Attachment> {
        self.attachments.iter().filter(|found| found.kind == kind).map(|found| (found.name.clone(), found)).collect()
    }

    pub fn breaks_listings(&self) -> bool {
        self.trouble == Some(Trouble::PartialListings)
    }
}

/// For fixed lists.
pub fn numbered(items: impl IntoIterator<Item = Value>) -> impl Iterator<Item = (String, Value)> {
    items.into_iter().enumerate().map(|(place, item)| (format!("{place:03}"), item))
}
