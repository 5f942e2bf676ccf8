//! An enclosure made of cgroups: one that holds and freezes the processes, and others for limits that it lacks.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{fmt, process};

use rustix::fs::Access;
use rustix::process::{Pid, Signal};
use serde::{Deserialize, Serialize};

use super::mounts::{OWN_CGROUPS, OwnCgroup};
use super::program::Program;
use super::quota::Quota;
use super::teardown::Processes;
use crate::files::{if_present, read, tree, with_path};

/// Each controller, and what it limits.
const CONTROLLERS: [(&str, &str); 3] = [("cpu", "CPU"), ("memory", "memory"), ("pids", "processes")];
const CPU_PERIOD_MICROS: u64 = 100_000;
/// Where the daemon moves itself, since a v2 cgroup with processes cannot pass controllers down.
const DAEMON_LEAF: &str = "nodetide-daemon";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cgroups {
    holder: Cgroup,
    limiters: Vec<Cgroup>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Cgroup {
    folder: PathBuf,
    unified: bool,
    controllers: Vec<String>,
}

impl Cgroups {
    /// Fails unless we may make cgroups in the unified hierarchy, or else in the v1 freezer's.
    pub fn beneath_own(name: &str, unified: bool) -> io::Result<Self> {
        let holds = |own: &OwnCgroup| match unified {
            true => own.v1_controllers.is_empty(),
            false => own.v1_controllers.iter().any(|controller| controller == "freezer"),
        };
        let (holders, others): (Vec<&OwnCgroup>, Vec<_>) = OWN_CGROUPS.iter().partition(|own| holds(own));
        let own = holders.first().ok_or_else(|| io::Error::other("no such cgroup hierarchy is mounted"))?;
        let holder = Cgroup::beneath(own, name)?;
        let limiters = others.iter().filter(|own| !limiting(own.v1_controllers.iter().map(String::as_str)).is_empty());
        Ok(Self { holder, limiters: limiters.filter_map(|own| Cgroup::beneath(own, name).ok()).collect() })
    }

    pub fn inner(&self, name: &str) -> Self {
        let inner = |outer: &Cgroup| Cgroup { folder: outer.folder.join(name), ..outer.clone() };
        Self { holder: inner(&self.holder), limiters: self.limiters.iter().map(inner).collect() }
    }

    pub fn folder(&self) -> &Path {
        &self.holder.folder
    }

    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        self.all().map(|cgroup| cgroup.folder.as_path())
    }

    pub fn make(&self, quota: Quota) -> io::Result<()> {
        self.all().try_for_each(|cgroup| make_folder(&cgroup.folder).and_then(|_| cgroup.limit(quota)))
    }

    pub fn delegate(&self) -> io::Result<()> {
        if self.holder.unified { enable_controllers(&self.holder.folder, &self.holder.controllers) } else { Ok(()) }
    }

    pub fn spawn(&self, program: &Program<'_>) -> io::Result<Pid> {
        // `tasks` moves one thread, which is all that a new child has, and so avoids a machine-wide lock.
        let entry_file =
            |cgroup: &Cgroup| open(&cgroup.folder.join(if cgroup.unified { "cgroup.procs" } else { "tasks" }));
        program.start(&self.all().map(entry_file).collect::<io::Result<Vec<File>>>()?)
    }

    pub fn ran_out_of_memory(&self) -> bool {
        self.all().filter(|cgroup| cgroup.has("memory")).any(|cgroup| {
            let events = read(&cgroup.folder.join(if cgroup.unified { "memory.events" } else { "memory.oom_control" }));
            events.is_ok_and(|events| events.lines().any(|line| line.starts_with("oom_kill ") && line != "oom_kill 0"))
        })
    }

    fn all(&self) -> impl DoubleEndedIterator<Item = &Cgroup> {
        [&self.holder].into_iter().chain(&self.limiters)
    }

    fn members(&self) -> io::Result<Vec<Pid>> {
        let mut members = Vec::new();
        for folder in tree(self.folder())? {
            members
                .extend(read(&folder.join("cgroup.procs"))?.lines().filter_map(|id| Pid::from_raw(id.parse().ok()?)));
        }
        Ok(members)
    }

    fn has_event(&self, event: &str) -> io::Result<bool> {
        Ok(read(&self.folder().join("cgroup.events"))?.lines().any(|line| line == event))
    }
}

impl Processes for Cgroups {
    fn freeze(&self) -> io::Result<bool> {
        if self.holder.unified {
            if_present(write(self.folder(), "cgroup.freeze", 1))?;
            Ok(!self.has_event("frozen 0")?)
        } else {
            if_present(write(self.folder(), "freezer.state", "FROZEN"))?;
            Ok(matches!(read(&self.folder().join("freezer.state"))?.trim(), "FROZEN" | ""))
        }
    }

    fn thaw(&self) -> io::Result<()> {
        let (file, thawed) = if self.holder.unified { ("cgroup.freeze", "0") } else { ("freezer.state", "THAWED") };
        tree(self.folder())?.iter().try_for_each(|folder| if_present(write(folder, file, thawed)).map(drop))
    }

    fn kills_without_freezing(&self) -> bool {
        self.folder().join("cgroup.kill").exists()
    }

    fn kill(&self) -> io::Result<()> {
        if if_present(write(self.folder(), "cgroup.kill", 1))?.is_none() {
            for member in self.members()? {
                // One that cannot be killed shows as the enclosure staying populated.
                let _ = rustix::process::kill_process(member, Signal::KILL);
            }
        }
        Ok(())
    }

