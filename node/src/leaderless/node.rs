//! A node of the leaderless store: it is a replica, coordinates for clients, and stores hints.

use std::time::Duration;

use rand::RngExt;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::anti_entropy::{Comparison, Pass};
use super::coordinator::{Action, Clocks, Coordinator};
use super::dedup::{Admission, Deduplicator};
use super::hints::Hints;
use super::message::{Epoch, Message, Record, Reply, RoundId};
use super::object::Object;
use super::table::{Branch, Table, TableKey};
use super::version_vector::{VersionVector, Writer};
use super::{Config, LeaderlessClient, ReadRepair};
use crate::{
    Address, Checkpoint, Command, Context, Digest, Event, Key, Lsn, NodeId, Operation, Outcome,
    Protocol, Reason, ReplayError, Rng, Role, Status, Term, Time, Traffic,
};

/// How often a node tries a replica for which it has hints.
const HANDOFF_INTERVAL: Duration = Duration::from_millis(250);
/// A write or hint is refused if it would give a key more siblings than this.
const MAX_SIBLINGS: usize = 100;
/// Or more bytes of them. Several replicas' siblings must fit one frame, or reads would fail.
const MAX_SIBLINGS_BYTES: usize = crate::wire::MAX_FRAME_BYTES / 4;
const MAX_EXPIRIES_PER_TURN: usize = 1024;

type Cx = Context<Leaderless>;

/// Another node that holds some of the same keys.
struct Peer {
    id: NodeId,
    sets: Vec<usize>,
    /// The number of the latest anti-entropy pass that this node started with it.
    pass: u64,
}

pub struct Leaderless {
    id: NodeId,
    rng: Rng,
    table: Table,
    hints: Hints,
    durable: Lsn,
    dedup: Deduplicator,
    /// Its callers are clients, with their serial numbers.
    coordinator: Coordinator<(Address, u64)>,
    /// The replica sets that this node is in.
    sets: Vec<usize>,
    /// In the order of their next anti-entropy passes.
    peers: Vec<Peer>,
    next_comparison: Time,
    next_handoff: Time,
    next_expiry: Time,
}

impl Protocol for Leaderless {
    type Config = Config;
    type Message = Message;
    type Record = Record;
    type Client = LeaderlessClient;

    fn new(id: NodeId, config: Config, rng: Rng) -> Self {
        let member = *config.nodes.iter().find(|m| m.id == id).expect("the node is in the ring");
        let coordinator = Coordinator::new(config, Writer(0), member.region, Some(id));
        let all = coordinator.ring.replica_sets();
        let holds = |node, set: usize| all[set].replicas.iter().any(|m| m.id == node);
        let sets: Vec<usize> = (0..all.len()).filter(|&set| holds(id, set)).collect();
        let peers = coordinator.config.nodes.iter().filter_map(|m| {
            let sets: Vec<_> = sets.iter().copied().filter(|&set| holds(m.id, set)).collect();
            (m.id != id && !sets.is_empty()).then_some(Peer { id: m.id, sets, pass: 0 })
        });
        Self {
            id,
            rng,
            table: Table::default(),
            hints: Hints::default(),
            durable: Lsn::default(),
            dedup: Deduplicator::new(Epoch(0)),
            peers: peers.collect(),
            sets,
            coordinator,
            next_comparison: Time::NEVER,
            next_handoff: Time::ZERO,
            next_expiry: Time::NEVER,
        }
    }

    fn replay(&mut self, record: Record) -> Result<(), ReplayError> {
        self.apply(record, Lsn::default());
        Ok(())
    }

    fn start(&mut self, cx: &mut Cx) {
        // Differs after every restart, even with the same seed or a disk restored from a backup.
        let origin = [self.id.0.into(), cx.now.0].map(u64::to_le_bytes);
        let incarnation = xxh3_64_with_seed(origin.as_flattened(), self.rng.random());
        self.coordinator.set_writer(Writer(incarnation));
        self.dedup = Deduplicator::new(Epoch(incarnation));
        if let Some(interval) = self.comparison_interval() {
            self.next_comparison = cx.now + interval.mul_f64(self.rng.random_range(0.5..1.0));
        }
        cx.emit(Event::Role { role: Role::Replica, term: Term(0) });
    }

