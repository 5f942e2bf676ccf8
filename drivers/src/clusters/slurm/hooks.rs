//! The site's programs that are told when nodes join and leave, to keep its DNS for example.
//!
//! A hook that fails holds up no node. Its nodes are passed to it again later.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use nodetide_planner::Name;
use rustc_hash::FxHashSet;
use tokio::process::Command;

use super::node::Node;
use super::settings::SlurmSettings;
use crate::process;
use crate::wording::fit_to_show;

pub struct Hooks {
    join: Hook,
    leave: Hook,
    joined: RefCell<FxHashSet<Name>>,
}

struct Hook {
    key: &'static str,
    program: Option<PathBuf>,
    timeout: Duration,
    /// By node, the lines that it has yet to take.
    unsent: RefCell<BTreeMap<Name, String>>,
}

impl Hooks {
    pub fn new(settings: &SlurmSettings) -> Self {
        let hook = |key, program: &Option<PathBuf>| Hook {
            key,
            program: program.clone(),
            timeout: settings.timeout,
            unsent: RefCell::default(),
        };
        Self {
            join: hook("on_join", &settings.on_join),
            leave: hook("on_leave", &settings.on_leave),
            joined: RefCell::default(),
        }
    }

    /// Passes on those that it has not been given before. Returns whether the hook ran, which may have taken a while.
    pub async fn join(&self, nodes: &[&Node]) -> bool {
        let new = nodes.iter().filter(|node| self.joined.borrow_mut().insert(node.name.clone()));
        let lines: BTreeMap<_, _> =
            new.map(|node| (node.name.clone(), format!("{} {}\n", node.name, node.address))).collect();
        let will_run = self.join.program.is_some() && !lines.is_empty();
        self.join.send(lines).await;
        will_run
    }

    pub async fn leave(&self, names: &[Name]) {
        for name in names {
            self.joined.borrow_mut().remove(name);
            self.join.unsent.borrow_mut().remove(name);
        }
        self.leave.send(names.iter().map(|name| (name.clone(), format!("{name}\n"))).collect()).await;
    }

    pub async fn retry(&self) {
        for hook in [&self.leave, &self.join] {
            hook.send(hook.unsent.take()).await;
        }
    }
}

impl Hook {
    async fn send(&self, mut lines: BTreeMap<Name, String>) {
        let Some(program) = self.program.as_ref().filter(|_| !lines.is_empty()) else { return };
        let input: String = lines.values().map(String::as_str).collect();
        let failure = match process::run(&mut Command::new(program), input.as_bytes(), self.timeout).await {
            Ok(output) if output.status.success() => return,
            Ok(output) => {
                format!("failed ({}): {}", output.status, output.stderr.lines().next_back().unwrap_or_default())
            }
            Err(error) => error.to_string(),
        };
        tracing::warn!("cluster.{} {}; it will be run again", self.key, fit_to_show(&failure, &[]));
        self.unsent.borrow_mut().append(&mut lines);
    }
}
