//! A history in memory: for each key, 32 bytes an operation and the text of its values. Values are
//! compared only when a key is checked, which is parallel and cache-friendly.

use indexmap::IndexMap;
use rayon::prelude::*;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use crate::record::{Op, Outcome, Record, Value};

/// The completion time of an operation whose outcome is unknown.
pub(crate) const NEVER: u64 = u64::MAX;
/// Leaves room above every time for the checker's own arithmetic.
const MAX_TIME: u64 = i64::MAX as u64;

// Markers in a key's text, which are bytes that UTF-8 never uses.
const END_OF_VALUE: u8 = 0xff;
const ABSENT: u8 = 0xfe;
const END_OF_ENTRY: u8 = 0xfd;

/// The operations of a run, in any order. Every key starts absent, unless
/// [`set_initial`](Self::set_initial) says otherwise.
#[derive(Clone, Debug, Default)]
pub struct History {
    pub(crate) keys: IndexMap<Box<str>, KeyLog, FxBuildHasher>,
    pub(crate) clock: Clock,
    pub(crate) pairs_are_values: bool,
    initial: Option<Box<str>>,
    /// Whether `initial` was set, or is only assumed to be absent.
    pub(crate) knows_initial: bool,
    operations: u64,
}

/// What the times of a history mean.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Clock {
    /// They are nanoseconds.
    #[default]
    Nanoseconds,
    /// They only number the events, as in Jepsen's formats.
    Order,
}

/// Why a record cannot be part of a history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the error messages document the variants")]
pub enum InvalidRecord {
    #[error("`complete` is needed unless the outcome is `fail` or `unknown`")]
    NoCompletion,
    #[error("`complete` is earlier than `invoke`")]
    CompletesEarly,
    #[error("a time is above 2^63 - 1")]
    TimeTooLarge,
    #[error("only a cas can have the outcome `mismatch`")]
    MismatchWithoutCas,
    #[error("`siblings` needs at least two values")]
    TooFewSiblings,
    #[error("a history holds at most 2^32 - 1 lines, and 4 GiB of values for one key")]
    Full,
}

/// A stored value.
pub(crate) type Text<'a> = Option<&'a [u8]>;

/// The operations on one key.
#[derive(Clone, Debug, Default)]
pub(crate) struct KeyLog {
    pub(crate) entries: Vec<Entry>,
    text: Vec<u8>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry {
    pub(crate) invoke: u64,
    pub(crate) complete: u64,
    pub(crate) client: u32,
    pub(crate) line: u32,
    /// Where its values start in the key's text.
    text: u32,
    pub(crate) kind: Kind,
}

/// An operation with its outcome, and the values that are stored for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// The value returned.
    Read,
    /// Each value returned.
    Siblings,
    /// The value written.
    Write,
    /// The value written, and the one expected.
    Cas,
    /// As for a cas, then the value seen if that is known.
    Mismatch,
    /// The value not written, which is kept to explain a read that returns it.
    Failed,
}

impl History {
    /// An empty history.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an operation. Explanations call the nth one added "line n".
    pub fn push(&mut self, record: &Record<'_>) -> Result<(), InvalidRecord> {
        self.push_line(record, self.operations + 1)
    }

    /// Sets the value that every key holds before the first operation.
    pub fn set_initial(&mut self, value: Value<'_>) {
        (self.initial, self.knows_initial) = (value.map(Box::from), true);
    }

    /// Whether a Jepsen history's values are all pairs that were read as plain values, not as `[key
    /// value]`, only because its reads are invoked without a key.
    pub fn pairs_are_values(&self) -> bool {
        self.pairs_are_values
    }

