//! The arguments that say which pool `plan` and `simulate` work with.

use std::path::{Path, PathBuf};

use anyhow::Result;
use nodetide_actors::{CloudSettings, Polling, Settings};
use nodetide_planner::{CloudTerms, Limits, Rules, Scaling};

use crate::catalog;
use crate::settings::{Config, DEFAULT_NODE_MEM_SCALING};

#[derive(clap::Args)]
pub struct Pool {
    /// Take sizes, caps and scaling from this config
    #[arg(long, value_name = "FILE", required_unless_present = "catalog", conflicts_with = "catalog")]
    config: Option<PathBuf>,
    /// Take sizes from this catalog, with default settings and no caps
    #[arg(long, value_name = "FILE")]
    catalog: Option<PathBuf>,
    /// Cap the number of nodes
    #[arg(long, value_name = "N")]
    max_nodes: Option<u32>,
}

impl Pool {
    pub fn settings(&self) -> Result<Settings> {
        match &self.catalog {
            Some(path) => Ok(self.capped(uncapped(path)?)),
            None => Ok(self.config()?.settings),
        }
    }

    pub fn config(&self) -> Result<Config> {
        let config = Config::load(self.config.as_deref())?;
        Ok(Config { settings: self.capped(config.settings), ..config })
    }

    fn capped(&self, mut settings: Settings) -> Settings {
        settings.rules.limits.max_nodes = self.max_nodes.unwrap_or(settings.rules.limits.max_nodes);
        settings
    }
}

fn uncapped(catalog: &Path) -> Result<Settings> {
    let sizes = catalog::read(catalog, DEFAULT_NODE_MEM_SCALING)?;
    Ok(Settings {
        owner: "node".into(),
        rules: Rules {
            limits: Limits::UNCAPPED,
            scaling: Scaling::default(),
            clouds: vec![CloudTerms::new("catalog")],
            sizes,
        },
        clouds: vec![CloudSettings::default()],
        polling: Polling::default(),
        spend: Default::default(),
        dry_run: false,
    })
}
