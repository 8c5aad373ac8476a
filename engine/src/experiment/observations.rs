//! What an experiment observes about its cluster, apart from the operations.

use std::mem::take;
use std::ops::Range;
use std::time::Duration;

use quorumbox_model::results::{Bottleneck, Capacity, ClusterEvent};
use quorumbox_node::{NodeId, Term, Time};

#[derive(Clone, Debug, Default)]
pub struct Observations {
    /// Empty for a cluster that ran failover trials.
    pub recording: Range<Time>,
    /// How much of the end of the recording got no load, because the generator had fallen behind.
    pub unreached: Duration,
    /// Set if the load was more than the cluster could carry, which cuts the recording short.
    pub overload: Option<Overload>,
    /// Who led when recording started.
    pub leader: Option<NodeId>,
    pub events: Vec<(Time, ClusterEvent)>,
    pub elections: Vec<Election>,
    pub faults: Vec<InjectedFault>,
    pub trials: Vec<Trial>,
    /// The trials that never began, because the cluster would not settle.
    pub abandoned_trials: usize,
    /// The trials that never began, because `failover.budget` was spent.
    pub trials_over_budget: usize,
    /// From the healing of the last fault until the replicas agreed, where that could be seen.
    pub converged_after: Option<Duration>,
    pub convergence: Convergence,
    /// `None` if there was no read-back.
    pub read_back_began: Option<Time>,
    /// The keys that the final read-back got no answer for.
    pub unread_keys: usize,
    pub remarks: Vec<String>,
}

impl Observations {
    pub(super) fn remark(&mut self, remark: impl Into<String>) {
        let remark = remark.into();
        if !self.remarks.contains(&remark) {
            self.remarks.push(remark);
        }
    }

    /// Also drops all elections but the last, so that an interactive cluster's memory is bounded.
    pub(super) fn take_updates(&mut self) -> Updates {
        self.elections.drain(..self.elections.len().saturating_sub(1));
        Updates { events: take(&mut self.events), remarks: take(&mut self.remarks) }
    }

    /// The cluster's own safety violations, whether or not its clients saw them.
    pub fn violations(&self) -> Vec<String> {
        self.duplicate_leaders().into_iter().chain(self.convergence.violation()).collect()
    }

    fn duplicate_leaders(&self) -> Vec<String> {
        let mut elections: Vec<_> = self.elections.iter().map(|won| (won.term, won.node)).collect();
        elections.sort_unstable();
        elections.dedup();
        let duplicates = elections.array_windows().filter(|[first, second]| first.0 == second.0);
        duplicates
            .map(|[(term, a), (_, b)]| format!("Term {term} had two leaders, {a} and {b}."))
            .collect()
    }
}

/// The events and remarks since they were last taken.
pub struct Updates {
    pub events: Vec<(Time, ClusterEvent)>,
    pub remarks: Vec<String>,
}

#[derive(Clone, Debug)]
pub enum Overload {
    /// The capacity model predicted it, for the leader at the start of the load.
    Predicted(Capacity),
    /// A backlog grew while the cluster served this many operations a second. `near` is the
    /// modelled limit that the load was close to, if any.
    Measured { served: f64, near: Option<Bottleneck> },
}

#[derive(Clone, Copy, Debug)]
pub struct Election {
    pub at: Time,
    pub node: NodeId,
    pub term: Term,
}

/// A fault as it happened.
#[derive(Clone, Debug)]
pub struct InjectedFault {
    pub what: String,
    pub during: Range<Time>,
    /// From its healing until every replica had caught up, if no other fault came in between.
    pub caught_up_after: Option<Duration>,
}

/// Times since the fault. `None` means that the trial gave up before that point.
#[derive(Clone, Debug, Default)]
pub struct Trial {
    pub leaderless: Option<Duration>,
    /// For each site that writes and can still reach a surviving node.
    pub outages: Vec<(usize, Option<Duration>)>,
    pub downtime: Option<Duration>,
    /// Whether some term ended with no leader.
    pub split_vote: bool,
}

/// The state of the replicas after the faults had healed and the load had stopped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Convergence {
    Agreed,
    Diverged(NodeId, NodeId),
    Lagging(NodeId),
    /// The node has hints that it has not handed over.
    PendingHints(NodeId),
    /// Timeouts that are too tight for the links do this, so it is a result rather than a bug.
    #[default]
    NoSteadyLeader,
    /// The cluster was overloaded, and its backlog was not waited for.
    NotCompared,
}

impl Convergence {
    pub fn violation(self) -> Option<String> {
        let what = match self {
            Self::Diverged(a, b) => format!("{a} and {b} still held different data"),
            Self::Lagging(node) => format!("{node} never caught up"),
            Self::PendingHints(node) => format!("{node} never handed over its hints"),
            Self::Agreed | Self::NoSteadyLeader | Self::NotCompared => return None,
        };
        Some(format!("After every fault had healed, {what}."))
    }
}
