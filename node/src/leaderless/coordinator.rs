//! Carries out reads and writes over a key's replicas. Nodes and coordinating clients share it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::history::{History, Writer};
use super::message::{Message, Reply, Ticket};
use super::object::{Object, Version};
use super::round::{Goal, Member, Round, State};
use super::{Config, ReadRepair, Ring, Site, Versions};
use crate::{Consistency, Key, NodeId, Operation, Outcome, Quorum, Reason, Request, Time, Value};

/// With this many rounds open, a request is refused.
const MAX_ROUNDS: usize = 1 << 18;

pub(super) enum Action<T> {
    Send(NodeId, Message),
    /// A read under version vectors also gives the context for the next write.
    Finish(T, Outcome, History),
}

#[derive(Clone, Copy)]
pub(super) struct Clocks {
    pub(super) now: Time,
    pub(super) wall: Time,
}

/// Who is coordinating, and where.
pub(super) struct Identity {
    pub(super) writer: Writer,
    pub(super) region: u16,
    /// `None` for a client, which has no disk for hints.
    pub(super) node: Option<NodeId>,
}

/// What a coordinator has seen of one node.
#[derive(Clone, Copy, Default)]
struct Health {
    heard: Time,
    /// Whether it was silent for a whole timeout. It is still asked, and an answer clears it.
    suspected: bool,
    quickest: Option<Duration>,
    /// It is not dialled again before this.
    unreachable_until: Time,
}

/// `T` names whoever waits for an operation.
pub(super) struct Coordinator<T> {
    pub(super) config: Config,
    pub(super) ring: Ring,
    pub(super) actions: Vec<Action<T>>,
    identity: Identity,
    last_stamp: Time,
    /// Under version vectors, how many writes this writer has made to each key.
    counters: FxHashMap<Key, u64>,
    last_ticket: Ticket,
    /// All have the same timeout, so they expire in this order.
    rounds: BTreeMap<Ticket, Box<Round<T>>>,
    hedges: VecDeque<(Time, Ticket)>,
    health: FxHashMap<NodeId, Health>,
}

impl<T> Coordinator<T> {
    pub(super) fn new(config: Config, identity: Identity) -> Self {
        let mut coordinator = Self {
            ring: Ring::new(&config),
            config,
            actions: Vec::new(),
            identity,
            last_stamp: Time::ZERO,
            counters: FxHashMap::default(),
            last_ticket: Ticket(0),
            rounds: BTreeMap::new(),
            hedges: VecDeque::new(),
            health: FxHashMap::default(),
        };
        coordinator.rename(coordinator.identity.writer);
        coordinator
    }

    /// Tickets follow from the name, so that a reply meant for an earlier life matches no round.
    pub(super) fn rename(&mut self, writer: Writer) {
        self.identity.writer = writer;
        self.last_ticket = Ticket(writer.0 >> 1);
    }

    pub(super) fn begin(&mut self, caller: T, request: Request, context: &History, at: Clocks) {
        let Request { key, operation, consistency } = request;
        let (w, r) = (consistency.unwrap_or(self.config.w), consistency.unwrap_or(self.config.r));
        let value = match operation {
            Operation::Cas { .. } => return self.fail(caller, Reason::NeedsConsensus),
            _ if self.rounds.len() >= MAX_ROUNDS => return self.fail(caller, Reason::Overloaded),
            Operation::Get => return self.open(caller, Goal::Read, r, key, Object::Absent, at),
            Operation::Put(value) => Some(value),
            Operation::Delete => None,
        };
        if self.config.abd {
            self.open(caller, Goal::Query { value, w }, self.config.r, key, Object::Absent, at);
        } else {
            let object = self.version(&key, value, context, at.wall);
            self.open(caller, Goal::Write, w, key, object, at);
        }
    }

    pub(super) fn receive(&mut self, from: NodeId, ticket: Ticket, reply: Reply, at: Clocks) {
        let health = self.health.entry(from).or_default();
        (health.heard, health.suspected) = (at.now, false);
        let Some(mut round) = self.rounds.remove(&ticket) else { return };
        if let Some(member) = round.members.iter_mut().find(|member| member.node == from)
            && let State::Asked(since) = member.state
        {
            let took = at.now - since;
            health.quickest = Some(health.quickest.map_or(took, |quickest| quickest.min(took)));
            member.state = match reply {
                Reply::Found(object) => {
                    round.object.absorb(&object);
                    State::Answered(object)
                }
                Reply::Stored => State::Answered(Object::Absent),
                Reply::Refused => State::Refused,
            };
        }
        self.settle(ticket, round, at);
    }

    /// The connection to `node` closed. It counts as lost in every round begun before `until`.
    pub(super) fn unreachable(&mut self, node: NodeId, until: Time, at: Clocks) {
        let health = self.health.entry(node).or_default();
        (health.suspected, health.unreachable_until) = (true, until);
        let awaits =
            |member: &Member| member.node == node && matches!(member.state, State::Asked(_));
        let affected = self.rounds.extract_if(.., |_, round| round.members.iter().any(awaits));
        for (ticket, mut round) in affected.collect::<Vec<_>>() {
            round.members.iter_mut().filter(|m| awaits(m)).for_each(|m| m.state = State::Lost);
            self.settle(ticket, round, at);
        }
    }