    fn receive(&mut self, from: Address, message: Message, cx: &mut Cx) {
        match (message, from) {
            (Message::Ping, _) => cx.send(from, Message::Pong(self.dedup.epoch)),
            (Message::Request { serial, epoch, request, context }, _) => {
                if request.operation == Operation::Get || self.admit(from, serial, epoch, cx) {
                    self.coordinator.begin((from, serial), request, &context, clocks(cx));
                }
            }
            (Message::Reply(round_id, reply), Address::Node(node)) => {
                self.coordinator.receive(node, round_id, reply, clocks(cx));
            }
            (Message::Read { round_id, key }, _) => self.read(from, round_id, key, cx),
            (Message::Write { round_id, key, object, stand_in_for }, _) => {
                let stored = match stand_in_for {
                    Some(target) => self.keep_hint(target, key, object, cx),
                    None => self.write(key, object, cx),
                };
                if let Some(round_id) = round_id {
                    let reply = if stored.is_some() { Reply::Stored } else { Reply::Refused };
                    self.reply(from, round_id, reply, stored.unwrap_or_default(), cx);
                }
            }
            (Message::Hint { target, key, object }, _) => {
                _ = self.keep_hint(target, key, object, cx)
            }
            (Message::Handoff(hints), _) => {
                let acks = hints.iter().map(|(key, object)| {
                    self.merge(key, object, cx);
                    (key.clone(), object.fingerprint(key))
                });
                let acks = Message::HandedOff(acks.collect());
                cx.send_when_durable(from, acks);
            }
            (Message::HandedOff(acks), Address::Node(node)) => self.handed_off(node, acks, cx),
            (Message::Compare(comparison), Address::Node(node)) => {
                self.compare(node, &comparison, cx)
            }
            (Message::Pong(_) | Message::Response { .. }, _) | (_, Address::Client(_)) => {}
        }
        self.apply_actions(cx);
    }

    fn command(&mut self, command: Command, cx: &mut Cx) {
        if command == Command::Repair {
            self.next_handoff = cx.now;
            (0..self.peers.len()).for_each(|peer| self.begin_pass(peer, cx));
        }
    }

    fn durable(&mut self, lsn: Lsn, _: &mut Cx) {
        self.durable = lsn;
    }

    fn advance(&mut self, cx: &mut Cx) {
        self.coordinator.advance(clocks(cx));
        self.apply_actions(cx);
        self.expire(cx);
        if self.hints.len() > 0 && self.next_handoff <= cx.now {
            self.next_handoff = cx.now + HANDOFF_INTERVAL;
            // Send one hint as a probe. The rest follow when the target answers.
            for member in &self.config().nodes {
                self.hand_off(member.id, 1, cx);
            }
        }
        if self.next_comparison <= cx.now
            && let Some(interval) = self.comparison_interval()
        {
            self.next_comparison = cx.now + interval;
            self.begin_pass(0, cx);
            self.peers.rotate_left(1);
        }
    }

    fn deadline(&self) -> Time {
        let handoff = if self.hints.len() > 0 { self.next_handoff } else { Time::NEVER };
        self.coordinator.deadline().min(handoff).min(self.next_comparison).min(self.next_expiry)
    }

    fn checkpoint(&self) -> Checkpoint<Self> {
        let objects = self.table.snapshot().map(|(key, object)| Record::Merge(key, object));
        Box::new(objects.chain(self.hints.snapshot()))
    }

    fn status(&self) -> Status {
        let digest = |&set| Digest { part: set as u64, hash: self.table.hash(Branch::root(set)) };
        let digests = self.sets.iter().map(digest).collect();
        let pending_hints = self.hints.len() as u64;
        Status { role: Role::Replica, pending_hints, digests, ..Status::default() }
    }

    fn traffic(message: &Message) -> Traffic {
        match message {
            Message::Read { .. } => Traffic::Read,
            Message::Write { .. } => Traffic::Write,
            _ => Traffic::Other,
        }
    }
}

fn clocks(cx: &Cx) -> Clocks {
    Clocks { now: cx.now, wall: cx.wall }
}

