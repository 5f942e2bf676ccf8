use std::process::ExitCode;

use super::reach::Reach;
use crate::service;

pub fn run(reach: Reach) -> anyhow::Result<ExitCode> {
    service::block_on(async { reach.client()?.health().await })?;
    Ok(ExitCode::SUCCESS)
}
