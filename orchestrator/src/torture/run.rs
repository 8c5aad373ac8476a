//! Runs one scenario in the simulator, and checks the result.

use anyhow::Result;
use quorumbox_engine::builtin::Violation;
use quorumbox_engine::experiment::{
    CompletedOp, Convergence, Observations, Observer, START, Script, Spec,
};
use quorumbox_engine::sim;
use quorumbox_model::results::ClusterEvent;
use quorumbox_node::{Role, Time};
use quorumbox_systems::kind_of;
use serde::Serialize;

use super::scenario::Scenario;
use super::verdict::{Check, Failure, Totals};
use super::{guarantees, panics};

/// A hundred times what the busiest seeds need. A simulation that takes more is in a livelock.
const MAX_TURNS: u64 = 50_000_000;

#[derive(Debug, PartialEq)]
pub struct ScenarioResult {
    pub totals: Totals,
    pub failure: Option<Failure>,
    /// Empty unless it was asked for.
    pub events: Vec<TimedEvent>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TimedEvent {
    /// Nanoseconds since the cluster was started, as in a history.
    pub at: u64,
    #[serde(flatten)]
    pub event: ClusterEvent,
}

impl Scenario {
    pub fn run(&self) -> ScenarioResult {
        self.run_scenario(None)
    }

    /// As [`run`](Self::run), keeping every fault and change of role.
    pub fn run_with_events(&self) -> ScenarioResult {
        self.run_scenario(Some(Vec::new()))
    }

    fn run_scenario(&self, events: Option<Vec<TimedEvent>>) -> ScenarioResult {
        let totals = Totals { seeds: 1, ..Totals::default() };
        let mut log = Log { operations: Vec::new(), turns: 0, totals, events };
        let checked = panics::catch(|| self.simulate_and_check(&mut log));
        let failure = checked.map_or_else(|panic| Some(Check::Panic.failed(panic)), Result::err);
        ScenarioResult {
            totals: log.totals,
            failure: failure.filter(|failure| self.applies(failure.check)),
            events: log.events.unwrap_or_default(),
        }
    }

    fn simulate_and_check(&self, log: &mut Log) -> Result<(), Failure> {
        let (cell, system) = (&self.cell, &*self.system);
        let spec = Spec { cell, system, script: Script::Record, seed: self.seed };
        let options =
            sim::Options { journal: self.journal, check_invariants: self.applies(Check::Safety) };
        let observations = kind_of(system).simulate(spec, options, log).map_err(|error| {
            match error.downcast() {
                Ok(failure) => failure,
                Err(error) if error.is::<Violation>() => Check::Safety.failed(error),
                // The simulator's only error of its own is a node that cannot restart.
                Err(error) => Check::Recovery.failed(format!("{error:#}")),
            }
        })?;
        let recovered = recovered(&observations);
        let promised = |what| system.guarantees(what, cell);
        let decided = guarantees::check(promised, &log.operations, recovered.is_ok())?;
        log.totals.inconclusive = u64::from(!decided);
        recovered
    }
}

fn recovered(observations: &Observations) -> Result<(), Failure> {
    if let Some(violation) = observations.convergence.violation() {
        return Err(Check::Convergence.failed(violation));
    }
    let lack = match (observations.convergence, observations.unread_keys) {
        (Convergence::NoSteadyLeader, _) => "the cluster never settled under one leader".into(),
        (_, 0) => return Ok(()),
        (_, keys) => format!("{keys} of the keys could not be written or read"),
    };
    Err(Check::Progress.failed(format!("After every fault had healed, {lack}.")))
}

struct Log {
    /// In order of completion.
    operations: Vec<CompletedOp>,
    turns: u64,
    totals: Totals,
    events: Option<Vec<TimedEvent>>,
}

impl Observer for Log {
    fn operation(&mut self, operation: CompletedOp) -> Result<()> {
        self.totals.operations += 1;
        self.totals.answered += u64::from(operation.result.error().is_none());
        self.totals.virtual_ms = (operation.complete - START).as_millis() as u64;
        self.operations.push(operation);
        Ok(())
    }

    fn progress(&mut self, _: f64) -> Result<()> {
        self.turns += u64::from(sim::TURNS_PER_PROGRESS);
        let endless = || Check::Progress.failed(format!("It had not ended in {MAX_TURNS} turns."));
        if self.turns < MAX_TURNS { Ok(()) } else { Err(endless().into()) }
    }

    fn event(&mut self, at: Time, event: &ClusterEvent) {
        match event {
            ClusterEvent::Fault { .. } => self.totals.faults += 1,
            ClusterEvent::Down { .. } => self.totals.crashes += 1,
            ClusterEvent::Role { role: Role::Leader, .. } => self.totals.elections += 1,
            ClusterEvent::SnapshotInstalled { .. } => self.totals.snapshots_installed += 1,
            _ => {}
        }
        if let Some(events) = &mut self.events {
            events.push(TimedEvent { at: at.0 - START.0, event: event.clone() });
        }
    }
}
