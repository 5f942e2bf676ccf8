//! How a command names the daemon that it talks to.

use std::net::Ipv4Addr;
use std::path::PathBuf;

use anyhow::Result;
use reqwest::Url;

use crate::http::Client;
use crate::settings::{Config, read_text};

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

/// For the commands that any user may run. Only the daemon's own user can open its socket, so the others use HTTP.
#[derive(clap::Args)]
pub struct ReachAsAnyUser {
    #[command(flatten)]
    own: Reach,
    /// The daemon's HTTP address, such as http://localhost:8989; used if there is no --config
    #[arg(long, env = "NODETIDE_URL", global = true)]
    url: Option<Url>,
    /// A file with the daemon's read token, or with its admin token for commands that change something
    #[arg(long, value_name = "FILE", env = "NODETIDE_TOKEN_FILE", global = true)]
    token_file: Option<PathBuf>,
}

impl ReachAsAnyUser {
    pub fn client(&self) -> Result<Client> {
        let Some(url) = self.url()? else { return self.own.client() };
        let token = self.token_file.as_deref().map(read_text).transpose()?;
        Client::over_tcp(url, token.map(|token| token.trim().to_owned()))
    }

    fn url(&self) -> Result<Option<Url>> {
        let Some(config) = self.own.config.as_deref() else { return Ok(self.url.clone()) };
        if !Client::is_shut_out(&Config::state_dir_of(Some(config))?) {
            return Ok(None);
        }
        let Some(mut address) = Config::listen_address_of(config)? else { return Ok(None) };
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        Ok(Some(format!("http://{address}").parse()?))
    }
}
