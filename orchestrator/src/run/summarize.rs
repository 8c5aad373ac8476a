//! Combines a cell's attempts into its entry in the summary.

use indexmap::IndexMap;
use quorumbox_checker::Verdict;
use quorumbox_engine::experiment::{Convergence, InjectedFault, Observations, Script};
use quorumbox_engine::sim::ASSUMED_SYNC;
use quorumbox_model::cell::{Cell, Disk, Load};
use quorumbox_model::plan::PlannedCell;
use quorumbox_model::predict::{self, Observed};
use quorumbox_model::results::analysis::{Recording, analyse};
use quorumbox_model::results::{CellSummary, FaultSummary, Measured, median, millis};
use quorumbox_node::Time;

use super::attempt::Attempt;
use super::checked::CheckedAttempt;
use super::elections::{self, FailoverTally};
use super::history_check::freshness_by_age;
use super::overload;

/// A cell's attempts in the order of their clusters: at least one recording, then the trials.
pub(super) struct CellAttempts<'a> {
    pub(super) planned: &'a PlannedCell,
    pub(super) all: Vec<CheckedAttempt>,
}

impl CellAttempts<'_> {
    pub(super) fn cell(&self) -> &Cell {
        &self.planned.cell
    }

    pub(super) fn first(&self) -> &CheckedAttempt {
        &self.all[0]
    }

    pub(super) fn attempts(&self) -> impl Iterator<Item = &Attempt> {
        self.all.iter().map(|checked| &checked.attempt)
    }

    fn observations(&self) -> impl Iterator<Item = &Observations> {
        self.attempts().map(|attempt| &attempt.observations)
    }

    pub(super) fn recordings(&self) -> impl Iterator<Item = &CheckedAttempt> {
        self.all.iter().filter(|checked| checked.attempt.job.script == Script::Record)
    }

    pub(super) fn failover(&self) -> FailoverTally {
        FailoverTally::of(self.observations())
    }

    pub(super) fn summary(&self, failover_skipped: Option<String>) -> CellSummary {
        let (cell, first) = (self.cell(), &self.first().attempt);
        let sync = |node: usize| match &first.readings {
            Some(readings) => readings.disks.get(node).and_then(|disk| disk.real_sync),
            None => Some(ASSUMED_SYNC).filter(|_| cell.topology.nodes[node].disk == Disk::Real),
        };
        let observed = Observed {
            leader: first.observations.leader,
            sync: (0..cell.topology.nodes.len()).map(sync).collect(),
        };
        let mut summary = predict::cell(self.planned, &observed);

        for pair in first.readings.iter().flat_map(|readings| &readings.links) {
            let [a, b] = [pair.from, pair.to].map(|host| cell.topology.host_name(host));
            let link = summary.links.iter_mut().find(|link| {
                [&link.from, &link.to] == [&a, &b] || [&link.from, &link.to] == [&b, &a]
            });
            link.into_iter().for_each(|link| link.measured_rtt_ms = median(&pair.rtts).map(millis));
        }
        summary.measured = Some(self.measured(failover_skipped));
        let attempts = || self.recordings().map(|checked| &checked.attempt);
        let recordings: Vec<_> = attempts()
            .map(|it| Recording::new(&it.samples, it.observations.recording.clone()))
            .collect();
        overload::update_summary(&mut summary, attempts());
        analyse(&mut summary, &recordings, &first.observations.events, first.readings.is_some());
        summary
    }

    /// All but the figures that [`analyse`] fills in.
    fn measured(&self, failover_skipped: Option<String>) -> Measured {
        let (cell, first) = (self.cell(), &self.first().attempt);
        let observations = || self.recordings().map(|checked| &checked.attempt.observations);
        let reads = || self.recordings().flat_map(|checked| &checked.history_check.reads);
        let stale_reads = reads().filter(|read| read.stale).count() as u64;
        let can_be_stale = stale_reads > 0
            || !self.planned.system.has_leader()
            || !cell.workload.read_after_write.is_empty();
        let repeats = self.recordings().count();
        let has_terms = first.readings.as_ref().is_none_or(|readings| !readings.lacks_terms);
        // It takes the election timeout to tell how long after a fault an election may be its doing.
        let can_tell_needless =
            self.planned.system.known().election_timeout || cell.faults.is_empty();
        let reports = || self.all.iter().map(|checked| &checked.history_check.report);
        let first_with = |verdict| reports().find(|report| report.verdict == verdict);
        let report = first_with(Verdict::NotLinearizable)
            .or(first_with(Verdict::Unknown))
            .unwrap_or(&self.first().history_check.report);
        Measured {
            recorded_ms: 0.0,
            write: None,
            read: None,
            error_reasons: self.error_reasons(),
            stale_reads,
            lost_writes: self.all.iter().map(|checked| checked.history_check.lost_writes).sum(),
            read_back: self.observations().all(was_read_back),
            freshness: if can_be_stale {
                freshness_by_age(reads(), &cell.workload.read_after_write)
            } else {
                Vec::new()
            },
            new_leaders: observations()
                .map(|observations| elections::won_in(observations, &observations.recording))
                .sum(),
            needless_elections: (self.planned.system.timeouts().elections)
                .filter(|_| can_tell_needless)
                .and_then(|it| elections::needless(cell, it.timeout, observations())),
            leaders_seen: false,
            final_leader: None,
            longest_outage_ms: 0.0,
            converged_after_ms: first.observations.converged_after.map(millis),
            faults: faults(&first.observations),
            failover: self.failover().summary(cell, self.all.len() - repeats, has_terms),
            failover_skipped,
            repeats: Vec::new(),
            verdict: report.verdict,
            violation: report.explanation.clone(),
            broken: distinct(self.all.iter().flat_map(|checked| checked.broken.clone())),
            unchecked: self.unchecked(),
            remarks: distinct(self.remarks()),
            trusted: self.all.iter().all(|checked| checked.failed_check().is_none()),
            self_check: CheckedAttempt::self_check(&self.all),
            server: first.readings.as_ref().and_then(|readings| readings.server.clone()),
            old_meanings: Vec::new(),
        }
    }

    fn error_reasons(&self) -> IndexMap<String, u64> {
        let mut counts = std::collections::BTreeMap::<_, u64>::new();
        let samples = self.recordings().flat_map(|checked| {
            checked.attempt.samples.due_in(&checked.attempt.observations.recording)
        });
        samples
            .filter_map(|sample| sample.error)
            .for_each(|reason| *counts.entry(reason).or_default() += 1);
        counts.into_iter().map(|(reason, count)| (reason.to_string(), count)).collect()
    }

    /// The checks that were left undone. A cluster with no steady leader is reported as a result
    /// instead.
    fn unchecked(&self) -> Vec<String> {
        let led = self
            .observations()
            .filter(|observations| observations.convergence != Convergence::NoSteadyLeader);
        let unread: usize = led.map(|observations| observations.unread_keys).sum();
        let abandoned: usize =
            self.observations().map(|observations| observations.abandoned_trials).sum();
        let keys = format!(
            "The read-back got no answer for {unread} keys, so a lost write could go unseen."
        );
        let trials = format!(
            "{abandoned} failover trials did not run, because the cluster would not settle."
        );
        let sentences = [(unread > 0).then_some(keys), (abandoned > 0).then_some(trials)];
        sentences.into_iter().flatten().collect()
    }

    fn remarks(&self) -> Vec<String> {
        let cell = self.cell();
        let mut remarks: Vec<_> = self.observations().flat_map(|it| it.remarks.clone()).collect();
        remarks.extend(self.first().attempt.readings.iter().flat_map(|read| read.remarks.clone()));
        if self
            .observations()
            .any(|observations| observations.convergence == Convergence::NoSteadyLeader)
        {
            let remark = "The cluster found no steady leader at the end, so its replicas were not \
                          compared and its keys not read back.";
            remarks.push(remark.to_owned());
        }
        if self.first().attempt.readings.is_none() {
            if cell.has_real_disk() {
                remarks.push(format!(
                    "A simulation has no real disk: its syncs take {ASSUMED_SYNC:?}."
                ));
            }
            if matches!(cell.workload.load, Load::Closed { .. }) {
                remarks.push("A simulated node computes in no time, so this throughput says nothing of a real one.".to_owned());
            }
        }
        remarks
    }
}

fn was_read_back(observations: &Observations) -> bool {
    observations.unread_keys == 0 && observations.convergence != Convergence::NotCompared
}

/// Each fault's name and times.
fn faults(observations: &Observations) -> Vec<FaultSummary> {
    let window = &observations.recording;
    let since_start = |moment: Time| millis(moment.min(window.end) - window.start);
    let last_healed = observations.faults.iter().map(|fault| fault.during.end).max();
    let outline = |InjectedFault { what, during, caught_up_after }: &InjectedFault| {
        let healed_last = Some(during.end) == last_healed && !during.is_empty();
        let converged_after = observations.converged_after.filter(|_| healed_last);
        FaultSummary {
            what: what.clone(),
            start_ms: since_start(during.start),
            end_ms: since_start(during.end),
            caught_up_after_ms: caught_up_after.or(converged_after).map(millis),
            ..FaultSummary::default()
        }
    };
    observations.faults.iter().map(outline).collect()
}

fn distinct(sentences: impl IntoIterator<Item = String>) -> Vec<String> {
    sentences.into_iter().collect::<indexmap::IndexSet<_>>().into_iter().collect()
}
