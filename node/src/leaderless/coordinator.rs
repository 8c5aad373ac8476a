//! Runs reads and writes on a key's replicas. Both nodes and coordinating clients use it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::message::{Message, Reply, RoundId};
use super::object::{Object, Version};
use super::round::{Participant, Phase, Round, State, quorum};
use super::version_vector::{VersionVector, Writer};
use super::{Config, ReadRepair, Ring, Versions};
use crate::Outcome::{Failed, Unknown};
use crate::{Consistency, Key, NodeId, Operation, Outcome, Reason, Request, Time, Value};

/// With this many rounds open, a request is refused.
const MAX_ROUNDS: usize = 1 << 18;

pub(super) enum Action<T> {
    Send(NodeId, Message),
    /// A read under version vectors also gives the context for the next write.
    Finish(T, Outcome, VersionVector),
}

#[derive(Clone, Copy)]
pub(super) struct Clocks {
    pub(super) now: Time,
    pub(super) wall: Time,
}

/// What a coordinator has seen of one node.
#[derive(Clone, Copy, Default)]
struct Health {
    heard: Time,
    /// Whether it was silent for a whole timeout. It still gets requests, and a reply clears this.
    suspected: bool,
    min_rtt: Option<Duration>,
    /// It is not dialled again before this.
    unreachable_until: Time,
}

/// `T` identifies the caller that is waiting for an operation.
pub(super) struct Coordinator<T> {
    pub(super) config: Config,
    pub(super) ring: Ring,
    pub(super) actions: Vec<Action<T>>,
    writer: Writer,
    region: u16,
    /// `None` for a client, which has no disk for hints.
    node: Option<NodeId>,
    last_timestamp: Time,
    /// Under version vectors, how many writes this writer has made to each key.
    counters: FxHashMap<Key, u64>,
    last_round: RoundId,
    /// All have the same timeout, so they expire in this order.
    rounds: BTreeMap<RoundId, Box<Round<T>>>,
    hedges: VecDeque<(Time, RoundId)>,
    health: FxHashMap<NodeId, Health>,
}

impl<T> Coordinator<T> {
    pub(super) fn new(config: Config, writer: Writer, region: u16, node: Option<NodeId>) -> Self {
        Self {
            ring: Ring::new(&config),
            config,
            actions: Vec::new(),
            last_round: RoundId(writer.0 >> 1),
            writer,
            region,
            node,
            last_timestamp: Time::ZERO,
            counters: FxHashMap::default(),

            rounds: BTreeMap::new(),
            hedges: VecDeque::new(),
            health: FxHashMap::default(),
        }
    }

    /// Round ids start from the writer id, so that a reply from before a restart matches no round.
    pub(super) fn set_writer(&mut self, writer: Writer) {
        self.writer = writer;
        self.last_round = RoundId(writer.0 >> 1);
    }

    pub(super) fn begin(&mut self, caller: T, request: Request, seen: &VersionVector, at: Clocks) {
        let Request { key, operation, consistency } = request;
        let (w, r) = (consistency.unwrap_or(self.config.w), consistency.unwrap_or(self.config.r));
        let value = match operation {
            Operation::Cas { .. } => return self.finish(caller, Failed(Reason::NeedsConsensus)),
            _ if self.rounds.len() >= MAX_ROUNDS => {
                return self.finish(caller, Failed(Reason::Overloaded));
            }
            Operation::Get => return self.open(caller, Phase::Read, r, key, Object::Absent, at),
            Operation::Put(value) => Some(value),
            Operation::Delete => None,
        };
        if self.config.abd {
            self.open(caller, Phase::Query { value, w }, self.config.r, key, Object::Absent, at);
        } else {
            let object = self.version(&key, value, seen, at.wall);
            self.open(caller, Phase::Write, w, key, object, at);
        }
    }

    pub(super) fn receive(&mut self, from: NodeId, id: RoundId, reply: Reply, at: Clocks) {
        let health = self.health.entry(from).or_default();
        (health.heard, health.suspected) = (at.now, false);
        let Some(mut round) = self.rounds.remove(&id) else { return };
        if let Some(participant) = round.participants.iter_mut().find(|p| p.node == from)
            && let State::Asked(since) = participant.state
        {
            let took = at.now - since;
            health.min_rtt = Some(health.min_rtt.map_or(took, |min_rtt| min_rtt.min(took)));
            participant.state = match reply {
                Reply::Found(object) => {
                    round.object.absorb(&object);
                    State::Answered(object)
                }
                Reply::Stored => State::Answered(Object::Absent),
                Reply::Refused => State::Refused,
            };
        }
        self.update_round(id, round, at);
    }

    /// The connection to `node` closed. It counts as lost in every round begun before `until`.
    pub(super) fn unreachable(&mut self, node: NodeId, until: Time, at: Clocks) {
        let health = self.health.entry(node).or_default();
        (health.suspected, health.unreachable_until) = (true, until);
        let awaits = |p: &Participant| p.node == node && matches!(p.state, State::Asked(_));
        let affected = self.rounds.extract_if(.., |_, round| round.participants.iter().any(awaits));
        for (id, mut round) in affected.collect::<Vec<_>>() {
            round.set_states(awaits, State::Lost);
            self.update_round(id, round, at);
        }
    }

