//! Reads and deletes servers.

use nodetide_pool::Instance;
use reqwest::Method;
use serde_json::{Value, json};

use super::servers::{Server, Wrapped};
use super::services::{DELETE, READ, Services};
use super::settings::OpenStackSettings;
use crate::clouds::api::{Fault, Launch, unless_gone};

pub const GONE: [&str; 1] = ["itemNotFound"];
const CONSOLE_LINES: u32 = 200;

pub struct OpenStack {
    pub settings: OpenStackSettings,
    pub launch: Launch,
    pub services: Services,
}

impl OpenStack {
    pub fn new(settings: &OpenStackSettings, launch: &Launch) -> Result<Self, Fault> {
        Ok(Self { services: Services::new(settings, launch)?, settings: settings.clone(), launch: launch.clone() })
    }

    /// Only a listing with no `filter` shows that a cell cannot be reached.
    pub async fn servers(&self, owner: &str, filter: &[(&str, &str)]) -> Result<Vec<Instance>, Fault> {
        let servers: Vec<Server> = self.services.all("servers/detail", filter).await?;
        if let Some(Server { id, .. }) = servers.iter().find(|server| server.name.is_none()) {
            return Err(Fault::unknown(format_args!("the listing is partial: Nova cannot reach the cell of {id}")));
        }
        Ok(servers.into_iter().map(Instance::from).filter(|server| server.owner == owner).collect())
    }

    pub async fn server(&self, id: &str) -> Result<Option<Server>, Fault> {
        let request = self.services.nova(Method::GET, &format!("servers/{id}")).await?;
        Ok(unless_gone(self.services.api.json(READ, request).await, &GONE)?.map(|Wrapped { server }| server))
    }

    /// A site may keep deleted servers on their hosts for a while, and then a second delete has to force them out.
    /// Forcing at once will not do: Nova fails at that for a server that never had a host.
    pub async fn delete(&self, Server { id, status, .. }: &Server) -> Result<(), Fault> {
        let request = if status == "SOFT_DELETED" {
            let action = self.services.nova(Method::POST, &format!("servers/{id}/action")).await?;
            action.json(&json!({ "forceDelete": null }))
        } else {
            self.services.nova(Method::DELETE, &format!("servers/{id}")).await?
        };
        unless_gone(self.services.api.send(DELETE, request).await, &GONE).map(drop)
    }

    pub async fn console_output(&self, id: &str) -> Result<String, Fault> {
        let action = self.services.nova(Method::POST, &format!("servers/{id}/action")).await?;
        let request = action.json(&json!({ "os-getConsoleOutput": { "length": CONSOLE_LINES } }));
        Ok(self.services.api.json::<Value>(READ, request).await?["output"].as_str().unwrap_or_default().to_owned())
    }
}
