//! Running another program: in a process group of its own, under a timeout, with bounded output.

use std::io;
use std::pin::pin;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use futures_util::future::try_join3;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::process::{Child, Command};

use crate::limits::OUTPUT_MIB;

const STDERR_TAIL_BYTES: usize = 64 * 1024;
/// Something that the program left running in the background may hold its pipes open for ever.
const PIPE_GRACE: Duration = Duration::from_millis(250);

#[derive(Debug)]
pub struct Output {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    /// Only the end, if there was much.
    pub stderr: String,
}

/// Reads as a sentence after the program's name.
#[derive(Debug, thiserror::Error)]
pub enum ProcessError {
    #[error("could not be started: {0}")]
    Start(io::Error),
    #[error("ran past its timeout of {} and was killed", humantime::format_duration(*.0))]
    TimedOut(Duration),
    #[error("wrote more than {OUTPUT_MIB} MiB and was killed")]
    TooMuchOutput,
    #[error("could not be read: {0}")]
    Io(#[from] io::Error),
}

/// Runs `command` with `input` on standard input. Whatever its exit status, that is `Ok`.
///
/// On an error, or if this future is dropped, the whole process group is killed. What a program that exited left in
/// the background is left alone.
pub async fn run(command: &mut Command, input: &[u8], timeout: Duration) -> Result<Output, ProcessError> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    let mut group = Group(command.spawn().map_err(ProcessError::Start)?);
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let status = tokio::time::timeout(timeout, converse(&mut group.0, input, &mut stdout, &mut stderr))
        .await
        .map_err(|_| ProcessError::TimedOut(timeout))??;
    Ok(Output { status, stdout, stderr: String::from_utf8_lossy(&stderr).into_owned() })
}

struct Group(Child);

impl Drop for Group {
    fn drop(&mut self) {
        // The id is known only until the leader is reaped, so it cannot be another group's yet.
        if let Some(leader) = self.0.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            kill_process_group(leader, Signal::KILL).ok();
        }
    }
}

async fn converse(
    child: &mut Child,
    input: &[u8],
    stdout: &mut Vec<u8>,
    stderr: &mut Vec<u8>,
) -> Result<ExitStatus, ProcessError> {
    let mut pipes = pin!(try_join3(
        feed(child.stdin.take().expect("piped"), input),
        read_all(child.stdout.take().expect("piped"), stdout),
        read_tail(child.stderr.take().expect("piped"), stderr),
    ));
    let exit = async {
        let status = child.wait().await;
        tokio::time::sleep(PIPE_GRACE).await;
        status
    };
    tokio::select! {
        biased;
        closed = &mut pipes => closed.map(drop)?,
        status = exit => return Ok(status?),
    }
    Ok(child.wait().await?)
}

async fn feed(mut pipe: impl AsyncWrite + Unpin, input: &[u8]) -> Result<(), ProcessError> {
    // A program need not read its input.
    pipe.write_all(input).await.ok();
    Ok(())
}

async fn read_all(pipe: impl AsyncRead + Unpin, bytes: &mut Vec<u8>) -> Result<(), ProcessError> {
    let mut pipe = pipe.take((OUTPUT_MIB << 20) + 1);
    while pipe.read_buf(bytes).await? > 0 {}
    if pipe.limit() == 0 { Err(ProcessError::TooMuchOutput) } else { Ok(()) }
}

async fn read_tail(mut pipe: impl AsyncRead + Unpin, bytes: &mut Vec<u8>) -> Result<(), ProcessError> {
    while pipe.read_buf(bytes).await? > 0 {
        bytes.drain(..bytes.len().saturating_sub(STDERR_TAIL_BYTES));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATIENCE: Duration = Duration::from_secs(90);

    async fn shell(script: &str, input: &[u8], timeout: Duration) -> Result<Output, ProcessError> {
        run(Command::new("sh").args(["-c", script]), input, timeout).await
    }

    #[tokio::test]
    async fn more_than_a_pipe_holds_passes_each_way_and_only_the_end_of_stderr_is_kept() {
        let input = [vec![b'x'; 1 << 20], b"end".to_vec()].concat();
        assert!(shell("cat", &input, PATIENCE).await.unwrap().stdout == input);
        let stderr = shell("cat >&2", &input, PATIENCE).await.unwrap().stderr;
        assert!(stderr.len() == STDERR_TAIL_BYTES && stderr.ends_with("xend"));
        assert_eq!(shell("exit 3", &input, PATIENCE).await.unwrap().status.code(), Some(3));
    }

    #[tokio::test]
    async fn endless_output_is_cut_off() {
        assert!(matches!(shell("exec cat /dev/zero", b"", PATIENCE).await, Err(ProcessError::TooMuchOutput)));
    }

    #[tokio::test]
    async fn a_child_left_in_the_background_lives_on_and_holds_nothing_up() {
        let output = shell("sleep 200 & echo $!", b"", PATIENCE).await.unwrap();
        let child = Pid::from_raw(str::from_utf8(&output.stdout).unwrap().trim().parse().unwrap()).unwrap();
        rustix::process::kill_process(child, Signal::KILL).unwrap();
    }

    #[tokio::test]
    async fn dropping_a_run_kills_the_programs_children_too() {
        let folder = tempfile::tempdir().unwrap();
        let fifo = folder.path().join("fifo");
        assert!(Command::new("mkfifo").arg(&fifo).status().await.unwrap().success());
        let script = format!("sleep 200 >'{}' & wait", fifo.display());
        // The FIFO opens once the child runs, and reaches its end once the child is dead.
        let mut from_child = tokio::select! {
            opened = tokio::fs::File::open(&fifo) => opened.unwrap(),
            ended = shell(&script, b"", PATIENCE) => panic!("{ended:?}"),
        };
        tokio::time::timeout(PATIENCE, from_child.read_to_end(&mut Vec::new())).await.unwrap().unwrap();
    }
}
