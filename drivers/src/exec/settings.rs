//! How to run a script.

use std::path::PathBuf;
use std::time::Duration;

/// It has no `Debug`, because the arguments may be secret.
#[derive(Clone, PartialEq, Eq)]
pub struct ExecSettings {
    pub program: PathBuf,
    /// These come before the verb.
    pub arguments: Vec<String>,
    /// The script's working directory.
    pub folder: PathBuf,
    pub timeout: Duration,
}
