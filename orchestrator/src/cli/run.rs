//! `quorumbox run`: measures every cell of a profile.

use std::num::NonZeroU8;
use std::path::PathBuf;

use anyhow::anyhow;
use quorumbox_engine::experiment::Script;
use quorumbox_model::exit::{Error, Exit};
use quorumbox_model::plan::Plan;
use quorumbox_model::results::{Folder, REPORT_HTML};
use quorumbox_report as report;
use quorumbox_systems::Programs;

use super::engine::EngineArgs;
use super::profile_args::ProfileArgs;
use super::{note, print, signals};
use crate::run::{Driver, Run, RunOutcome};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    profile: ProfileArgs,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args, Default)]
pub(super) struct Options {
    #[command(flatten)]
    pub(super) engine: EngineArgs,
    /// The result folder, which must be new or empty [default: results/PROFILE-TIME]
    #[arg(long, value_name = "DIR")]
    pub(super) out: Option<PathBuf>,
    /// Measure each cell this many times, and give the spread
    #[arg(long, value_name = "N")]
    pub(super) repeat: Option<NonZeroU8>,
    /// Try a disturbed cell this many times in all before marking it untrusted [default: 3]
    #[arg(long, value_name = "N")]
    pub(super) attempts: Option<NonZeroU8>,
    /// Print only summary.json
    #[arg(long)]
    pub(super) json: bool,
    #[command(flatten)]
    pub(super) programs: Programs,
}

pub(super) fn run(mut args: Args) -> Result<Exit, Error> {
    args.profile.add_server(&args.options.programs)?;
    run_plan(&args.profile.load()?, &args.options)
}

/// No thread may have been started yet, since the packet engine must enter its namespace first.
pub(super) fn run_plan(plan: &Plan, options: &Options) -> Result<Exit, Error> {
    let factories = options.programs.find(&plan.cells, Script::Record)?;
    let choice = options.engine.choose(plan, &factories)?;
    let stop = signals::stop_flag()?;
    // Created before the engine starts, since file permissions are not enforced in its user
    // namespace.
    let folder = Folder::create(options.out.as_deref(), &plan.name)?;
    let start = || -> Result<_, Error> {
        let (driver, info) = choice.start(plan, factories)?;
        if let Driver::Live(live) = &driver {
            live.check_open_files(&plan.cells, Script::Record)?;
        }
        folder.write_profile(&plan.resolved_yaml)?;
        Ok((driver, info))
    };
    let (driver, info) = start().inspect_err(|_| folder.release())?;
    let abandoned = folder.clone();
    signals::quit_when_asked_twice(move || {
        // The run has stopped its clusters by now, and any left would die with this process.
        let _ = std::fs::remove_dir_all(abandoned.scratch_path());
        let path = abandoned.path().display();
        note(&format!(
            "error: interrupted twice: {path} has only the cells that were saved before"
        ));
    })?;
    note(&format!(
        "Running {} with the {} engine: {}.",
        plan.name.escape_debug(),
        info.engine,
        info.engine_reason
    ));

    let repeats = options.repeat.map_or(1, |repeats| repeats.get().into());
    let attempts = options.attempts.map_or(3, |attempts| attempts.get().into());
    let run = Run { plan, driver: &driver, info, repeats, attempts, folder: &folder, stop: &stop };
    present(run.execute()?, plan, &folder, options)
}

/// Writes the report and prints the results, or as much of them as exists after a failure.
fn present(
    outcome: RunOutcome,
    plan: &Plan,
    folder: &Folder,
    options: &Options,
) -> Result<Exit, Error> {
    let RunOutcome { summary, saved_cells, stopped } = outcome;
    let (text, report_error) = match (saved_cells > 0).then(|| report::write(folder.path())) {
        Some(Ok(text)) => (Some(text), None),
        failed => (None, failed.and_then(Result::err)),
    };
    let answer = match text {
        _ if options.json => summary.to_json(),
        _ if summary.cells.is_empty() => String::new(),
        Some(text) if saved_cells == summary.cells.len() => {
            format!("{text}\nReport: {}\n", folder.path().join(REPORT_HTML).display())
        }
        _ => report::terminal(&summary),
    };
    let print_error = print(answer).err().map(Error::from);

    let exit = report::exit(&summary);
    let (path, planned) = (folder.path().display(), plan.cells.len());
    let mut saved = format!("{path} has results for {saved_cells} of {planned} cells");
    if report_error.is_some() {
        saved += ", from which `quorumbox report` can make the report";
    }
    match stopped.or(report_error).or(print_error) {
        None => Ok(exit),
        Some(error) => Err(Error {
            exit: exit.max(Exit::HostUnfit),
            cause: anyhow!("{:#}\n{saved}.", error.cause),
        }),
    }
}
