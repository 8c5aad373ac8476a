//! One request to a key's replicas, and the replies so far.

use super::Member;
use super::message::{Message, RoundId};
use super::object::Object;
use crate::{Consistency, Key, NodeId, Quorum, Time, Value};

#[derive(Debug, PartialEq)]
pub(super) enum Phase {
    /// A read, or its first phase.
    Read,
    /// The first phase of an ABD write, which finds the timestamp that it must exceed.
    Query { value: Option<Value>, w: Consistency },
    /// A write, or the second phase of an ABD write.
    Write,
    /// The second phase of a read, which writes back the result before returning it.
    WriteBack,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum State {
    /// Not asked, unless the hedge delay passes.
    Spare,
    Chosen,
    Asked(Time),
    /// With its object, if this is a read.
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
    pub(super) fn may_answer(&self) -> bool {
        matches!(self, Self::Chosen | Self::Asked(_) | Self::Answered(_))
    }
}

#[derive(Debug)]
pub(super) struct Participant {
    pub(super) node: NodeId,
    /// The replica that its answer counts for: itself, unless it stands in.
    pub(super) replica: Member,
    pub(super) state: State,
}

impl Participant {
    pub(super) fn is_replica(&self) -> bool {
        self.node == self.replica.id
    }
}

#[derive(Debug)]
pub(super) struct Round<T> {
    /// `None` once the outcome is reported. The round then continues, for read repair and hints.
    pub(super) caller: Option<T>,
    pub(super) phase: Phase,
    pub(super) level: Consistency,
    pub(super) quorum: Quorum,
    pub(super) key: Key,
    /// What is being written, or the merge of what has been read.
    pub(super) object: Object,
    /// The replicas, and after them any stand-ins.
    pub(super) participants: Vec<Participant>,
    pub(super) expires: Time,
}

/// The quorum for `level`. It names replicas by position, so that testing it needs no search.
pub(super) fn quorum(level: Consistency, region: u16, participants: &[Participant]) -> Quorum {
    let replicas = participants.iter().take_while(|p| p.is_replica()).enumerate();
    level.quorum(region, replicas.map(|(at, p)| (NodeId::at(at), p.replica.region)))
}

impl<T> Round<T> {
    /// Whether the participants that pass `test` meet `quorum`. A stand-in counts for its replica.
    #[inline]
    pub(super) fn meets(&self, quorum: &Quorum, test: impl Fn(&Participant) -> bool) -> bool {
        let all = &self.participants[..];
        let stand_ins = &all[all.partition_point(Participant::is_replica)..];
        quorum.is_met(|at| {
            let p = &all[at.position()];
            test(p) || stand_ins.iter().any(|other| other.replica == p.replica && test(other))
        })
    }

    /// The replicas for which neither the replica nor a stand-in passes `test`.
    pub(super) fn uncovered(&self, test: impl Fn(&Participant) -> bool) -> Vec<Member> {
        let all = || self.participants.iter();
        let replicas = all().filter(|p| p.is_replica()).map(|p| p.replica);
        replicas.filter(|&replica| !all().any(|p| p.replica == replica && test(p))).collect()
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.participants.iter().any(|p| matches!(p.state, State::Asked(_)))
    }

    pub(super) fn choose_spares(&mut self) {
        self.set_states(|p| p.state == State::Spare, State::Chosen);
    }

    pub(super) fn set_states(&mut self, which: impl Fn(&Participant) -> bool, state: State) {
        self.participants.iter_mut().filter(|p| which(p)).for_each(|p| p.state = state.clone());
    }

    pub(super) fn request_for(&self, round_id: RoundId, participant: &Participant) -> Message {
        let key = self.key.clone();
        match self.phase {
            Phase::Read | Phase::Query { .. } => Message::Read { round_id, key },
            Phase::Write | Phase::WriteBack => Message::Write {
                round_id: Some(round_id),
                key,
                object: self.object.clone(),
                stand_in_for: (!participant.is_replica()).then_some(participant.replica.id),
            },
        }
    }
}
