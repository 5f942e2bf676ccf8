//! Tells what happened, to whoever has a failure to follow.

use super::faults::Logged;
use super::{BEGINNING, Call, Lab};

impl Lab {
    pub fn narrate(&self, what: impl FnOnce() -> String) {
        if self.is_narrated {
            self.narrate_news();
            println!("{:10.3} == {}", self.age().as_secs_f64(), what());
        }
    }

    /// The daemon's events, and its calls but for the cluster's listings that went well.
    pub(super) fn narrate_news(&self) {
        let Some(process) = self.process.as_ref().filter(|_| self.is_narrated) else { return };
        let log = self.outside.script.log();
        let calls = log[self.narrated.replace(log.len())..].iter();
        let calls = calls.filter(|own| own.fault.is_some() || !matches!(own.call, Call::Queue | Call::Nodes));
        let mut lines: Vec<_> = calls.map(|own| (own.at.as_millis(), describe(own))).collect();
        while let Ok(event) = process.events.borrow_mut().try_recv() {
            lines.push((event.at.as_millis().saturating_add_signed(-self.clock_error), format!("{:?}", event.kind)));
        }
        lines.sort_by_key(|(at, _)| *at);
        for (at, line) in lines {
            println!("{:10.3} {line}", (at - BEGINNING.as_millis()) as f64 / 1000.0);
        }
    }

    /// For failure messages: the last things the daemon did, and what it believes.
    pub fn account(&self) -> String {
        let log = self.outside.script.log();
        let acts: Vec<_> = log.iter().filter(|logged| !logged.names.is_empty()).collect();
        let line = |act: &&Logged| format!("{:?} ago: {}\n", self.now() - act.at, describe(act));
        let acts: String = acts[acts.len().saturating_sub(25)..].iter().map(line).collect();
        let beliefs = self.process.as_ref().map(|_| self.snapshot()).map(|snapshot| {
            let nodes: Vec<_> =
                snapshot.nodes.iter().map(|node| format!("{} {}: {}", node.name, node.state, node.reason)).collect();
            format!(
                "nodes {nodes:#?}\njobs {:?}\nalerts {:?}",
                snapshot.quote.reasons.iter().take(5).map(ToString::to_string).collect::<Vec<_>>(),
                snapshot.alerts
            )
        });
        let members: Vec<_> =
            self.cluster_nodes().iter().map(|node| format!("{} {:?}", node.name, node.state)).collect();
        format!("{acts}pool {:?}\ncluster {members:?}\n{}", self.pool(), beliefs.unwrap_or_default())
    }
}

fn describe(Logged { call, names, fault, .. }: &Logged) -> String {
    format!("{call:?} {names:?} {}", fault.as_deref().unwrap_or_default())
}
