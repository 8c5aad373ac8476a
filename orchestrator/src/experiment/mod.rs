//! An experiment takes one cluster through its life: boot, load with faults or failover trials,
//! convergence, and a read-back of every key written.
//!
//! It is a pure state machine. It sees operations go in and outcomes come out, and gives
//! [`Order`]s that the live driver carries out on processes and the simulator on its event queue.

mod backlog;
mod converge;
mod findings;
mod generator;
mod keep;
mod membership;
mod operation;
mod order;
mod overload;
mod read_back;
mod recording;
mod rig;
mod settle;
mod strike;
mod trials;
mod view;
mod wish;
mod world;

use quorumbox_node::Time;

pub use backlog::QUEUE_DELAY;
pub use findings::{Convergence, Election, Findings, Overload, Struck, Trial};
pub use keep::News;
pub use operation::{Ending, Finished, KeyId, Kind, Tag};
pub use order::{Conditions, Input, Milestone, Order, SyncTime};
pub use overload::shortened;
pub use view::Life;
pub use wish::{Granted, NodeStanding, Standing, Wish, WishId};

use crate::cell::Cell;
use crate::results::Happening;
use converge::Converge;
use keep::Keep;
use overload::Abandon;
use read_back::ReadBack;
use recording::Recording;
use rig::Rig;
use settle::{Settle, Settled};
use trials::Trials;

/// The time at which every experiment starts: late enough that a clock which a fault sets back
/// still reads more than zero.
pub const START: Time = Time(1_000_000_000_000_000);

/// What a cluster is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Script {
    /// The cell's workload and faults.
    Record,
    /// This many of the cell's failover trials.
    Trials(usize),
    /// Whatever is wished, for ever, with or without the cell's workload.
    Keep { load: bool },
}

/// Whoever a driver reports to while an experiment runs. An error from it ends the experiment.
pub trait Observer {
    fn operation(&mut self, operation: Finished) -> anyhow::Result<()>;

    /// Called now and then with [`Experiment::progress`].
    fn progress(&mut self, fraction: f64) -> anyhow::Result<()>;
}

pub struct Experiment<'a> {
    rig: Rig<'a>,
    script: Script,
    stage: Stage<'a>,
}

enum Stage<'a> {
    Boot(Settle),
    Record(Recording),
    Trials(Trials<'a>),
    Keep(Box<Keep>),
    Converge(Converge),
    ReadBack(ReadBack),
    Abandon(Abandon),
    Done,
}

impl<'a> Experiment<'a> {
    pub fn new(cell: &'a Cell, script: Script, seed: u64) -> Self {
        let mut rig = Rig::new(cell, seed);
        rig.reconcile();
        let stage = Stage::Boot(Settle::first(&mut rig));
        Self { rig, script, stage }
    }

    /// Takes in something that happened at `at`. Call [`advance`](Self::advance) after a batch.
    pub fn observe(&mut self, at: Time, input: Input) {
        self.rig.observe(at, input);
    }

    pub fn advance(&mut self, now: Time) {
        self.rig.begin_turn(now);
        while let Some(next) = self.next_stage() {
            self.stage = next;
        }
        self.rig.end_turn();
    }

    fn next_stage(&mut self) -> Option<Stage<'a>> {
        let rig = &mut self.rig;
        Some(match &mut self.stage {
            Stage::Boot(settle) => {
                if settle.advance(rig)? == Settled::GaveUp {
                    rig.findings.remark(
                        "The cluster did not settle under the chosen leader before the load began.",
                    );
                }
                match (self.script, &rig.cell.failover) {
                    (Script::Trials(count), Some(failover)) => {
                        Stage::Trials(Trials::new(failover, count, rig))
                    }
                    (Script::Trials(_), None) => {
                        panic!("trials need a cell with a failover section")
                    }
                    (Script::Keep { load }, _) => Stage::Keep(Box::new(Keep::new(load, rig))),
                    (Script::Record, _) => Stage::Record(Recording::new(rig)),
                }
            }
            Stage::Record(recording) => {
                let converge = recording.advance(rig)?;
                if rig.findings.overload.is_none() {
                    return Some(Stage::Converge(converge));
                }
                Stage::Abandon(Abandon::new(rig))
            }
            Stage::Abandon(abandon) => {
                abandon.advance(rig)?;
                Stage::Done
            }
            Stage::Trials(trials) => Stage::Converge(trials.advance(rig)?),
            Stage::Keep(keep) => {
                keep.advance(rig);
                return None;
            }
            Stage::Converge(converge) => {
                rig.findings.convergence = converge.advance(rig)?;
                Stage::ReadBack(ReadBack::new(rig))
            }
            Stage::ReadBack(read_back) => {
                rig.findings.unread_keys = read_back.advance(rig)?;
                Stage::Done
            }
            Stage::Done => return None,
        })
    }

    /// When to call [`advance`](Self::advance) if nothing happens first.
    pub fn deadline(&self) -> Time {
        self.rig.deadline()
    }

    /// What the driver must now do, in this order.
    pub fn orders(&mut self) -> impl Iterator<Item = Order> + '_ {
        self.rig.orders.drain(..)
    }

    /// The operations that have ended since the last call, for the history.
    pub fn finished(&mut self) -> impl Iterator<Item = Finished> + '_ {
        self.rig.finished.drain(..)
    }

    /// Roughly how much of it is over, from 0 to 1.
    pub fn progress(&self) -> f64 {
        match &self.stage {
            Stage::Boot(_) | Stage::Keep(_) => 0.0,
            Stage::Record(recording) => recording.progress(&self.rig),
            Stage::Trials(trials) => trials.progress(&self.rig),
            Stage::Converge(_) | Stage::ReadBack(_) | Stage::Abandon(_) | Stage::Done => 1.0,
        }
    }

    /// The faults and changes of role so far.
    pub fn events(&self) -> &[(Time, Happening)] {
        &self.rig.findings.events
    }

    /// Only [`Script::Keep`] grants wishes, and only once it [`is_kept`](Self::is_kept).
    pub fn wish(&mut self, id: WishId, wish: Wish) {
        self.rig.wishes.made.push_back((id, wish));
        self.rig.wake_at_once();
    }

    pub fn granted(&mut self) -> impl Iterator<Item = (WishId, Granted)> + '_ {
        self.rig.wishes.granted.drain(..)
    }

    /// For a kept cluster, whose findings would otherwise grow for ever.
    pub fn take_news(&mut self) -> News {
        self.rig.take_news()
    }

    pub fn is_kept(&self) -> bool {
        matches!(self.stage, Stage::Keep(_))
    }

    pub fn is_done(&self) -> bool {
        matches!(self.stage, Stage::Done)
    }

    pub fn into_findings(self) -> Findings {
        self.rig.findings
    }
}
