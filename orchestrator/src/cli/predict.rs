//! `quorumbox predict`: a run's table by arithmetic, starting nothing.

use quorumbox_model::exit::{Error, Exit};
use quorumbox_model::predict;
use quorumbox_report as report;

use super::{ProfileArgs, print};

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