    pub(super) fn advance(&mut self, at: Clocks) {
        while let Some(&(due, ticket)) = self.hedges.front() {
            let wanted = self.rounds.get(&ticket).is_some_and(|round| round.caller.is_some());
            if wanted && due > at.now {
                break;
            }
            self.hedges.pop_front();
            if wanted && let Some(mut round) = self.rounds.remove(&ticket) {
                round.choose_spares();
                self.settle(ticket, round, at);
            }
        }
        while let Some(first) = self.rounds.first_entry().filter(|e| e.get().expires <= at.now) {
            let mut round = first.remove();
            for member in &mut round.members {
                if let State::Asked(since) = member.state {
                    member.state = State::Lost;
                    let health = self.health.entry(member.node).or_default();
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

    /// Stamps from one writer only rise, so no two of its writes share one.
    fn version(&mut self, key: &Key, value: Option<Value>, context: &History, at: Time) -> Object {
        self.last_stamp = at.max(self.last_stamp + Duration::from_nanos(1));
        let version = Version { stamp: self.last_stamp, writer: self.identity.writer, value };
        if self.config.versions == Versions::LastWriteWins {
            return Object::Latest(version);
        }
        let counter = self.counters.entry(key.clone()).or_default();
        *counter += 1;
        Object::succeeding(context, *counter, version)
    }

    fn open(
        &mut self,
        caller: T,
        goal: Goal,
        level: Consistency,
        key: Key,
        object: Object,
        at: Clocks,
    ) {
        let chosen = |&replica| Member { replica, node: replica.id, state: State::Chosen };
        let replicas = self.ring.replicas(&key);
        let quorum = self.quorum(level, replicas);
        if !quorum.is_met(|_| true) {
            return self.fail(caller, Reason::Unavailable);
        }
        let members = replicas.iter().map::<Member, _>(chosen).collect();
        let (caller, expires) = (Some(caller), at.now);
        let mut round =
            Box::new(Round { caller, goal, level, quorum, key, object, members, expires });
        let hedge = self.config.hedge.filter(|_| round.goal != Goal::Write);
        if hedge.is_some() {
            self.spare_the_slowest(&mut round);
        }
        let ticket = self.launch(round, at);
        self.hedges.extend(hedge.map(|delay| (at.now + delay, ticket)));
    }

    fn launch(&mut self, mut round: Box<Round<T>>, at: Clocks) -> Ticket {
        self.last_ticket.0 += 1;
        let ticket = self.last_ticket;
        round.expires = at.now + self.config.replica_timeout;
        self.settle(ticket, round, at);
        ticket
    }

    /// Does what the round's state now calls for, and keeps it while an answer is awaited.
    fn settle(&mut self, ticket: Ticket, mut round: Box<Round<T>>, at: Clocks) {
        if round.caller.is_some() {
            if !round.meets(&round.quorum, |member| member.state.has_answered()) {
                self.pursue(ticket, &mut round, at.now);
            } else if let Some(finished) = self.conclude(round, at) {
                round = finished;
            } else {
                return;
            }
        }
        if round.caller.is_none() && round.goal == Goal::Read {
            self.repair(&mut round);
        }
        if round.is_waiting() {
            self.rounds.insert(ticket, round);
        } else if round.goal == Goal::Write && self.config.hints.is_some() {
            self.leave_hints(&round);
        }
    }

    /// Asks whoever is needed for a quorum, and gives up if there can be none.
    fn pursue(&mut self, ticket: Ticket, round: &mut Round<T>, now: Time) {
        let can_succeed = |round: &Round<T>| round.meets(&round.quorum, |m| m.state.is_hopeful());
        loop {
            if !can_succeed(round) {
                round.choose_spares();
            }
            // A stand-in may know nothing of the key, and a read of all must miss nothing.
            if self.config.sloppy && !(round.goal == Goal::Read && round.level == Consistency::All)
            {
                self.choose_stand_ins(round);
            }
            if self.ask_chosen(ticket, round, now) {
                break;
            }
        }
        if let Some(caller) = (!can_succeed(round)).then(|| round.caller.take()).flatten() {
            let refused = round.members.iter().any(|member| member.state == State::Refused);
            let reason = if refused { Reason::Overloaded } else { Reason::Unavailable };
            let outcome =
                if round.goal == Goal::Write { Outcome::Unknown } else { Outcome::Failed };
            self.actions.push(Action::Finish(caller, outcome(reason), History::default()));
        }
    }

    /// Says whether all of them could be asked.
    fn ask_chosen(&mut self, ticket: Ticket, round: &mut Round<T>, now: Time) -> bool {
        let mut all = true;
        for position in 0..round.members.len() {
            let member = &round.members[position];
            if member.state != State::Chosen {
                continue;
            }
            round.members[position].state = if now < self.health(member.node).unreachable_until {
                all = false;
                State::Lost
            } else {
                self.actions.push(Action::Send(member.node, round.question(ticket, member)));
                State::Asked(now)
            };
        }
        all
    }

    /// Acts on a quorum of answers. Returns the round unless another has taken over from it.
    fn conclude(&mut self, mut round: Box<Round<T>>, at: Clocks) -> Option<Box<Round<T>>> {
        if round.goal == Goal::Read && self.prepare_write_back(&mut round) {
            self.launch(round, at);
            return None;
        }
        let caller = round.caller.take().expect("only an unfinished round concludes");
        self.actions.push(match round.goal {
            Goal::Write => Action::Finish(caller, Outcome::Written, History::default()),
            Goal::Read | Goal::WriteBack => {
                Action::Finish(caller, round.object.outcome(), round.object.context())
            }
            Goal::Query { value, w } => {
                self.last_stamp = self.last_stamp.max(round.object.newest_stamp());
                let object = self.version(&round.key, value, &History::default(), at.wall);
                self.open(caller, Goal::Write, w, round.key, object, at);
                return None;
            }
        });
        Some(round)
    }

    /// Turns a read into a write of what it found, if too few replicas hold that for it to return.
    fn prepare_write_back(&self, round: &mut Round<T>) -> bool {
        let level = match self.config.read_repair {
            _ if self.config.abd => self.config.w,
            ReadRepair::Blocking => round.level,
            ReadRepair::Off | ReadRepair::Background => return false,
        };
        let quorum = self.quorum(level, self.ring.replicas(&round.key));
        let holds = State::Answered(round.object.clone());
        if round.object == Object::Absent || round.meets(&quorum, |member| member.state == holds) {
            return false;
        }
        for member in round.members.iter_mut().filter(|member| member.state != holds) {
            member.state = State::Chosen;
        }
        (round.goal, round.level, round.quorum) = (Goal::WriteBack, level, quorum);
        true
    }

    /// Brings every replica that has answered a read up to all that the read has seen.
    fn repair(&mut self, round: &mut Round<T>) {
        if self.config.read_repair == ReadRepair::Off {
            return;
        }
        for member in round.members.iter_mut().filter(|member| member.is_replica()) {
            if let State::Answered(held) = &mut member.state
                && *held != round.object
            {
                *held = round.object.clone();
                let (key, object) = (round.key.clone(), held.clone());
                let write = Message::Write { ticket: None, key, object, stand_in_for: None };
                self.actions.push(Action::Send(member.node, write));
            }
        }
    }

    /// A node keeps its own hints. A client leaves them with a replica that took the write.
    fn leave_hints(&mut self, round: &Round<T>) {
        let took = round.members.iter().find(|member| member.state.has_answered());
        let Some(keeper) = self.identity.node.or(took.map(|member| member.node)) else { return };
        for replica in round.uncovered(|member| member.state != State::Lost) {
            let (key, object) = (round.key.clone(), round.object.clone());
            self.actions
                .push(Action::Send(keeper, Message::Hint { target: replica.id, key, object }));
        }
    }

    /// Leaves the smallest quorum of the quickest replicas. One that was never timed counts as
    /// quick, so that it is tried.
    fn spare_the_slowest(&self, round: &mut Round<T>) {
        let trusted = |member: &Member| !self.health(member.node).suspected;
        round.members.sort_by_key(|member| Reverse(self.health(member.node).quickest));
        for position in 0..round.members.len() {
            let node = round.members[position].node;
            let others = |other: &Member| {
                other.node != node && other.state == State::Chosen && trusted(other)
            };
            if trusted(&round.members[position]) && round.meets(&round.quorum, others) {
                round.members[position].state = State::Spare;
            }
        }
    }

    /// Gives each replica that is lost or suspected the next node along the ring.
    fn choose_stand_ins(&self, round: &mut Round<T>) {
        let suspected = |node| self.health(node).suspected;
        let dependable = |m: &Member| match m.state {
            State::Lost => false,
            State::Chosen | State::Asked(_) => !(m.is_replica() && suspected(m.node)),
            State::Spare | State::Answered(_) | State::Refused => true,
        };
        for replica in round.uncovered(dependable).collect::<Vec<_>>() {
            let nodes = self.ring.preference_list(&round.key).iter().map(|site| site.id);
            let unused =
                nodes.filter(|&node| round.members.iter().all(|member| member.node != node));
            let Some(node) = unused.min_by_key(|&node| suspected(node)) else { return };
            round.members.push(Member { node, replica, state: State::Chosen });
        }
    }

    fn quorum(&self, level: Consistency, replicas: &[Site]) -> Quorum {
        level.quorum(self.identity.region, replicas.iter().map(|site| (site.id, site.region)))
    }

    fn health(&self, node: NodeId) -> Health {
        self.health.get(&node).copied().unwrap_or_default()
    }

    fn fail(&mut self, caller: T, reason: Reason) {
        self.actions.push(Action::Finish(caller, Outcome::Failed(reason), History::default()));
    }
}
