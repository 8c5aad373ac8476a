//! The replicated state: keys and values, sessions and membership. It clones in constant time, so
//! taking a snapshot stalls nothing.

use super::config::Config;
use super::entry::{Entry, Payload, Position, Proposal};
use super::map::{Map, StableHash, mix};
use super::mistake::planted;
use super::sessions::Sessions;
use crate::{Key, Members, Operation, Outcome, Value};

#[derive(Clone, Default)]
pub(super) struct Machine {
    pub(super) applied: Position,
    /// A hash of every entry up to `applied`.
    pub(super) chain: u64,
    pub(super) members: Members,
    pub(super) sessions: Sessions,
    pub(super) store: Store,
}

#[derive(Clone, Default)]
pub(super) struct Store {
    /// Each value, with the hash of it and its key.
    pub(super) pairs: Map<Key, (Value, u64)>,
    /// The sum of those hashes.
    hash: u64,
    pub(super) weight: u64,
}

impl Machine {
    /// Applies the next entry. Returns a proposal's outcome, unless its session has expired.
    pub(super) fn apply(&mut self, entry: &Entry, config: &Config) -> Option<Outcome> {
        self.applied = Position { term: entry.term, index: self.applied.index + 1 };
        let (hash, outcome) = match &entry.payload {
            Payload::Noop => (0, None),
            Payload::Members(members) => {
                self.members = members.clone();
                let lists = [&members.voters, &members.outgoing, &members.learners];
                let hashes = lists.map(|list| list.iter().fold(0, |h, id| mix([h, id.0.into()])));
                (mix(hashes), None)
            }
            Payload::Proposal(proposal) => self.run(proposal, config),
        };
        self.chain = mix([self.chain, entry.term.0, hash]);
        outcome
    }

    fn run(&mut self, proposal: &Proposal, config: &Config) -> (u64, Option<Outcome>) {
        let Proposal { key, operation, ticket, .. } = proposal;
        let (expect, value) = match operation {
            Operation::Get => return (key.stable_hash(), Some(self.read(key))),
            Operation::Put(value) => (None, Some(value)),
            Operation::Delete => (None, None),
            Operation::Cas { expect, value } => (Some(expect), Some(value)),
        };
        let hash = value.map_or_else(|| key.stable_hash(), |value| pair_hash(key, value));
        let mut write = || {
            match expect.map(|expect| (expect.as_ref(), self.store.get(key))) {
                Some((expect, found)) if expect != found => {
                    return Outcome::Mismatch(found.cloned());
                }
                _ => self.store.set(key, value.map(|value| (value.clone(), hash))),
            }
            Outcome::Written
        };
        let outcome = if planted!(config, ApplyTwice) {
            Some(write())
        } else {
            self.sessions.once(proposal, self.applied.index, write)
        };
        self.sessions.limit(config.max_sessions);
        (hash ^ ticket.sequence, outcome)
    }

    pub(super) fn read(&self, key: &Key) -> Outcome {
        Outcome::Read(self.store.get(key).cloned())
    }

    pub(super) fn digest(&self) -> u64 {
        mix([self.applied.index.0, self.chain, self.store.hash, self.sessions.hash()])
    }
}

impl Store {
    fn get(&self, key: &Key) -> Option<&Value> {
        self.pairs.get(key).map(|(value, _)| value)
    }

    pub(super) fn insert(&mut self, key: &Key, value: &Value) {
        self.set(key, Some((value.clone(), pair_hash(key, value))));
    }

    fn set(&mut self, key: &Key, new: Option<(Value, u64)>) {
        let old = if let Some(new) = new {
            self.hash = self.hash.wrapping_add(new.1);
            self.weight += pair_weight(key, &new.0) as u64;
            self.pairs.insert(key, new)
        } else {
            self.pairs.remove(key)
        };
        if let Some((value, hash)) = old {
            self.hash = self.hash.wrapping_sub(hash);
            self.weight -= pair_weight(key, &value) as u64;
        }
    }
}

pub(super) fn pair_weight(key: &Key, value: &Value) -> usize {
    size_of::<(Key, Value)>() + key.len() + value.len()
}

fn pair_hash(key: &Key, value: &Value) -> u64 {
    mix([key.stable_hash(), value.stable_hash()])
}
