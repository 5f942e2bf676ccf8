//! An enclosure without cgroups: the process groups of the programs that it started.
//!
//! On Linux it also finds processes that left their group, by their session or by a mark in their environment.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group, test_kill_process_group};
use serde::{Deserialize, Serialize};

use super::process_table::{self, Process};
use super::program::{Program, reap};
use super::teardown::Processes;
use crate::files::{if_present, read, subfolders, tree, with_path};

/// The environment variable that holds the folder of a process's enclosure.
const MARK: &str = "NODETIDE_ENCLOSURE";
/// A file with a line for each process group: its leader's id and [`identity`].
const LEADERS: &str = "leaders";
/// Process ids cannot wrap around within this time.
const NO_WRAP_AROUND: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProcessGroups {
    folder: PathBuf,
    /// When its first process started, and the machine's newest process id at that time. For a short job, only newer ids
    /// need to be scanned.
    #[serde(skip)]
    first_use: OnceLock<(Instant, Option<i32>)>,
}

impl ProcessGroups {
    pub fn at(folder: PathBuf) -> Self {
        Self { folder, first_use: OnceLock::new() }
    }

    pub fn inner(&self, name: &str) -> Self {
        Self::at(self.folder.join(name))
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Includes enclosures whose folder is gone but whose processes still name it in their environment.
    pub fn inner_folders(&self) -> io::Result<Vec<PathBuf>> {
        let marks = self.candidates().filter_map(|process| mark_of(&process));
        let marked =
            marks.filter_map(|mark| Some(self.folder.join(mark.strip_prefix(&self.folder).ok()?.iter().next()?)));
        Ok(marked.chain(subfolders(&self.folder)?).collect::<BTreeSet<_>>().into_iter().collect())
    }

    pub fn make(&self) -> io::Result<()> {
        fs::create_dir_all(&self.folder).map_err(with_path(&self.folder))
    }

    pub fn spawn(&self, mut program: Program<'_>) -> io::Result<Pid> {
        let file = self.folder.join(LEADERS);
        let mut leaders = File::options().create(true).append(true).open(&file).map_err(with_path(&file))?;
        self.first_use.get_or_init(|| (Instant::now(), process_table::newest_id()));
        program.environment.insert(MARK.as_ref(), self.folder.clone().into());
        let leader = program.start(&[])?;
        if let Err(error) = leaders.write_all(format!("{leader} {}\n", identity(leader, &self.folder)).as_bytes()) {
            let _ = kill_process_group(leader, Signal::KILL);
            reap(leader);
            return Err(with_path(&file)(error));
        }
        Ok(leader)
    }

    /// Leaves out a leader whose id now belongs to another process. A leader keeps its id until it is reaped.
    fn leaders(&self) -> io::Result<Vec<Pid>> {
        let mut leaders = Vec::new();
        for folder in tree(&self.folder)? {
            let verified = |line: &str| {
                let (id, recorded) = line.split_once(' ')?;
                Pid::from_raw(id.parse().ok()?).filter(|&leader| identity(leader, &folder) == recorded)
            };
            leaders.extend(read(&folder.join(LEADERS))?.lines().filter_map(verified));
        }
        Ok(leaders)
    }

    fn candidates(&self) -> impl Iterator<Item = Process> {
        let before =
            self.first_use.get().filter(|(when, _)| when.elapsed() < NO_WRAP_AROUND).and_then(|(_, newest)| *newest);
        process_table::living_since(before)
    }

    fn members(&self, leaders: &[Pid]) -> impl Iterator<Item = Process> {
        self.candidates().filter(|process| {
            leaders.iter().any(|leader| leader.as_raw_pid() == process.session)
                || mark_of(process).is_some_and(|mark| mark.starts_with(&self.folder))
        })
    }

    /// Returns whether every process was stopped already. A signal that fails is noticed when the caller checks again.
    fn signal(&self, signal: Signal) -> io::Result<bool> {
        let leaders = self.leaders()?;
        for &leader in &leaders {
            let _ = kill_process_group(leader, signal);
        }
        // Each is signalled as soon as it is found, before it can move on to another id.
        let mut were_stopped = true;
        for member in self.members(&leaders) {
            let _ = Pid::from_raw(member.id).map(|member| kill_process(member, signal));
            were_stopped &= member.is_stopped();
        }
        Ok(were_stopped)
    }
}

impl Processes for ProcessGroups {
    fn freeze(&self) -> io::Result<bool> {
        self.signal(Signal::STOP)
    }

    fn thaw(&self) -> io::Result<()> {
        self.signal(Signal::CONT).map(drop)
    }

    fn kills_without_freezing(&self) -> bool {
        false
    }

    fn kill(&self) -> io::Result<()> {
        self.signal(Signal::KILL).map(drop)
    }

    fn is_empty(&self) -> io::Result<bool> {
        let leaders = self.leaders()?;
        // Linux counts an unreaped leader as a member of its group, and macOS does not.
        Ok(match cfg!(target_os = "linux") {
            true => self.members(&leaders).next().is_none(),
            false => leaders.into_iter().all(|leader| test_kill_process_group(leader).is_err()),
        })
    }

    fn remove(&self) -> io::Result<()> {
        if_present(fs::remove_dir_all(&self.folder)).map(drop).map_err(with_path(&self.folder))
    }
}

fn mark_of(process: &Process) -> Option<PathBuf> {
    process.variable(MARK).map(|mark| OsString::from_vec(mark).into())
}

/// Tells a leader from a later process with the same id. Without `/proc`, only the daemon that started the leader can
/// recognise it. The folder is included so that a daemon on a copy of the state folder recognises none.
fn identity(leader: Pid, folder: &Path) -> String {
    let start_stamp = Process::find(leader.as_raw_pid()).map(|found| found.start_stamp());
    format!(
        "{} {}",
        start_stamp.unwrap_or_else(|| format!("child-of-{}", process::id())),
        folder.as_os_str().as_bytes().escape_ascii()
    )
}
