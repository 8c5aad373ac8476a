//! `quorumbox report`: rebuilds a run's report, or compares several runs.

use std::path::PathBuf;

use quorumbox_model::exit::{Error, Exit};
use quorumbox_model::results::{Folder, REPORT_HTML, Run};
use quorumbox_report::{self as report, Comparison};

use super::print;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Result folders. Later ones are compared with the first
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<PathBuf>,
    /// A new or empty folder for the report [default: the run's own, or for a comparison a new one
    /// under results/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print the run's summary, or the comparison, as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: Args) -> Result<Exit, Error> {
    let runs = args.runs.iter().map(|path| Run::open(path)).collect::<Result<Vec<_>, _>>()?;
    let new_folder = || -> Result<_, Error> {
        Ok(Folder::create_with(REPORT_HTML, args.out.as_deref(), "comparison")?.path().to_owned())
    };
    let (folder, answer, exit) = if let [run] = &runs[..] {
        let folder = if args.out.is_some() { new_folder()? } else { run.path.clone() };
        let text = report::write_to(run, &folder)?;
        let answer = if args.json { run.summary.to_json() } else { text };
        (folder, answer, report::exit(&run.summary))
    } else {
        let (comparison, folder) = (Comparison::of(&runs)?, new_folder()?);
        comparison.write(&folder)?;
        let answer = if args.json {
            serde_json::to_string_pretty(&comparison)? + "\n"
        } else {
            comparison.terminal()
        };
        (folder, answer, comparison.exit())
    };
    print(answer)?;
    if !args.json {
        print(format!("\nReport: {}\n", folder.join(REPORT_HTML).display()))?;
    }
    Ok(exit)
}
