//! Rank 0's standard input. A copy is kept while the job lasts, since a run that is repeated needs it again.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::{fs, io};

use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;

use super::job::Job;
use crate::files::if_present;
use crate::threads::lock;

const MAX_COPY_BYTES: usize = 64 << 20;

/// Dropping it ends the job's input.
pub struct Input {
    job: Arc<Job>,
    pipe: pipe::Sender,
    copy: Option<tokio::fs::File>,
    bytes_sent: usize,
}

impl Input {
    /// Only the first caller gets it.
    pub(super) fn claim(job: Arc<Job>) -> Option<Self> {
        let pipe = pipe::Sender::from_owned_fd(lock(&job.input_writer).take()?).ok()?;
        Some(Self { job, pipe, copy: None, bytes_sent: 0 })
    }

    /// Waits while the job is not reading, and fails once it never will.
    pub async fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.copy.is_none() {
            tokio::fs::create_dir_all(&self.job.files.0).await?;
            self.copy = Some(tokio::fs::File::create(self.job.files.partial_input()).await?);
        }
        self.bytes_sent = self.bytes_sent.saturating_add(bytes.len());
        if let Some(copy) = self.copy.as_mut().filter(|_| self.bytes_sent <= MAX_COPY_BYTES) {
            copy.write_all(bytes).await?;
            copy.flush().await?;
        }
        self.pipe.write_all(bytes).await
    }

    /// Says that what was sent is all there is.
    pub async fn finish(self) -> io::Result<()> {
        if self.copy.is_some() && self.bytes_sent <= MAX_COPY_BYTES {
            if_present(tokio::fs::rename(self.job.files.partial_input(), self.job.files.whole_input()).await)?;
        }
        Ok(())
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
        Ok(if_present(fs::File::open(job.files.whole_input()))?.map(OwnedFd::from))
    }
}

/// What cannot be removed now goes with the logs.
pub fn discard(job: &Job) {
    if job.spec.has_input {
        let _ = [job.files.partial_input(), job.files.whole_input()].map(fs::remove_file);
    }
}
