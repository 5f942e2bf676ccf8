//! An enclosure holds the processes of a node or a job, so that all of them can be frozen or killed. It is a cgroup
//! where possible, and otherwise a set of process groups.
//!
//! Enclosures nest: a cloud's holds its nodes', and a node's holds its jobs'. Every call here blocks.

mod cgroups;
mod mounts;
mod process_groups;
mod process_table;
mod program;
mod quota;
mod teardown;

use std::path::Path;
use std::{fmt, fs, io};

use rustix::process::Pid;
use serde::{Deserialize, Serialize};

use self::cgroups::Cgroups;
pub use self::mounts::own_memory_limit;
use self::process_groups::ProcessGroups;
pub use self::process_table::session_of;
pub use self::program::{Program, reap};
pub use self::quota::Quota;
use self::teardown::Processes;
use crate::files::subfolders;
use crate::settings::Isolation;

/// The place of an enclosure, which may or may not exist. Node records hold it, so its form is a released format.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Enclosure {
    Cgroups(Cgroups),
    ProcessGroups(ProcessGroups),
}

impl Enclosure {
    /// The outermost enclosure of the cloud whose files are in `folder`. It depends on the path alone, so it is found
    /// again when the folder has been lost, and two daemons never share one.
    pub fn outermost(isolation: Isolation, folder: &Path) -> io::Result<Self> {
        let name = outermost_name(folder);
        let cgroups = |unified| Cgroups::beneath_own(&name, unified).map(Self::Cgroups);
        let process_groups = || Self::ProcessGroups(ProcessGroups::at(folder.join("groups")));
        match isolation {
            Isolation::Auto => Ok(cgroups(true).or_else(|_| cgroups(false)).unwrap_or_else(|_| process_groups())),
            Isolation::CgroupV2 => cgroups(true),
            Isolation::CgroupV1 => cgroups(false),
            Isolation::ProcessGroups => Ok(process_groups()),
        }
    }

    /// False if the enclosure is another daemon's, as when `folder` is a copy of that daemon's state folder.
    pub fn belongs_to(&self, folder: &Path) -> bool {
        match self {
            Self::Cgroups(cgroups) => cgroups.folder().iter().any(|part| *part == *outermost_name(folder)),
            Self::ProcessGroups(groups) => groups.folder().starts_with(folder),
        }
    }

    pub fn inner(&self, name: &str) -> Self {
        match self {
            Self::Cgroups(cgroups) => Self::Cgroups(cgroups.inner(name)),
            Self::ProcessGroups(groups) => Self::ProcessGroups(groups.inner(name)),
        }
    }

    pub fn inner_names(&self) -> io::Result<Vec<String>> {
        let places = match self {
            Self::Cgroups(cgroups) => subfolders(cgroups.folder())?,
            Self::ProcessGroups(groups) => groups.inner_folders()?,
        };
        Ok(places.iter().filter_map(|place| Some(place.file_name()?.to_str()?.to_owned())).collect())
    }

    /// Makes an enclosure that will hold other enclosures. It may exist already.
    pub fn make_outer(&self, quota: Quota) -> io::Result<()> {
        self.make(quota)?;
        match self {
            Self::Cgroups(cgroups) => cgroups.delegate(),
            Self::ProcessGroups(_) => Ok(()),
        }
    }

    /// Makes an enclosure for processes.
    pub fn make(&self, quota: Quota) -> io::Result<()> {
        match self {
            Self::Cgroups(cgroups) => cgroups.make(quota),
            Self::ProcessGroups(groups) => groups.make(),
        }
    }

    /// The caller must [`reap`] the process.
    pub fn spawn(&self, program: Program<'_>) -> io::Result<Pid> {
        match self {
            Self::Cgroups(cgroups) => cgroups.spawn(&program),
            Self::ProcessGroups(groups) => groups.spawn(program),
        }
    }

    pub fn ran_out_of_memory(&self) -> bool {
        matches!(self, Self::Cgroups(cgroups) if cgroups.ran_out_of_memory())
    }

    pub fn is_empty(&self) -> io::Result<bool> {
        self.processes().is_empty()
    }

    pub fn freeze(&self) -> io::Result<()> {
        teardown::freeze(self.processes(), teardown::real_sleep())
    }

    pub fn thaw(&self) -> io::Result<()> {
        self.processes().thaw()
    }

    /// Ends every process inside and removes the enclosure. After an error it may be called again.
    pub fn tear_down(&self) -> io::Result<()> {
        teardown::tear_down(self.processes(), teardown::real_sleep())
    }

    /// Removes the enclosure around this one, unless it still holds another.
    pub fn remove_outer_if_unused(&self) {
        let folders = match self {
            Self::Cgroups(cgroups) => cgroups.folders().collect(),
            Self::ProcessGroups(groups) => vec![groups.folder()],
        };
        for outer in folders.into_iter().filter_map(Path::parent) {
            let _ = fs::remove_dir(outer);
        }
    }

    fn processes(&self) -> &dyn Processes {
        match self {
            Self::Cgroups(cgroups) => cgroups,
            Self::ProcessGroups(groups) => groups,
        }
    }
}

impl fmt::Display for Enclosure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cgroups(cgroups) => cgroups.fmt(f),
            Self::ProcessGroups(_) => f.write_str("process groups, without limits"),
        }
    }
}

/// By FNV-1a: the standard library's hashers may change between releases, and this name must not.
fn outermost_name(folder: &Path) -> String {
    let step = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    format!("nodetide-{:016x}", folder.as_os_str().as_encoded_bytes().iter().fold(0xcbf2_9ce4_8422_2325, step))
}
