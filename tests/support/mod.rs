//! Running the real binary. A test binary takes this in with `#[path = "../support/mod.rs"] mod support;`.

// No test binary uses all of it.
#![allow(dead_code)]

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;

/// Slurm does some things only once a minute, and each look at it starts several processes.
const IS_SLURM: bool = matches!(env!("CARGO_CRATE_NAME").as_bytes(), b"slurm");
/// Long enough for a loaded machine. Only a failing test waits it out.
pub const PATIENCE: Duration = Duration::from_secs(if IS_SLURM { 240 } else { 90 });
const LONGEST_PAUSE: Duration = Duration::from_millis(if IS_SLURM { 500 } else { 100 });

/// The binary, run in `folder`, with its default state there too and none of the caller's overrides.
/// `NODETIDE_UNDER_TEST` names another build of it.
pub fn nodetide(folder: &Path) -> Command {
    let program = std::env::var_os("NODETIDE_UNDER_TEST");
    let mut command = Command::new(program.unwrap_or(env!("CARGO_BIN_EXE_nodetide").into()));
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("NODETIDE_")) {
        command.env_remove(name);
    }
    command.current_dir(folder).env("XDG_STATE_HOME", folder).env_remove("RUST_BACKTRACE").stdin(Stdio::null());
    command
}

/// The standard output of a command that must succeed.
#[track_caller]
pub fn succeeds(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}\n{}", output.status, String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The standard error of a command that must fail, and not by a panic.
#[track_caller]
pub fn fails(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(matches!(output.status.code(), Some(1 | 2)), "{command:?}: {}\n{stderr}", output.status);
    stderr
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "expected {part:?} in:\n{text}");
    }
}

#[track_caller]
pub fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep((started.elapsed() / 4).clamp(Duration::from_millis(5), LONGEST_PAUSE));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// Repeats a command until it prints all of `parts`. A job's or node's reason may follow the counts by a moment.
#[track_caller]
pub fn wait_for_output(command: &mut Command, parts: &[&str]) -> String {
    let what = format!("{parts:?} from {command:?}");
    wait_for(&what, || {
        // `explain` fails until the daemon has seen the job.
        let output = Some(command.output().unwrap()).filter(|output| output.status.success())?;
        Some(String::from_utf8(output.stdout).unwrap()).filter(|text| parts.iter().all(|part| text.contains(part)))
    })
}

/// A `nodetide run`. Dropping it stops it, and shows its log if the test is failing.
pub struct Daemon {
    child: Child,
    stderr: NamedTempFile,
}

impl Daemon {
    /// It listens on a free port of loopback, unless `command` overrides `http.listen` itself.
    pub fn spawn(command: &mut Command) -> Self {
        Self::spawn_logging_to(command, None)
    }

    /// With a `destination`, [`log`](Self::log) stays empty.
    pub fn spawn_logging_to(command: &mut Command, destination: Option<OwnedFd>) -> Self {
        if command.get_envs().all(|(name, _)| name != "NODETIDE__HTTP__LISTEN") {
            command.env("NODETIDE__HTTP__LISTEN", "127.0.0.1:0");
        }
        let stderr = NamedTempFile::new().unwrap();
        let appending = File::options().append(true).open(&stderr).unwrap();
        let child = command
            .stdout(Stdio::null())
            .stderr(destination.unwrap_or(appending.into()))
            .process_group(0)
            .spawn()
            .unwrap();
        Self { child, stderr }
    }

    /// Returns once `/readyz` succeeds. The log must go to standard error, at `info` or finer.
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        let mut daemon = Self::spawn(command);
        wait_until("the daemon to listen", || {
            assert_eq!(daemon.child.try_wait().unwrap(), None, "the daemon exited");
            listening_address(&daemon.log()).is_some()
        });
        wait_until("the daemon to be ready", || daemon.get("/readyz").0 == 200);
        daemon
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }

    #[track_caller]
    pub fn wait_for_log(&self, part: &str) {
        wait_until(&format!("{part:?} in the log"), || self.log().contains(part));
    }

    pub fn address(&self) -> SocketAddr {
        wait_for("the daemon to listen", || listening_address(&self.log()))
    }

    pub fn get(&self, path: &str) -> (u16, String) {
        request(self.address(), &format!("GET {path}"), &["Host: localhost"])
    }

    /// `/status.json`.
    pub fn status(&self) -> Value {
        let (code, body) = self.get("/status.json");
        assert_eq!(code, 200, "{body}");
        serde_json::from_str(&body).unwrap()
    }

    #[track_caller]
    pub fn wait_for_status(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        wait_for(what, || Some(self.status()).filter(&holds))
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        wait_for("the daemon to exit", || self.child.try_wait().unwrap())
    }

    #[track_caller]
    pub fn end_with(&mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        self.wait()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the daemon's log\n{}", self.log());
        }
        // Two signals rather than a kill, so that it ends what it started.
        for signal in [Signal::TERM, Signal::INT] {
            if self.is_running() {
                self.signal(signal);
            }
        }
        let asked = Instant::now();
        while self.is_running() && asked.elapsed() < Duration::from_secs(10) {
            std::thread::sleep(Duration::from_millis(5));
        }
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

/// From a log in text or JSON.
pub fn listening_address(log: &str) -> Option<SocketAddr> {
    let line = log.split_inclusive('\n').find(|line| line.contains("listening") && line.ends_with('\n'))?;
    let address: SocketAddr = line.split(['=', '"', '\n']).find_map(|word| word.parse().ok())?;
    Some((Ipv4Addr::LOCALHOST, address.port()).into())
}

/// Sends, say, `GET /healthz` with exactly these headers, and returns the status code and the body.
pub fn request(address: SocketAddr, method_and_path: &str, headers: &[&str]) -> (u16, String) {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let headers: String = headers.iter().flat_map(|header| [header, "\r\n"]).collect();
    stream.write_all(format!("{method_and_path} HTTP/1.1\r\n{headers}Connection: close\r\n\r\n").as_bytes()).unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    let (head, body) = reply.split_once("\r\n\r\n").unwrap();
    (head.split(' ').nth(1).unwrap().parse().unwrap(), body.to_owned())
}
