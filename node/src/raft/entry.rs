//! Log entries, and runs of them that the log, records and messages share without copying.

use std::ops::{Deref, Range};
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::kv::Proposal;
use crate::{Index, Key, Members, Operation, Term};

/// An entry's term and index. Ordered as an election compares logs: by term, then index (§5.4.1).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub term: Term,
    pub index: Index,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub term: Term,
    pub payload: Payload,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Payload {
    /// Opens a leader's term, so that it has an entry of its own to commit (§8).
    Noop,
    Members(Members),
    Proposal(Proposal),
}

/// The bytes that an entry takes in memory, apart from its key and values.
pub const ENTRY_WEIGHT: usize = size_of::<Entry>();

impl Entry {
    /// Roughly the bytes that it takes in memory, which is more than it takes on the wire.
    pub(super) fn weight(&self) -> usize {
        let Payload::Proposal(Proposal { key, operation, .. }) = &self.payload else {
            return ENTRY_WEIGHT;
        };
        let values = match operation {
            Operation::Get | Operation::Delete => 0,
            Operation::Put(value) => value.len(),
            Operation::Cas { expect, value } => expect.as_ref().map_or(0, Key::len) + value.len(),
        };
        ENTRY_WEIGHT + key.len() + values
    }
}

/// Consecutive entries. Cloning and slicing copy none of them.
#[derive(Clone, Debug)]
pub struct Entries {
    shared: Arc<[Entry]>,
    range: Range<usize>,
}

impl Entries {
    pub(super) fn slice(mut self, range: Range<usize>) -> Self {
        assert!(range.end <= self.len());
        self.range = self.range.start + range.start..self.range.start + range.end;
        self
    }

    pub(super) fn weight(&self) -> usize {
        self.iter().map(Entry::weight).sum()
    }
}

impl Deref for Entries {
    type Target = [Entry];

    fn deref(&self) -> &[Entry] {
        &self.shared[self.range.clone()]
    }
}

impl From<Arc<[Entry]>> for Entries {
    fn from(shared: Arc<[Entry]>) -> Self {
        Self { range: 0..shared.len(), shared }
    }
}

impl FromIterator<Entry> for Entries {
    fn from_iter<I: IntoIterator<Item = Entry>>(entries: I) -> Self {
        Arc::from_iter(entries).into()
    }
}

impl Serialize for Entries {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self[..].serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Entries {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Arc::<[Entry]>::deserialize(deserializer).map(Self::from)
    }
}
