//! One call of the script, and the messages for its failures.

use std::fmt::Display;
use std::time::Duration;

use nodetide_pool::{DriverError, DriverResult};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::process::Command;

use super::secrets::Secrets;
use super::settings::ExecSettings;
use crate::process;

const PROTOCOL_VERSION: u32 = 1;

/// The reply of a verb that returns no data.
#[derive(Deserialize)]
pub struct EmptyReply {}

pub struct Script {
    settings: ExecSettings,
    pub secrets: Secrets,
}

impl Script {
    pub fn new(settings: ExecSettings) -> Self {
        Self { secrets: Secrets::known_to(&settings, std::env::vars_os()), settings }
    }

    /// A little longer than the script may run, so that our own message about it comes first.
    pub fn timeout(&self) -> Duration {
        self.settings.timeout + Duration::from_secs(1)
    }

    pub async fn call<Reply: DeserializeOwned>(&self, verb: &str, input: Value) -> DriverResult<Reply> {
        read_reply(&self.run(verb, input).await?).map_err(|problem| self.bad_reply(verb, problem))
    }

    /// Returns the script's standard output.
    pub async fn run(&self, verb: &str, mut input: Value) -> DriverResult<Vec<u8>> {
        input["version"] = PROTOCOL_VERSION.into();
        let mut command = Command::new(&self.settings.program);
        command.args(&self.settings.arguments).arg(verb).current_dir(&self.settings.folder);
        let output = process::run(&mut command, format!("{input}\n").as_bytes(), self.settings.timeout)
            .await
            .map_err(|error| self.error(verb, error))?;
        if !output.status.success() {
            let last_line = output.stderr.trim().lines().next_back().unwrap_or("nothing on standard error");
            return Err(self.error(verb, format_args!("failed ({}): {last_line}", output.status)));
        }
        Ok(output.stdout)
    }

    /// `problem` starts with the JSON path, if there is one.
    pub fn bad_reply(&self, verb: &str, problem: impl Display) -> DriverError {
        self.error(verb, format_args!("gave a bad reply: {problem}"))
    }

    pub fn error(&self, verb: &str, what: impl Display) -> DriverError {
        let program = self.settings.program.file_name().unwrap_or_default().display();
        DriverError::new(format!("`{program} {verb}` {}", self.secrets.fit_to_show(&what.to_string())))
    }
}

pub fn read_reply<Reply: DeserializeOwned>(bytes: &[u8]) -> Result<Reply, String> {
    // serde would take `[[]]` for an object with one empty list.
    match bytes.trim_ascii_start().first() {
        Some(b'{') => {}
        Some(_) => return Err("standard output is not one JSON object".to_owned()),
        None => return Err("standard output is empty, where one JSON object is expected".to_owned()),
    }
    // Tracking the path is slow, so only a reply known to be bad pays for it.
    serde_json::from_slice(bytes).map_err(|without_path| {
        serde_path_to_error::deserialize::<_, Reply>(&mut serde_json::Deserializer::from_slice(bytes))
            .map_or_else(|error| error.to_string(), |_| without_path.to_string())
    })
}
