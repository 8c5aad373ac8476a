//! One question put to a key's replicas, and who has answered it.

use smallvec::SmallVec;

use super::Site;
use super::message::{Message, Ticket};
use super::object::Object;
use crate::{Consistency, Key, NodeId, Quorum, Time, Value};

#[derive(Debug, PartialEq)]
pub(super) enum Goal {
    Read,
    /// The first half of an ABD write: to learn the stamp that it must exceed.
    Query {
        value: Option<Value>,
        w: Consistency,
    },
    Write,
    /// The second half of a read: to spread what it found before it returns.
    WriteBack,
}

#[derive(Debug, PartialEq)]
pub(super) enum State {
    /// A hedged read may yet ask it.
    Spare,
    Chosen,
    Asked(Time),
    /// With what it holds, if it was a read.
    Answered(Object),
    Refused,
    /// It timed out, or its connection closed.
    Lost,
}

impl State {
    pub(super) fn has_answered(&self) -> bool {
        matches!(self, Self::Answered(_))
    }

    /// Whether it has answered, or is expected to.
    pub(super) fn is_hopeful(&self) -> bool {
        matches!(self, Self::Chosen | Self::Asked(_) | Self::Answered(_))
    }
}

#[derive(Debug)]
pub(super) struct Member {
    pub(super) node: NodeId,
    /// The replica that its answer counts for: itself, unless it stands in.
    pub(super) replica: Site,
    pub(super) state: State,
}

impl Member {
    pub(super) fn is_replica(&self) -> bool {
        self.node == self.replica.id
    }
}

#[derive(Debug)]
pub(super) struct Round<T> {
    /// Who waits for the outcome. The round goes on without one, for repairs and hints.
    pub(super) caller: Option<T>,
    pub(super) goal: Goal,
    pub(super) level: Consistency,
    /// What `level` needs of this key's replicas.
    pub(super) quorum: Quorum,
    pub(super) key: Key,
    /// What is being written, or the merge of what has been read.
    pub(super) object: Object,
    /// The replicas, and after them any stand-ins.
    pub(super) members: Vec<Member>,
    pub(super) expires: Time,
}

impl<T> Round<T> {
    /// Whether the members that pass `test` meet `quorum`. A stand-in counts for its replica.
    pub(super) fn meets(&self, quorum: &Quorum, test: impl Fn(&Member) -> bool) -> bool {
        let mut passed = SmallVec::<[NodeId; 16]>::new();
        self.members.iter().filter(|member| test(member)).for_each(|m| passed.push(m.replica.id));
        quorum.is_met(|replica| passed.contains(&replica))
    }

    /// The replicas for which no member, be it the replica or a stand-in, passes `test`.
    pub(super) fn uncovered(&self, test: impl Fn(&Member) -> bool) -> impl Iterator<Item = Site> {
        let replicas = self.members.iter().filter(|member| member.is_replica());
        replicas.map(|member| member.replica).filter(move |&replica| {
            !self.members.iter().any(|member| member.replica == replica && test(member))
        })
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.members.iter().any(|member| matches!(member.state, State::Asked(_)))
    }

    pub(super) fn choose_spares(&mut self) {
        for member in self.members.iter_mut().filter(|member| member.state == State::Spare) {
            member.state = State::Chosen;
        }
    }

    pub(super) fn question(&self, ticket: Ticket, member: &Member) -> Message {
        let key = self.key.clone();
        match self.goal {
            Goal::Read | Goal::Query { .. } => Message::Read { ticket, key },
            Goal::Write | Goal::WriteBack => Message::Write {
                ticket: Some(ticket),
                key,
                object: self.object.clone(),
                stand_in_for: (!member.is_replica()).then_some(member.replica.id),
            },
        }
    }
}
