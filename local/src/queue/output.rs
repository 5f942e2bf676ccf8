//! Copies what a run prints into its logs.
//!
//! Tasks get pipes, not the files themselves, which `echo > /dev/stderr` would truncate.

use std::io;

use tokio::fs::{self, File};
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::sync::watch;

use super::job::{Job, Stream};
use crate::files::with_path;

/// Ends when the pipe does. Once `is_over`, it takes only what is there: a process that escaped may hold the pipe.
pub async fn save(
    pipe: io::PipeReader,
    job: &Job,
    run: u32,
    stream: Stream,
    mut is_over: watch::Receiver<bool>,
) -> io::Result<()> {
    let pipe = pipe::Receiver::from_owned_fd(pipe.into())?;
    let path = job.files.log(run, stream);
    let (mut log, mut buffer) = (None, Vec::new());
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
                let log = match &mut log {
                    Some(log) => log,
                    None => {
                        fs::create_dir_all(&job.files.0).await.map_err(with_path(&job.files.0))?;
                        log.insert(File::create(&path).await.map_err(with_path(&path))?)
                    }
                };
                log.write_all(&buffer[..length]).await.and(log.flush().await).map_err(with_path(&path))?;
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
