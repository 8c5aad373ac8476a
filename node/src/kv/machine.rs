//! Keys, values and sessions. The state clones in constant time, so a snapshot stalls nothing.

use serde::{Deserialize, Serialize};

use super::map::{Map, StableHash, mix};
use super::sessions::{Session, Sessions, WriteResult};
use super::{Proposal, SessionId};
use crate::{Index, Key, Operation, Outcome, Value};

#[derive(Clone, Default)]
pub(crate) struct Machine {
    sessions: Sessions,
    store: Store,
}

#[derive(Clone, Default)]
struct Store {
    /// Each value, with the hash of it and its key.
    pairs: Map<Key, (Value, u64)>,
    /// The sum of those hashes.
    hash: u64,
    weight: u64,
}

/// The result of applying a proposal.
pub(crate) enum Applied {
    Read,
    Write(WriteResult),
    /// Its session can no longer tell whether it has run before.
    SessionExpired,
}

/// Some of a machine's pairs and sessions.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct SnapshotPart {
    pairs: Vec<(Key, Value)>,
    sessions: Vec<(SessionId, Session)>,
}

impl Machine {
    /// Applies the proposal at `index` of the log, and also returns a hash of it. Without
    /// `max_sessions` no sessions are kept, so a retried write applies again.
    #[inline]
    pub(crate) fn apply(
        &mut self,
        proposal: &Proposal,
        index: Index,
        max_sessions: Option<usize>,
    ) -> (u64, Applied) {
        let Proposal { key, operation, request_id, .. } = proposal;
        let (expect, value) = match operation {
            Operation::Get => return (key.stable_hash(), Applied::Read),
            Operation::Put(value) => (None, Some(value)),
            Operation::Delete => (None, None),
            Operation::Cas { expect, value } => (Some(expect), Some(value)),
        };
        let hash = value.map_or_else(|| key.stable_hash(), |value| pair_hash(key, value));
        let mut write = || {
            match expect.map(|expect| (expect.as_ref(), self.store.get(key))) {
                Some((expect, found)) if expect != found => {
                    return WriteResult::Mismatch(Box::new(found.cloned()));
                }
                _ => self.store.set(key, value.map(|value| (value, hash))),
            }
            WriteResult::Written
        };
        let hash = hash ^ request_id.sequence;
        let Some(max_sessions) = max_sessions else { return (hash, Applied::Write(write())) };
        let result = self.sessions.once(proposal, index, write);
        if self.session_count() > max_sessions {
            self.sessions.expire(max_sessions.div_ceil(2));
        }
        (hash, result.map_or(Applied::SessionExpired, Applied::Write))
    }

    /// The outcome of the proposal on `key` that was just applied. `None` if its session expired.
    #[inline]
    pub(crate) fn outcome(&self, key: &Key, applied: Applied) -> Option<Outcome> {
        match applied {
            Applied::Read => Some(self.read(key)),
            Applied::Write(WriteResult::Written) => Some(Outcome::Written),
            Applied::Write(WriteResult::Mismatch(found)) => Some(Outcome::Mismatch(*found)),
            Applied::SessionExpired => None,
        }
    }

    pub(crate) fn read(&self, key: &Key) -> Outcome {
        Outcome::Read(self.store.get(key).cloned())
    }

    /// The hashes of the pairs and of the sessions.
    pub(crate) fn hashes(&self) -> [u64; 2] {
        [self.store.hash, self.sessions.hash]
    }

    /// Roughly the bytes that the pairs take in memory.
    pub(crate) fn weight(&self) -> u64 {
        self.store.weight
    }

    pub(crate) fn session_count(&self) -> usize {
        self.sessions.open.len()
    }

    /// Cuts the current state into parts of about `bytes`. The last part comes with the index up to
    /// which sessions have expired.
    pub(crate) fn snapshot(
        &self,
        bytes: usize,
    ) -> impl Iterator<Item = (SnapshotPart, Option<Index>)> + use<> {
        let (mut pairs, mut sessions) = (self.store.pairs.entries(), self.sessions.open.entries());
        let mut expired = Some(self.sessions.expired);
        std::iter::from_fn(move || {
            expired?;
            let (mut part, mut weight) = (SnapshotPart::default(), 0);
            while weight < bytes.max(1) {
                if let Some((key, (value, _))) = pairs.next() {
                    weight += pair_weight(&key, &value);
                    part.pairs.push((key, value));
                } else if let Some((id, session)) = sessions.next() {
                    weight += session.weight();
                    part.sessions.push((id, session));
                } else {
                    return Some((part, expired.take()));
                }
            }
            Some((part, None))
        })
    }

    /// Adds one item of a [`snapshot`](Self::snapshot).
    pub(crate) fn restore(&mut self, part: &SnapshotPart, expired: Option<Index>) {
        for (key, value) in &part.pairs {
            self.store.set(key, Some((value, pair_hash(key, value))));
        }
        for (id, session) in &part.sessions {
            self.sessions.insert(*id, session.clone());
        }
        self.sessions.expired = expired.unwrap_or_default();
    }
}

impl Store {
    fn get(&self, key: &Key) -> Option<&Value> {
        self.pairs.get(key).map(|(value, _)| value)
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

fn pair_weight(key: &Key, value: &Value) -> usize {
    size_of::<(Key, Value)>() + key.len() + value.len()
}

#[inline]
fn pair_hash(key: &Key, value: &Value) -> u64 {
    mix([key.stable_hash(), value.stable_hash()])
}
