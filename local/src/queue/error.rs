//! Why a request to the queue failed.

use std::io;

use super::spec::JobId;

#[derive(Debug, thiserror::Error)]
pub enum JobError {
    #[error("{0}")]
    Invalid(String),
    #[error("there is no job {0}. Either it was never submitted, or it finished longer ago than `keep_finished`")]
    Unknown(JobId),
    #[error("job {0} has finished")]
    Finished(JobId),
    #[error("some processes of job {0} have not responded yet. The daemon's log has details")]
    Stuck(JobId),
    #[error("the daemon has stopped. Job {0} will run after its next start")]
    Stopped(JobId),
    #[error("job store: {0}")]
    Storage(String),
    #[error("job store: {0}")]
    Sqlite(#[from] rusqlite::Error),
    #[error("job store: {0}")]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}
