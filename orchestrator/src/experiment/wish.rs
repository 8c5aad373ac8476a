//! What the owner of a kept cluster may ask of it, and the answers.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use quorumbox_netem::{HostId, LinkSpec};
use quorumbox_node::{NodeId, OpId, Outcome, Request, Role, Status, Term, Time};
use serde::{Deserialize, Serialize};

use super::view::Life;
use crate::cell::Action;

/// Chosen by whoever wishes, counting up from zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WishId(pub u64);

#[derive(Debug, Serialize, Deserialize)]
pub enum Wish {
    Look,
    Operate {
        site: usize,
        request: Request,
    },
    Strike {
        action: Action,
        lasting: Option<Duration>,
    },
    /// The fault with this number, or all.
    Heal(Option<u64>),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Granted {
    Standing(Standing),
    Operated {
        outcome: Outcome,
        took: Duration,
    },
    /// A change that is never undone has no number.
    Struck {
        number: Option<u64>,
        what: String,
    },
    Healed(Vec<String>),
    Refused(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Standing {
    pub leader: Option<NodeId>,
    pub nodes: Vec<NodeStanding>,
    pub cuts: Vec<(HostId, HostId)>,
    pub changed_links: Vec<(HostId, HostId, LinkSpec)>,
    pub faults: Vec<FaultInForce>,
    pub load: Option<LastSecond>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct NodeStanding {
    pub life: Life,
    pub paused: bool,
    pub role: Role,
    pub term: Term,
    pub status: Option<Box<Status>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct FaultInForce {
    pub number: u64,
    pub what: String,
    pub left: Option<Duration>,
}

/// The load's operations that ended in the last whole second.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct LastSecond {
    pub succeeded: u64,
    pub errors: u64,
    pub median: Option<Duration>,
}

/// Wishes on their way in and out. Those made during the boot wait for its end.
#[derive(Default)]
pub(super) struct Wishes {
    pub(super) made: VecDeque<(WishId, Wish)>,
    pub(super) granted: Vec<(WishId, Granted)>,
    /// When each operation was sent. Their ids count down from the top, clear of the load's.
    pub(super) operations: BTreeMap<OpId, (WishId, Time)>,
}

impl Wishes {
    /// Gives the outcome back if it is the load's.
    pub(super) fn claim(&mut self, at: Time, id: OpId, outcome: Outcome) -> Option<Outcome> {
        let Some((wish, sent)) = self.operations.remove(&id) else { return Some(outcome) };
        self.granted.push((wish, Granted::Operated { outcome, took: at - sent }));
        None
    }
}
