//! Has Linux kill a task when the daemon dies.
//!
//! Without the daemon, nothing enforces a task's time limit or records its result, so it would run on and then be run
//! a second time. `PR_SET_PDEATHSIG` cannot prevent that: it reaches one process, and fires when the thread that
//! started the task ends. Instead, the task inherits the read end of a pipe. That end is set up to send SIGKILL to the
//! task's process group as soon as the write end, which only the daemon has, is closed.

use std::io::{self, PipeReader};

use rustix::process::Pid;

/// `pipe` is the daemon's copy of the end that `leader` inherited. Nothing may ever be written to it.
#[cfg(target_os = "linux")]
pub fn kill_on_close(pipe: PipeReader, leader: Pid) -> io::Result<()> {
    use std::os::fd::AsRawFd;
    // The libc crate lacks it.
    const F_SETSIG: libc::c_int = 10;

    let settings = [(libc::F_SETOWN, -leader.as_raw_pid()), (F_SETSIG, libc::SIGKILL), (libc::F_SETFL, libc::O_ASYNC)];
    for (command, value) in settings {
        // SAFETY: the descriptor is open, and each of these commands takes an integer.
        if unsafe { libc::fcntl(pipe.as_raw_fd(), command, value) } < 0 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
pub fn kill_on_close(_pipe: PipeReader, _leader: Pid) -> io::Result<()> {
    Ok(())
}
