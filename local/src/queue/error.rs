//! Why a request to the queue failed.

use std::io;

use rusqlite::ErrorCode;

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
    #[error("the job store has version {0}, which only a newer nodetide can read")]
    Version(i64),
    #[error(
        "the job store is damaged ({0}). With nodetide stopped, move the folder `jobs` out of the state folder, and \
         start again. The queue is then empty, so unfinished jobs must be submitted again. Their logs are in the \
         folder that you moved"
    )]
    Damaged(String),
    #[error("cannot use the job store ({0}). Check that its disk has room, and that nodetide may write there")]
    Unusable(rusqlite::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<rusqlite::Error> for JobError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            // Without a code, a value had the wrong type. `Unknown` is the code for a missing table or column.
            None | Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown) => {
                Self::Damaged(error.to_string())
            }
            Some(_) => Self::Unusable(error),
        }
    }
}

impl From<serde_json::Error> for JobError {
    /// serde's own message may quote a job's environment.
    fn from(_: serde_json::Error) -> Self {
        Self::Damaged("a job's record cannot be read".to_owned())
    }
}
