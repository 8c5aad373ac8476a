//! An attempt with the results of its history check and its self-check.

use anyhow::Result;
use indexmap::IndexMap;
use quorumbox_checker::Verdict;
use quorumbox_engine::experiment::{Convergence, Script};
use quorumbox_model::plan::PlannedCell;
use quorumbox_model::results::{CellSummary, Check, Expectation, SelfCheck};

use super::attempt::Attempt;
use super::history_check::HistoryCheck;
use super::self_check::{Checks, Evidence, worst};

const PERHAPS_STALE: &str = "The replicas did not agree when the keys were read back, so a write \
    that counts as lost may survive on one of them.";

pub(super) struct CheckedAttempt {
    pub(super) attempt: Attempt,
    pub(super) history_check: HistoryCheck,
    checks: Checks,
    /// The guarantees that it broke, as sentences.
    pub(super) broken: Vec<String>,
    pub(super) number: u32,
}

impl CheckedAttempt {
    pub(super) fn new(
        mut attempt: Attempt,
        PlannedCell { cell, system, .. }: &PlannedCell,
        predicted: &CellSummary,
        number: u32,
    ) -> Result<Self> {
        let history_check = HistoryCheck::of(&attempt.history_path(), &attempt.observations)?;
        let mut broken = attempt.observations.violations();
        // A voter that forgets its log and its vote voids all the guarantees of consensus.
        if cell.wipes_a_disk() && attempt.job.script == Script::Record && system.has_leader() {
            attempt.observations.remarks.append(&mut broken);
        }
        if predicted.setup.guarantees_linearizability
            && history_check.report.verdict == Verdict::NotLinearizable
        {
            broken.push("The history is not linearizable.".to_owned());
        }
        if history_check.lost_writes > 0 {
            if attempt.observations.convergence != Convergence::Agreed {
                attempt.observations.remarks.push(PERHAPS_STALE.to_owned());
            } else if predicted.setup.guarantees_durable_writes() {
                broken.push("Acknowledged writes were lost, against its guarantee.".to_owned());
            }
        }
        let checks = attempt.readings.as_ref().map_or_else(Checks::default, |readings| {
            let Attempt { job, observations, samples, generator_lateness, .. } = &attempt;
            Evidence {
                cell,
                system: &**system,
                ideal_ms: predicted.ideal_ms,
                script: job.script,
                observations,
                samples,
                generator_lateness,
                readings,
            }
            .checks()
        });
        Ok(Self { attempt, history_check, checks, broken, number })
    }

    /// Whether it shows a violation that a disturbed host cannot explain, so that no rerun may
    /// replace it.
    pub(super) fn shows_violation(&self, expectations: &[Expectation]) -> bool {
        !self.broken.is_empty() || shows_anomaly(&self.history_check, expectations)
    }

    /// The self-check of a cell, over all of its attempts.
    pub(super) fn self_check(all: &[Self]) -> SelfCheck {
        let mut not_made = IndexMap::new();
        for check in all.iter().flat_map(|checked| &checked.checks.not_made) {
            not_made.entry(&check.what).or_insert_with(|| check.clone());
        }
        SelfCheck {
            attempts: all.iter().map(|checked| checked.number).max().unwrap_or(1),
            checks: worst(all.iter().flat_map(|checked| &checked.checks.made)),
            not_made: not_made.into_values().collect(),
        }
    }

    pub(super) fn failed_check(&self) -> Option<&Check> {
        self.checks.made.iter().find(|check| !check.passed())
    }
}

/// An anomaly counts even if the system allows it, since a rerun may not reproduce it.
fn shows_anomaly(history_check: &HistoryCheck, expectations: &[Expectation]) -> bool {
    let stale_reads = history_check.reads.iter().filter(|read| read.stale).count() as u64;
    let is_missed = |expectation: &Expectation| matches!(expectation, Expectation::StaleReads { at_most } if stale_reads > *at_most);
    history_check.report.verdict == Verdict::NotLinearizable
        || history_check.lost_writes > 0
        || expectations.iter().any(is_missed)
}

#[cfg(test)]
mod tests {
    use quorumbox_checker::{Budget, History, check};

    use super::*;

    #[test]
    fn a_violation_or_a_lost_write_stands_though_nothing_was_expected() {
        let is_anomaly = |verdict, lost_writes| {
            let mut report = check(&History::new(), &Budget::default());
            report.verdict = verdict;
            shows_anomaly(&HistoryCheck { report, reads: Vec::new(), lost_writes }, &[])
        };
        assert!(is_anomaly(Verdict::NotLinearizable, 0) && is_anomaly(Verdict::Unknown, 1));
        assert!(!is_anomaly(Verdict::Linearizable, 0) && !is_anomaly(Verdict::Unknown, 0));
    }
}
