//! Taking up an edited config: all of it, or none.

use anyhow::{Result, bail};
use tokio::signal::unix::Signal;

use super::drivers::providers;
use super::logs::{Logs, Prepared};
use super::{Service, Webhook, announce};
use crate::http::Tokens;
use crate::settings::{CloudDriver, Config};

impl Service {
    pub(super) async fn reload_until_ended(mut self, mut hangups: Signal, logs: &Logs) -> Result<()> {
        let handle = self.handle.clone();
        let reloads = async {
            loop {
                hangups.recv().await;
                self.reload(logs).await;
            }
        };
        tokio::select! {
            _ = handle.ended() => {}
            _ = reloads => {}
        }
        self.ended().await
    }

    async fn reload(&mut self, logs: &Logs) {
        let refusal = self.try_reload(logs).await.err().map(|error| format!("{error:#}"));
        if let Some(refusal) = &refusal {
            tracing::error!("the config was not reloaded, and the old one stays: {refusal}");
        }
        self.board.reload_error.send_replace(refusal);
    }

    async fn try_reload(&mut self, logs: &Logs) -> Result<()> {
        let file = self.config.file.clone();
        let read = move || {
            let config = Config::load(file.as_deref())?;
            let webhook = Webhook::read(config.webhook_file.as_ref())?;
            anyhow::Ok((Tokens::read(&config.http)?, webhook, Prepared::new(&config.log)?, config))
        };
        let (tokens, webhook, log, mut config) = tokio::task::spawn_blocking(read).await??;
        if let Some(what) = needing_restart(&self.config, &config) {
            bail!("{what} cannot change while nodetide runs");
        }
        config.settings.dry_run = self.config.settings.dry_run;
        // The drivers go first, because the daemon may buy before its answer gets here.
        let old = self.drivers.reload(&config, providers(&config)?);
        self.handle
            .reload(config.settings.clone())
            .await
            .inspect_err(|_| drop(self.drivers.reload(&self.config, old)))?;
        self.board.tokens.send_replace(tokens);
        self.webhook.send_replace(webhook);
        logs.switch_to(log);
        announce(&config, "reloaded the config");
        self.config = config;
        Ok(())
    }
}

fn needing_restart(old: &Config, new: &Config) -> Option<&'static str> {
    let cloud_names = |config: &Config| config.settings.rules.clouds.iter().map(|cloud| cloud.name.clone()).collect();
    let (old_names, new_names): (Vec<_>, Vec<_>) = (cloud_names(old), cloud_names(new));
    let unchanged = [
        ("`name`", old.settings.owner == new.settings.owner),
        ("`state_dir`", old.state_dir == new.state_dir),
        ("`http.listen`", old.http.listen == new.http.listen),
        ("[cluster]", old.cluster == new.cluster && old.cluster_id == new.cluster_id),
        ("`cluster.spot`", old.all_jobs_take_spot == new.all_jobs_take_spot),
        ("the list of clouds", old_names == new_names),
        ("a cloud's driver or its own keys", old.clouds.iter().zip(&new.clouds).all(is_same_driver)),
    ];
    unchanged.into_iter().find_map(|(what, is_same)| (!is_same).then_some(what))
}

fn is_same_driver(pair: (&CloudDriver, &CloudDriver)) -> bool {
    match pair {
        (CloudDriver::Local(old), CloudDriver::Local(new)) => old == new,
        (CloudDriver::Exec { script: old, .. }, CloudDriver::Exec { script: new, .. }) => old == new,
        (CloudDriver::Real(old), CloudDriver::Real(new)) => old.defaults(&[]).place == new.defaults(&[]).place,
        _ => false,
    }
}
