//! A daemon with a pool of its own, the same on every machine.

use std::fs::{self, File};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use tempfile::TempDir;

use crate::support::{Daemon, fails, nodetide, succeeds, wait_until};

/// Defines a test for each kind of node, from a function that takes the `isolation`.
macro_rules! on_every_kind_of_node {
    ($test:ident) => {
        mod $test {
            #[test]
            fn process_groups() {
                super::$test("process-groups");
            }

            #[test]
            #[ignore = "needs root and the v1 freezer"]
            fn cgroup_v1() {
                super::$test("cgroup-v1");
            }

            #[test]
            #[ignore = "needs root and cgroup v2"]
            fn cgroup_v2() {
                super::$test("cgroup-v2");
            }
        }
    };
}
pub(crate) use on_every_kind_of_node;

/// Prints `begun`, and runs until the test makes the file `go`. It holds the lock on `alive` meanwhile.
pub const UNTIL_GO: &str = "exec 9>alive; flock 9; echo begun; echo >> starts; until [ -e go ]; do sleep 0.02; done";

pub struct Pool {
    pub daemon: Daemon,
    folder: TempDir,
}

impl Pool {
    pub fn start(isolation: &str) -> Self {
        Self::start_with(isolation, &[])
    }

    /// `edits` replace parts of the config.
    pub fn start_with(isolation: &str, edits: &[(&str, &str)]) -> Self {
        let config = format!(
            r#"
            name = "test"
            limits = {{ max_nodes = 2, max_total_price = 1.0 }}
            scaling = {{ idle_timeout = "1m" }}
            cluster = {{ driver = "local" }}
            [[cloud]]
            name = "here"
            driver = "local"
            isolation = "{isolation}"
            max_processes = 200
            size = [{{ name = "one", cpus = 1, memory = "1GiB", price = 0.1 }}]
            "#
        );
        let folder = TempDir::new().unwrap();
        let config = edits.iter().fold(config, |config, (old, new)| config.replace(old, new));
        fs::write(folder.path().join("pool.toml"), config).unwrap();
        Self { daemon: start_daemon(folder.path()), folder }
    }

    /// The message of a start that must fail.
    pub fn refusal_to_start(&self) -> String {
        fails(nodetide(self.folder.path()).args(["run", "--config", "pool.toml"]).env("NODETIDE__HTTP__LISTEN", "off"))
    }

    pub fn peak_memory_kib(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.daemon.id())).unwrap();
        status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
    }

    /// Starts the daemon again with its log on `terminal`. It does not wait for it to be ready.
    pub fn restart_on(&mut self, terminal: OwnedFd) {
        let mut run = nodetide(self.folder.path());
        self.daemon = Daemon::spawn_logging_to(run.args(["run", "--config", "pool.toml"]), Some(terminal));
    }

    pub fn restart(&mut self) {
        self.daemon = start_daemon(self.folder.path());
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn touch(&self, name: &str) {
        File::create(self.path(name)).unwrap();
    }

    /// `nodetide job`, with `words` split at spaces.
    pub fn job(&self, words: &str) -> Command {
        let mut command = nodetide(self.folder.path());
        command.args(["job", "--config", "pool.toml"]).args(words.split_whitespace());
        command
    }

    pub fn script(&self, options: &str, script: &str) -> Command {
        let mut command = self.job(&format!("submit {options} -- sh -c"));
        command.arg(script);
        command
    }

    pub fn submit(&self, options: &str, script: &str) -> String {
        succeeds(&mut self.script(options, script)).trim().to_owned()
    }

    pub fn run(&self, options: &str, script: &str) -> Ran {
        Ran::of(&mut self.script(&format!("--wait {options}"), script))
    }

    pub fn ask(&self, words: &str) -> Ran {
        Ran::of(&mut self.job(words))
    }

    #[track_caller]
    pub fn wait_for_starts(&self, count: usize) {
        wait_until("the job to start", || self.read("starts").lines().count() >= count);
    }

    /// Whether any process still holds the lock that a job took and its children inherited.
    pub fn has_survivors(&self) -> bool {
        is_locked(&self.path("alive"))
    }

    pub fn daemon_has_children(&self) -> bool {
        let threads = subfolders(Path::new(&format!("/proc/{}/task", self.daemon.id())));
        threads.iter().any(|thread| fs::read(thread.join("children")).is_ok_and(|ids| !ids.is_empty()))
    }

    /// The folder of each node in each hierarchy, by the records.
    pub fn node_folders(&self) -> Vec<PathBuf> {
        let records = fs::read_dir(self.path("state/local/here")).unwrap().map(|entry| entry.unwrap().path());
        let records = records.filter(|file| file.extension().is_some_and(|extension| extension == "json"));
        let text: String = records.map(|file| fs::read_to_string(file).unwrap_or_default()).collect();
        text.split(r#""folder":""#).skip(1).map(|rest| rest.split('"').next().unwrap().into()).collect()
    }

    /// Builds a C file of this folder, and returns the program.
    pub fn compile(&self, compiler: &str, name: &str) -> PathBuf {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/local/{name}.c"));
        succeeds(Command::new(compiler).arg(source).arg("-o").arg(self.path(name)));
        self.path(name)
    }
}

/// Closing would not give the lock back while a child that another test is starting has a copy of the file.
pub fn is_locked(file: &Path) -> bool {
    let file = File::open(file).unwrap();
    file.try_lock().map(|()| file.unlock().unwrap()).is_err()
}

fn start_daemon(folder: &Path) -> Daemon {
    Daemon::start(nodetide(folder).args(["run", "--config", "pool.toml"]))
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{self:?}");
        self.out
    }

    #[track_caller]
    pub fn failed(self, code: i32, parts: &[&str]) {
        assert_eq!(self.code, code, "{self:?}");
        crate::support::assert_has(&self.err, parts);
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code().unwrap_or(-1), out: text(&output.stdout), err: text(&output.stderr) }
    }
}

pub fn signal(child: &std::process::Child, signal: crate::support::Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_child(child), signal).unwrap();
}

pub fn subfolders(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    entries.filter(|path| path.is_dir()).collect()
}
