//! Collects each cell's attempts, and saves finished cells in the result folder.

use quorumbox_model::exit::Error;
use quorumbox_model::results::{CellSummary, RunInfo, Summary};
use rayon::prelude::*;

use super::checked::CheckedAttempt;
use super::schedule::Job;
use super::summarize::CellAttempts;
use super::{Run, why_no_trials};

pub(super) struct ResultStore<'a> {
    run: &'a Run<'a>,
    prediction: &'a Summary,
    cells: Vec<Entry>,
    /// How many cells the folder's summary has.
    saved_cells: usize,
}

#[derive(Default)]
struct Entry {
    jobs_left: usize,
    attempts: Vec<CheckedAttempt>,
    summary: Option<CellSummary>,
    /// Whether all of its files were written. `report` refuses a summary that lists missing ones.
    archived: bool,
}

/// How a run ended.
pub struct RunOutcome {
    /// Every cell that has figures, even if the disk had no room for it.
    pub summary: Summary,
    /// How many of them are in the result folder.
    pub saved_cells: usize,
    /// Why the run stopped early, if it did.
    pub stopped: Option<Error>,
}

impl<'a> ResultStore<'a> {
    pub(super) fn new(run: &'a Run<'a>, prediction: &'a Summary, waves: &[Vec<Job>]) -> Self {
        let mut cells: Vec<_> = run.plan.cells.iter().map(|_| Entry::default()).collect();
        waves.iter().flatten().for_each(|job| cells[job.cell].jobs_left += 1);
        Self { run, prediction, cells, saved_cells: 0 }
    }

    /// Stores an attempt, replacing any earlier attempt at the same job.
    pub(super) fn keep(&mut self, checked: CheckedAttempt) {
        let job = checked.attempt.job;
        let attempts = &mut self.cells[job.cell].attempts;
        attempts.retain(|kept| kept.attempt.job.cluster != job.cluster);
        attempts.push(checked);
    }

    /// The job will have no further attempt.
    pub(super) fn finish_job(&mut self, job: &Job) {
        self.cells[job.cell].jobs_left -= 1;
    }

    /// Saves the cells that have no job left.
    pub(super) fn save_finished(&mut self) -> Result<(), Error> {
        let outcomes = self.archive(|cell| cell.jobs_left == 0);
        if outcomes.is_empty() {
            return Ok(());
        }
        let listed = self.write_summary();
        outcomes.into_iter().chain([listed]).collect()
    }

    /// Also saves the cells that were measured but whose failover trials or repeats were cut short.
    pub(super) fn close(mut self, stopped: Option<Error>) -> RunOutcome {
        let outcomes = self
            .archive(|cell| cell.attempts.iter().any(|checked| checked.attempt.job.cluster == 0));
        // Deletes the remaining attempts' files, which may be what fills the disk.
        self.cells.iter_mut().for_each(|cell| cell.attempts.clear());
        let unsaved = outcomes.into_iter().chain([self.write_summary()]).find_map(Result::err);
        RunOutcome {
            summary: self.summary(|cell| cell.summary.is_some()),
            saved_cells: self.saved_cells,
            stopped: stopped.or(unsaved),
        }
    }

    fn archive(&mut self, ready: impl Fn(&Entry) -> bool + Sync) -> Vec<Result<(), Error>> {
        let (&Run { plan, folder, .. }, prediction) = (self.run, self.prediction);
        let archive = |(position, entry): (usize, &mut Entry)| {
            let mut attempts = CellAttempts {
                planned: &plan.cells[position],
                all: std::mem::take(&mut entry.attempts),
            };
            attempts.all.sort_by_key(|checked| checked.attempt.job.cluster);
            let archived = attempts.archive(folder);
            entry.archived = archived.is_ok();
            if !entry.archived {
                // Frees the space for the summary and the report of the other cells.
                let _ = std::fs::remove_dir_all(folder.path().join(&attempts.cell().name.dir));
            }
            let stopped = (attempts.recordings().count() == attempts.all.len())
                .then(|| "the run stopped before them".to_owned());
            let skipped = why_no_trials(&prediction.cells[position]).or(stopped);
            entry.summary = Some(attempts.summary(attempts.cell().failover.as_ref().and(skipped)));
            archived
        };
        let cells = self.cells.par_iter_mut().enumerate();
        cells.filter(|(_, cell)| cell.summary.is_none() && ready(cell)).map(archive).collect()
    }

    fn write_summary(&mut self) -> Result<(), Error> {
        let summary = self.summary(|cell| cell.archived);
        self.run.folder.write_summary(&summary)?;
        self.saved_cells = summary.cells.len();
        Ok(())
    }

    fn summary(&self, is_shown: fn(&Entry) -> bool) -> Summary {
        let entries = self.run.plan.cells.iter().zip(&self.cells);
        let unfinished = entries.filter(|(_, entry)| entry.jobs_left > 0 || !is_shown(entry));
        let unfinished = unfinished.map(|(planned, _)| planned.cell.name.dir.clone()).collect();
        let shown = self.cells.iter().filter(|entry| is_shown(entry));
        Summary {
            run: Some(RunInfo { unfinished, ..self.run.info.clone() }),
            cells: shown.filter_map(|entry| entry.summary.clone()).collect(),
            ..self.prediction.clone()
        }
    }
}
