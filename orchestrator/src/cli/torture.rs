//! `quorumbox torture`: seeded random fault schedules in the simulator.

use std::fmt::{self, Write};
use std::num::NonZeroU64;
use std::ops::{ControlFlow, RangeInclusive};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Context;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use indicatif::ProgressBar;
use quorumbox_model::exit::{Error, Exit};
use quorumbox_model::results::ClusterEvent;
use quorumbox_systems::SystemKind;
use serde::Serialize;

use crate::torture::{self, Failure, Scenario, TimedEvent, Totals};

const DEFAULT_SEEDS: u64 = 1000;

#[derive(clap::Args)]
pub(super) struct Args {
    /// How many seeds to run [default: 1000]
    #[arg(long, value_name = "N")]
    seeds: Option<NonZeroU64>,
    /// Run this seed alone or, with --seeds or --for, start from it [default: 1]
    #[arg(long, value_name = "S")]
    seed: Option<u64>,
    /// Stop after this much real time, such as 10m
    #[arg(long = "for", value_name = "TIME", value_parser = humantime::parse_duration)]
    lasting: Option<Duration>,
    /// What to torture
    #[arg(long, ignore_case = true, value_parser = system_parser(), default_value = quorumbox_systems::default().name())]
    system: SystemKind,
    /// Where to save a failing schedule. No file is ever overwritten
    #[arg(long, value_name = "DIR", default_value = "results")]
    out: PathBuf,
    /// Run a saved schedule again, and list all that happens in it
    #[arg(long, value_name = "FILE", conflicts_with_all = ["seeds", "seed", "lasting", "system", "out"])]
    replay: Option<PathBuf>,
    /// Print only JSON
    #[arg(long)]
    json: bool,
    /// Switch on one of the protocol's planted bugs
    #[cfg(feature = "planted-bugs")]
    #[arg(long, value_name = "BUG")]
    plant: Option<String>,
    /// Let no other check fail a seed
    #[cfg(feature = "planted-bugs")]
    #[arg(long, value_name = "CHECK")]
    only: Option<torture::Check>,
}

impl Args {
    fn seeds(&self) -> RangeInclusive<u64> {
        let first = self.seed.unwrap_or(1);
        let count = match (self.seeds, self.lasting, self.seed) {
            (Some(count), ..) => count.get(),
            (None, Some(_), _) => u64::MAX,
            (None, None, Some(_)) => 1,
            (None, None, None) => DEFAULT_SEEDS,
        };
        first..=first.saturating_add(count - 1)
    }

    #[cfg(not(feature = "planted-bugs"))]
    fn draw(&self, seed: u64) -> anyhow::Result<Scenario> {
        Ok(torture::draw(self.system, seed))
    }

    /// Fails, for every seed alike, if the system has no planted bug of the given name.
    #[cfg(feature = "planted-bugs")]
    fn draw(&self, seed: u64) -> anyhow::Result<Scenario> {
        let mut scenario = Scenario { only: self.only, ..torture::draw(self.system, seed) };
        if let Some(bug) = &self.plant {
            let SystemKind { save, load, .. } = self.system;
            let unknown = || format!("--plant: {} has no planted bug `{bug}`", self.system.name());
            let mut settings = save(&*scenario.system);
            settings["planted_bug"] = bug.as_str().into();
            scenario.system = load(settings).with_context(unknown)?;
            // A system with no planted bugs may ignore the key.
            anyhow::ensure!(!save(&*scenario.system)["planted_bug"].is_null(), unknown());
        }
        Ok(scenario)
    }
}

/// Accepts the systems that can draw their settings from a seed.
fn system_parser() -> impl TypedValueParser<Value = SystemKind> {
    let kinds = quorumbox_systems::all().iter().filter(|kind| kind.draw.is_some());
    PossibleValuesParser::new(kinds.map(SystemKind::name)).try_map(|name| name.parse())
}

/// Has no wall-clock time in it, so the same seeds always give the same JSON.
#[derive(Serialize)]
struct Output {
    system: &'static str,
    first_seed: u64,
    #[serde(flatten)]
    totals: Totals,
    failure: Option<FailedSeed>,
    /// The events of the replay, or of the shrunk schedule.
    events: Vec<TimedEvent>,
}

#[derive(Serialize)]
struct FailedSeed {
    seed: u64,
    #[serde(flatten)]
    failure: Failure,
    shrunk: Option<Shrunk>,
}

#[derive(Serialize)]
struct Shrunk {
    faults_before: usize,
    faults: usize,
    what: String,
    /// `None` if it could not be saved.
    file: Option<PathBuf>,
}

pub(super) fn run(args: Args) -> Result<Exit, Error> {
    let started = Instant::now();
    let output = match &args.replay {
        Some(path) => replay(path)?,
        None => search(&args, started)?,
    };
    super::print(match args.json {
        true => serde_json::to_string_pretty(&output)? + "\n",
        false => describe(&output, started.elapsed())?,
    })?;
    Ok(match output {
        Output { failure: Some(_), .. } => Exit::Broken,
        Output { totals: Totals { inconclusive: 1.., .. }, .. } => Exit::Inconclusive,
        _ => Exit::Done,
    })
}

fn replay(path: &Path) -> Result<Output, Error> {
    let loaded = Scenario::load(path).with_context(|| format!("cannot replay {}", path.display()));
    let scenario = loaded.map_err(Error::bad_input)?;
    let (seed, result) = (scenario.seed, scenario.run_with_events());
    Ok(Output {
        system: scenario.system.name(),
        first_seed: seed,
        totals: result.totals,
        failure: result.failure.map(|failure| FailedSeed { seed, failure, shrunk: None }),
        events: result.events,
    })
}

