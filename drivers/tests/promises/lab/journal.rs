//! A journal that survives the daemon, unless a test loses it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use nodetide_actors::{Journal, JournalEntry, JournalError, NodeRecord};
use nodetide_planner::Name;

#[derive(Clone, Default)]
pub struct MemoryJournal {
    records: Rc<RefCell<BTreeMap<Name, NodeRecord>>>,
    pub is_full: Rc<Cell<bool>>,
}

impl MemoryJournal {
    pub fn lose(&self) {
        self.records.borrow_mut().clear();
    }

    pub fn is_empty(&self) -> bool {
        self.records.borrow().is_empty()
    }

    pub fn knows(&self, name: &str) -> bool {
        self.records.borrow().contains_key(name)
    }
}

impl Journal for MemoryJournal {
    fn load(&mut self) -> Result<Vec<NodeRecord>, JournalError> {
        Ok(self.records.borrow().values().cloned().collect())
    }

    fn write(&mut self, entry: &JournalEntry<'_>) -> Result<(), JournalError> {
        if self.is_full.get() {
            return Err(JournalError("the disk is full".into()));
        }
        let mut records = self.records.borrow_mut();
        records.extend(entry.saved.iter().map(|record| (record.name.clone(), record.clone())));
        records.retain(|name, _| !entry.removed.contains(name));
        Ok(())
    }
}
