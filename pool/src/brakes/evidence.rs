//! A node that was paid for and did no useful work, and the causes that could explain it.

use std::fmt;
use std::time::Duration;

use nodetide_planner::{Job, Name, Resources, Time};
use serde::{Deserialize, Serialize};

/// So many separate failures put a brake on.
const THRESHOLD: usize = 3;

/// What is kept of a job that a node was bought for, or ran.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobTag {
    pub id: Name,
    pub class: JobClass,
}

/// Jobs that are alike. A pod that is replaced gets a new id, and keeps its class.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct JobClass {
    pub group: Option<Name>,
    pub need: Resources,
    pub nodes: u32,
}

impl JobTag {
    pub(crate) fn of(job: &Job) -> Self {
        Self {
            id: job.id.clone(),
            class: JobClass { group: job.group.clone(), need: job.shape.need, nodes: job.shape.nodes },
        }
    }

    pub(crate) fn causes(&self) -> [Cause; 2] {
        [Cause::Job(self.id.clone()), Cause::Class(self.class.clone())]
    }
}

/// From the narrowest to the widest.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Cause {
    Job(Name),
    Class(JobClass),
    Size {
        cloud: Name,
        size: Name,
    },
    /// Sizes with GPUs count apart from the others, since they usually boot another image.
    Cloud {
        cloud: Name,
        has_gpus: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum FailureKind {
    NeverJoined,
    /// It went down, vanished or was closed, this long after it had joined.
    Broke {
        after: Duration,
    },
    /// The job that it was bought for went on waiting.
    Unused,
    /// It stood open and empty for `stall_timeout`, and a job that fitted did not start. Once is proof enough.
    Ignored,
    /// The cloud refused the other nodes of its job.
    RolledBack,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Failure {
    pub kind: FailureKind,
    pub node: Name,
    /// The nodes of one multi-node job are one attempt.
    pub attempt: Name,
    pub size: Name,
    pub created: Time,
    pub at: Time,
    /// A job that may be to blame.
    pub job: Option<JobTag>,
    /// In words, with what the scheduler and the cloud said.
    pub story: String,
}

impl Cause {
    pub fn of_machine(cloud: &Name, size: &Name, has_gpus: bool) -> [Self; 2] {
        [Self::Size { cloud: cloud.clone(), size: size.clone() }, Self::Cloud { cloud: cloud.clone(), has_gpus }]
    }

    pub fn is_of_jobs(&self) -> bool {
        matches!(self, Self::Job(_) | Self::Class(_))
    }

    /// Whether there are enough `failures` of this cause, which no narrower cause explains as well.
    pub fn is_shown_by(&self, failures: &[Failure]) -> bool {
        let jobs = || are_varied(failures.iter().map(|failure| failure.job.as_ref().map(|job| &job.id)));
        let culprits = || {
            are_varied(failures.iter().map(|failure| failure.job.as_ref().map(|job| &job.class).ok_or(&failure.node)))
        };
        let attempts = are_varied(failures.iter().map(|failure| &failure.attempt));
        let is_ignored = |failure: &Failure| failure.kind == FailureKind::Ignored;
        match self {
            Self::Job(_) => attempts || failures.iter().any(is_ignored),
            Self::Class(_) => jobs() && (attempts || failures.iter().all(is_ignored)),
            Self::Size { .. } => culprits(),
            Self::Cloud { .. } => culprits() && are_varied(failures.iter().map(|failure| &failure.size)),
        }
    }
}

fn are_varied<T: PartialEq>(items: impl Iterator<Item = T>) -> bool {
    let mut distinct = Vec::with_capacity(THRESHOLD);
    items.into_iter().any(|item| {
        if !distinct.contains(&item) {
            distinct.push(item);
        }
        distinct.len() == THRESHOLD
    })
}

impl FailureKind {
    /// How long after joining a node has outlived a failure of this kind.
    pub fn trial_time(self) -> Duration {
        match self {
            Self::Broke { after } => after + after.clamp(Duration::from_mins(1), Duration::from_mins(10)),
            _ => Duration::ZERO,
        }
    }
}

/// The subject of its alert, and what `nodetide retry` calls it.
impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Job(id) => write!(f, "job {id}"),
            Self::Class(JobClass { group, need, nodes }) => {
                f.write_str("jobs")?;
                group.iter().try_for_each(|group| write!(f, " of {group}"))?;
                if *nodes > 1 { write!(f, " with {nodes} nodes of {need}") } else { write!(f, " with {need}") }
            }
            Self::Size { cloud, size } => write!(f, "{cloud}/{size}"),
            Self::Cloud { cloud, has_gpus: false } => write!(f, "cloud {cloud}"),
            Self::Cloud { cloud, has_gpus: true } => write!(f, "the GPU sizes of cloud {cloud}"),
        }
    }
}
