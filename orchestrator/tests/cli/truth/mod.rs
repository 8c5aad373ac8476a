//! Draws profiles, simulates them, and holds every figure and conclusion against the histories.
//!
//! `TRUTH_SEEDS=1..5001 cargo test --workspace --test cli truth` tries more of them.

mod conclusions;
mod draw;
mod faults;
mod figures;
mod history;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use anyhow::{Context, Result, ensure};
use quorumbox::profile::{self, Overrides};
use quorumbox::run;
use quorumbox::run::Driver;
use quorumbox_model::results::{Engine, Folder, Run, RunInfo};
use quorumbox_report as report;
use quorumbox_report::conclusion::{Conclusion, EffectKind, Order};
use tempfile::TempDir;

use self::history::Cell;

/// A simulated run as its folder has it.
fn simulate(yaml: &str) -> Result<(TempDir, Run)> {
    let plan = profile::load_text("drawn", yaml, &Overrides::default())?;
    let dir = TempDir::new()?;
    let folder = Folder::create(Some(dir.path()), "").map_err(|error| error.cause)?;
    folder.write_profile(&plan.resolved_yaml).map_err(|error| error.cause)?;
    let info = RunInfo {
        engine: Engine::Sim,
        engine_reason: String::new(),
        seed: plan.seed,
        version: String::new(),
        host: None,
        congestion_control: None,
        unfinished: Vec::new(),
    };
    let (driver, stop) = (&Driver::Sim, &AtomicBool::new(false));
    let run =
        run::Run { plan: &plan, driver, info, repeats: 1, attempts: 1, folder: &folder, stop };
    let stopped = run.execute().map_or_else(Some, |ended| ended.stopped);
    stopped.map_or(Ok(()), |error| Err(error.cause))?;
    let run = Run::open(dir.path()).map_err(|error| error.cause)?;
    Ok((dir, run))
}

fn cells(run: &Run) -> Vec<Cell<'_>> {
    run.summary.cells.iter().map(|cell| Cell::read(&run.path, cell)).collect()
}

fn check(cells: &[Cell], all: &[Conclusion]) -> Result<()> {
    for cell in cells {
        figures::check(cell)
            .and_then(|()| faults::none_missed(cell))
            .context(cell.summary.name.dir.clone())?;
    }
    let overloaded = cells.iter().any(|cell| cell.summary.overloaded);
    ensure!(overloaded == matches!(all.first(), Some(Conclusion::Overloaded { .. })));
    all.iter().try_for_each(|it| conclusions::check(cells, it).with_context(|| format!("{it:#?}")))
}

/// The names of the conclusions and effects that a seed gave.
fn check_seed(seed: u64) -> Result<Vec<String>> {
    let (_dir, run) = simulate(&draw::profile(seed))?;
    let (all, words) = (report::conclusions(&run), report::terminal(&run.summary));
    check(&cells(&run), &all).with_context(|| words.clone())?;
    let is_slip = |word| matches!(word, "NaN" | "inf" | "BROKEN");
    ensure!(!words.split(|c: char| !c.is_alphabetic()).any(is_slip), "{words}");
    let names = |conclusion: &Conclusion| {
        let name =
            format!("{conclusion:?}").chars().take_while(char::is_ascii_alphabetic).collect();
        let Conclusion::Incident(incident) = conclusion else { return vec![name] };
        let effects = incident.faults.iter().flat_map(|fault| &fault.effects);
        effects.map(|effect| format!("{:?}", effect.kind)).chain([name]).collect()
    };
    Ok(all.iter().flat_map(names).collect())
}

#[test]
fn every_conclusion_is_true_of_the_history() {
    let seeds = std::env::var("TRUTH_SEEDS").unwrap_or("1..41".to_owned());
    let (first, end) = seeds.split_once("..").expect("TRUTH_SEEDS is a range, such as 1..100");
    let (next, end) = (AtomicU64::new(first.parse().unwrap()), end.parse::<u64>().unwrap());
    let (seen, failed) = (Mutex::new(BTreeMap::<_, u32>::new()), Mutex::new(Vec::new()));
    let work = || {
        let seeds = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for seed in seeds.take_while(|&seed| seed < end) {
            match check_seed(seed) {
                Ok(names) => {
                    let mut seen = seen.lock().unwrap();
                    names.into_iter().for_each(|name| *seen.entry(name).or_default() += 1);
                }
                Err(error) => {
                    println!("seed {seed}:\n{}\n{error:?}\n", draw::profile(seed));
                    failed.lock().unwrap().push(seed);
                }
            }
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(work);
        work();
    });
    let seen = seen.into_inner().unwrap();
    println!("checked: {seen:?}");
    assert_eq!(failed.into_inner().unwrap(), [0; 0], "the seeds that failed");
    assert!(!seen.is_empty());
}

#[test]
fn a_conclusion_that_is_broken_on_purpose_is_caught() {
    let profile = "
regions: [a, b, c]
network: {other: {rtt: 20ms}}
clients: [a, c]
client: {deadline: 2s}
workload: {rate: 40, duration: 6s}
cases:
  near: {}
  far: {network.other.rtt: 60ms}
  lose-c: {faults: [{at: 1s, for: 3s, isolate: c}]}";
    let (_dir, run) = simulate(profile).unwrap();
    let (cells, all) = (cells(&run), report::conclusions(&run));
    check(&cells, &all).unwrap();
    let breakages: [fn(&mut Conclusion) -> Option<()>; 5] = [
        |it| incident(it).map(|it| it.faults[0].effects[0].kind = EffectKind::AsBefore),
        |it| incident(it).map(|it| it.lost_writes = Some(3)),
        |it| ranking(it).map(|it| it.order = Order::Alike),
        |it| ranking(it).map(|it| it.left_out.clear()),
        |it| ranking(it)?.healthy[0].time.as_mut().map(|time| time.ms *= 1.01),
    ];
    for (number, breakage) in breakages.into_iter().enumerate() {
        let mut broken = all.clone();
        broken.iter_mut().find_map(breakage).unwrap();
        assert!(check(&cells, &broken).is_err(), "breakage {number} went unseen");
    }
}

fn incident(conclusion: &mut Conclusion) -> Option<&mut report::conclusion::Incident> {
    if let Conclusion::Incident(incident) = conclusion { Some(incident) } else { None }
}

fn ranking(conclusion: &mut Conclusion) -> Option<&mut report::conclusion::Ranking> {
    if let Conclusion::Ranking(ranking) = conclusion { Some(ranking) } else { None }
}
