//! Linux's table of processes. On other systems it is empty.

use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{fs, thread};

use procfs_core::process::Stat;
use procfs_core::{FromRead, LoadAverage};

/// How many times, a millisecond apart, to read the environment of a process that is in the middle of `exec`.
const READS_DURING_EXEC: u32 = 1000;
/// A scan repeats until no new process has appeared. This ends it on a machine that forks faster than we can scan.
const MAX_RESCAN_TIME: Duration = Duration::from_millis(500);
/// How many of the newest processes are looked at before a long pass.
const NEWEST_FIRST: usize = 32;

static BOOT: LazyLock<String> =
    LazyLock::new(|| fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned());

pub struct Process {
    pub id: i32,
    pub session: i32,
    state: char,
    threads: i64,
    started_ticks: u64,
    /// Unknown in the middle of `exec`.
    environment_bytes: Option<u64>,
}

impl Process {
    pub fn find(id: i32) -> Option<Self> {
        let stat = Stat::from_file(format!("/proc/{id}/stat")).ok()?;
        let is_in_exec = stat.vsize != 0 && stat.startcode == 0;
        let environment_bytes = stat.env_end.unwrap_or(0).saturating_sub(stat.env_start.unwrap_or(0));
        Some(Self {
            id,
            session: stat.session,
            state: stat.state,
            threads: stat.num_threads,
            started_ticks: stat.starttime,
            environment_bytes: (!is_in_exec).then_some(environment_bytes),
        })
    }

    /// A process whose first thread has exited shows as a zombie while the others run.
    fn is_alive(&self) -> bool {
        !matches!(self.state, 'Z' | 'X') || self.threads > 1
    }

    /// A process that sleeps in the kernel, as after `vfork`, counts too: it will stop before it runs its own code again.
    pub fn is_stopped(&self) -> bool {
        matches!(self.state, 'T' | 't' | 'D' | 'Z')
    }

    /// Its start time and the boot id, which no other process with the same id can share.
    pub fn start_stamp(&self) -> String {
        format!("{}@{}", self.started_ticks, *BOOT)
    }

    /// Reads a variable from the environment that its program started with.
    pub fn variable(&self, name: &str) -> Option<Vec<u8>> {
        for _ in 0..READS_DURING_EXEC {
            let environment = fs::read(format!("/proc/{}/environ", self.id)).ok()?;
            let mut entries = environment.split(|&byte| byte == 0);
            if let Some(value) = entries.find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"=")) {
                return Some(value.to_vec());
            }
            // A read that `exec` interrupts ends early, so it counts only if it is as long as the kernel says.
            if Self::find(self.id)?.environment_bytes.is_some_and(|whole| environment.len() as u64 >= whole) {
                break;
            }
            thread::sleep(Duration::from_millis(1));
        }
        None
    }
}

/// Lists the living processes that started after the recent process id `before`, or all of them. It may list more.
///
/// A process may fork and exit during the scan. To find its child, each pass is followed by one over the newer ids.
pub fn living_since(before: Option<i32>) -> impl Iterator<Item = Process> {
    let mut first_pass_ended = None;
    let passes = (0..).scan(before, move |seen, pass| {
        let (before, newest) = (*seen, newest_id());
        *seen = newest;
        if pass > 0
            && (before == newest || first_pass_ended.get_or_insert_with(Instant::now).elapsed() > MAX_RESCAN_TIME)
        {
            return None;
        }
        let ids = match before.zip(newest) {
            Some((before, newest)) if before <= newest => (before + 1..=newest).collect(),
            _ => all_ids(),
        };
        // A process that forks and exits in a loop would be gone before a long pass reached it.
        let newest_first =
            newest.filter(|_| ids.len() > NEWEST_FIRST).map(|newest| (1..=newest).rev().take(NEWEST_FIRST));
        Some(newest_first.into_iter().flatten().chain(ids))
    });
    passes.flatten().filter_map(Process::find).filter(Process::is_alive)
}

/// Unlike `getsid`, it can give 0: a session that began outside our namespace, or with the kernel.
pub fn session_of(id: i32) -> Option<i32> {
    Some(Process::find(id)?.session)
}

fn all_ids() -> Vec<i32> {
    let entries = fs::read_dir("/proc").into_iter().flatten();
    entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect()
}

/// The id that the kernel gave out last.
pub fn newest_id() -> Option<i32> {
    LoadAverage::from_file("/proc/loadavg").ok()?.latest_pid.try_into().ok()
}
