//! Helpers for files and folders that may vanish at any moment.

use std::path::{Path, PathBuf};
use std::{fs, io};

/// Puts `path` into an error's message.
pub fn with_path(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

/// Turns "not found" into `None`.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// A name from the config, as one component of a path.
pub fn file_name(name: &str) -> String {
    name.replace('/', "_")
}

pub fn subfolders(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in if_present(fs::read_dir(folder)).map_err(with_path(folder))?.into_iter().flatten() {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            found.push(entry.path());
        }
    }
    Ok(found)
}

/// `folder` and every folder beneath it, innermost first.
pub fn tree(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for inner in subfolders(folder)? {
        found.extend(tree(&inner)?);
    }
    found.push(folder.to_owned());
    Ok(found)
}

/// A file that is not there reads as empty: its enclosure has been removed.
pub fn read(file: &Path) -> io::Result<String> {
    Ok(if_present(fs::read_to_string(file)).map_err(with_path(file))?.unwrap_or_default())
}
