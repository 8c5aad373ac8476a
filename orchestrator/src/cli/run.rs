//! `quorumbox run`: measures every cell of a profile.

use std::num::NonZeroU8;
use std::path::PathBuf;

use anyhow::anyhow;

use super::engine::EngineArgs;
use super::programs::ProgramArgs;
use super::{ProfileArgs, note, print, stop_on_signals};
use crate::exit::{Error, Exit};
use crate::profile::Plan;
use crate::report;
use crate::results::{Folder, REPORT_HTML};
use crate::run::{Interrupted, Run};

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
    pub(super) programs: ProgramArgs,
}

pub(super) fn run(mut args: Args) -> Result<Exit, Error> {
    if args.options.programs.lacks_adapter() {
        let fix = "measuring a server takes an adapter for its protocol; add --client ADAPTER";
        return Err(Error::bad_input(anyhow!(fix)));
    }
    args.options.programs.add_system(&mut args.profile);
    run_plan(&args.profile.load()?, &args.options)
}

/// No thread may have been started yet, since the packet engine must enter its namespace first.
pub(super) fn run_plan(plan: &Plan, options: &Options) -> Result<Exit, Error> {
    let programs = options.programs.find(plan.cells.iter().map(|planned| &planned.cell))?;
    let choice = options.engine.choose(plan)?;
    let folder = Folder::create(options.out.as_deref(), &plan.name)?;
    let stop = stop_on_signals()?;
    folder.write_profile(&plan.resolved_yaml)?;
    let (driver, info) = choice.start(plan, programs)?;
    note(&format!(
        "Running {} with the {} engine: {}.",
        plan.name.escape_debug(),
        info.engine,
        info.engine_reason
    ));

    let repeats = options.repeat.map_or(1, |repeats| repeats.get().into());
    let attempts = options.attempts.map_or(3, |attempts| attempts.get().into());
    let (summary, stopped) =
        Run { plan, driver: &driver, info, repeats, attempts, folder: &folder, stop: &stop }
            .execute()?;
    let mut saved = folder.write_summary(&summary);
    if !summary.cells.is_empty() {
        let mut answer = None;
        saved = saved.and_then(|()| report::write(folder.path())).map(|told| answer = Some(told));
        if !options.json {
            print(answer.unwrap_or_else(|| report::terminal(&summary)))?;
        }
    }
    if options.json {
        print(summary.to_json())?;
    } else if saved.is_ok() && !summary.cells.is_empty() {
        print(format!("\nReport: {}\n", folder.path().join(REPORT_HTML).display()))?;
    }

    let exit = report::exit(&summary);
    let Some(mut error) = stopped.or(saved.err()) else { return Ok(exit) };
    if error.cause.is::<Interrupted>() {
        let (kept, planned) = (summary.cells.len(), plan.cells.len());
        error.cause = anyhow!(
            "interrupted: {} has results for {kept} of {planned} cells",
            folder.path().display()
        );
    }
    Err(Error { exit: exit.max(error.exit), ..error })
}
