use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::replay::text::write_list;
use crate::{arvados, settings};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    from: Program,
}

#[derive(clap::Subcommand)]
enum Program {
    /// Print a config made from Arvados Node Manager's, and list on standard error what it leaves out
    Arvados {
        /// Its INI file
        file: PathBuf,
        /// The owner tag, and the start of node names
        #[arg(long, default_value = "arvados")]
        name: String,
    },
}

pub fn run(Args { from: Program::Arvados { file, name } }: Args) -> Result<ExitCode> {
    let import = arvados::import(&file.display().to_string(), &settings::read_text(&file)?, &name)?;
    io::stdout().write_all(import.config.as_bytes())?;
    write_list(&mut io::stderr(), "Not carried over", &import.left_out)?;
    write_list(&mut io::stderr(), "Before you run it", &import.to_do)?;
    Ok(ExitCode::SUCCESS)
}
