//! The trial's lines, each with the time since it began, and the pauses between its looks.

use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::io::{self, Write};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, ensure};
use nodetide_pool::printable;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::Instant;

const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

pub struct Report {
    began: Instant,
    last_doubt: RefCell<String>,
    /// The first signal starts the clean-up, and the second gives it up.
    signals: Rc<Cell<u32>>,
}

impl Report {
    pub fn start() -> io::Result<Self> {
        let signals = Rc::new(Cell::new(0));
        for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
            let (mut stream, signals) = (signal(kind)?, signals.clone());
            tokio::task::spawn_local(async move {
                while stream.recv().await.is_some() {
                    // A terminal that closes may hang up twice, and nobody means that as giving up.
                    signals.update(|count| if kind == SignalKind::hangup() { count.max(1) } else { count + 1 });
                }
            });
        }
        Ok(Self { began: Instant::now(), last_doubt: RefCell::default(), signals })
    }

    pub fn step(&self, text: impl Display) {
        let seconds = self.began.elapsed().as_secs();
        self.print(format_args!("launch: {:>2}:{:02} {}", seconds / 60, seconds % 60, printable(&text.to_string())));
    }

    pub fn quote(&self, line: &str) {
        self.print(format_args!("    | {}", printable(line)));
    }

    /// A trouble that may pass. It is not repeated while it lasts.
    pub fn doubt(&self, text: impl Display) {
        if self.last_doubt.replace(text.to_string()) != text.to_string() {
            self.step(text);
        }
    }

    /// A closed pipe must not end the trial while its node is paid for.
    fn print(&self, line: impl Display) {
        writeln!(io::stdout(), "{line}").ok();
    }

    pub fn is_interrupted(&self) -> bool {
        self.signals.get() > 0
    }

    pub fn is_given_up(&self) -> bool {
        self.signals.get() > 1
    }

    pub async fn pause(&self) {
        tokio::time::sleep((self.began.elapsed() / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
    }

    pub async fn pause_unless_given_up(&self, node: &str) -> Result<()> {
        self.pause().await;
        ensure!(
            !self.is_given_up(),
            "gave up: {node} may still exist and cost money; `nodetide run` will find and retire it"
        );
        Ok(())
    }
}
