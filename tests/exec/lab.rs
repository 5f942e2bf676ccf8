//! A folder with a config whose scripts relay, through FIFOs, to a [`World`].

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use tempfile::TempDir;

use crate::support::{Daemon, nodetide, succeeds, wait_until};
use crate::world::World;

/// A CPU costs 0.1 in either size.
const CONFIG: &str = r#"name = "lab"
state_dir = "state"

[limits]
max_nodes = 3
max_total_price = 1.0

[scaling]
idle_timeout = "200ms"

[polling]
queue = "150ms"
nodes = "150ms"
cloud = "150ms"
max_backoff = "300ms"

[cluster]
driver = "exec"
command = ["sh", "relay.sh"]
timeout = "1h"

[[cloud]]
name = "fake"
driver = "exec"
command = ["sh", "relay.sh"]
timeout = "60m"
listing_lag = "1s"
size = [
    { name = "small", cpus = 2, memory = "1GiB", price = 0.2 },
    { name = "large", cpus = 8, memory = "4GiB", price = 0.8 },
]
"#;

pub struct Lab {
    folder: TempDir,
    world: Arc<Mutex<World>>,
    bell: File,
    server: Option<JoinHandle<()>>,
}

impl Lab {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let calls = folder.path().join("calls");
        fs::write(folder.path().join("nodetide.toml"), CONFIG).unwrap();
        fs::write(folder.path().join("relay.sh"), include_str!("relay.sh")).unwrap();
        fs::create_dir(&calls).unwrap();
        let bell = make_fifo(&calls.join("bell"));
        let world = Arc::new(Mutex::new(World::default()));
        let (rings, served) = (bell.try_clone().unwrap(), world.clone());
        Self { folder, world, bell, server: Some(std::thread::spawn(move || serve(rings, &calls, &served))) }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    #[track_caller]
    pub fn edit_config(&self, from: &str, to: &str) {
        let config = fs::read_to_string(self.path("nodetide.toml")).unwrap();
        assert!(config.contains(from), "the config has no {from:?}");
        self.write("nodetide.toml", &config.replacen(from, to, 1));
    }

    /// It runs in another folder than the config's.
    pub fn command(&self, name: &str) -> Command {
        let mut command = nodetide(&self.path("calls"));
        command.args([name, "--config"]).arg(self.path("nodetide.toml"));
        command
    }

    pub fn start(&self) -> Daemon {
        Daemon::start(&mut self.command("run"))
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        lock(&self.world)
    }

    #[track_caller]
    pub fn wait_until(&self, what: &str, holds: impl Fn(&World) -> bool) {
        wait_until(what, || holds(&self.world()));
    }

    /// Long enough for a daemon that meant to act to have done so.
    #[track_caller]
    pub fn wait_for_polls(&self) {
        let polls = |world: &World| ["queue", "nodes", "list"].map(|verb| world.inputs(verb).len());
        let before = polls(&self.world());
        self.wait_until("more polls", |world| polls(world).iter().zip(before).all(|(now, before)| *now >= before + 5));
    }

    /// Finishes jobs as they start, until none is left and the pool is empty.
    #[track_caller]
    pub fn run_dry(&self) {
        wait_until("an empty queue and pool", || {
            let mut world = self.world();
            world.finish_running();
            world.waiting.is_empty() && world.instances.is_empty() && world.nodes.is_empty()
        });
    }

    /// The process id of a call whose reply is held.
    #[track_caller]
    pub fn wait_for_held_call(&self) -> i32 {
        self.wait_until("a held call", |world| !world.held.is_empty());
        self.world().held[0].0
    }

    pub fn release_held_calls(&self) {
        for (caller, reply) in self.world().held.drain(..) {
            send(&self.path(&format!("calls/{caller}")), &reply);
        }
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        writeln!(self.bell).unwrap();
        self.server.take().unwrap().join().ok();
        // Scripts of a killed daemon may still wait. Once the folder has moved, no more can begin to.
        fs::rename(self.path("calls"), self.path("closed")).unwrap();
        fs::read_dir(self.path("closed")).unwrap().for_each(|call| send(&call.unwrap().path(), "1 the test is over"));
        if !std::thread::panicking() {
            assert_eq!(self.world().broken_promises, [""; 0]);
        }
    }
}

/// A test that fails while it holds the world still has a daemon to stop.
fn lock(world: &Mutex<World>) -> MutexGuard<'_, World> {
    world.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Open for reading and writing, which never blocks.
pub fn make_fifo(path: &Path) -> File {
    succeeds(Command::new("mkfifo").arg(path));
    File::options().read(true).write(true).open(path).unwrap()
}

fn serve(bell: File, calls: &Path, world: &Mutex<World>) {
    for ring in BufReader::new(bell).lines().map(Result::unwrap) {
        let Some((caller, verb)) = ring.split_once(' ') else { return };
        // A daemon that is killed may leave half an input.
        let input = serde_json::from_slice(&fs::read(calls.join(format!("{caller}.input"))).unwrap());
        let reply = match input {
            Ok(input) => lock(world).answer(caller.parse().unwrap(), verb, &input),
            Err(error) => Some(format!("1 {error}")),
        };
        if let Some(reply) = reply {
            send(&calls.join(caller), &reply);
            fs::remove_file(calls.join(caller)).unwrap();
        }
    }
}

fn send(fifo: &Path, line: &str) {
    if let Ok(mut fifo) = File::options().read(true).write(true).open(fifo) {
        fifo.write_all(format!("{line}\n").as_bytes()).unwrap();
    }
}

/// A zombie counts as gone: an orphan may never be reaped in a container.
pub fn is_alive(process: i32) -> bool {
    fs::read_to_string(format!("/proc/{process}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}