/// Whether `write` is a single version that takes `held` past a limit on siblings.
fn exceeds_sibling_limit(held: &Object, write: &Object, merged: &Object) -> bool {
    let siblings = |object: &Object| object.versions().count();
    let too_many = || siblings(merged) > MAX_SIBLINGS || merged.size() > MAX_SIBLINGS_BYTES;
    siblings(write) == 1 && siblings(merged) > siblings(held).max(1) && too_many()
}

impl Leaderless {
    fn config(&self) -> &Config {
        &self.coordinator.config
    }

    fn table_key(&self, key: Key) -> TableKey {
        (self.coordinator.ring.slot(&key), key)
    }

    fn apply(&mut self, record: Record, lsn: Lsn) {
        match record {
            Record::Merge(key, object) => {
                let table_key = self.table_key(key);
                if let Some(merged) = self.table.object(&table_key).merged(&object) {
                    self.table.set(table_key, merged, lsn);
                }
            }
            Record::Purge(key) => self.table.remove(&self.table_key(key)),
            Record::Hint { target, key, mut object, expires } => {
                object.absorb(self.hints.get(target, &key));
                self.hints.set(target, key, object, expires);
            }
            Record::DropHint { target, key } => self.hints.remove(target, &key),
        }
    }

    fn commit(&mut self, record: Record, cx: &mut Cx) -> Lsn {
        let lsn = cx.persist(record.clone());
        self.apply(record, lsn);
        lsn
    }

    fn apply_actions(&mut self, cx: &mut Cx) {
        for action in self.coordinator.actions.drain(..) {
            match action {
                Action::Send(node, message) => cx.send(node, message),
                Action::Finish((client, serial), outcome, context) => {
                    cx.send(client, Message::Response { serial, outcome, context });
                }
            }
        }
    }

    fn admit(&mut self, client: Address, serial: u64, epoch: Epoch, cx: &mut Cx) -> bool {
        match self.dedup.admit(client, epoch, serial) {
            Admission::First => return true,
            Admission::Duplicate => {}
            Admission::UnknownEpoch => {
                let outcome = Outcome::Unknown(Reason::SessionExpired);
                cx.send(client, Message::Pong(self.dedup.epoch));
                let context = VersionVector::default();
                cx.send(client, Message::Response { serial, outcome, context });
            }
        }
        false
    }

    /// Sends the reply once `lsn` is durable.
    fn reply(&self, to: Address, round_id: RoundId, reply: Reply, lsn: Lsn, cx: &mut Cx) {
        let reply = Message::Reply(round_id, reply);
        if lsn <= self.durable { cx.send(to, reply) } else { cx.send_when_durable(to, reply) }
    }

    fn read(&self, from: Address, round_id: RoundId, key: Key, cx: &mut Cx) {
        let replicas = self.coordinator.ring.replicas(&key);
        let (mut object, mut lsn) = (Object::Absent, Lsn::default());
        if replicas.iter().all(|m| m.id != self.id) {
            replicas.iter().for_each(|m| object.absorb(self.hints.get(m.id, &key)));
            lsn = Lsn(u64::MAX);
        } else if let Some(entry) = self.table.get(&self.table_key(key)) {
            (object, lsn) = (entry.object.clone(), entry.lsn);
        }
        // A read that skips its write-back counts this reply as a durable copy. Other reads
        // guarantee only completed writes, which are durable already.
        let counts_as_copy = self.config().abd || self.config().read_repair == ReadRepair::Blocking;
        let lsn = if counts_as_copy { lsn } else { Lsn::default() };
        self.reply(from, round_id, Reply::Found(object), lsn, cx);
    }

    /// Returns the record that makes the write durable, or `None` if it is refused.
    fn write(&mut self, key: Key, object: Object, cx: &mut Cx) -> Option<Lsn> {
        let table_key = self.table_key(key);
        let entry = self.table.get(&table_key);
        let held = entry.map_or(&Object::Absent, |entry| &entry.object);
        let Some(merged) = held.merged(&object) else {
            return Some(entry.map_or(Lsn::default(), |entry| entry.lsn));
        };
        if exceeds_sibling_limit(held, &object, &merged) {
            return None;
        }
        let lsn = cx.persist(Record::Merge(table_key.1.clone(), object));
        self.table.set(table_key, merged, lsn);
        Some(lsn)
    }

