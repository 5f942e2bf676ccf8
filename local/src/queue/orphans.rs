//! Reaps what jobs leave behind. Process 1 may be slow to, and a zombie counts against its node's limit on processes.
//!
//! Orphans become children of the main thread. So does a task, once the thread that started it has ended.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::sync::Mutex;
use std::{fs, process};

use rustix::process::{Pid, WaitOptions, getpid, waitpid};
use tokio::signal::unix::{SignalKind, signal};

use crate::enclosure::{self, session_of};
use crate::threads::lock;

/// The children that are tasks. Their runs reap them, so [`reap`] must not.
static TASKS: Mutex<BTreeSet<i32>> = Mutex::new(BTreeSet::new());

/// Where the kernel cannot list our children, orphans are left to process 1.
pub async fn adopt_and_reap() {
    let (Some(_), Ok(mut exits)) = (children(), signal(SignalKind::child())) else { return };
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_child_subreaper(Some(getpid()));
    while exits.recv().await.is_some() {
        reap();
    }
}

/// To be called by the thread that started `task`.
pub fn register_task(task: Pid) {
    lock(&TASKS).insert(task.as_raw_pid());
}

pub fn reap_task(task: Pid) {
    enclosure::reap(task);
    lock(&TASKS).remove(&task.as_raw_pid());
}

pub fn reap() {
    let children = children().unwrap_or_default();
    let ids = children.split_whitespace().filter_map(|id| id.parse().ok()).filter(|id| !lock(&TASKS).contains(id));
    let own_session = LazyCell::new(|| session_of(getpid().as_raw_pid()));
    // A child in our own session is not from a job.
    for orphan in ids.filter(|&id| session_of(id) != *own_session).filter_map(Pid::from_raw) {
        let _ = waitpid(Some(orphan), WaitOptions::NOHANG);
    }
}

fn children() -> Option<String> {
    fs::read_to_string(format!("/proc/self/task/{}/children", process::id())).ok()
}
