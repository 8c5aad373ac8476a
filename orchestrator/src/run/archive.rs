//! Writes a cell's folder from its attempts.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use quorumbox_checker::{Report, Verdict};
use quorumbox_engine::experiment::START;
use quorumbox_engine::live::log_name;
use quorumbox_model::exit::Error;
use quorumbox_model::results::analysis::Tally;
use quorumbox_model::results::{
    ClusterEvent, EVENTS, EventLine, FAILOVER_HLOG, Folder, HISTORY, Interval, LATENCY_HLOG,
    write_hlog,
};

use super::attempt::{Attempt, cannot_write};
use super::history::stamp;
use super::history_check::HistoryCheck;
use super::summarize::CellAttempts;
use super::timeline::timeline;

/// An interval of `latency.hlog` is a second long, unless that would make more than this many.
const MAX_INTERVALS: u32 = 120;
/// The logs of the nodes of every cluster but the first.
const FURTHER_LOGS: &str = "clusters";

impl CellAttempts<'_> {
    pub(super) fn archive(&mut self, folder: &Folder) -> Result<(), Error> {
        let (cell, first) = (self.cell(), &self.first().attempt);
        let dir = folder.cell_dir(&cell.name)?;
        folder.write_timeline(&cell.name, &timeline(cell, &first.observations, &first.samples))?;
        self.write_latency(&dir)?;
        self.write_failover(&dir)?;
        let files = || {
            self.write_history(&dir.join(HISTORY))?;
            self.write_events(&dir.join(EVENTS))?;
            self.attempts().try_for_each(|attempt| self.keep_logs(attempt, &dir))
        };
        files().with_context(|| cannot_write(&dir))?;
        self.recheck_merged_history(&dir.join(HISTORY))
    }

    /// An explanation cites line numbers, which shift for later attempts once all share one file.
    fn recheck_merged_history(&mut self, history: &Path) -> Result<(), Error> {
        let is_violation = |report: &Report| report.verdict == Verdict::NotLinearizable;
        if self.all[1..].iter().any(|checked| is_violation(&checked.history_check.report)) {
            let report = HistoryCheck::of(history, &Default::default())?.report;
            if is_violation(&report) {
                self.all[0].history_check.report = report;
            }
        }
        Ok(())
    }

    fn write_latency(&self, dir: &Path) -> Result<(), Error> {
        let first = &self.first().attempt;
        let step = Duration::from_secs(
            (self.cell().workload.duration / MAX_INTERVALS).as_secs_f64().ceil().max(1.0) as u64,
        );
        let intervals = self.recordings().flat_map(|checked| {
            let Attempt { began, observations, samples, .. } = &checked.attempt;
            let (window, offset) =
                (&observations.recording, began.duration_since(first.began).unwrap_or_default());
            let starts =
                std::iter::successors(Some(window.start), move |&start| Some(start + step));
            starts.take_while(|start| *start < window.end).flat_map(move |start| {
                let period = start..window.end.min(start + step);
                let Tally { writes, reads, .. } = Tally::of([(samples, &period)], None);
                let (start, length) = (offset + (start - START), period.end - start);
                let tagged = [("write", writes.successes), ("read", reads.successes)].into_iter();
                tagged
                    .filter(|(_, histogram)| !histogram.is_empty())
                    .map(move |(tag, histogram)| Interval { tag, start, length, histogram })
            })
        });
        write_hlog(&dir.join(LATENCY_HLOG), first.began, intervals)
    }

    /// Trials have no one time axis, so each distribution is a single interval.
    fn write_failover(&self, dir: &Path) -> Result<(), Error> {
        let trials = || self.attempts().filter(|attempt| !attempt.observations.trials.is_empty());
        let Some(began) = trials().map(|attempt| attempt.began).min() else { return Ok(()) };
        let last_events = trials().filter_map(|attempt| attempt.observations.events.last());
        let length = last_events.map(|(at, _)| *at - START).max().unwrap_or_default();
        let tally = self.failover();
        let tagged = [
            ("leaderless", tally.leaderless),
            ("outage", tally.outage),
            ("downtime", tally.downtime),
        ];
        let start = Duration::ZERO;
        let intervals =
            tagged.map(|(tag, count)| Interval { tag, start, length, histogram: count.successes });
        write_hlog(&dir.join(FAILOVER_HLOG), began, intervals)
    }

    fn write_history(&self, path: &Path) -> io::Result<()> {
        fs::rename(self.first().attempt.history_path(), path)?;
        let mut history = File::options().append(true).open(path)?;
        let mut rest = self.attempts().skip(1);
        rest.try_for_each(|it| {
            io::copy(&mut File::open(it.history_path())?, &mut history).map(drop)
        })
    }

    fn write_events(&self, path: &Path) -> io::Result<()> {
        let mut file = BufWriter::new(File::create(path)?);
        for Attempt { job, observations, .. } in self.attempts() {
            for (at, event) in &observations.events {
                let line = EventLine { at: stamp(*at), cluster: job.cluster, event: event.clone() };
                serde_json::to_writer(&mut file, &line)?;
                file.write_all(b"\n")?;
            }
        }
        file.flush()
    }

    fn keep_logs(&self, attempt: &Attempt, dir: &Path) -> io::Result<()> {
        let cluster = attempt.job.cluster;
        for node in self.cell().topology.node_ids() {
            let (name, log) = (log_name(node), attempt.folder.path().join(log_name(node)));
            if attempt.readings.is_none() && cluster == 0 {
                fs::write(dir.join(name), simulated_log(attempt, &node.to_string()))?;
            } else if log.exists() && cluster > 0 {
                fs::create_dir_all(dir.join(FURTHER_LOGS))?;
                fs::rename(log, dir.join(FURTHER_LOGS).join(format!("c{cluster}-{name}")))?;
            }
        }
        // The first cluster keeps every log, those of its system's other processes too.
        for entry in fs::read_dir(attempt.folder.path())? {
            let (path, name) = entry.map(|entry| (entry.path(), entry.file_name()))?;
            if cluster == 0 && path.extension().is_some_and(|it| it == "log") {
                fs::rename(path, dir.join(name))?;
            }
        }
        Ok(())
    }
}

/// A simulated node has no output of its own, so its log is its role changes.
fn simulated_log(attempt: &Attempt, name: &str) -> String {
    let line = |(at, event): &(_, ClusterEvent)| match event {
        ClusterEvent::Role { node, role, term } if node == name => {
            Some(quorumbox_engine::live::role_line(*at, node, *role, *term) + "\n")
        }
        _ => None,
    };
    attempt.observations.events.iter().filter_map(line).collect()
}
