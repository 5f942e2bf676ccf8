//! The Unix socket in the state folder.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::path::{Path, PathBuf};

const FILE_NAME: &str = "nodetide.sock";

/// A name for the socket that fits the 108 bytes of an address, however deep the folder is.
pub struct SocketName {
    pub path: PathBuf,
    _folder: Option<File>,
}

impl SocketName {
    pub fn within(state_dir: &Path) -> io::Result<Self> {
        let path = state_dir.join(FILE_NAME);
        if SocketAddr::from_pathname(&path).is_ok() || !cfg!(target_os = "linux") {
            return Ok(Self { path, _folder: None });
        }
        let folder = File::open(state_dir)?;
        Ok(Self { path: format!("/proc/self/fd/{}/{FILE_NAME}", folder.as_raw_fd()).into(), _folder: Some(folder) })
    }
}

/// Removes the socket when dropped.
pub struct SocketFile(SocketName);

impl SocketFile {
    /// The caller holds the folder's lock, so a socket found there is a dead daemon's.
    pub fn bind(state_dir: &Path) -> io::Result<(Self, UnixListener)> {
        let name = SocketName::within(state_dir)?;
        fs::remove_file(&name.path).ok();
        let listener = UnixListener::bind(&name.path)?;
        fs::set_permissions(&name.path, Permissions::from_mode(0o600))?;
        Ok((Self(name), listener))
    }
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        fs::remove_file(&self.0.path).ok();
    }
}

/// For whoever connected in the moment before the socket's mode was set.
pub fn is_from_owner(stream: &tokio::net::UnixStream) -> bool {
    stream.peer_cred().is_ok_and(|peer| [0, rustix::process::geteuid().as_raw()].contains(&peer.uid()))
}
