//! Where a config comes from, and so where its paths lead.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nodetide_local::Machine;

use super::NamedFile;
use super::document::{Document, Problem};

const LARGEST_FILE_MIB: u64 = 4;
/// Sizes and caps come from the machine.
const EMBEDDED: &str = r#"
name = "local"
cluster = { driver = "local" }
cloud = [{ name = "local", driver = "local" }]
"#;

pub struct Origin {
    pub file: Option<PathBuf>,
    label: String,
    text: String,
    /// Relative paths start here.
    pub folder: PathBuf,
    /// Only for the embedded defaults.
    pub machine: Option<Machine>,
    overrides: config::Environment,
}

impl Origin {
    pub fn read(file: Option<&Path>) -> Result<Self> {
        let Some(file) = file else {
            let (label, text) = ("the embedded config".to_owned(), EMBEDDED.to_owned());
            let folder = std::env::current_dir().unwrap_or_default();
            return Ok(Self {
                file: None,
                label,
                text,
                folder,
                machine: Some(Machine::detect()),
                overrides: overrides(),
            });
        };
        Self::of_file(file, read_text(file)?)
    }

    /// As a file called `label`, with these variables in place of the environment's.
    pub fn of_text(label: &str, text: &str, variables: config::Map<String, String>) -> Result<Self> {
        Ok(Self { overrides: overrides().source(Some(variables)), ..Self::of_file(label.as_ref(), text.to_owned())? })
    }

    fn of_file(file: &Path, text: String) -> Result<Self> {
        let folder = std::path::absolute(file)?.parent().map(Path::to_owned).unwrap_or_default();
        Ok(Self {
            file: Some(file.to_owned()),
            label: file.display().to_string(),
            text,
            folder,
            machine: None,
            overrides: overrides(),
        })
    }

    pub fn document(&self) -> Result<Document<'_>> {
        Document::parse(&self.label, &self.text, &self.overrides)
    }

    pub fn named_file(&self, document: &Document<'_>, key: &str, path: Option<&Path>) -> Option<NamedFile> {
        path.map(|path| NamedFile { path: self.folder.join(path), place: document.place(key) })
    }

    pub fn state_dir(&self, written: Option<&Path>) -> Result<PathBuf, Problem> {
        if written.is_some() || self.file.is_some() {
            return Ok(self.folder.join(written.unwrap_or("state".as_ref())).components().collect());
        }
        let state_home = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let state_home = state_home.or_else(|| Some(std::env::home_dir()?.join(".local/state")));
        (state_home.map(|folder| folder.join("nodetide")))
            .ok_or_else(|| Problem::new("state_dir", "there is no home folder to keep it in: set XDG_STATE_HOME"))
    }
}

fn overrides() -> config::Environment {
    config::Environment::with_prefix("NODETIDE").separator("__")
}

/// A small file that a person wrote.
pub fn read_text(path: &Path) -> Result<String> {
    let read = || {
        let mut file = std::fs::File::open(path)?.take((LARGEST_FILE_MIB << 20) + 1);
        let mut text = String::new();
        let decoding = encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(&mut file);
        let decoded = { decoding }.read_to_string(&mut text);
        ensure!(file.limit() > 0, "it is larger than {LARGEST_FILE_MIB} MiB");
        Ok(decoded.map(|_| text)?)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}
