//! One local node: a record in the state folder, and an enclosure.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::num::NonZeroU32;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, thread};

use nodetide_planner::{Money, Name, Resources, Time};
use nodetide_pool::{Batch, Instance, InstanceState, Tags};
use serde::{Deserialize, Serialize};

use crate::clock;
use crate::enclosure::{Enclosure, Program, Quota, reap};
use crate::files::{file_name, if_present, with_path};

const RECORD_VERSION: u32 = 1;
const DEFAULT_PROCESSES_PER_CPU: u32 = 4096;
/// The most that Linux accepts as a limit.
const MAX_PROCESSES: u32 = 1 << 22;
const LOG_TAIL_BYTES: u64 = 500;

/// Its serialised form is the record.
#[derive(Debug, Serialize, Deserialize)]
pub struct Node {
    version: u32,
    pub name: Name,
    pub owner: Name,
    size: Name,
    pub capacity: Resources,
    pub price: Money,
    created: Time,
    tags: Option<Arc<Tags>>,
    /// It runs a command of its own, and so serves another cluster than the embedded queue.
    pub has_command: bool,
    pub enclosure: Enclosure,
    #[serde(skip)]
    is_deleting: AtomicBool,
}

impl Node {
    pub fn new(name: Name, batch: &Batch, has_command: bool, outer: &Enclosure) -> Self {
        Self {
            capacity: batch.size.capacity,
            price: batch.size.price,
            tags: Some(batch.tags.clone()),
            has_command,
            ..Self::bare(name, batch.owner.clone(), batch.size.name.clone(), outer)
        }
    }

    /// A node whose record is lost, from the name of its enclosure.
    pub fn found(enclosure_name: &str, outer: &Enclosure) -> Option<Self> {
        let (name, size) = enclosure_name.split_once('@')?;
        let owner = name.rsplitn(3, '-').nth(2)?;
        Some(Self::bare(name.into(), owner.into(), size.into(), outer))
    }

    fn bare(name: Name, owner: Name, size: Name, outer: &Enclosure) -> Self {
        Self {
            version: RECORD_VERSION,
            enclosure: outer.inner(&enclosure_name(&name, &size)),
            name,
            owner,
            size,
            capacity: Resources::NONE,
            price: Money::ZERO,
            created: clock::now(),
            tags: None,
            has_command: true,
            is_deleting: AtomicBool::new(false),
        }
    }

    /// The same node in another cloud enclosure, for a daemon that was restarted in another cgroup.
    pub fn moved_into(self, outer: &Enclosure) -> Self {
        Self { enclosure: outer.inner(&enclosure_name(&self.name, &self.size)), ..self }
    }

    pub fn read_all(folder: &Path) -> io::Result<Vec<Self>> {
        let mut nodes = Vec::new();
        for entry in if_present(fs::read_dir(folder)).map_err(with_path(folder))?.into_iter().flatten() {
            let file = entry?.path();
            if file.extension().is_some_and(|extension| extension == "json") {
                nodes.extend(Self::read(&file).map_err(with_path(&file))?);
            }
        }
        Ok(nodes)
    }

    fn read(file: &Path) -> io::Result<Option<Self>> {
        // A power cut can leave a record empty, and leaves no process for it to describe.
        let Some(text) = if_present(fs::read(file))?.filter(|text| !text.is_empty()) else { return Ok(None) };
        let damaged = |error: serde_json::Error| {
            let way_out = "Delete the file and start again: the node's processes are found without it";
            io::Error::other(format!("this record of a node is damaged ({error}). {way_out}"))
        };
        let record: serde_json::Value = serde_json::from_slice(&text).map_err(damaged)?;
        if record["version"].as_u64().is_some_and(|version| version != u64::from(RECORD_VERSION)) {
            return Err(io::Error::other(format!("version {} is not known to this nodetide", record["version"])));
        }
        Ok(Some(serde_json::from_value(record).map_err(damaged)?))
    }

