//! Operations with numbers in place of keys and values, and their translation to and from the bytes
//! that a store sees.

use std::fmt;
use std::io::Write;

use bytes::{BufMut, Bytes, BytesMut};
use quorumbox_node::{Key, Operation, Outcome, Reason, Time, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KeyId(pub u64);

impl fmt::Display for KeyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "k{}", self.0)
    }
}

/// Identifies a write uniquely within a cluster. A value is its tag, padded to size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag(pub u64);

impl Tag {
    /// Stands for bytes that no write produced, so that the checker fails whatever read them.
    pub const CORRUPT: Self = Self(0);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Read,
    /// `None` is a delete.
    Write(Option<Tag>),
    Cas {
        expect: Option<Tag>,
        value: Tag,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OpResult {
    Written,
    Read(Option<Tag>),
    Siblings(Vec<Option<Tag>>),
    Mismatch(Option<Tag>),
    Failed(Reason),
    Unknown(Reason),
}

impl OpResult {
    /// `None` if the store gave an answer, which includes a cas mismatch.
    pub fn error(&self) -> Option<Reason> {
        match self {
            Self::Failed(reason) | Self::Unknown(reason) => Some(*reason),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct CompletedOp {
    pub site: usize,
    pub key: KeyId,
    pub kind: Kind,
    /// When the schedule wanted it sent. Latency counts from here, so that a stall in the
    /// generator cannot hide a stall in the cluster.
    pub intended: Time,
    pub invoke: Time,
    pub complete: Time,
    pub result: OpResult,
}

const PADDING: u8 = b'.';

/// Encodes keys and values into shared blocks of memory, to avoid an allocation for each.
pub(super) struct Codec {
    value_size: usize,
    keys: BytesMut,
    values: BytesMut,
}

impl Codec {
    pub(super) fn new(value_size: usize) -> Self {
        Self { value_size, keys: BytesMut::new(), values: BytesMut::new() }
    }

    pub(super) fn key(&mut self, key: KeyId) -> Key {
        write_into(&mut self.keys, format_args!("{key}"), 0)
    }

    fn value(&mut self, tag: Tag) -> Value {
        write_into(&mut self.values, format_args!("{}", tag.0), self.value_size)
    }

    pub(super) fn operation(&mut self, kind: Kind) -> Operation {
        match kind {
            Kind::Read => Operation::Get,
            Kind::Write(Some(tag)) => Operation::Put(self.value(tag)),
            Kind::Write(None) => Operation::Delete,
            Kind::Cas { expect, value } => Operation::Cas {
                expect: expect.map(|tag| self.value(tag)),
                value: self.value(value),
            },
        }
    }

    pub(super) fn result(&self, outcome: Outcome) -> OpResult {
        let tag =
            |value: Option<Value>| value.map(|value| self.tag(&value).unwrap_or(Tag::CORRUPT));
        match outcome {
            Outcome::Written => OpResult::Written,
            Outcome::Read(value) => OpResult::Read(tag(value)),
            Outcome::Siblings(values) => OpResult::Siblings(values.into_iter().map(tag).collect()),
            Outcome::Mismatch(saw) => OpResult::Mismatch(tag(saw)),
            Outcome::Failed(reason) => OpResult::Failed(reason),
            Outcome::Unknown(reason) => OpResult::Unknown(reason),
        }
    }

    fn tag(&self, value: &[u8]) -> Option<Tag> {
        let (digits, padding) =
            value.split_at(value.iter().take_while(|byte| byte.is_ascii_digit()).count());
        let damage = padding.iter().fold(0, |damage, byte| damage | (byte ^ PADDING));
        let intact = damage == 0 && value.len() == self.value_size.max(digits.len());
        str::from_utf8(digits).ok()?.parse().ok().filter(|_| intact).map(Tag)
    }
}

fn write_into(block: &mut BytesMut, text: fmt::Arguments<'_>, padded_size: usize) -> Bytes {
    const BLOCK_BYTES: usize = 4096;
    const LONGEST_TEXT: usize = 24;
    let needed = padded_size.max(LONGEST_TEXT);
    if block.capacity() < needed {
        *block = BytesMut::with_capacity(needed.max(BLOCK_BYTES));
    }
    block.writer().write_fmt(text).expect("writing to memory cannot fail");
    block.resize(block.len().max(padded_size), PADDING);
    block.split().freeze()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_gives_back_its_tag_at_any_size() {
        for size in [0, 3, 256, 10_000] {
            let mut codec = Codec::new(size);
            let value = codec.value(Tag(12345));
            assert_eq!(value.len(), size.max(5));
            assert_eq!(codec.result(Outcome::Read(Some(value))), OpResult::Read(Some(Tag(12345))));
        }
    }

    #[test]
    fn a_damaged_value_matches_no_write() {
        for damaged in ["17.....", "17..x...", "........", ""] {
            let result = Codec::new(8).result(Outcome::Read(Some(damaged.into())));
            assert_eq!(result, OpResult::Read(Some(Tag::CORRUPT)), "{damaged}");
        }
    }
}
