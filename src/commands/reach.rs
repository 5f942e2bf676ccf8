//! How a command names the daemon that it talks to.

use std::path::PathBuf;

use anyhow::Result;

use crate::http::Client;
use crate::settings::Config;

#[derive(clap::Args)]
pub struct Reach {
    /// The daemon's config; without one, the daemon in the default state folder
    #[arg(long, value_name = "FILE", global = true)]
    config: Option<PathBuf>,
}

impl Reach {
    pub fn client(&self) -> Result<Client> {
        Client::new(&Config::state_dir_of(self.config.as_deref())?)
    }
}
