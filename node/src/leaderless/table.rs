//! A replica's objects, with a Merkle tree for each replica set that every change updates.
//!
//! A branch's hash is the XOR of the fingerprints of the live objects under it. Tombstones hash to
//! zero, so replicas that purge them at different times still agree, while a tombstone still
//! differs from the value that it deletes.

use std::collections::BTreeSet;
use std::ops::Bound;

use imbl::OrdMap;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::object::Object;
use crate::{Key, Lsn, Time};

const BITS_PER_LEVEL: u32 = 4;
const LEAF_DEPTH: u8 = 4;

/// A key prefixed with its `Ring::slot`, so that a branch is a range of keys.
pub(super) type TableKey = (u64, Key);

/// The slots that start with one replica set's number and `depth` further digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Branch {
    depth: u8,
    prefix: u64,
}

impl Branch {
    pub(super) fn root(set: usize) -> Self {
        Self { depth: 0, prefix: set as u64 }
    }

    fn above(slot: u64, depth: u8) -> Self {
        Self { depth, prefix: slot >> (32 - BITS_PER_LEVEL * u32::from(depth.min(LEAF_DEPTH))) }
    }

    fn first_slot(self) -> u64 {
        self.prefix << (32 - BITS_PER_LEVEL * u32::from(self.depth.min(LEAF_DEPTH)))
    }

    pub(super) fn is_leaf(self) -> bool {
        self.depth >= LEAF_DEPTH
    }

    pub(super) fn children(self) -> impl Iterator<Item = Self> {
        let (depth, first) = (self.depth + 1, self.prefix << BITS_PER_LEVEL);
        (0..1 << BITS_PER_LEVEL).map(move |digit| Self { depth, prefix: first | digit })
    }
}

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub(super) object: Object,
    /// The record that makes the object durable.
    pub(super) lsn: Lsn,
    /// What it adds to the tree: zero for tombstones.
    pub(super) hash: u64,
}

#[derive(Default)]
pub(super) struct Table {
    entries: OrdMap<TableKey, Entry>,
    /// Branches that are left out have a hash of zero.
    tree: FxHashMap<Branch, u64>,
    /// The objects that have only tombstones, ordered by their newest timestamp.
    deleted: BTreeSet<(Time, TableKey)>,
}

impl Table {
    pub(super) fn get(&self, key: &TableKey) -> Option<&Entry> {
        self.entries.get(key)
    }

    pub(super) fn object(&self, key: &TableKey) -> &Object {
        self.get(key).map_or(&Object::Absent, |entry| &entry.object)
    }

    pub(super) fn set(&mut self, key: TableKey, object: Object, lsn: Lsn) {
        let live = object.is_live();
        let (hash, timestamp) =
            (if live { object.fingerprint(&key.1) } else { 0 }, object.newest_timestamp());
        let old = self.entries.insert(key.clone(), Entry { object, lsn, hash });
        self.replace(&key, old, hash);
        if !live {
            self.deleted.insert((timestamp, key));
        }
    }

    pub(super) fn remove(&mut self, key: &TableKey) {
        let old = self.entries.remove(key);
        self.replace(key, old, 0);
    }

    /// Removes the old entry from the tree and from `deleted`, and adds the new hash to the tree.
    fn replace(&mut self, key: &TableKey, old: Option<Entry>, hash: u64) {
        let change = hash ^ old.as_ref().map_or(0, |old| old.hash);
        for depth in 0..=LEAF_DEPTH {
            let branch = Branch::above(key.0, depth);
            let hash = self.tree.entry(branch).or_default();
            *hash ^= change;
            if *hash == 0 {
                self.tree.remove(&branch);
            }
        }
        if let Some(old) = old.filter(|old| !old.object.is_live()) {
            self.deleted.remove(&(old.object.newest_timestamp(), key.clone()));
        }
    }

    pub(super) fn oldest_delete(&self) -> Option<&(Time, TableKey)> {
        self.deleted.first()
    }

    pub(super) fn hash(&self, branch: Branch) -> u64 {
        self.tree.get(&branch).copied().unwrap_or(0)
    }

    /// The live entries under a branch.
    pub(super) fn under(&self, branch: Branch) -> impl Iterator<Item = (&Key, &Entry)> {
        self.entries
            .range((branch.first_slot(), Key::new())..)
            .take_while(move |((slot, _), _)| Branch::above(*slot, branch.depth) == branch)
            .filter_map(|((_, key), entry)| entry.object.is_live().then_some((key, entry)))
    }

    pub(super) fn snapshot(&self) -> impl Iterator<Item = (Key, Object)> + use<> {
        snapshot(&self.entries).map(|((_, key), entry)| (key, entry.object))
    }
}

/// Iterates lazily over the map as it is now. Its own `into_iter` visits every branch up front.
pub(super) fn snapshot<K: Ord + Clone, V: Clone>(
    map: &OrdMap<K, V>,
) -> impl Iterator<Item = (K, V)> + use<K, V> {
    const STRIDE: usize = 64;
    let (map, mut after) = (map.clone(), Bound::Unbounded);
    std::iter::from_fn(move || {
        let rest = map.range((after.clone(), Bound::Unbounded)).take(STRIDE);
        let stride: Vec<(K, V)> = rest.map(|(key, value)| (key.clone(), value.clone())).collect();
        after = Bound::Excluded(stride.last()?.0.clone());
        Some(stride)
    })
    .flatten()
}