    pub(super) fn advance(&mut self, at: Clocks) {
        while let Some(&(due, id)) = self.hedges.front() {
            let wanted = self.rounds.get(&id).is_some_and(|round| round.caller.is_some());
            if wanted && due > at.now {
                break;
            }
            self.hedges.pop_front();
            if wanted && let Some(mut round) = self.rounds.remove(&id) {
                round.choose_spares();
                self.update_round(id, round, at);
            }
        }
        while let Some(first) = self.rounds.first_entry().filter(|e| e.get().expires <= at.now) {
            let mut round = first.remove();
            for participant in &mut round.participants {
                if let State::Asked(since) = participant.state {
                    participant.state = State::Lost;
                    let health = self.health.entry(participant.node).or_default();
                    health.suspected |= health.heard <= since;
                }
            }
            // Spares and stand-ins, if any are left, get a timeout of their own.
            self.launch(round, at);
        }
    }

    pub(super) fn deadline(&self) -> Time {
        let expiry = self.rounds.first_key_value().map_or(Time::NEVER, |(_, round)| round.expires);
        self.hedges.front().map_or(expiry, |&(due, _)| due.min(expiry))
    }

    /// A writer's timestamps strictly increase, so no two of its writes share one.
    fn version(
        &mut self,
        key: &Key,
        value: Option<Value>,
        seen: &VersionVector,
        at: Time,
    ) -> Object {
        self.last_timestamp = at.max(self.last_timestamp + Duration::from_nanos(1));
        let version = Version { timestamp: self.last_timestamp, writer: self.writer, value };
        if self.config.versions == Versions::LastWriteWins {
            return Object::Latest(version);
        }
        let counter = self.counters.entry(key.clone()).or_default();
        *counter += 1;
        Object::succeeding(seen, *counter, version)
    }

    fn open(
        &mut self,
        caller: T,
        phase: Phase,
        level: Consistency,
        key: Key,
        object: Object,
        at: Clocks,
    ) {
        let chosen = |&replica| Participant { replica, node: replica.id, state: State::Chosen };
        let participants: Vec<_> = self.ring.replicas(&key).iter().map(chosen).collect();
        let quorum = quorum(level, self.region, &participants);
        if !quorum.is_met(|_| true) {
            return self.finish(caller, Failed(Reason::Unavailable));
        }

        let (caller, expires) = (Some(caller), at.now);
        let mut round =
            Box::new(Round { caller, phase, level, quorum, key, object, participants, expires });
        let hedge = self.config.hedge.filter(|_| round.phase != Phase::Write);
        if hedge.is_some() {
            self.mark_slowest_as_spares(&mut round);
        }
        let id = self.launch(round, at);
        self.hedges.extend(hedge.map(|delay| (at.now + delay, id)));
    }

    fn launch(&mut self, mut round: Box<Round<T>>, at: Clocks) -> RoundId {
        self.last_round.0 += 1;
        let id = self.last_round;
        round.expires = at.now + self.config.replica_timeout;
        self.update_round(id, round, at);
        id
    }

    /// Takes the round's next step, and keeps the round while any reply is outstanding.
    fn update_round(&mut self, id: RoundId, mut round: Box<Round<T>>, at: Clocks) {
        if round.caller.is_some() {
            if !round.meets(&round.quorum, |p| p.state.has_answered()) {
                self.seek_quorum(id, &mut round, at.now);
            } else if let Some(finished) = self.finish_round(round, at) {
                round = finished;
            } else {
                return;
            }
        }
        if round.caller.is_none() && round.phase == Phase::Read {
            self.repair(&mut round);
        }
        if round.is_waiting() {
            self.rounds.insert(id, round);
        } else if round.phase == Phase::Write && self.config.hints.is_some() {
            self.leave_hints(&round);
        }
    }

    /// Asks the nodes that a quorum needs, and fails the operation if it cannot be met.
    fn seek_quorum(&mut self, id: RoundId, round: &mut Round<T>, now: Time) {
        let can_succeed = |round: &Round<T>| round.meets(&round.quorum, |p| p.state.may_answer());
        loop {
            if !can_succeed(round) {
                round.choose_spares();
            }
            // A stand-in may not have the key, and a read at `All` must see every write.
            let reads_all = round.phase == Phase::Read && round.level == Consistency::All;
            if self.config.sloppy && !reads_all {
                self.choose_stand_ins(round);
            }
            if self.ask_chosen(id, round, now) {
                break;
            }
        }
        if !can_succeed(round)
            && let Some(caller) = round.caller.take()
        {
            let refused = round.participants.iter().any(|p| p.state == State::Refused);
            let reason = if refused { Reason::Overloaded } else { Reason::Unavailable };
            let outcome = if round.phase == Phase::Write { Unknown } else { Failed };
            self.finish(caller, outcome(reason));
        }
    }