    pub(crate) fn initial(&self) -> Text<'_> {
        self.initial.as_deref().map(str::as_bytes)
    }

    pub(crate) fn mentions(&self, value: &str) -> bool {
        let mut values =
            self.keys.values().flat_map(|log| log.entries.iter().flat_map(|it| log.values(it)));
        values.any(|it| it == Some(value.as_bytes()))
    }

    /// How many operations were added, failed ones included.
    pub fn len(&self) -> u64 {
        self.operations
    }

    /// Whether no operation was added.
    pub fn is_empty(&self) -> bool {
        self.operations == 0
    }

    /// Merges in other parts of the same file. The result does not depend on how it was split.
    pub(crate) fn merge(&mut self, parts: Vec<Self>) -> Result<(), InvalidRecord> {
        let mut pieces: Vec<Vec<KeyLog>> = Vec::new();
        for part in parts {
            self.operations += part.operations;
            for (key, log) in part.keys {
                let entry = self.keys.entry(key);
                pieces.resize_with(pieces.len().max(entry.index() + 1), Vec::new);
                pieces[entry.index()].push(log);
                entry.or_default();
            }
        }
        let logs: Vec<_> = self.keys.values_mut().zip(pieces).collect();
        logs.into_par_iter().try_for_each(|(log, pieces)| log.merge(pieces))?;
        self.keys.sort_unstable_keys();
        Ok(())
    }

    pub(crate) fn push_line(&mut self, record: &Record, line: u64) -> Result<(), InvalidRecord> {
        let complete = completion(record)?;
        let line = u32::try_from(line).map_err(|_| InvalidRecord::Full)?;
        let mut add = |kind, values: &[Value]| {
            let index = self.keys.get_index_of(record.key);
            let index = index
                .unwrap_or_else(|| self.keys.insert_full(record.key.into(), KeyLog::default()).0);
            let log = &mut self.keys[index];
            let text = log.store(values)?;
            let Record { invoke, client, .. } = *record;
            log.entries.push(Entry { invoke, complete, client, line, text, kind });
            Ok(())
        };
        match (record.op, record.outcome) {
            (Op::Cas { expect, value }, Outcome::Mismatch { saw }) => match saw {
                Some(saw) => add(Kind::Mismatch, &[value, expect, saw]),
                None => add(Kind::Mismatch, &[value, expect]),
            },
            (_, Outcome::Mismatch { .. }) => Err(InvalidRecord::MismatchWithoutCas),
            (Op::Read(_) | Op::Siblings(_), Outcome::Fail | Outcome::Unknown) => Ok(()),
            (Op::Read(value), Outcome::Ok) => add(Kind::Read, &[value]),
            (Op::Siblings([] | [_]), Outcome::Ok) => Err(InvalidRecord::TooFewSiblings),
            (Op::Siblings(values), Outcome::Ok) => add(Kind::Siblings, values),
            (Op::Write(value) | Op::Cas { value, .. }, Outcome::Fail) => {
                add(Kind::Failed, &[value])
            }
            (Op::Write(value), _) => add(Kind::Write, &[value]),
            (Op::Cas { expect, value }, _) => add(Kind::Cas, &[value, expect]),
        }?;
        self.operations += 1;
        Ok(())
    }
}

fn completion(record: &Record) -> Result<u64, InvalidRecord> {
    let complete = record.complete.unwrap_or(record.invoke);
    match record.outcome {
        _ if complete < record.invoke => Err(InvalidRecord::CompletesEarly),
        _ if complete > MAX_TIME => Err(InvalidRecord::TimeTooLarge),
        Outcome::Unknown => Ok(NEVER),
        Outcome::Fail => Ok(complete),
        Outcome::Ok | Outcome::Mismatch { .. } => {
            record.complete.ok_or(InvalidRecord::NoCompletion)
        }
    }
}

impl KeyLog {
    fn merge(&mut self, pieces: Vec<Self>) -> Result<(), InvalidRecord> {
        self.entries.reserve_exact(pieces.iter().map(|piece| piece.entries.len()).sum());
        self.text.reserve_exact(pieces.iter().map(|piece| piece.text.len()).sum());
        for Self { entries, text } in pieces {
            let end =
                u32::try_from(self.text.len() + text.len()).map_err(|_| InvalidRecord::Full)?;
            let start = end - text.len() as u32;
            self.entries.extend(entries.iter().map(|it| Entry { text: start + it.text, ..*it }));
            self.text.extend(text);
        }
        self.entries.sort_by_key(|entry| entry.line);
        Ok(())
    }

    fn store(&mut self, values: &[Value]) -> Result<u32, InvalidRecord> {
        let start = u32::try_from(self.text.len()).map_err(|_| InvalidRecord::Full)?;
        for value in values {
            match value {
                Some(text) => {
                    self.text.extend_from_slice(text.as_bytes());
                    self.text.push(END_OF_VALUE);
                }
                None => self.text.push(ABSENT),
            }
        }
        self.text.push(END_OF_ENTRY);
        Ok(start)
    }

    /// The value that an operation observed.
    pub(crate) fn observed(&self, entry: &Entry) -> Option<Text<'_>> {
        let position = match entry.kind {
            Kind::Read => 0,
            Kind::Cas => 1,
            Kind::Mismatch => 2,
            Kind::Siblings | Kind::Write | Kind::Failed => return None,
        };
        self.values(entry).nth(position)
    }

    /// The value that an operation wrote, or may have.
    pub(crate) fn written(&self, entry: &Entry) -> Option<Text<'_>> {
        self.values(entry).next().filter(|_| matches!(entry.kind, Kind::Write | Kind::Cas))
    }

    /// The value that an operation tried to write, whatever its outcome.
    pub(crate) fn attempted(&self, entry: &Entry) -> Option<Text<'_>> {
        self.values(entry).next().filter(|_| !matches!(entry.kind, Kind::Read | Kind::Siblings))
    }

    /// The value that the key held just after an operation.
    pub(crate) fn value_after(&self, entry: &Entry) -> Option<Text<'_>> {
        self.written(entry).or_else(|| self.observed(entry))
    }

    /// An entry's values, in the order that its [`Kind`] gives.
    pub(crate) fn values<'a>(&'a self, entry: &Entry) -> impl Iterator<Item = Text<'a>> + use<'a> {
        let mut rest = &self.text[entry.text as usize..];
        std::iter::from_fn(move || {
            let end = rest.iter().position(|&byte| byte >= END_OF_ENTRY)?;
            let value = match rest[end] {
                END_OF_ENTRY => return None,
                ABSENT => None,
                _ => Some(&rest[..end]),
            };
            rest = &rest[end + 1..];
            Some(value)
        })
    }
}
