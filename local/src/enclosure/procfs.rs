//! Linux's table of processes. On other systems it is empty.

use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{fs, thread};

/// How often, a millisecond apart, to look again at a process in the middle of `exec`.
const LOOKS_DURING_EXEC: u32 = 1000;
/// Passes get shorter until one is empty, unless the machine forks faster than we can look.
const LONGEST_CHASE: Duration = Duration::from_millis(500);
/// How many of the newest processes are looked at before a long pass.
const GLANCE: usize = 32;

static BOOT: LazyLock<String> =
    LazyLock::new(|| fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned());

#[derive(Debug, PartialEq, Eq)]
pub struct Process {
    pub id: i32,
    pub session: i32,
    state: char,
    threads: u64,
    started_ticks: u64,
    /// Unknown in the middle of `exec`.
    environment_bytes: Option<u64>,
}

impl Process {
    pub fn find(id: i32) -> Option<Self> {
        Self::parse(id, &String::from_utf8_lossy(&fs::read(format!("/proc/{id}/stat")).ok()?))
    }

    fn parse(id: i32, stat: &str) -> Option<Self> {
        // The second field is the program's name, which may hold anything.
        let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split_whitespace().collect();
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        let (memory, code_start, environment_start, environment_end) = (field(23)?, field(26)?, field(50)?, field(51)?);
        Some(Self {
            id,
            session: field(6)?.try_into().ok()?,
            state: fields.first()?.chars().next()?,
            threads: field(20)?,
            started_ticks: field(22)?,
            environment_bytes: (memory == 0 || code_start != 0)
                .then(|| environment_end.saturating_sub(environment_start)),
        })
    }

    /// A process whose first thread has exited shows as a zombie while the others run.
    fn is_alive(&self) -> bool {
        !matches!(self.state, 'Z' | 'X') || self.threads > 1
    }

    /// One that sleeps in the kernel, as after `vfork`, stops before it runs any code of its own.
    pub fn is_at_rest(&self) -> bool {
        matches!(self.state, 'T' | 't' | 'D' | 'Z')
    }

    /// Tells it from every other process that had or will have its id.
    pub fn birth(&self) -> String {
        format!("{}@{}", self.started_ticks, *BOOT)
    }

    /// From the environment that its program started with.
    pub fn variable(&self, name: &str) -> Option<Vec<u8>> {
        for _ in 0..LOOKS_DURING_EXEC {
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

/// At least the living processes that are newer than `before`, which must be a recent id; without it, all.
///
/// A process may fork and exit while we look. Going oldest first, and then over those born meanwhile, finds its child.
pub fn living_since(before: Option<i32>) -> impl Iterator<Item = Process> {
    let mut first_pass_ended = None;
    let passes = (0..).scan(before, move |seen, pass| {
        let (before, newest) = (*seen, newest_id());
        *seen = newest;
        if pass > 0 && (before == newest || first_pass_ended.get_or_insert_with(Instant::now).elapsed() > LONGEST_CHASE)
        {
            return None;
        }
        let ids = match before.zip(newest) {
            Some((before, newest)) if before <= newest => (before + 1..=newest).collect(),
            _ => all_ids(),
        };
        // One that does so all the time has moved on before a long pass reaches it.
        let glance = newest.filter(|_| ids.len() > GLANCE).map(|newest| (1..=newest).rev().take(GLANCE));
        Some(glance.into_iter().flatten().chain(ids))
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
    fs::read_to_string("/proc/loadavg").ok()?.split_whitespace().last()?.parse().ok()
}

#[cfg(test)]
#[path = "../../fuzz/procfs.rs"]
mod fuzz;

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_program_name_shifts_the_fields(name in "[() Z0-9\n]{0,15}") {
            let numbered: String = (4..=52).map(|number| format!(" {number}")).collect();
            let expected =
                Process { id: 9, session: 6, state: 'S', threads: 20, started_ticks: 22, environment_bytes: Some(1) };
            prop_assert_eq!(Process::parse(9, &format!("9 ({name}) S{numbered}\n")), Some(expected));
        }
    }
}
