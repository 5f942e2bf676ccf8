//! A journal that survives the daemon, unless a test loses it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use nodetide_planner::Name;
use nodetide_pool::{Charge, Journal, JournalEntry, JournalError, JournalWrite, NodeRecord, SpendBucket, StoredState};

use super::fuse::Fuse;

#[derive(Clone, Default)]
pub struct MemoryJournal {
    records: Rc<RefCell<BTreeMap<Name, NodeRecord>>>,
    /// All but the nodes.
    books: Rc<RefCell<StoredState>>,
    pub is_full: Rc<Cell<bool>>,
    /// How long a write takes.
    pub delay: Rc<Cell<Duration>>,
    fuse: Rc<Fuse>,
}

impl MemoryJournal {
    pub(super) fn behind(fuse: Rc<Fuse>) -> Self {
        Self { fuse, ..Self::default() }
    }

    pub(super) fn lose(&self) {
        self.records.borrow_mut().clear();
        self.books.take();
    }

    pub fn is_empty(&self) -> bool {
        self.records.borrow().is_empty()
    }

    pub fn knows(&self, name: &str) -> bool {
        self.records.borrow().contains_key(name)
    }
}

impl Journal for MemoryJournal {
    fn load(&mut self) -> Result<StoredState, JournalError> {
        Ok(StoredState { nodes: self.records.borrow().values().cloned().collect(), ..self.books.borrow().clone() })
    }

    fn write(&mut self, entry: Arc<JournalEntry>) -> JournalWrite {
        let journal = self.clone();
        Box::pin(async move {
            if !journal.delay.get().is_zero() {
                tokio::time::sleep(journal.delay.get()).await;
            }
            journal.commit(&entry)
        })
    }
}

impl MemoryJournal {
    fn commit(&self, entry: &JournalEntry) -> Result<(), JournalError> {
        let changes_nodes = !entry.saved.is_empty();
        changes_nodes.then(|| self.fuse.step());
        if self.is_full.get() || self.fuse.is_blown() {
            return Err(JournalError("the disk is full".into()));
        }
        changes_nodes.then(|| self.fuse.step());
        let mut records = self.records.borrow_mut();
        records.extend(entry.saved.iter().map(|record| (record.name.clone(), record.clone())));
        records.retain(|name, _| !entry.removed.contains(name));
        let mut books = self.books.borrow_mut();
        books.pool = Some(entry.pool);
        books.values.extend(entry.values.clone());
        let is_share = |charge: &&Charge| matches!(charge.bucket, SpendBucket::Account(_) | SpendBucket::Partition(_));
        for charge in entry.charges.iter().filter(is_share) {
            match books.shares.iter_mut().find(|own| (own.day, &own.bucket) == (charge.day, &charge.bucket)) {
                Some(own) => own.billionths += charge.billionths,
                None => books.shares.push(charge.clone()),
            }
        }
        for charge in entry.charges.iter().filter(|charge| matches!(charge.bucket, SpendBucket::Size { .. })) {
            match books.days.iter_mut().find(|(day, _)| *day == charge.day) {
                Some((_, total)) => *total += charge.billionths,
                None => books.days.push((charge.day, charge.billionths)),
            }
        }
        Ok(())
    }
}
