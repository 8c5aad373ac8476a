//! One attempt at one job: runs it with either driver, and holds its output.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use quorumbox_engine::experiment::{CompletedOp, Kind, Observations, Observer, Script, Spec};
use quorumbox_engine::live::{self, Readings, Timings};
use quorumbox_engine::sim;
use quorumbox_model::plan::PlannedCell;
use quorumbox_model::results::HISTORY;
use quorumbox_model::results::analysis::{Sample, Samples};
use quorumbox_systems::kind_of;
use tempfile::TempDir;

use super::Driver;
use super::history::HistoryWriter;
use super::schedule::Job;

const HISTORY_BUFFER_BYTES: usize = 32 << 10;

pub(super) struct Attempt {
    pub(super) job: Job,
    /// Holds the history, and each live node's log and data.
    pub(super) folder: TempDir,
    pub(super) began: SystemTime,
    pub(super) observations: Observations,
    /// Empty for trials.
    pub(super) samples: Samples,
    pub(super) generator_lateness: Timings,
    /// `None` for a simulation.
    pub(super) readings: Option<Readings>,
}

struct Recorder<'a> {
    path: &'a Path,
    history: BufWriter<File>,
    writer: HistoryWriter,
    samples: Option<Vec<Sample>>,
    lateness: Timings,
    progress: &'a dyn Fn(f64) -> Result<()>,
}

impl Observer for Recorder<'_> {
    fn operation(&mut self, operation: CompletedOp) -> Result<()> {
        match &mut self.samples {
            Some(samples) => samples.push(sample(&operation)),
            None => self.lateness.record(operation.invoke - operation.intended),
        }
        let written =
            self.writer.with_record(&operation, |record| record.write_line(&mut self.history));
        written.with_context(|| cannot_write(self.path))
    }

    fn progress(&mut self, fraction: f64) -> Result<()> {
        (self.progress)(fraction)
    }
}

pub(super) fn sample(operation: &CompletedOp) -> Sample {
    let CompletedOp { site, kind, intended, invoke, complete, ref result, .. } = *operation;
    Sample::new(site, kind == Kind::Read, [intended, invoke, complete], result.error())
}

pub(super) fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

impl Attempt {
    /// Runs the job on the calling thread, in a new folder under `scratch`.
    pub(super) fn run(
        driver: &Driver,
        PlannedCell { cell, system, .. }: &PlannedCell,
        job: Job,
        spin: Duration,
        scratch: &Path,
        progress: &dyn Fn(f64) -> Result<()>,
    ) -> Result<Self> {
        let folder =
            TempDir::with_prefix_in("cluster-", scratch).with_context(|| cannot_write(scratch))?;
        let path = folder.path().join(HISTORY);
        let file = File::create(&path).with_context(|| cannot_write(&path))?;
        let mut recorder = Recorder {
            path: &path,
            history: BufWriter::with_capacity(HISTORY_BUFFER_BYTES, file),
            writer: HistoryWriter::for_cluster(job.cluster),
            samples: (job.script == Script::Record).then(Vec::new),
            lateness: Timings::default(),
            progress,
        };
        let spec = Spec { cell, system: &**system, script: job.script, seed: job.seed };
        let (began, observations, readings) = match driver {
            Driver::Live(live) => {
                let began = SystemTime::now();
                let (observations, readings) =
                    live::drive(live, spec, spin, folder.path(), &mut recorder)?;
                (began, observations, Some(readings))
            }
            Driver::Sim => {
                let observations =
                    kind_of(spec.system).simulate(spec, sim::Options::default(), &mut recorder)?;
                (SystemTime::UNIX_EPOCH, observations, None)
            }
        };
        recorder.history.flush().with_context(|| cannot_write(&path))?;
        let (samples, mut generator_lateness) =
            (Samples::new(recorder.samples.unwrap_or_default()), recorder.lateness);
        for sample in samples.due_in(&observations.recording) {
            generator_lateness.record(sample.sent_late());
        }
        Ok(Self { job, folder, began, observations, samples, generator_lateness, readings })
    }

    pub(super) fn history_path(&self) -> PathBuf {
        self.folder.path().join(HISTORY)
    }
}
