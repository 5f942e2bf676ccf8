//! Rank 0's standard input. A copy is kept while the job lasts, since a run that is repeated needs it again.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::sync::Arc;

use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;

use super::disk;
use super::job::Job;
use crate::files::if_present;
use crate::threads::{blocking, lock};

const MAX_COPY_BYTES: u64 = 64 << 20;

/// Dropping it ends the job's input.
pub struct Input {
    job: Arc<Job>,
    pipe: pipe::Sender,
    /// False once the input has outgrown the room for its copy.
    may_copy: bool,
    bytes_sent: usize,
}

impl Input {
    /// Only the first caller gets it.
    pub(super) fn claim(job: Arc<Job>) -> Option<Self> {
        let pipe = pipe::Sender::from_owned_fd(lock(&job.input_writer).take()?).ok()?;
        Some(Self { job, pipe, may_copy: true, bytes_sent: 0 })
    }

    /// Waits while the job is not reading, and fails once it never will.
    pub async fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.may_copy {
            let (folder, path) = (self.job.files.0.clone(), self.job.files.partial_input());
            let (is_first, chunk) = (self.bytes_sent == 0, bytes.to_vec());
            self.may_copy = blocking(move || {
                if is_first {
                    fs::create_dir_all(folder).and_then(|()| File::create(&path))?;
                }
                // The file goes when the job finishes.
                if_present(File::options().append(true).open(path))?.map_or(Ok(false), |copy| extend(copy, &chunk))
            })
            .await?;
        }
        self.bytes_sent = self.bytes_sent.saturating_add(bytes.len());
        self.pipe.write_all(bytes).await
    }

    /// Says that what was sent is all there is.
    pub async fn finish(self) -> io::Result<()> {
        if self.may_copy {
            if_present(tokio::fs::rename(self.job.files.partial_input(), self.job.files.whole_input()).await)?;
        }
        Ok(())
    }
}

/// Returns whether there was room. If not, the copy is emptied, and stays only to show that it is incomplete.
fn extend(mut copy: File, bytes: &[u8]) -> io::Result<bool> {
    let size = copy.metadata()?.len() + bytes.len() as u64;
    if size <= MAX_COPY_BYTES && disk::has_room(&copy, size) {
        copy.write_all(bytes).map(|()| true)
    } else {
        copy.set_len(0).map(|()| false)
    }
}

/// A run on part of its input would give a wrong result, so that is an error.
pub fn open(job: &Job) -> io::Result<Option<OwnedFd>> {
    if let Some(pipe) = lock(&job.input_reader).take() {
        Ok(Some(pipe))
    } else if !job.spec.has_input {
        Ok(None)
    } else if job.files.partial_input().exists() {
        Err(io::Error::other("it was interrupted, and not all of its standard input had been kept"))
    } else {
        Ok(if_present(File::open(job.files.whole_input()))?.map(OwnedFd::from))
    }
}

/// What cannot be removed now goes with the logs.
pub fn discard(job: &Job) {
    if job.spec.has_input {
        let _ = [job.files.partial_input(), job.files.whole_input()].map(fs::remove_file);
    }
}
