use std::io;
use std::process::ExitCode;

use clap::Parser;
use nodetide::commands::Command;

fn main() -> ExitCode {
    match Command::parse().run() {
        Ok(code) => code,
        // The reader, such as `head`, has seen enough.
        Err(error) if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("nodetide: {error:#}");
            ExitCode::FAILURE
        }
    }
}
