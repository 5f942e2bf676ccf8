//! A journal that survives the daemon, unless a test loses it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use nodetide_actors::{Account, Journal, JournalEntry, JournalError, NodeRecord, Recollection};
use nodetide_planner::Name;

use super::fuse::Fuse;

#[derive(Clone, Default)]
pub struct MemoryJournal {
    records: Rc<RefCell<BTreeMap<Name, NodeRecord>>>,
    /// All but the nodes.
    books: Rc<RefCell<Recollection>>,
    pub is_full: Rc<Cell<bool>>,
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
    fn load(&mut self) -> Result<Recollection, JournalError> {
        Ok(Recollection { nodes: self.records.borrow().values().cloned().collect(), ..self.books.borrow().clone() })
    }

    fn write(&mut self, entry: &JournalEntry<'_>) -> Result<(), JournalError> {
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
        books.memo = Some(entry.memo);
        for charge in entry.charges.iter().filter(|charge| matches!(charge.account, Account::Size { .. })) {
            match books.days.iter_mut().find(|(day, _)| *day == charge.day) {
                Some((_, total)) => *total += charge.billionths,
                None => books.days.push((charge.day, charge.billionths)),
            }
        }
        Ok(())
    }
}
