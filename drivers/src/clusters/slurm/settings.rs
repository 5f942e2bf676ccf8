//! The keys that the `slurm` driver adds to `[cluster]`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;

/// The tools find slurm.conf as they do in a shell.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SlurmSettings {
    /// Where `squeue` and `scontrol` are, if not on the `PATH`.
    pub bin_dir: Option<PathBuf>,
    /// For one run of either, or of a hook.
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    /// Write each waiting job's reason into its `AdminComment`.
    pub job_comments: bool,
    /// A program that is told of nodes before their first job.
    pub on_join: Option<PathBuf>,
    /// A program that is told of nodes whose instances are gone.
    pub on_leave: Option<PathBuf>,
}

impl Default for SlurmSettings {
    fn default() -> Self {
        Self { bin_dir: None, timeout: Duration::from_secs(30), job_comments: true, on_join: None, on_leave: None }
    }
}

impl SlurmSettings {
    /// With its relative paths taken from `folder`.
    pub fn within(self, folder: &Path) -> Self {
        let [bin_dir, on_join, on_leave] =
            [self.bin_dir, self.on_join, self.on_leave].map(|path| path.map(|path| folder.join(path)));
        Self { bin_dir, on_join, on_leave, ..self }
    }
}
