//! A take with its verdicts: on the cluster, from its history, and on the instrument.

use anyhow::Result;
use quorumbox_checker::Verdict;

use super::audit::Audit;
use super::self_check::{Evidence, worst};
use super::take::Take;
use crate::cell::{Action, Cell, System};
use crate::experiment::Script;
use crate::results::{CellSummary, Check, Expectation, SelfCheck};

pub(super) struct Judged {
    pub(super) take: Take,
    pub(super) audit: Audit,
    pub(super) checks: Vec<Check>,
    /// The guarantees that it broke, as sentences.
    pub(super) broken: Vec<String>,
    pub(super) attempt: u32,
}

impl Judged {
    pub(super) fn new(
        mut take: Take,
        cell: &Cell,
        predicted: &CellSummary,
        attempt: u32,
    ) -> Result<Self> {
        let audit = Audit::of(&take.history(), &take.findings.recording)?;
        let mut broken = take.findings.breaches();
        // A voter that forgets its log and its vote voids all of Raft's guarantees.
        let wiped = cell.faults.iter().any(|fault| matches!(fault.action, Action::Wipe(_)));
        if wiped
            && take.job.script == Script::Record
            && !matches!(cell.system, System::Leaderless(_))
        {
            take.findings.remarks.append(&mut broken);
        }
        if predicted.setup.guarantees_linearizability
            && audit.report.verdict == Verdict::NotLinearizable
        {
            broken.push("The history is not linearizable.".to_owned());
        }
        let checks = take.readings.as_ref().map_or_else(Vec::new, |readings| {
            let Take { job, findings, samples, generator_lateness, .. } = &take;
            Evidence {
                cell,
                ideal_ms: predicted.ideal_ms,
                script: job.script,
                findings,
                samples,
                generator_lateness,
                readings,
            }
            .checks()
        });
        Ok(Self { take, audit, checks, broken, attempt })
    }

    /// Whether it showed something that no disturbance excuses, and so no rerun may erase.
    pub(super) fn must_stand(&self, expectations: &[Expectation]) -> bool {
        let is_missed = |expectation: &Expectation| match expectation {
            Expectation::Linearizable => self.audit.report.verdict == Verdict::NotLinearizable,
            Expectation::StaleReads { at_most } => {
                self.audit.reads.iter().filter(|read| read.stale).count() as u64 > *at_most
            }
            _ => false,
        };
        !self.broken.is_empty() || expectations.iter().any(is_missed)
    }

    /// The self-check of a cell, over all of its takes.
    pub(super) fn self_check(all: &[Self]) -> SelfCheck {
        SelfCheck {
            attempts: all.iter().map(|judged| judged.attempt).max().unwrap_or(1),
            checks: worst(all.iter().flat_map(|judged| &judged.checks)),
            not_made: Vec::new(),
        }
    }

    pub(super) fn failed_check(&self) -> Option<&Check> {
        self.checks.iter().find(|check| !check.passed())
    }
}