    fn is_empty(&self) -> io::Result<bool> {
        Ok(if self.holder.unified { !self.has_event("populated 1")? } else { self.members()?.is_empty() })
    }

    /// The holder goes last: it is where the next start looks for what was left.
    fn remove(&self) -> io::Result<()> {
        let remove_one = |folder: &Path| if_present(fs::remove_dir(folder)).map(drop).map_err(with_path(folder));
        let remove_tree = |folder: &Path| tree(folder)?.iter().try_for_each(|folder| remove_one(folder));
        self.all().rev().try_for_each(|cgroup| remove_one(&cgroup.folder).or_else(|_| remove_tree(&cgroup.folder)))
    }
}

impl fmt::Display for Cgroups {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let version = if self.holder.unified { 2 } else { 1 };
        let limited = CONTROLLERS.iter().filter(|(controller, _)| self.all().any(|cgroup| cgroup.has(controller)));
        match limited.map(|(_, what)| *what).collect::<Vec<_>>().join(", ").as_str() {
            "" => write!(f, "cgroup v{version}, without limits"),
            limited => write!(f, "cgroup v{version}, limiting {limited}"),
        }
    }
}

impl Cgroup {
    fn beneath(own: &OwnCgroup, name: &str) -> io::Result<Self> {
        let (unified, folder) = (own.v1_controllers.is_empty(), own.folder.join(name));
        let is_new = make_folder(&folder)?;
        // Moving a process in v2 takes the right to write here, and freezing takes Linux 5.2.
        let needed = if unified { vec![own.folder.join("cgroup.procs"), folder.join("cgroup.freeze")] } else { vec![] };
        let usable = needed.iter().try_for_each(|file| {
            rustix::fs::access(file, Access::WRITE_OK).map_err(io::Error::from).map_err(with_path(file))
        });
        if is_new {
            fs::remove_dir(&folder).map_err(with_path(&folder))?;
        }
        usable?;
        let controllers = if unified {
            claim_controllers(&own.folder)?
        } else {
            limiting(own.v1_controllers.iter().map(String::as_str))
        };
        Ok(Self { folder, unified, controllers })
    }

    fn has(&self, controller: &str) -> bool {
        self.controllers.iter().any(|own| own == controller)
    }

    fn limit(&self, quota: Quota) -> io::Result<()> {
        if let Some(millicpus) = quota.millicpus.filter(|_| self.has("cpu")) {
            let file = if self.unified { "cpu.max" } else { "cpu.cfs_quota_us" };
            // v1 refuses a quota above its parent's, which then is the limit. A kernel may also lack quotas.
            let _ = write(&self.folder, file, u64::from(millicpus) * CPU_PERIOD_MICROS / 1000);
        }
        if let Some(bytes) = quota.memory_mib.filter(|_| self.has("memory")).map(|mib| u64::from(mib) << 20) {
            let (file, swap_file, swap) = match self.unified {
                true => ("memory.max", "memory.swap.max", 0),
                false => ("memory.limit_in_bytes", "memory.memsw.limit_in_bytes", bytes),
            };
            write(&self.folder, file, bytes)?;
            if_present(write(&self.folder, swap_file, swap))?;
        }
        match quota.processes.filter(|_| self.has("pids")) {
            Some(processes) => write(&self.folder, "pids.max", processes),
            None => Ok(()),
        }
    }
}

fn limiting<'a>(controllers: impl Iterator<Item = &'a str>) -> Vec<String> {
    controllers.filter(|name| CONTROLLERS.iter().any(|(known, _)| known == name)).map(str::to_owned).collect()
}

/// Enables v2 controllers for the cgroups beneath `own`, as far as possible, and returns those that are enabled.
fn claim_controllers(own: &Path) -> io::Result<Vec<String>> {
    let listed = |file| read(&own.join(file)).map(|names| limiting(names.split_whitespace()));
    let offered = listed("cgroup.controllers")?;
    let is_alone = read(&own.join("cgroup.procs"))?.trim() == process::id().to_string();
    if is_alone && !offered.is_empty() {
        let leaf = own.join(DAEMON_LEAF);
        make_folder(&leaf)?;
        write(&leaf, "cgroup.procs", 0)?;
    }
    // With others' processes in `own`, as in a terminal's, the kernel would refuse, or turn it into a threaded cgroup
    // whose children take no process. Nodes then have no limits, and status says so. The root has no such rule.
    let is_root = !own.join("cgroup.type").exists();
    if is_alone || is_root {
        let _ = enable_controllers(own, &offered);
    }
    listed("cgroup.subtree_control")
}

fn enable_controllers(folder: &Path, controllers: &[String]) -> io::Result<()> {
    let request: String = controllers.iter().map(|controller| format!("+{controller} ")).collect();
    write(folder, "cgroup.subtree_control", request)
}

/// Returns whether it is new.
fn make_folder(folder: &Path) -> io::Result<bool> {
    match fs::create_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        made => made.map(|()| true).map_err(with_path(folder)),
    }
}

fn open(file: &Path) -> io::Result<File> {
    File::options().write(true).open(file).map_err(with_path(file))
}

fn write(folder: &Path, name: &str, value: impl fmt::Display) -> io::Result<()> {
    let file = folder.join(name);
    open(&file)?.write_all(value.to_string().as_bytes()).map_err(with_path(&file))
}
