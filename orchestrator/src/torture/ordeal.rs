//! Runs one scenario in the simulator, and judges it.

use std::time::Duration;

use anyhow::Result;
use quorumbox_node::leaderless::Leaderless;
use quorumbox_node::raft::{Raft, Safety};
use quorumbox_node::{NodeId, Role, Time};
use serde::Serialize;

use super::{Check, Failure, Scenario, Totals, panics, promises};
use crate::builtin::BuiltIn;
use crate::cell::System;
use crate::experiment::{Convergence, Findings, Finished, Observer, START, Script};
use crate::results::Happening;
use crate::sim::{self, Inspector};

/// A hundred times what the busiest seeds take. A simulation that needs more is going round in
/// circles, perhaps without time passing.
const MAX_TURNS: u64 = 50_000_000;

/// What became of one scenario.
#[derive(Debug, PartialEq)]
pub struct Ordeal {
    pub totals: Totals,
    pub failure: Option<Failure>,
    /// Empty unless it was asked for.
    pub story: Vec<Moment>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Moment {
    /// Nanoseconds since the cluster was started, as in a history.
    pub at: u64,
    #[serde(flatten)]
    pub event: Happening,
}

impl Scenario {
    pub fn run(&self) -> Ordeal {
        self.undergo(None)
    }

    /// As [`run`](Self::run), keeping every fault and change of role.
    pub fn narrate(&self) -> Ordeal {
        self.undergo(Some(Vec::new()))
    }

    fn undergo(&self, story: Option<Vec<Moment>>) -> Ordeal {
        let safety = self.applies(Check::Safety).then(Safety::default);
        let mut watch = Watch { safety, totals: Totals { seeds: 1, ..Totals::default() }, story };
        let judged = panics::catch(|| match self.cell.system {
            System::Leaderless(_) => self.judge::<Leaderless>(&mut watch),
            _ => self.judge::<Raft>(&mut watch),
        });
        let failure = judged.map_or_else(|panic| Some(Check::Panic.failed(panic)), Result::err);
        Ordeal {
            totals: watch.totals,
            failure: failure.filter(|failure| self.applies(failure.check)),
            story: watch.story.unwrap_or_default(),
        }
    }

    fn judge<P: BuiltIn>(&self, watch: &mut Watch) -> Result<(), Failure>
    where
        Watch: Inspector<P>,
    {
        let mut log = Log::default();
        let simulated =
            sim::simulate::<P>(&self.cell, Script::Record, self.seed, self.host, &mut log, watch);
        let answered = log.operations.iter().filter(|op| op.ending.error().is_none());
        watch.totals.answered = answered.count() as u64;
        watch.totals.operations = log.operations.len() as u64;
        let end = log.operations.last().map_or(Duration::ZERO, |last| last.complete - START);
        watch.totals.virtual_ms = end.as_millis() as u64;

        // The simulator's only error of its own is a node that cannot restart.
        let findings = simulated.map_err(|error| {
            error.downcast().unwrap_or_else(|error| Check::Recovery.failed(format!("{error:#}")))
        })?;
        let recovered = recovered(&findings);
        let decided = promises::check(&self.cell, &log.operations, recovered.is_ok())?;
        watch.totals.inconclusive = u64::from(!decided);
        recovered
    }
}

fn recovered(findings: &Findings) -> Result<(), Failure> {
    if let Some(breach) = findings.convergence.breach() {
        return Err(Check::Convergence.failed(breach));
    }
    let lack = match (findings.convergence, findings.unread_keys) {
        (Convergence::NoSteadyLeader, _) => "the cluster never settled under one leader".into(),
        (_, 0) => return Ok(()),
        (_, keys) => format!("{keys} of the keys could not be written or read"),
    };
    Err(Check::Progress.failed(format!("After every fault had healed, {lack}.")))
}

/// What the clients saw, in order of completion.
#[derive(Default)]
struct Log {
    operations: Vec<Finished>,
    turns: u64,
}

impl Observer for Log {
    fn operation(&mut self, operation: Finished) -> Result<()> {
        self.operations.push(operation);
        Ok(())
    }

    fn progress(&mut self, _: f64) -> Result<()> {
        self.turns += u64::from(sim::TURNS_PER_PROGRESS);
        let endless = || Check::Progress.failed(format!("It had not ended in {MAX_TURNS} turns."));
        if self.turns < MAX_TURNS { Ok(()) } else { Err(endless().into()) }
    }
}

/// What the nodes did.
struct Watch {
    safety: Option<Safety>,
    totals: Totals,
    story: Option<Vec<Moment>>,
}

impl Watch {
    fn note(&mut self, at: Time, event: &Happening) {
        match event {
            Happening::Fault { .. } => self.totals.faults += 1,
            Happening::Down { .. } => self.totals.crashes += 1,
            Happening::Role { role: Role::Leader, .. } => self.totals.elections += 1,
            Happening::SnapshotInstalled { .. } => self.totals.snapshots_installed += 1,
            _ => {}
        }
        if let Some(story) = &mut self.story {
            story.push(Moment { at: at.0 - START.0, event: event.clone() });
        }
    }
}

impl Inspector<Raft> for Watch {
    fn node_started(&mut self, node: NodeId) {
        if let Some(safety) = &mut self.safety {
            safety.restarted(node);
        }
    }

    fn node_turn(&mut self, _: NodeId, raft: &Raft) -> Result<()> {
        let observed = self.safety.as_mut().map_or(Ok(()), |safety| safety.observe(raft));
        Ok(observed.map_err(|violation| Check::Safety.failed(violation))?)
    }

    fn happened(&mut self, at: Time, event: &Happening) {
        self.note(at, event);
    }
}

impl Inspector<Leaderless> for Watch {
    fn happened(&mut self, at: Time, event: &Happening) {
        self.note(at, event);
    }
}