    pub fn save(&self, folder: &Path) -> io::Result<()> {
        let (draft, record, text) = (self.file(folder, "draft"), self.file(folder, "json"), serde_json::to_vec(self)?);
        // A restart then needs no room on the disk.
        if fs::read(&record).is_ok_and(|saved| saved == text) {
            return Ok(());
        }
        fs::write(&draft, text).map_err(with_path(&draft))?;
        fs::rename(&draft, record).map_err(with_path(&draft))
    }

    pub fn remove_files(&self, folder: &Path) -> io::Result<()> {
        let remove = |file: PathBuf| if_present(fs::remove_file(&file)).map(drop).map_err(with_path(&file));
        ["log", "draft", "json"].map(|extension| self.file(folder, extension)).into_iter().try_for_each(remove)
    }

    /// A job of the embedded queue that reserves no memory gets the smallest node, and must not fail for that. So such
    /// a node may use as much as the largest size. Jobs with a reservation have limits of their own.
    pub fn quota(&self, max_processes: Option<NonZeroU32>, most_memory_mib: u32) -> Quota {
        let memory_mib = self.capacity.memory_mib.max(if self.has_command { 0 } else { most_memory_mib });
        let default = DEFAULT_PROCESSES_PER_CPU.saturating_mul(self.capacity.cpus());
        Quota {
            millicpus: Some(self.capacity.millicpus),
            memory_mib: Some(memory_mib),
            processes: Some(max_processes.map_or(default, NonZeroU32::get).min(MAX_PROCESSES)),
        }
    }

    /// Starts the node's own command, with its output in a file so that it outlives the daemon.
    pub fn start(&self, words: &[String], folder: &Path) -> io::Result<()> {
        let log_file = self.file(folder, "log");
        let log = File::options().create(true).append(true).open(&log_file).map_err(with_path(&log_file))?;
        let (nothing, variables) = (File::open("/dev/null")?, env::vars_os().collect::<Vec<_>>());
        let variables = variables.iter().map(|(name, value)| (name.as_os_str(), value.clone()));
        let program = Program {
            words: words.iter().map(AsRef::as_ref).collect(),
            environment: variables.chain([("NODETIDE_NODE".as_ref(), self.name.as_str().into())]).collect(),
            folder: ".".as_ref(),
            streams: [nothing.as_fd(), log.as_fd(), log.as_fd()],
            inherited: Vec::new(),
            is_first_oom_victim: false,
        };
        let enclosure = self.enclosure.inner("command");
        enclosure.make(Quota::default())?;
        let child = enclosure.spawn(program).map_err(with_path(Path::new(&words[0])))?;
        let name = self.name.clone();
        thread::Builder::new().spawn(move || {
            if let Some(code) = reap(child).and_then(|status| status.exit_status()).filter(|&code| code != 0) {
                let output = log_tail(&log_file).unwrap_or_default();
                tracing::warn!(node = %name, code, ?output, "the node's command failed");
            }
        })?;
        Ok(())
    }

    pub fn is_deleting(&self) -> bool {
        self.is_deleting.load(Ordering::SeqCst)
    }

    pub fn mark_deleting(&self) {
        self.is_deleting.store(true, Ordering::SeqCst);
    }

    pub fn instance(&self) -> io::Result<Instance> {
        let state = if self.is_deleting() {
            InstanceState::Deleting
        } else if self.has_command && self.enclosure.is_empty()? {
            InstanceState::Stopped
        } else {
            InstanceState::Running
        };
        Ok(Instance {
            id: self.name.clone(),
            name: self.name.clone(),
            size: self.size.clone(),
            owner: self.owner.clone(),
            state,
            created: self.created,
            tags: self.tags.clone(),
            failure: None,
        })
    }

    fn file(&self, folder: &Path, extension: &str) -> PathBuf {
        folder.join(format!("{}.{extension}", file_name(&self.name)))
    }
}

fn enclosure_name(node: &str, size: &str) -> String {
    file_name(&format!("{node}@{size}"))
}

fn log_tail(log: &Path) -> io::Result<String> {
    let (mut file, mut bytes) = (File::open(log)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(LOG_TAIL_BYTES)))?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
