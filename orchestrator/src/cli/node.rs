//! `quorumbox node`: how the orchestrator starts this program as one of a cluster's nodes.

use std::path::PathBuf;

use quorumbox_model::exit::{Error, Exit};

#[derive(clap::Args)]
pub(super) struct Args {
    system: quorumbox_systems::SystemKind,
    /// The node's data folder
    folder: PathBuf,
}

pub(super) fn run(args: Args) -> Result<Exit, Error> {
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .without_time()
        .with_target(false)
        .with_level(false)
        .init();
    args.system.serve(&args.folder)?;
    Ok(Exit::Done)
}