fn search(args: &Args, started: Instant) -> Result<Output, Error> {
    let first_seed = *args.seeds().start();
    args.draw(first_seed).map_err(Error::bad_input)?;
    let draw = |seed| args.draw(seed).expect("the first seed was drawn with the same arguments");
    let bar = ProgressBar::new_spinner();
    let between_rounds = |totals: &Totals| {
        bar.set_message(format!("{} seeds passed", totals.seeds));
        match args.lasting {
            Some(lasting) if started.elapsed() >= lasting => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        }
    };
    let (totals, found) = torture::search(args.seeds(), draw, between_rounds);
    let system = args.system.name();
    let mut output = Output { system, first_seed, totals, failure: None, events: Vec::new() };
    if let Some((scenario, failure)) = found {
        bar.set_message(format!("seed {} failed; shrinking it", scenario.seed));
        let (seed, faults_before) = (scenario.seed, scenario.cell.faults.len());
        let scenario = torture::shrink(scenario, failure.check);
        let result = scenario.run_with_events();
        // The seed is still worth printing when its schedule cannot be saved.
        let file = scenario.save(&args.out).inspect_err(|error| {
            let warning = format!("warning: cannot save in {}: {error}", args.out.display());
            bar.suspend(|| super::note(&warning));
        });
        let what = result.failure.expect("a scenario always ends the same way").what;
        let faults = scenario.cell.faults.len();
        let shrunk = Some(Shrunk { faults_before, faults, what, file: file.ok() });
        (output.failure, output.events) =
            (Some(FailedSeed { seed, failure, shrunk }), result.events);
    }
    bar.finish_and_clear();
    Ok(output)
}

fn describe(output: &Output, took: Duration) -> Result<String, fmt::Error> {
    let mut text = String::new();
    let system = output.system;
    if let Some(FailedSeed { seed, failure, shrunk: Some(shrunk) }) = &output.failure {
        writeln!(text, "Seed {seed} broke {system}: {failure}\n")?;
        writeln!(text, "Shrunk from {} faults to {}:", shrunk.faults_before, shrunk.faults)?;
        let mut faults = output.events.iter().filter(|timed| {
            matches!(timed.event, ClusterEvent::Fault { .. } | ClusterEvent::Healed { .. })
        });
        faults.try_for_each(|timed| write_event(&mut text, timed))?;
        writeln!(text, "  {:>12}  {}\n", "then", shrunk.what)?;
        match &shrunk.file {
            Some(file) => {
                writeln!(text, "Saved for `quorumbox torture --replay`: {}", file.display())
            }
            None => {
                writeln!(text, "Run it again: quorumbox torture --system {system} --seed {seed}")
            }
        }?;
        return Ok(text);
    }
    output.events.iter().try_for_each(|timed| write_event(&mut text, timed))?;
    match &output.failure {
        Some(FailedSeed { seed, failure, .. }) => {
            writeln!(text, "Seed {seed} broke {system}: {failure}")?
        }
        None => write_totals(&mut text, output, took)?,
    }
    Ok(text)
}

fn write_totals(text: &mut String, output: &Output, took: Duration) -> fmt::Result {
    let Output { system, first_seed, totals, .. } = output;
    let Totals { seeds, operations, answered, faults, crashes, elections, .. } = totals;
    let which = match seeds {
        1 => format!("seed {first_seed}"),
        _ => format!("seeds {first_seed} to {}", first_seed + (seeds - 1)),
    };
    let (seconds, simulated) = (took.as_secs_f64(), totals.virtual_ms / 1000);
    let pace = *seeds as f64 / seconds;
    writeln!(text, "No failure of {system} in {which} ({seconds:.1} s, {pace:.0} seeds/s).")?;
    write!(text, "Simulated {simulated} s: {operations} operations ({answered} answered), ")?;
    write!(text, "{faults} faults, {crashes} crashes")?;
    if *elections > 0 {
        write!(
            text,
            ", {elections} elections, {} snapshots installed",
            totals.snapshots_installed
        )?;
    }
    writeln!(text, ".")?;
    if totals.inconclusive > 0 {
        writeln!(text, "Histories that the checker could not decide: {}.", totals.inconclusive)?;
    }
    Ok(())
}

fn write_event(text: &mut String, timed: &TimedEvent) -> fmt::Result {
    write!(text, "  {:>10.6} s  ", timed.at as f64 / 1e9)?;
    match &timed.event {
        ClusterEvent::RecordingStarted => writeln!(text, "the load starts"),
        ClusterEvent::RecordingEnded => writeln!(text, "the load ends"),
        ClusterEvent::Fault { what } => writeln!(text, "{what}"),
        ClusterEvent::Healed { what } => writeln!(text, "healed: {what}"),
        ClusterEvent::Role { node, role, term } => {
            writeln!(text, "  {node}: {role:?} in term {term}")
        }
        ClusterEvent::Down { node } => writeln!(text, "  {node}: down"),
        ClusterEvent::Paused { node } => writeln!(text, "  {node}: paused"),
        ClusterEvent::Resumed { node } => writeln!(text, "  {node}: resumed"),
        ClusterEvent::SnapshotInstalled { node, index } => {
            writeln!(text, "  {node}: installs a snapshot up to entry {index}")
        }
        ClusterEvent::Members { voters, outgoing, learners } => {
            let [voters, outgoing, learners] = [voters, outgoing, learners].map(|it| it.join(" "));
            writeln!(text, "  voters [{voters}], outgoing [{outgoing}], learners [{learners}]")
        }
    }
}
