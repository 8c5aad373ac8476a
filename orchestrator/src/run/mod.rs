//! A run: takes every cell of a plan through its experiments, runs disturbed ones again, and
//! writes each cell into the result folder as soon as it is finished.

mod archive;
mod attempt;
mod audit;
mod checked;
mod elections;
mod history;
mod ledger;
mod overload;
mod progress;
mod schedule;
mod self_check;
mod summarize;
mod timeline;

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use attempt::Attempt;
pub use attempt::Driver;
use checked::CheckedAttempt;
pub use history::HistoryWriter;
pub use ledger::Ended;
use ledger::Ledger;
use progress::Progress;
use quorumbox_engine::experiment::Script;
use quorumbox_model::exit::Error;
use quorumbox_model::plan::Plan;
use quorumbox_model::predict;
use quorumbox_model::results::{CellSummary, Check, Folder, RunInfo, Summary};
use rayon::prelude::*;
use schedule::{Demand, Job, Schedule};
pub use self_check::P99_LATENESS_FLOOR_MS;
use tempfile::TempDir;

/// How long the timers of a job with a low ideal latency spin before each deadline.
const SPIN: Duration = Duration::from_micros(30);
const REDRAW_INTERVAL: Duration = Duration::from_millis(100);

pub struct Run<'a> {
    pub plan: &'a Plan,
    pub driver: &'a Driver,
    pub info: RunInfo,
    pub repeats: usize,
    /// How many attempts in all a job gets while it is disturbed.
    pub attempts: u32,
    pub folder: &'a Folder,
    /// Once set, the run stops and keeps what it has.
    pub stop: &'a AtomicBool,
}

#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
struct Interrupted;

struct Runner<'a> {
    run: &'a Run<'a>,
    prediction: &'a Summary,
    schedule: Schedule<'a>,
    scratch: TempDir,
    progress: Progress,
    ledger: Ledger<'a>,
    /// How long the kernel needs to tear down the last wave's namespaces.
    clearing_up: Duration,
}

impl Run<'_> {
    pub fn execute(&self) -> Result<Ended, Error> {
        let prediction = predict::summary(self.plan);
        let demands = self.plan.cells.iter().zip(&prediction.cells).map(|(planned, predicted)| {
            let trials = planned
                .cell
                .failover
                .as_ref()
                .filter(|_| why_no_trials(predicted).is_none())
                .map_or(0, |failover| failover.trials);
            let ideal = Duration::from_secs_f64(predicted.ideal_ms / 1e3);
            Demand { planned, ideal, overloaded: predicted.overloaded, trials }
        });
        let live = match self.driver {
            Driver::Live(live) => Some(live),
            Driver::Sim => None,
        };
        let schedule = Schedule {
            demands: demands.collect(),
            repeats: self.repeats,
            seed: self.info.seed,
            live,
        };
        let waves = schedule.waves();
        let expected = waves.iter().map(|wave| schedule.estimate(wave)).sum();
        let jobs = waves.iter().flatten();
        let mut runner = Runner {
            run: self,
            prediction: &prediction,
            progress: Progress::new(expected, schedule.is_simulated()),
            schedule,
            scratch: self.folder.scratch()?,
            ledger: Ledger::new(self.plan, &prediction, &self.info, self.folder, jobs),
            clearing_up: Duration::ZERO,
        };
        let stopped = waves.into_iter().try_for_each(|wave| runner.run_wave(wave, 1)).err();
        Ok(runner.ledger.close(stopped))
    }
}

fn why_no_trials(cell: &CellSummary) -> Option<String> {
    if cell.setup.election_timeout_ms.is_none() {
        Some("it has no leader to lose".to_owned())
    } else {
        (cell.survives.nodes == 0)
            .then(|| format!("a cluster of {} tolerates no failure", cell.size))
    }
}

