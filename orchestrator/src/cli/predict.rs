//! `quorumbox predict`: computes a run's table without starting a cluster.

use std::path::PathBuf;

use quorumbox_model::exit::{Error, Exit};
use quorumbox_model::predict;
use quorumbox_report as report;
use quorumbox_systems::{read_declared, recipe_system};

use super::print;
use super::profile_args::ProfileArgs;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    profile: ProfileArgs,
    /// Print summary.json's shape, without the measured fields
    #[arg(long)]
    json: bool,
    /// A recipe for any server, whose declared quorum is predicted
    #[arg(long, value_name = "FILE")]
    server: Option<PathBuf>,
}

pub(super) fn run(mut args: Args) -> Result<Exit, Error> {
    if let Some(recipe) = &args.server {
        args.profile.declared = read_declared(recipe).map_err(Error::bad_input)?;
        if !args.profile.systems.contains(&recipe_system()) {
            args.profile.systems.push(recipe_system());
        }
    }
    let summary = predict::summary(&args.profile.load()?);
    print(if args.json { summary.to_json() } else { report::terminal(&summary) })?;
    Ok(report::exit(&summary))
}
