//! Accepts each of a client's writes once. A duplicate would be given a new version, and could undo
//! a later write.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::message::Epoch;
use crate::Address;

/// A write that arrives after this many of its client's later ones is treated as a duplicate.
const MAX_REMEMBERED_WRITES: usize = 1024;
/// One more client clears the table and starts a new epoch.
const MAX_CLIENTS: usize = 4096;

pub(super) enum Admission {
    First,
    Duplicate,
    /// The write is from another epoch, so it may or may not be a duplicate.
    UnknownEpoch,
}

pub(super) struct Deduplicator {
    pub(super) epoch: Epoch,
    /// Each client's highest serial numbers, in order.
    admitted: FxHashMap<Address, VecDeque<u64>>,
}

impl Deduplicator {
    pub(super) fn new(epoch: Epoch) -> Self {
        Self { epoch, admitted: FxHashMap::default() }
    }

    pub(super) fn admit(&mut self, client: Address, epoch: Epoch, serial: u64) -> Admission {
        if self.admitted.len() == MAX_CLIENTS && !self.admitted.contains_key(&client) {
            *self = Self::new(Epoch(self.epoch.0.wrapping_add(1)));
        }
        if epoch != self.epoch {
            return Admission::UnknownEpoch;
        }
        let serials = self.admitted.entry(client).or_default();
        let full = serials.len() == MAX_REMEMBERED_WRITES;
        let Err(position) = serials.binary_search(&serial) else { return Admission::Duplicate };
        if full && position == 0 {
            return Admission::Duplicate;
        }
        serials.insert(position, serial);
        if full {
            serials.pop_front();
        }
        Admission::First
    }
}
