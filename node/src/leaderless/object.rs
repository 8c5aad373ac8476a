//! The state of one key, and how two such states merge.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::version_vector::{Dot, VersionVector, Writer};
use crate::{Outcome, Time, Value};

/// Merging is commutative, associative and idempotent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Object {
    #[default]
    Absent,
    /// Under last-write-wins.
    Latest(Version),
    /// Under version vectors.
    Concurrent(Arc<Siblings>),
}

/// Ordered by timestamp, with ties broken by the writer.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Version {
    /// The coordinator's wall clock.
    pub(super) timestamp: Time,
    pub(super) writer: Writer,
    /// `None` is a tombstone.
    pub(super) value: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "SiblingsParts")]
pub struct Siblings {
    /// The writes that nothing has replaced, in order of their dots.
    current: Vec<(Dot, Version)>,
    /// Those, and every write that they replaced.
    seen: VersionVector,
}

type SiblingsParts = (Vec<(Dot, Version)>, VersionVector);

/// Validates decoded siblings. Invalid ones would double with every merge.
impl TryFrom<SiblingsParts> for Siblings {
    type Error = &'static str;

    fn try_from((current, seen): SiblingsParts) -> Result<Self, Self::Error> {
        let valid = current.is_sorted_by(|(dot, _), (next, _)| dot < next)
            && current.iter().all(|(dot, _)| seen.contains(*dot));
        if valid { Ok(Self { current, seen }) } else { Err("siblings are inconsistent") }
    }
}

impl Siblings {
    fn holds(&self, dot: Dot) -> bool {
        self.current.binary_search_by_key(&dot, |(dot, _)| *dot).is_ok()
    }

    fn merged(&self, other: &Self) -> Self {
        let kept =
            self.current.iter().filter(|(dot, _)| other.holds(*dot) || !other.seen.contains(*dot));
        let new = other.current.iter().filter(|(dot, _)| !self.seen.contains(*dot));
        let mut current: Vec<_> = kept.chain(new).cloned().collect();
        current.sort_by_key(|(dot, _)| *dot);
        Self { current, seen: self.seen.union(&other.seen) }
    }
}

impl Object {
    /// A write that replaces those in `context` and no others.
    pub(super) fn succeeding(context: &VersionVector, counter: u64, version: Version) -> Self {
        let dot = Dot { writer: version.writer, counter };
        let seen = context.union(&VersionVector::of(dot));
        Self::Concurrent(Arc::new(Siblings { current: vec![(dot, version)], seen }))
    }

    /// The merge of the two, or `None` if `other` adds nothing.
    pub(super) fn merged(&self, other: &Self) -> Option<Self> {
        match (self, other) {
            (Self::Concurrent(ours), Self::Concurrent(theirs)) => {
                let merged = ours.merged(theirs);
                (merged != **ours).then(|| Self::Concurrent(Arc::new(merged)))
            }
            (Self::Latest(ours), Self::Latest(theirs)) if ours >= theirs => None,
            (_, Self::Absent) | (Self::Concurrent(_), Self::Latest(_)) => None,
            _ => Some(other.clone()),
        }
    }

    pub(super) fn absorb(&mut self, other: &Self) {
        if let Some(merged) = self.merged(other) {
            *self = merged;
        }
    }

    pub(super) fn versions(&self) -> impl Iterator<Item = &Version> {
        let (latest, siblings) = match self {
            Self::Absent => (None, &[][..]),
            Self::Latest(version) => (Some(version), &[][..]),
            Self::Concurrent(siblings) => (None, &siblings.current[..]),
        };
        latest.into_iter().chain(siblings.iter().map(|(_, version)| version))
    }

    pub(super) fn newest_timestamp(&self) -> Time {
        self.versions().map(|version| version.timestamp).max().unwrap_or_default()
    }

    /// Whether it has a value, and not just tombstones.
    pub(super) fn is_live(&self) -> bool {
        self.versions().any(|version| version.value.is_some())
    }

    /// What a read of it returns.
    pub(super) fn outcome(&self) -> Outcome {
        let mut values = self.versions().map(|version| version.value.clone());
        if self.is_live() && self.versions().count() > 1 {
            Outcome::Siblings(values.collect())
        } else {
            Outcome::Read(values.next().flatten())
        }
    }

    /// The context that a write must carry to replace this object.
    pub(super) fn context(&self) -> VersionVector {
        let Self::Concurrent(siblings) = self else { return VersionVector::default() };
        siblings.seen.clone()
    }

    pub(super) fn fingerprint(&self, key: &[u8]) -> u64 {
        let mut hash = xxh3_64(key);
        for Version { timestamp, writer, value } in self.versions() {
            hash = xxh3_64_with_seed(
                [timestamp.0, writer.0].map(u64::to_le_bytes).as_flattened(),
                hash,
            );
            hash = value.as_ref().map_or(hash, |value| xxh3_64_with_seed(value, hash));
        }
        if let Self::Concurrent(siblings) = self {
            let seen =
                postcard::to_stdvec(&siblings.seen).expect("a version vector can be encoded");
            hash = xxh3_64_with_seed(&seen, hash);
        }
        hash
    }

    /// Its size in a message.
    pub(super) fn size(&self) -> usize {
        let counter = postcard::ser_flavors::Size::default();
        postcard::serialize_with_flavor(self, counter).expect("an object can be encoded")
    }
}
