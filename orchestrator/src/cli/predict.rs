//! `quorumbox predict`: computes a run's table without starting a cluster.

use quorumbox_model::exit::{Error, Exit};
use quorumbox_model::predict;
use quorumbox_report as report;

use super::print;
use super::profile_args::ProfileArgs;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    profile: ProfileArgs,
    /// Print summary.json's shape, without the measured fields
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: Args) -> Result<Exit, Error> {
    let summary = predict::summary(&args.profile.load()?);
    print(if args.json { summary.to_json() } else { report::terminal(&summary) })?;
    Ok(report::exit(&summary))
}
