//! A run: runs every cell of a plan, repeats the attempts that the host disturbed, and saves each
//! cell in the result folder as soon as it is finished.

mod archive;
mod attempt;
mod checked;
mod elections;
mod history;
mod history_check;
mod overload;
mod progress;
mod results;
mod schedule;
mod self_check;
mod summarize;
mod timeline;

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use quorumbox_engine::experiment::Script;
use quorumbox_engine::live::LiveRuntime;
use quorumbox_model::exit::Error;
use quorumbox_model::plan::Plan;
use quorumbox_model::predict;
use quorumbox_model::results::{CellSummary, Check, Folder, RunInfo};
use rayon::prelude::*;
use tempfile::TempDir;

use self::attempt::Attempt;
use self::checked::CheckedAttempt;
pub use self::history::HistoryWriter;
use self::progress::Progress;
use self::results::ResultStore;
pub use self::results::RunOutcome;
use self::schedule::{Job, Schedule};
pub use self::self_check::P99_LATENESS_FLOOR_MS;

/// How long the timers of a job with a low ideal latency spin before each deadline.
const SPIN: Duration = Duration::from_micros(30);
const REDRAW_INTERVAL: Duration = Duration::from_millis(100);

pub enum Driver {
    Live(LiveRuntime),
    Sim,
}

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
    schedule: Schedule<'a>,
    scratch: TempDir,
    progress: Progress,
    results: ResultStore<'a>,
    /// How long the kernel needs to tear down the last wave's namespaces.
    teardown_time: Duration,
}

impl Run<'_> {
    pub fn execute(&self) -> Result<RunOutcome, Error> {
        let prediction = predict::summary(self.plan);
        let schedule = Schedule { run: self, prediction: &prediction };
        let waves = schedule.waves();
        let expected = waves.iter().map(|wave| schedule.estimate(wave)).sum();
        let mut runner = Runner {
            run: self,
            progress: Progress::new(expected, schedule.is_simulated()),
            schedule,
            scratch: self.folder.scratch()?,
            results: ResultStore::new(self, &prediction, &waves),
            teardown_time: Duration::ZERO,
        };
        let stopped = waves.into_iter().try_for_each(|wave| runner.run_wave(wave, 1)).err();
        Ok(runner.results.close(stopped))
    }
}

fn why_no_trials(cell: &CellSummary) -> Option<String> {
    if cell.setup.election_timeout_ms.is_none() && !cell.setup.election_timeout_unknown {
        Some("it has no leader to lose".to_owned())
    } else {
        cell.survives
            .as_ref()
            .map_or(cell.size == 1, |survives| survives.nodes == 0)
            .then(|| format!("a cluster of {} tolerates no failure", cell.size))
    }
}

impl Runner<'_> {
    fn run_wave(&mut self, jobs: Vec<Job>, number: u32) -> Result<(), Error> {
        self.progress.begin_wave(self.describe(&jobs), jobs.len(), self.schedule.estimate(&jobs));
        if !self.schedule.is_simulated() {
            let teardown_time = jobs.iter().map(|job| self.schedule.kernel_pause(job)).sum();
            thread::sleep(std::mem::replace(&mut self.teardown_time, teardown_time));
        }
        let (mut again, mut failure) = (Vec::new(), None);
        for outcome in self.run_all(&jobs, number) {
            match outcome {
                // Report the failure itself, not the interruptions that it caused.
                Err(error) if failure.is_none() || !error.is::<Interrupted>() => {
                    failure = Some(error)
                }
                Err(_) => {}
                Ok(checked) => self.accept(checked, &mut again),
            }
        }
        let saved = self.results.save_finished();
        failure.map_or(saved, |failure| Err(failure.into()))?;
        let waves = self.schedule.retry_waves(again);
        self.progress.expect_more(waves.iter().map(|wave| self.schedule.estimate(wave)).sum());
        waves.into_iter().try_for_each(|wave| self.run_wave(wave, number + 1))
    }

    /// Stores an attempt, and adds its job to `again` if it must be repeated.
    fn accept(&mut self, checked: CheckedAttempt, again: &mut Vec<Job>) {
        let job = checked.attempt.job;
        let planned = &self.run.plan.cells[job.cell];
        let is_final =
            checked.number >= self.run.attempts || checked.shows_violation(&planned.expectations);
        match checked.failed_check().filter(|_| !is_final) {
            None => self.results.finish_job(&job),
            Some(Check { what, value, limit, unit }) => {
                if again.last().is_none_or(|last| last.cell != job.cell) {
                    let why = format!("{what}: {value:.2} {unit}, limit {limit:.2}");
                    let name = &planned.cell.name.dir;
                    self.progress
                        .print_line(&format!("{name} was disturbed ({why}), so it runs again"));
                }
                again.push(job);
            }
        }
        self.results.keep(checked);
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
            let spin = if self.schedule.needs_spinning(&job) { SPIN } else { Duration::ZERO };
            let attempt = progress(0.0).and_then(|()| {
                Attempt::run(self.run.driver, planned, job, spin, self.scratch.path(), &progress)
            });
            self.progress.report(position, 1.0);
            attempt
                .inspect_err(|_| failed.store(true, Ordering::Relaxed))
                .with_context(|| planned.cell.name.dir.clone())
        };
        let check = |attempt: Result<Attempt>| {
            let attempt = attempt?;
            let planned = &self.run.plan.cells[attempt.job.cell];
            let predicted = &self.schedule.prediction.cells[attempt.job.cell];
            CheckedAttempt::new(attempt, planned, predicted, number)
        };
        thread::scope(|scope| {
            let main = thread::current();
            let work = scope.spawn(move || {
                let checked = match self.run.driver {
                    Driver::Sim => jobs.par_iter().enumerate().map(attempt).map(check).collect(),
                    // Checking uses every core, so it waits until all clusters have stopped.
                    Driver::Live(_) => run_concurrently(jobs, &self.schedule, attempt)
                        .into_par_iter()
                        .map(check)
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

/// Runs each job on a thread of its own, since a cluster's processes die with their thread.
fn run_concurrently<'a>(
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
            thread::sleep(schedule.kernel_pause(job));
            thread
        };
        let threads: Vec<_> = jobs.iter().enumerate().map(start).collect();
        threads.into_iter().map(|thread| join(thread.context("cannot start a thread")?)).collect()
    })
}

fn join<T>(thread: thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