impl Runner<'_> {
    fn run_wave(&mut self, jobs: Vec<Job>, number: u32) -> Result<(), Error> {
        self.progress.begin_wave(self.describe(&jobs), jobs.len(), self.schedule.estimate(&jobs));
        if !self.schedule.is_simulated() {
            let leaving = jobs.iter().map(|job| self.schedule.breathing_space(job)).sum();
            thread::sleep(std::mem::replace(&mut self.clearing_up, leaving));
        }
        let (mut again, mut failure) = (Vec::new(), None);
        for outcome in self.run_all(&jobs, number) {
            match outcome {
                // Of a failure and the interruptions that it caused, the failure is the news.
                Err(error) if failure.is_none() || !error.is::<Interrupted>() => {
                    failure = Some(error)
                }
                Err(_) => {}
                Ok(checked) => self.accept(checked, &mut again),
            }
        }
        let saved = self.ledger.save_finished();
        failure.map_or(saved, |failure| Err(failure.into()))?;
        let waves = self.schedule.second_waves(again);
        self.progress.expect_more(waves.iter().map(|wave| self.schedule.estimate(wave)).sum());
        waves.into_iter().try_for_each(|wave| self.run_wave(wave, number + 1))
    }

    /// Keeps a attempt, and adds its job to `again` if need be.
    fn accept(&mut self, checked: CheckedAttempt, again: &mut Vec<Job>) {
        let job = checked.attempt.job;
        let planned = &self.run.plan.cells[job.cell];
        let is_final =
            checked.number >= self.run.attempts || checked.must_stand(&planned.expectations);
        match checked.failed_check().filter(|_| !is_final) {
            None => self.ledger.settle(&job),
            Some(Check { what, value, limit, unit }) => {
                if again.last().is_none_or(|last| last.cell != job.cell) {
                    let why = format!("{what}: {value:.2} {unit}, limit {limit:.2}");
                    let name = &planned.cell.name.dir;
                    self.progress.say(&format!("{name} was disturbed ({why}), so it runs again"));
                }
                again.push(job);
            }
        }
        self.ledger.keep(checked);
    }

    fn describe(&self, jobs: &[Job]) -> String {
        let mut names: Vec<_> =
            jobs.iter().map(|job| self.run.plan.cells[job.cell].cell.name.dir.as_str()).collect();
        names.dedup();
        let work =
            if jobs[0].script == Script::Record { "measuring" } else { "failover trials of" };
        format!("{work} {}", names.join(", "))
    }

    fn run_all(&self, jobs: &[Job], number: u32) -> Vec<Result<CheckedAttempt>> {
        let failed = AtomicBool::new(false);
        let attempt = |(position, &job): (usize, &Job)| {
            let progress = |fraction| {
                self.progress.report(position, fraction);
                ensure!(
                    !self.run.stop.load(Ordering::Relaxed) && !failed.load(Ordering::Relaxed),
                    Interrupted
                );
                Ok(())
            };
            let planned = &self.run.plan.cells[job.cell];
            let spin = if self.schedule.is_delicate(&job) { SPIN } else { Duration::ZERO };
            let attempt = progress(0.0).and_then(|()| {
                Attempt::run(self.run.driver, planned, job, spin, self.scratch.path(), &progress)
            });
            self.progress.report(position, 1.0);
            attempt
                .inspect_err(|_| failed.store(true, Ordering::Relaxed))
                .with_context(|| planned.cell.name.dir.clone())
        };
        let judge = |attempt: Result<Attempt>| {
            let attempt = attempt?;
            let (planned, predicted) =
                (&self.run.plan.cells[attempt.job.cell], &self.prediction.cells[attempt.job.cell]);
            CheckedAttempt::new(attempt, planned, predicted, number)
        };
        thread::scope(|scope| {
            let main = thread::current();
            let work = scope.spawn(move || {
                let checked = match self.run.driver {
                    Driver::Sim => jobs.par_iter().enumerate().map(attempt).map(judge).collect(),
                    // Judging takes the cores, so it waits until every cluster has stopped.
                    Driver::Live(_) => side_by_side(jobs, &self.schedule, attempt)
                        .into_par_iter()
                        .map(judge)
                        .collect(),
                };
                main.unpark();
                checked
            });
            while !work.is_finished() {
                self.progress.draw();
                thread::park_timeout(REDRAW_INTERVAL);
            }
            join(work)
        })
    }
}

/// Gives each job a thread, which its processes live and die with.
fn side_by_side<'a>(
    jobs: &'a [Job],
    schedule: &Schedule<'_>,
    attempt: impl Fn((usize, &Job)) -> Result<Attempt> + Sync,
) -> Vec<Result<Attempt>> {
    thread::scope(|scope| {
        let attempt = &attempt;
        let start = |(position, job): (usize, &'a Job)| {
            let builder = thread::Builder::new().name("cluster".to_owned());
            let thread = builder.spawn_scoped(scope, move || {
                if job.script != Script::Record {
                    quorumbox_netem::lower_priority();
                }
                attempt((position, job))
            });
            thread::sleep(schedule.breathing_space(job));
            thread
        };
        let threads: Vec<_> = jobs.iter().enumerate().map(start).collect();
        threads.into_iter().map(|thread| join(thread.context("cannot start a thread")?)).collect()
    })
}

fn join<T>(thread: thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
