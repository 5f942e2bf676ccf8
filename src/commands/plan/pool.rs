//! The arguments that say which pool `plan` and `simulate` work with.

use std::path::PathBuf;

use anyhow::Result;
use nodetide_pool::Settings;

use crate::catalog;
use crate::settings::{Config, DEFAULT_NODE_MEM_SCALING};

#[derive(clap::Args)]
pub struct Pool {
    /// Take sizes, caps and scaling from this config
    #[arg(long, value_name = "FILE", conflicts_with = "catalog")]
    config: Option<PathBuf>,
    /// Take sizes from this catalog, with default settings and no caps [default: a built-in list of EC2 sizes]
    #[arg(long, value_name = "FILE")]
    catalog: Option<PathBuf>,
    /// Cap the number of nodes
    #[arg(long, value_name = "N")]
    max_nodes: Option<u32>,
}

impl Pool {
    pub fn settings(&self) -> Result<Settings> {
        let sizes = match (&self.config, &self.catalog) {
            (Some(_), _) => return Ok(self.config()?.settings),
            (_, Some(path)) => catalog::read(path, DEFAULT_NODE_MEM_SCALING)?,
            (None, None) => catalog::built_in(DEFAULT_NODE_MEM_SCALING)?,
        };
        Ok(self.capped(Settings::of_catalog("node", sizes)))
    }

    /// The name of the file that the sizes come from, unless they are the built-in ones.
    pub fn file_name(&self) -> Option<String> {
        Some(self.config.as_ref().or(self.catalog.as_ref())?.file_name()?.to_string_lossy().into_owned())
    }

    pub fn config(&self) -> Result<Config> {
        let config = Config::load(self.config.as_deref())?;
        Ok(Config { settings: self.capped(config.settings), ..config })
    }

    fn capped(&self, mut settings: Settings) -> Settings {
        settings.rules.limits.max_nodes = self.max_nodes.unwrap_or(settings.rules.limits.max_nodes);
        for schedule in settings.schedules.iter_mut().filter(|schedule| schedule.partition.is_none()) {
            schedule.max_nodes = schedule.max_nodes.map(|own| own.min(self.max_nodes.unwrap_or(own)));
        }
        settings
    }
}
