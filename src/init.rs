//! The duties of PID 1 in a container: passing signals on, and reaping orphans.
//!
//! The real work runs in a child, because a process that reaps everything would take the exit codes that its own
//! drivers wait for.

use std::io::{self, IsTerminal};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use futures_util::future::select_all;
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, wait};
use tokio::signal::unix::{SignalKind, signal};

const HANDLED: [Signal; 5] = [Signal::CHILD, Signal::TERM, Signal::INT, Signal::QUIT, Signal::HUP];
/// As in a shell.
const KILLED_BY_SIGNAL: i32 = 128;

pub fn is_pid_1() -> bool {
    getpid().is_init()
}

/// Runs this program again with the same arguments, and ends as that does.
pub fn supervise() -> Result<ExitCode> {
    crate::service::block_on(async {
        let listeners = HANDLED.iter().map(|kind| signal(SignalKind::from_raw(kind.as_raw())));
        let mut listeners = listeners.collect::<io::Result<Vec<_>>>()?;
        let child = start_child().context("cannot start under PID 1")?;
        loop {
            let (_, heard, _) = select_all(listeners.iter_mut().map(|listener| Box::pin(listener.recv()))).await;
            if HANDLED[heard] != Signal::CHILD {
                kill_process(child, HANDLED[heard])?;
            }
            let mut reaped = std::iter::from_fn(|| wait(WaitOptions::NOHANG).ok()?);
            if let Some((_, status)) = reaped.find(|(pid, _)| *pid == child) {
                let code = status.exit_status().or(status.terminating_signal().map(|signal| KILLED_BY_SIGNAL + signal));
                return Ok(code.map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8)));
            }
        }
    })
}

/// In our process group it would get Ctrl-C twice, and a second signal means "exit at once".
fn start_child() -> io::Result<Pid> {
    let child = Command::new(std::env::current_exe()?).args(std::env::args_os().skip(1)).process_group(0).spawn()?;
    let child = Pid::from_child(&child);
    if io::stdin().is_terminal() && rustix::termios::tcsetpgrp(io::stdin(), child).is_ok() {
        // It may have been stopped for using the terminal first.
        kill_process(child, Signal::CONT)?;
    }
    Ok(child)
}
