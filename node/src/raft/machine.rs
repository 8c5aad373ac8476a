//! The replicated state: keys and values, sessions and membership. It clones in constant time, so
//! taking a snapshot stalls nothing.

use serde::{Deserialize, Serialize};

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

/// What became of an entry. Every node works this out and only the leader needs an [`Outcome`], so
/// it is kept to two words.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Applied {
    /// It was not a write.
    Passed,
    Written,
    Mismatch(Box<Option<Value>>),
    /// Its session can no longer tell whether it has run before.
    Expired,
}

impl Machine {
    /// Applies the next entry.
    #[inline]
    pub(super) fn apply(&mut self, entry: &Entry, config: &Config) -> Applied {
        self.applied = Position { term: entry.term, index: self.applied.index + 1 };
        let (hash, applied) = match &entry.payload {
            Payload::Noop => (0, Applied::Passed),
            Payload::Members(members) => {
                self.members = members.clone();
                let lists = [&members.voters, &members.outgoing, &members.learners];
                let hashes = lists.map(|list| list.iter().fold(0, |h, id| mix([h, id.0.into()])));
                (mix(hashes), Applied::Passed)
            }
            Payload::Proposal(proposal) => self.run(proposal, config),
        };
        self.chain = mix([self.chain, entry.term.0, hash]);
        applied
    }

    #[inline]
    fn run(&mut self, proposal: &Proposal, config: &Config) -> (u64, Applied) {
        let Proposal { key, operation, ticket, .. } = proposal;
        let (expect, value) = match operation {
            Operation::Get => return (key.stable_hash(), Applied::Passed),
            Operation::Put(value) => (None, Some(value)),
            Operation::Delete => (None, None),
            Operation::Cas { expect, value } => (Some(expect), Some(value)),
        };
        let hash = value.map_or_else(|| key.stable_hash(), |value| pair_hash(key, value));
        let mut write = || {
            match expect.map(|expect| (expect.as_ref(), self.store.get(key))) {
                Some((expect, found)) if expect != found => {
                    return Applied::Mismatch(Box::new(found.cloned()));
                }
                _ => self.store.set(key, value.map(|value| (value, hash))),
            }
            Applied::Written
        };
        let applied = if planted!(config, ApplyTwice) {
            write()
        } else {
            self.sessions.once(proposal, self.applied.index, write)
        };
        if self.sessions.open.len() > config.max_sessions {
            self.sessions.expire(config.max_sessions.div_ceil(2));
        }
        (hash ^ ticket.sequence, applied)
    }

    /// What to tell whoever proposed the entry that was just applied, unless it has expired.
    #[inline]
    pub(super) fn outcome(&self, entry: &Entry, applied: Applied) -> Option<Outcome> {
        match (applied, &entry.payload) {
            (Applied::Written, _) => Some(Outcome::Written),
            (Applied::Mismatch(found), _) => Some(Outcome::Mismatch(*found)),
            (Applied::Passed, Payload::Proposal(read)) => Some(self.read(&read.key)),
            (Applied::Passed | Applied::Expired, _) => None,
        }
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
        self.set(key, Some((value, pair_hash(key, value))));
    }

    #[inline]
    fn set(&mut self, key: &Key, new: Option<(&Value, u64)>) {
        let old = if let Some((value, hash)) = new {
            self.hash = self.hash.wrapping_add(hash);
            self.weight += pair_weight(key, value) as u64;
            self.pairs.insert(key, (value.clone(), hash))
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

#[inline]
fn pair_hash(key: &Key, value: &Value) -> u64 {
    mix([key.stable_hash(), value.stable_hash()])
}
