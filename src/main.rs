use std::process::ExitCode;

use clap::Parser;
use nodetide::commands::Command;

fn main() -> ExitCode {
    Command::parse().run().unwrap_or_else(|error| {
        eprintln!("nodetide: {error:#}");
        ExitCode::FAILURE
    })
}
