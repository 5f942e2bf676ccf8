//! Copies what a run prints into its logs.
//!
//! Tasks get pipes, not the files themselves, which `echo > /dev/stderr` would truncate.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use bytesize::ByteSize;
use tokio::net::unix::pipe;
use tokio::sync::watch;

use super::disk;
use super::job::{Job, Stream};
use crate::files::with_path;
use crate::threads::blocking;

/// A log that cannot grow is cut to this, which gives the room back to the other jobs.
const KEPT_OF_FAILED_LOG: ByteSize = ByteSize::kib(64);

/// Ends when the pipe does. Once `is_over`, it takes only what is there: a process that escaped may hold the pipe.
pub async fn save(
    pipe: io::PipeReader,
    job: &Job,
    run: u32,
    stream: Stream,
    mut is_over: watch::Receiver<bool>,
) -> io::Result<()> {
    let pipe = pipe::Receiver::from_owned_fd(pipe.into())?;
    let mut log = Log { folder: job.files.0.clone(), path: job.files.log(run, stream), file: None, size: 0 };
    let mut buffer = Vec::new();
    loop {
        let is_last = tokio::select! {
            biased;
            _ = is_over.wait_for(|is_over| *is_over) => true,
            ready = pipe.readable() => ready.map(|()| false)?,
        };
        buffer.resize((rustix::io::ioctl_fionread(&pipe)? as usize).max(1), 0);
        // `try_read` answers from what the runtime last heard, which may be behind.
        let read =
            if is_last { rustix::io::read(&pipe, &mut buffer).map_err(Into::into) } else { pipe.try_read(&mut buffer) };
        match read {
            Ok(0) => return Ok(()),
            Ok(length) => {
                (log, buffer) = blocking(move || log.append(&buffer[..length]).map(|()| (log, buffer))).await?;
                job.progress.send_replace(());
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
        if is_last {
            return Ok(());
        }
    }
}

struct Log {
    folder: PathBuf,
    path: PathBuf,
    /// It is created by the first write.
    file: Option<File>,
    size: u64,
}

impl Log {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => {
                fs::create_dir_all(&self.folder).map_err(with_path(&self.folder))?;
                self.file.insert(File::create(&self.path).map_err(with_path(&self.path))?)
            }
        };
        self.size += bytes.len() as u64;
        let written = match disk::has_room(file, self.size) {
            true => file.write_all(bytes),
            false => Err(io::Error::new(io::ErrorKind::StorageFull, "the disk is almost full")),
        };
        written
            .map_err(|error| {
                let is_large = file.metadata().is_ok_and(|file| file.len() > KEPT_OF_FAILED_LOG.as_u64());
                if is_large && file.set_len(KEPT_OF_FAILED_LOG.as_u64()).is_ok() {
                    let size = ByteSize(self.size);
                    io::Error::other(format!(
                        "{error}. This log had grown to {size}, and was cut to {KEPT_OF_FAILED_LOG}"
                    ))
                } else {
                    error
                }
            })
            .map_err(with_path(&self.path))
    }
}