    /// Merges an object from a hint or from anti-entropy, which is never refused.
    fn merge(&mut self, key: &Key, object: &Object, cx: &mut Cx) {
        if self.table.object(&self.table_key(key.clone())).merged(object).is_some() {
            self.commit(Record::Merge(key.clone(), object.clone()), cx);
        }
    }

    fn keep_hint(&mut self, target: NodeId, key: Key, object: Object, cx: &mut Cx) -> Option<Lsn> {
        let expires = self.config().hints.map_or(Time::NEVER, |limit| cx.wall + limit);
        let held = self.hints.get(target, &key);
        let merged = held.merged(&object).unwrap_or_else(|| held.clone());
        if self.hints.is_full() || exceeds_sibling_limit(held, &object, &merged) {
            return None;
        }
        self.hints.set(target, key.clone(), merged, expires);
        Some(cx.persist(Record::Hint { target, key, object, expires }))
    }

    fn hand_off(&self, target: NodeId, most: usize, cx: &mut Cx) {
        let hints: Vec<_> = self.hints.batch(target, cx.wall).take(most).collect();
        if !hints.is_empty() {
            cx.send(target, Message::Handoff(hints));
        }
    }

    fn handed_off(&mut self, target: NodeId, acks: Vec<(Key, u64)>, cx: &mut Cx) {
        let before = self.hints.len();
        for (key, fingerprint) in acks {
            // Keep a hint that another write has changed since it was sent.
            if self.hints.get(target, &key).fingerprint(&key) == fingerprint {
                self.commit(Record::DropHint { target, key }, cx);
            }
        }
        if self.hints.len() < before {
            self.hand_off(target, usize::MAX, cx);
        }
    }

    /// Drops the tombstones and hints whose time has passed on the wall clock.
    fn expire(&mut self, cx: &mut Cx) {
        self.next_expiry = cx.now;
        for _ in 0..MAX_EXPIRIES_PER_TURN {
            let (delete, hint) = (self.table.oldest_delete(), self.hints.next_to_expire());
            let purge_at =
                delete.map_or(Time::NEVER, |(at, _)| *at + self.config().tombstone_grace);
            let next = hint.map_or(purge_at, |(expires, ..)| purge_at.min(*expires));
            let record = match (delete, hint) {
                (Some((_, (_, key))), _) if purge_at <= cx.wall => Record::Purge(key.clone()),
                (_, Some((_, target, key))) if next <= cx.wall => {
                    Record::DropHint { target: *target, key: key.clone() }
                }
                _ => {
                    self.next_expiry =
                        if next == Time::NEVER { next } else { cx.now + (next - cx.wall) };
                    return;
                }
            };
            self.commit(record, cx);
        }
    }

    /// The time between passes, such that each peer gets one in every period.
    fn comparison_interval(&self) -> Option<Duration> {
        self.config().anti_entropy?.checked_div(self.peers.len() as u32)
    }

    fn begin_pass(&mut self, peer: usize, cx: &mut Cx) {
        let peer = &mut self.peers[peer];
        peer.pass += 1;
        let pass = Pass { initiator: self.id, number: peer.pass };
        let opening = Comparison::opening(pass, &peer.sets, &self.table);
        cx.send(peer.id, Message::Compare(Box::new(opening)));
    }

    fn compare(&mut self, from: NodeId, comparison: &Comparison, cx: &mut Cx) {
        comparison.objects().for_each(|(key, object)| self.merge(key, object, cx));
        let answer = comparison.answer(&self.table, &self.coordinator.ring);
        let Pass { initiator, number } = answer.pass;
        if !answer.is_empty() || (answer.partial && initiator == from) {
            // Waiting for the sync limits a large repair to the speed of the disk.
            cx.send_when_durable(from, Message::Compare(Box::new(answer)));
        } else if answer.partial
            // Only the latest pass is continued, so that passes never multiply.
            && let Some(peer) = self.peers.iter().position(|peer| (peer.id, peer.pass) == (from, number))
        {
            self.begin_pass(peer, cx);
        }
    }
}
