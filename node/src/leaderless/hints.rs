//! Writes that a node keeps for replicas that missed them.

use std::collections::BTreeSet;

use imbl::OrdMap;

use super::MAX_BULK_BYTES;
use super::message::Record;
use super::object::Object;
use super::table::snapshot;
use crate::{Key, NodeId, Time};

/// Further writes get no hint, and are left to read repair and anti-entropy.
const MAX_HINTS: usize = 1 << 20;

#[derive(Clone)]
struct Hint {
    object: Object,
    expires: Time,
}

/// Writes to one key for one target merge into one hint, which expires with the latest write.
#[derive(Default)]
pub(super) struct Hints {
    by_target: OrdMap<(NodeId, Key), Hint>,
    by_expiry: BTreeSet<(Time, NodeId, Key)>,
}

impl Hints {
    pub(super) fn len(&self) -> usize {
        self.by_target.len()
    }

    pub(super) fn is_full(&self) -> bool {
        self.len() >= MAX_HINTS
    }

    pub(super) fn get(&self, target: NodeId, key: &Key) -> &Object {
        self.by_target.get(&(target, key.clone())).map_or(&Object::Absent, |hint| &hint.object)
    }

    pub(super) fn set(&mut self, target: NodeId, key: Key, object: Object, expires: Time) {
        self.remove(target, &key);
        self.by_expiry.insert((expires, target, key.clone()));
        self.by_target.insert((target, key), Hint { object, expires });
    }

    pub(super) fn remove(&mut self, target: NodeId, key: &Key) {
        if let Some(hint) = self.by_target.remove(&(target, key.clone())) {
            self.by_expiry.remove(&(hint.expires, target, key.clone()));
        }
    }

    pub(super) fn next_to_expire(&self) -> Option<&(Time, NodeId, Key)> {
        self.by_expiry.first()
    }

    /// As many of the target's unexpired hints as fit in one message.
    pub(super) fn batch(&self, target: NodeId, wall: Time) -> impl Iterator<Item = (Key, Object)> {
        let mut bytes = 0;
        self.by_target
            .range((target, Key::new())..)
            .take_while(move |((other, key), hint)| {
                let fits = bytes < MAX_BULK_BYTES;
                bytes += key.len() + hint.object.size();
                *other == target && fits
            })
            .filter(move |(_, hint)| hint.expires > wall)
            .map(|((_, key), hint)| (key.clone(), hint.object.clone()))
    }

    pub(super) fn snapshot(&self) -> impl Iterator<Item = Record> + use<> {
        let hints = snapshot(&self.by_target).map(|(id, hint)| (id, hint.object, hint.expires));
        hints.map(|((target, key), object, expires)| Record::Hint { target, key, object, expires })
    }
}
