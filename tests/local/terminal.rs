//! Ctrl-S in the daemon's terminal.

use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;

use rustix::termios::{Action, tcflow};

use crate::pool::{Pool, UNTIL_GO};
use crate::support::{Signal, wait_until};

/// The two ends of a new pseudo-terminal: the screen's, and the program's.
fn open_terminal() -> (File, OwnedFd) {
    let screen = File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open("/dev/ptmx").unwrap();
    // SAFETY: the descriptor is open, and the one that the kernel returns is new.
    unsafe {
        assert_eq!(libc::unlockpt(screen.as_raw_fd()), 0);
        let program =
            libc::ioctl(screen.as_raw_fd(), libc::TIOCGPTPEER, libc::O_RDWR | libc::O_NOCTTY | libc::O_CLOEXEC);
        assert!(program >= 0);
        (screen, OwnedFd::from_raw_fd(program))
    }
}

#[test]
fn a_stopped_terminal_holds_up_no_job_no_command_and_no_shutdown() {
    let mut pool = Pool::start("auto");
    pool.daemon.end_with(Signal::TERM);
    let (_screen, terminal) = open_terminal();
    pool.restart_on(terminal.try_clone().unwrap());
    wait_until("the daemon to take jobs", || pool.ask("logs 1").err.contains("there is no job"));
    let first = pool.submit("", UNTIL_GO);
    pool.wait_for_starts(1);

    tcflow(&terminal, Action::OOff).unwrap();
    // The second job needs a new node, and each step of that is logged.
    let second = pool.submit("", "echo >> starts");
    pool.wait_for_starts(2);
    pool.touch("go");
    pool.ask(&format!("wait {first} {second}")).ok();
    assert!(pool.daemon.end_with(Signal::TERM).success());
}
