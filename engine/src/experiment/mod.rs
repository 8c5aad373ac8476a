//! An experiment takes one cluster through its phases: boot, load with faults or failover trials,
//! convergence, and a read-back of every key written.
//!
//! It is a pure state machine. It takes [`Input`]s and emits [`Order`]s, which the live driver
//! executes on processes and the simulator in virtual time.

mod backlog;
mod context;
mod control;
mod converge;
mod faults;
mod generator;
mod inject;
mod interactive;
mod membership;
mod observations;
mod operation;
mod order;
mod overload;
mod read_back;
mod reconfigure;
mod recording;
mod settle;
mod trials;
mod view;

pub use backlog::QUEUE_DELAY;
use context::Context;
pub use control::{ClusterStatus, ControlRequest, ControlResponse, RequestId};
use converge::Converge;
use interactive::Interactive;
pub use observations::{
    Convergence, Election, InjectedFault, Observations, Overload, Trial, Updates,
};
pub use operation::{CompletedOp, KeyId, Kind, OpResult, Tag};
pub use order::{Conditions, Input, Milestone, Order, SyncTime};
use overload::Abandon;
pub use overload::overloaded_duration;
use quorumbox_model::cell::Cell;
use quorumbox_model::results::ClusterEvent;
use quorumbox_model::system::System;
use quorumbox_node::Time;
use read_back::ReadBack;
use recording::Recording;
use settle::{Settle, Settled};
use trials::Trials;
pub use view::{NodeState, NodeStatus};

/// The time at which every experiment starts. It is large so that a clock fault cannot set a clock
/// back past zero.
pub const START: Time = Time(1_000_000_000_000_000);

/// What an experiment does once the cluster has booted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Script {
    /// The cell's workload and faults.
    Record,
    /// This many of the cell's failover trials.
    Trials(usize),
    /// Serves [`ControlRequest`]s until it is stopped, with or without the cell's workload.
    Interactive { load: bool },
}

/// The inputs that determine an experiment.
#[derive(Clone, Copy)]
pub struct Spec<'a> {
    pub cell: &'a Cell,
    pub system: &'a dyn System,
    pub script: Script,
    pub seed: u64,
}

/// Receives a driver's reports while an experiment runs. An error from it ends the experiment.
pub trait Observer {
    fn operation(&mut self, operation: CompletedOp) -> anyhow::Result<()>;

    /// Called periodically with [`Experiment::progress`].
    fn progress(&mut self, fraction: f64) -> anyhow::Result<()>;

    /// A simulation calls this with each fault and change of role as it happens.
    fn event(&mut self, _at: Time, _event: &ClusterEvent) {}
}

pub struct Experiment<'a> {
    cx: Context<'a>,
    script: Script,
    phase: Phase<'a>,
}

enum Phase<'a> {
    Boot(Settle),
    Record(Recording),
    Trials(Trials<'a>),
    Interactive(Interactive),
    Converge(Converge),
    ReadBack(ReadBack),
    Abandon(Abandon),
    Done,
}

impl<'a> Experiment<'a> {
    pub fn new(Spec { cell, system, script, seed }: Spec<'a>) -> Self {
        let mut cx = Context::new(cell, system, seed);
        cx.reconcile();
        let phase = Phase::Boot(Settle::first(&mut cx));
        Self { cx, script, phase }
    }

    /// Records an input from time `at`. Call [`advance`](Self::advance) after a batch.
    pub fn observe(&mut self, at: Time, input: Input) {
        self.cx.observe(at, input);
    }

    pub fn advance(&mut self, now: Time) {
        (self.cx.now, self.cx.wake) = (now, Time::NEVER);
        self.cx.kill_overdue();
        while let Some(next) = self.next_phase() {
            self.phase = next;
        }
        self.cx.candidate = None;
        reconfigure::advance(&mut self.cx);
        self.cx.load.advance(now, &mut self.cx.orders);
    }

    fn next_phase(&mut self) -> Option<Phase<'a>> {
        let cx = &mut self.cx;
        Some(match &mut self.phase {
            Phase::Boot(settle) => {
                if settle.advance(cx)? == Settled::GaveUp {
                    cx.observed.remark(
                        "The cluster did not settle under the chosen leader before the load began.",
                    );
                }
                cx.orders.push(Order::Reached(Milestone::Booted));
                match self.script {
                    Script::Record => Phase::Record(Recording::new(cx)),
                    Script::Trials(count) => Phase::Trials(Trials::new(count, cx)),
                    Script::Interactive { load } => Phase::Interactive(Interactive::new(load, cx)),
                }
            }
            Phase::Record(recording) => {
                let converge = recording.advance(cx)?;
                if cx.observed.overload.is_none() {
                    return Some(Phase::Converge(converge));
                }
                Phase::Abandon(Abandon::new(cx))
            }
            Phase::Abandon(abandon) => {
                abandon.advance(cx)?;
                Phase::Done
            }
            Phase::Trials(trials) => Phase::Converge(trials.advance(cx)?),
            Phase::Interactive(interactive) => {
                interactive.advance(cx);
                return None;
            }
            Phase::Converge(converge) => {
                cx.observed.convergence = converge.advance(cx)?;
                cx.observed.read_back_began = Some(cx.now);
                Phase::ReadBack(ReadBack::new(cx))
            }
            Phase::ReadBack(read_back) => {
                cx.observed.unread_keys = read_back.advance(cx)?;
                Phase::Done
            }
            Phase::Done => return None,
        })
    }

    /// When to call [`advance`](Self::advance) if nothing happens first.
    pub fn deadline(&self) -> Time {
        self.cx.wake.min(self.cx.load.deadline())
    }

    /// What the driver must now do, in this order.
    pub fn orders(&mut self) -> impl Iterator<Item = Order> + '_ {
        self.cx.orders.drain(..)
    }

    /// The operations that have ended since the last call, for the history.
    pub fn completed(&mut self) -> impl Iterator<Item = CompletedOp> + '_ {
        self.cx.completed.drain(..)
    }

    /// Roughly how much of it is over, from 0 to 1.
    pub fn progress(&self) -> f64 {
        match &self.phase {
            Phase::Boot(_) | Phase::Interactive(_) => 0.0,
            Phase::Record(recording) => recording.progress(&self.cx),
            Phase::Trials(trials) => trials.progress(&self.cx),
            Phase::Converge(_) | Phase::ReadBack(_) | Phase::Abandon(_) | Phase::Done => 1.0,
        }
    }

    /// The faults and changes of role so far.
    pub fn events(&self) -> &[(Time, ClusterEvent)] {
        &self.cx.observed.events
    }

    /// Queues a request. Only [`Script::Interactive`] serves requests, and only once
    /// [`is_interactive`](Self::is_interactive) is true.
    pub fn request(&mut self, id: RequestId, request: ControlRequest) {
        self.cx.control.requests.push_back((id, request));
        self.cx.wake = self.cx.now;
    }

    pub fn responses(&mut self) -> impl Iterator<Item = (RequestId, ControlResponse)> + '_ {
        self.cx.control.responses.drain(..)
    }

    /// Drains the events and remarks of an interactive cluster, which would otherwise grow without
    /// bound.
    pub fn take_updates(&mut self) -> Updates {
        self.cx.observed.take_updates()
    }

    pub fn is_interactive(&self) -> bool {
        matches!(self.phase, Phase::Interactive(_))
    }

    pub fn is_done(&self) -> bool {
        matches!(self.phase, Phase::Done)
    }

    pub fn into_observations(self) -> Observations {
        self.cx.observed
    }
}
