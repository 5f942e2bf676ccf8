//! What the daemon must remember across a crash.

use nodetide_planner::{Money, Name, Time};
use serde::{Deserialize, Serialize};

use crate::{Event, NodeState};

#[derive(Clone, Debug, thiserror::Error)]
#[error("journal: {0}")]
pub struct JournalError(pub String);

pub trait Journal {
    fn load(&mut self) -> Result<Vec<NodeRecord>, JournalError>;

    /// All of `entry` is durable on return, or none of it.
    fn write(&mut self, entry: &JournalEntry<'_>) -> Result<(), JournalError>;
}

#[derive(Clone, Copy, Debug, Default)]
pub struct JournalEntry<'a> {
    /// Each replaces the record of that name.
    pub saved: &'a [NodeRecord],
    pub removed: &'a [Name],
    pub events: &'a [Event],
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeRecord {
    pub name: Name,
    pub owner: Name,
    pub cluster: Name,
    pub cloud: Name,
    /// See [`CloudSettings::place`](crate::CloudSettings::place).
    pub place: Name,
    pub zone: Option<Name>,
    pub size: Name,
    pub price: Money,
    pub state: NodeState,
    /// `None` until the cloud has answered its create.
    pub instance: Option<Name>,
    pub created: Time,
    pub joined: bool,
    /// It is going, or went, without having been seen drained and empty.
    pub lost: bool,
}

/// For dry runs and replays.
pub struct NoJournal;

impl Journal for NoJournal {
    fn load(&mut self) -> Result<Vec<NodeRecord>, JournalError> {
        Ok(Vec::new())
    }

    fn write(&mut self, _: &JournalEntry<'_>) -> Result<(), JournalError> {
        Ok(())
    }
}