    /// Returns whether all the chosen nodes were reachable.
    fn ask_chosen(&mut self, id: RoundId, round: &mut Round<T>, now: Time) -> bool {
        let mut all = true;
        for position in 0..round.participants.len() {
            let participant = &round.participants[position];
            if participant.state != State::Chosen {
                continue;
            }
            let node = participant.node;
            round.participants[position].state = if now < self.health(node).unreachable_until {
                all = false;
                State::Lost
            } else {
                self.actions.push(Action::Send(node, round.request_for(id, participant)));
                State::Asked(now)
            };
        }
        all
    }

    /// Handles a quorum of replies. Returns the round, unless a second phase has replaced it.
    fn finish_round(&mut self, mut round: Box<Round<T>>, at: Clocks) -> Option<Box<Round<T>>> {
        if round.phase == Phase::Read && self.prepare_write_back(&mut round) {
            self.launch(round, at);
            return None;
        }
        let caller = round.caller.take().expect("a round finishes once");
        self.actions.push(match round.phase {
            Phase::Write => Action::Finish(caller, Outcome::Written, VersionVector::default()),
            Phase::Read | Phase::WriteBack => {
                Action::Finish(caller, round.object.outcome(), round.object.context())
            }
            Phase::Query { value, w } => {
                self.last_timestamp = self.last_timestamp.max(round.object.newest_timestamp());
                let object = self.version(&round.key, value, &VersionVector::default(), at.wall);
                self.open(caller, Phase::Write, w, round.key, object, at);
                return None;
            }
        });
        Some(round)
    }

    /// Turns a read into a write-back, if too few replicas have its result for it to return.
    fn prepare_write_back(&self, round: &mut Round<T>) -> bool {
        let level = match self.config.read_repair {
            _ if self.config.abd => self.config.w,
            ReadRepair::Blocking => round.level,
            ReadRepair::Off | ReadRepair::Background => return false,
        };
        let quorum = quorum(level, self.region, &round.participants);
        let holds = State::Answered(round.object.clone());
        if round.object == Object::Absent || round.meets(&quorum, |p| p.state == holds) {
            return false;
        }
        round.set_states(|p| p.state != holds, State::Chosen);
        (round.phase, round.level, round.quorum) = (Phase::WriteBack, level, quorum);
        true
    }

    /// Read repair: sends the merged object to every replica that answered with a stale one.
    fn repair(&mut self, round: &mut Round<T>) {
        if self.config.read_repair == ReadRepair::Off {
            return;
        }
        for participant in round.participants.iter_mut().filter(|p| p.is_replica()) {
            if let State::Answered(held) = &mut participant.state
                && *held != round.object
            {
                *held = round.object.clone();
                let (key, object) = (round.key.clone(), held.clone());
                let write = Message::Write { round_id: None, key, object, stand_in_for: None };
                self.actions.push(Action::Send(participant.node, write));
            }
        }
    }

    /// A node stores its own hints. A client sends them to a replica that accepted the write.
    fn leave_hints(&mut self, round: &Round<T>) {
        let took = round.participants.iter().find(|p| p.state.has_answered());
        let Some(holder) = self.node.or(took.map(|p| p.node)) else {
            return;
        };
        for replica in round.uncovered(|p| p.state != State::Lost) {
            let (key, object) = (round.key.clone(), round.object.clone());
            let hint = Message::Hint { target: replica.id, key, object };
            self.actions.push(Action::Send(holder, hint));
        }
    }

    /// For a hedged read, keeps only a minimal quorum of the fastest replicas. A replica with no
    /// measured round trip counts as fast, so that it gets one.
    fn mark_slowest_as_spares(&self, round: &mut Round<T>) {
        let trusted = |p: &Participant| !self.health(p.node).suspected;
        round.participants.sort_by_key(|p| Reverse(self.health(p.node).min_rtt));
        round.quorum = quorum(round.level, self.region, &round.participants);
        for position in 0..round.participants.len() {
            let node = round.participants[position].node;
            let others = |other: &Participant| {
                other.node != node && other.state == State::Chosen && trusted(other)
            };
            if trusted(&round.participants[position]) && round.meets(&round.quorum, others) {
                round.participants[position].state = State::Spare;
            }
        }
    }

    /// Gives each replica that is lost or suspected the next node along the ring.
    fn choose_stand_ins(&self, round: &mut Round<T>) {
        let suspected = |node| self.health(node).suspected;
        let dependable = |p: &Participant| match p.state {
            State::Lost => false,
            State::Chosen | State::Asked(_) => !(p.is_replica() && suspected(p.node)),
            State::Spare | State::Answered(_) | State::Refused => true,
        };
        for replica in round.uncovered(dependable) {
            let nodes = self.ring.preference_list(&round.key).iter().map(|m| m.id);
            let unused = nodes.filter(|&node| round.participants.iter().all(|p| p.node != node));
            let Some(node) = unused.min_by_key(|&node| suspected(node)) else { return };
            round.participants.push(Participant { node, replica, state: State::Chosen });
        }
    }

    fn health(&self, node: NodeId) -> Health {
        self.health.get(&node).copied().unwrap_or_default()
    }

    fn finish(&mut self, caller: T, outcome: Outcome) {
        self.actions.push(Action::Finish(caller, outcome, VersionVector::default()));
    }
}
