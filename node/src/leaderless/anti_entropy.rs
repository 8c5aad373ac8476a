//! Finds and repairs the differences between two replicas, by descending their Merkle trees.
//!
//! The replicas exchange [`Comparison`]s, and keep no state between them. A hash that differs is
//! answered with its children's hashes, then with lists of keys, then with objects.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::MAX_BULK_BYTES;
use super::Ring;
use super::object::Object;
use super::table::{Branch, Table};
use crate::{Key, NodeId};

/// A branch with at most this many keys is listed instead of descended.
const FEW_KEYS: usize = 16;
const MAX_HASHES: usize = 1 << 13;
const MAX_LISTED_KEYS: usize = 1 << 12;

/// One descent of the trees, identified by the node that started it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Pass {
    pub(super) initiator: NodeId,
    pub(super) number: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Comparison {
    pub(super) pass: Pass,
    /// Whether differences were left out to limit the message's size, so another pass is needed.
    pub(super) partial: bool,
    hashes: Vec<(Branch, u64)>,
    /// All of the sender's live keys under a branch, with their hashes.
    listings: Vec<(Branch, BTreeMap<Key, u64>)>,
    /// Objects to merge. The receiver answers with its own if that has something newer.
    offers: Vec<(Key, Object)>,
    answers: Vec<(Key, Object)>,
}

impl Comparison {
    pub(super) fn opening(pass: Pass, sets: &[usize], table: &Table) -> Self {
        let roots = sets.iter().map(|&set| Branch::root(set));
        let hashes = roots.map(|root| (root, table.hash(root))).collect();
        Self { pass, hashes, ..Self::default() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.hashes.is_empty() && self.listings.is_empty() && self.objects().next().is_none()
    }

    pub(super) fn objects(&self) -> impl Iterator<Item = &(Key, Object)> {
        self.offers.iter().chain(&self.answers)
    }

    /// Builds the reply. [`objects`](Self::objects) must already be merged into `table`.
    pub(super) fn answer(&self, table: &Table, ring: &Ring) -> Self {
        let reply = Self { pass: self.pass, partial: self.partial, ..Self::default() };
        let mut builder = ReplyBuilder { table, ring, reply, listed: 0, bytes: 0 };
        for (key, offered) in &self.offers {
            let ours = builder.object(key);
            if offered.merged(ours).is_some() && builder.fits(key, ours) {
                builder.reply.answers.push((key.clone(), ours.clone()));
            }
        }
        for (branch, theirs) in &self.listings {
            builder.offer_differences(*branch, theirs);
        }
        for &(branch, hash) in &self.hashes {
            if table.hash(branch) != hash {
                builder.descend(branch);
            }
        }
        builder.reply
    }
}

/// A reply, and its size so far.
struct ReplyBuilder<'a> {
    table: &'a Table,
    ring: &'a Ring,
    reply: Comparison,
    listed: usize,
    bytes: usize,
}

impl<'a> ReplyBuilder<'a> {
    fn object(&self, key: &Key) -> &'a Object {
        self.table.object(&(self.ring.slot(key), key.clone()))
    }

    fn descend(&mut self, branch: Branch) {
        if self.reply.hashes.len() >= MAX_HASHES || self.listed >= MAX_LISTED_KEYS {
            self.reply.partial = true;
        } else if branch.is_leaf() || self.table.under(branch).nth(FEW_KEYS).is_none() {
            let keys = self.table.under(branch).map(|(key, entry)| (key.clone(), entry.hash));
            let (_, keys) = self.reply.listings.push_mut((branch, keys.collect()));
            self.listed += keys.len();
        } else {
            let hashes = branch.children().map(|child| (child, self.table.hash(child)));
            self.reply.hashes.extend(hashes);
        }
    }

    /// A node also asks for an object this way, by offering a tombstone or `Object::Absent`.
    fn offer_differences(&mut self, branch: Branch, theirs: &BTreeMap<Key, u64>) {
        let (table, ring) = (self.table, self.ring);
        let hash = |key: &Key| table.get(&(ring.slot(key), key.clone())).map(|entry| entry.hash);
        let changed = theirs.iter().filter(|&(key, &listed)| hash(key) != Some(listed));
        let unlisted =
            table.under(branch).map(|(key, _)| key).filter(|&key| !theirs.contains_key(key));
        for key in changed.map(|(key, _)| key).chain(unlisted) {
            let ours = self.object(key);
            if !self.fits(key, ours) {
                return;
            }
            self.reply.offers.push((key.clone(), ours.clone()));
        }
    }

    /// Adds an object's size to the total, and returns whether it still fits in the reply.
    fn fits(&mut self, key: &Key, object: &Object) -> bool {
        let fits = self.bytes < MAX_BULK_BYTES;
        self.bytes += key.len() + object.size();
        self.reply.partial |= !fits;
        fits
    }
}
