//! One daemon per state folder.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::io::Errno;

const FILE_NAME: &str = "lock";
const CHECK_PERIOD: Duration = Duration::from_secs(1);

/// Held until it is dropped or the process dies. It is a POSIX record lock, which no child inherits, so a script or a
/// node that outlives a killed daemon does not keep the next one out.
pub struct StateLock {
    file: File,
    path: PathBuf,
}

impl StateLock {
    pub fn take(state_dir: &Path) -> Result<Self> {
        let cannot_use = || format!("state_dir: cannot use {}", state_dir.display());
        let mut file = open(state_dir).with_context(cannot_use)?;
        match fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive) {
            Err(Errno::AGAIN | Errno::ACCESS) => {
                let holder = io::read_to_string(file).ok().and_then(|text| text.trim().parse::<u32>().ok());
                let holder = holder.map(|id| format!(" (process {id})")).unwrap_or_default();
                bail!("another nodetide{holder} is already running and holds the lock on {}", state_dir.display())
            }
            locked => locked.with_context(cannot_use)?,
        }
        file.set_len(0).and_then(|()| writeln!(file, "{}", std::process::id())).with_context(cannot_use)?;
        Ok(Self { file, path: state_dir.join(FILE_NAME) })
    }

    /// Ends, with the reason, once the lock keeps nobody out any more because its file was removed or replaced.
    pub fn until_lost(&self) -> io::Result<impl Future<Output = String> + use<>> {
        let (held, path) = (self.file.metadata()?, self.path.clone());
        Ok(async move {
            // Opening the file a second time would end the lock when that is closed.
            let is_held = || match std::fs::metadata(&path) {
                Ok(named) => (named.dev(), named.ino()) == (held.dev(), held.ino()),
                Err(error) => error.kind() != io::ErrorKind::NotFound,
            };
            while is_held() {
                tokio::time::sleep(CHECK_PERIOD).await;
            }
            format!(
                "{} was removed or replaced, so a second daemon could start and double the caps; stopping",
                path.display()
            )
        })
    }
}

/// For its owner alone, if it is missing.
pub fn make_state_dir(state_dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(state_dir)
}

fn open(state_dir: &Path) -> io::Result<File> {
    make_state_dir(state_dir)?;
    File::options().read(true).write(true).create(true).truncate(false).open(state_dir.join(FILE_NAME))
}
