//! Running `squeue` and `scontrol`.

use std::env;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::string::FromUtf8Error;
use std::time::Duration;

use nodetide_pool::{DriverError, DriverResult};
use tokio::process::Command;

use super::settings::SlurmSettings;
use crate::process;
use crate::wording::fit_to_show;

/// Variables that would filter a listing, change its form or send it to another cluster.
const UNWANTED_VARIABLES: [&str; 5] = ["SQUEUE_", "SCONTROL_", "SLURM_CLUSTERS", "SLURM_JSON", "SLURM_YAML"];

/// Keeps one argument well below the kernel's limit.
const NAMES_PER_COMMAND: usize = 1500;

pub struct Tools {
    bin_dir: PathBuf,
    timeout: Duration,
}

impl Tools {
    pub fn new(settings: &SlurmSettings) -> Self {
        Self { bin_dir: settings.bin_dir.clone().unwrap_or_default(), timeout: settings.timeout }
    }

    /// The jobs that wait or hold resources. The format goes by the environment, where other users cannot read it.
    pub async fn squeue(&self, format: &str, options: &[&str]) -> DriverResult<String> {
        let mut command = self.command("squeue", &["--all", "--local", "--noconvert", "--sort=i"]);
        self.output(command.args(options).env("SQUEUE_FORMAT2", format), "squeue").await
    }

    /// A line for each record, with those of hidden partitions.
    pub async fn show(&self, what: &[&str]) -> DriverResult<String> {
        let mut command = self.command("scontrol", &["--all", "--details", "--oneliner", "show"]);
        self.output(command.args(what), &format!("scontrol show {}", what[0])).await
    }

    /// On 24.11 any `scontrol update` of a waiting job with `--ntasks-per-gpu` also lowers its count of tasks.
    /// `squeue` does not show that option.
    pub async fn is_safe_to_update(&self, job: &str) -> bool {
        self.show(&["job", job]).await.is_ok_and(|output| {
            !output.split(" NtasksPerTRES=").skip(1).any(|rest| rest.starts_with(|first| matches!(first, '1'..='9')))
        })
    }

    /// Runs `scontrol VERB KEY=NAME,NAME... SETTINGS` for all of `names`, if there are any. `key` ends with its `=`.
    pub async fn change_each(
        &self,
        verb: &str,
        key: &str,
        names: &[impl AsRef<str>],
        settings: &[&str],
    ) -> DriverResult<()> {
        for names in names.chunks(NAMES_PER_COMMAND) {
            let list = format!("{key}{}", names.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(","));
            let mut command = self.command("scontrol", &[verb, &list]);
            self.output(command.args(settings), &format!("scontrol {verb}")).await?;
        }
        Ok(())
    }

    fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(self.bin_dir.join(program));
        for (name, _) in env::vars_os().filter(|(name, _)| is_unwanted(name)) {
            command.env_remove(name);
        }
        // Times as numbers, and arrays' task lists uncut.
        command.args(arguments).env("SLURM_TIME_FORMAT", "%s").env("SLURM_BITSTR_LEN", "0");
        command
    }

    async fn output(&self, command: &mut Command, place: &str) -> DriverResult<String> {
        let output = process::run(command, &[], self.timeout).await;
        let output = output.map_err(|error| DriverError::new(format!("`{place}` {error}")))?;
        let lossy = |error: FromUtf8Error| String::from_utf8_lossy(error.as_bytes()).into_owned();
        let stdout = String::from_utf8(output.stdout).unwrap_or_else(lossy);
        if output.status.success() {
            return Ok(stdout);
        }
        // scontrol writes some of its errors to standard output.
        let said = output.stderr.lines().next_back().or_else(|| stdout.lines().next_back()).unwrap_or_default();
        Err(DriverError::new(format!("`{place}` failed ({}): {}", output.status, fit_to_show(said, &[]))))
    }
}

fn is_unwanted(variable: &OsStr) -> bool {
    UNWANTED_VARIABLES.iter().any(|start| variable.as_encoded_bytes().starts_with(start.as_bytes()))
}
