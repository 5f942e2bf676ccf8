//! On Kubernetes, a daemon starts only once it holds the Lease, and acts only while it does.

mod fenced;
mod standby;

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, anyhow};
use nodetide_drivers::clusters::kubernetes::{Lease, Standing, Tenure};
use nodetide_planner::Name;

use crate::service::{fresh_seed, make_state_dir};
use crate::settings::{ClusterDriver, Config};
pub use fenced::FencedCloud;

pub struct Candidate {
    lease: Lease,
    /// Tells this state folder from any other.
    state: Name,
    /// What was logged last, so that it is not repeated with every attempt.
    said: String,
}

impl Candidate {
    /// `None` if this daemon needs no Lease.
    pub fn new(config: &Config) -> Result<Option<Self>> {
        let ClusterDriver::Kubernetes(settings) = &config.cluster else { return Ok(None) };
        if config.settings.dry_run {
            return Ok(None);
        }
        let holder = format!("{}_{}", rustix::system::uname().nodename().to_string_lossy(), random_id());
        let state = state_id(&config.state_dir)
            .with_context(|| format!("state_dir: cannot use {}", config.state_dir.display()))?;
        let lease = Lease::new(settings, &config.settings.owner, holder.into());
        Ok(Some(Self { lease, state, said: String::new() }))
    }

    /// Answers the probes for as long as it takes.
    pub async fn win(&mut self, config: &Config) -> Result<Tenure> {
        let lag = config.settings.clouds.iter().map(|cloud| cloud.listing_lag).max().unwrap_or_default();
        let standby = standby::start(config.http.listen)?;
        let mut held_since = None;
        loop {
            let is_safe = held_since.is_some_and(|since: Instant| !self.follows_a_stranger() || since.elapsed() >= lag);
            match self.lease.take(is_safe.then_some(&self.state)).await {
                Ok(Standing::Ours) if is_safe => break,
                Ok(Standing::Ours) => {
                    held_since.get_or_insert_with(Instant::now);
                    self.mention_lag(lag);
                }
                Ok(Standing::Anothers(holder)) => {
                    held_since = None;
                    self.say(format!("standing by while {holder:?} holds the Lease"));
                    crate::systemd::say_ready("standing by");
                }
                Err(error) => self.say(format!("cannot take the Lease: {error}")),
            }
        }
        standby.stop().await;
        tracing::info!("holding the Lease");
        Ok(self.lease.tenure())
    }

    /// Renews the Lease until another has it. While the API server is away the daemon lives on, but cannot act.
    pub async fn keep(&mut self) -> Error {
        loop {
            match self.lease.renew(&self.state).await {
                Ok(Standing::Ours) => self.said.clear(),
                Ok(Standing::Anothers(holder)) => return anyhow!("lost the Lease to {holder:?}"),
                Err(error) => self.say(format!("cannot renew the Lease: {error}")),
            }
        }
    }

    /// Keeps daemons from starting while `work` runs. It fails if one is running. `work` is never dropped half way.
    pub async fn lead_briefly(mut self, work: impl Future<Output = Result<()>>) -> Result<()> {
        if let Standing::Anothers(holder) = self.lease.take(None).await? {
            return Err(anyhow!("stop the daemon first: {holder:?} holds the Lease"));
        }
        let renew = async {
            loop {
                self.lease.take(None).await.ok();
            }
        };
        let outcome = tokio::select! {
            outcome = work => outcome,
            never = renew => never,
        };
        self.give_up().await;
        outcome
    }

    pub async fn give_up(mut self) {
        if let Err(error) = self.lease.give_up().await {
            tracing::warn!("the Lease is left to run out: {error}");
        }
    }

    /// Our journal then knows nothing of the last daemon's creates, which count against the caps before they are listed.
    fn follows_a_stranger(&self) -> bool {
        self.lease.last_state().is_some_and(|last| *last != self.state)
    }

    fn mention_lag(&mut self, lag: Duration) {
        if self.follows_a_stranger() {
            let lag = humantime::format_duration(lag);
            self.say(format!(
                "the last daemon had another state folder, so this one waits {lag} for its instances to show"
            ));
            crate::systemd::say_ready("taking over");
        }
    }

    fn say(&mut self, news: String) {
        if self.said != news {
            tracing::warn!("{news}");
            self.said = news;
        }
    }
}

fn random_id() -> String {
    format!("{:016x}", fresh_seed())
}

/// The file appears whole or not at all: two empty ones would make two folders look the same.
fn state_id(folder: &Path) -> io::Result<Name> {
    make_state_dir(folder)?;
    let file = folder.join("id");
    if !file.try_exists()? {
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(random_id().as_bytes())?;
        draft.as_file().sync_all()?;
        // A replica on the same volume may have been first.
        draft
            .persist_noclobber(&file)
            .map(drop)
            .or_else(|failure| if file.exists() { Ok(()) } else { Err(failure) })?;
    }
    Ok(fs::read_to_string(file)?.into())
}
