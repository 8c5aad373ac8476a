//! The writes that every system gets, and the state machine that the peers apply them to.

use std::fmt;

use bytes::Bytes;
use rustc_hash::FxHashMap;

const KEYS: usize = 1000;
pub const KEY_BYTES: usize = 8;
const VALUE_BYTES: usize = 256;

#[derive(Clone, Debug)]
pub struct Write {
    pub session: u32,
    pub sequence: u64,
    /// The key, then the value.
    pub pair: Bytes,
}

impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "write {} of session {}", self.sequence, self.session)
    }
}

pub struct Workload {
    pairs: Vec<Bytes>,
    batch: usize,
    batches: usize,
}

impl Workload {
    pub fn new(batch: usize) -> Self {
        let pair = |key| format!("{key:0KEY_BYTES$}{key:VALUE_BYTES$}").into();
        Self { pairs: (0..KEYS).map(pair).collect(), batch, batches: 0 }
    }

    /// One write from each session.
    pub fn next_batch(&mut self) -> impl Iterator<Item = Write> {
        self.batches += 1;
        (0..self.batch).map(|session| Write {
            session: session as u32,
            sequence: self.batches as u64,
            pair: self.pairs[(self.batches * self.batch + session) % KEYS].clone(),
        })
    }
}

#[derive(Clone, Default)]
pub struct Store {
    pairs: FxHashMap<Bytes, Bytes>,
    sessions: FxHashMap<u32, u64>,
}

impl Store {
    pub fn apply(&mut self, Write { session, sequence, pair }: Write) {
        let latest = self.sessions.entry(session).or_default();
        if sequence > *latest {
            *latest = sequence;
            match self.pairs.get_mut(&pair[..KEY_BYTES]) {
                Some(held) => *held = pair,
                None => drop(self.pairs.insert(pair.slice(..KEY_BYTES), pair)),
            }
        }
    }
}
