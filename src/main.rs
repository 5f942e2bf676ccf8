use std::io;
use std::process::ExitCode;

use clap::Parser;
use nodetide::commands::Command;
use nodetide::{init, terminal};

fn main() -> ExitCode {
    let outcome = if init::is_pid_1() { init::supervise() } else { Command::parse().run() };
    match outcome {
        Ok(code) => code,
        // The reader, such as `head`, has seen enough.
        Err(error) if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::report(&error);
            ExitCode::FAILURE
        }
    }
}
