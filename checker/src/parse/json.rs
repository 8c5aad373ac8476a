//! The JSON Lines format.

use std::borrow::Cow;
use std::fmt;
use std::io::Read;

use rayon::prelude::*;
use serde::Deserialize;
use serde::de::{self, Deserializer, Visitor};

use super::ReadError;
use super::lines::{Block, Blocks};
use crate::history::History;
use crate::record::{Op, Outcome, Record, Value};

/// How many blocks are parsed side by side.
const BATCH_BLOCKS: usize = 16;

pub(super) fn read(mut blocks: Blocks<impl Read>) -> Result<History, ReadError> {
    let mut history = History::new();
    loop {
        let batch = blocks.by_ref().take(BATCH_BLOCKS).collect::<Result<Vec<_>, _>>()?;
        let parsed: Vec<_> = match &batch[..] {
            [] => return Ok(history),
            [block] => vec![parse(block)],
            _ => batch.par_iter().map(parse).collect(),
        };
        for lines in parsed {
            for (number, line) in &lines? {
                line.add_to(&mut history, *number)?;
            }
        }
    }
}

fn parse(block: &Block) -> Result<Vec<(u64, Line<'_>)>, ReadError> {
    let lines = block.lines().map(|(number, text)| {
        if !text.starts_with('{') {
            return Err(ReadError::at(number, "expected one JSON object on each line"));
        }
        let line = serde_json::from_str(text).map_err(|error| {
            let message = error.to_string().replace(" at line 1 column ", " at column ");
            ReadError::at(number, message.replace(char::is_control, " "))
        })?;
        Ok((number, line))
    });
    lines.collect()
}

#[derive(Deserialize)]
struct Line<'a> {
    client: u32,
    op: OpName,
    #[serde(borrow, default)]
    key: Field<'a>,
    #[serde(borrow, default)]
    value: Field<'a>,
    #[serde(borrow, default)]
    expect: Field<'a>,
    #[serde(borrow, default)]
    saw: Field<'a>,
    #[serde(borrow)]
    siblings: Option<Vec<Field<'a>>>,
    invoke: u64,
    complete: Option<u64>,
    outcome: OutcomeName,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum OpName {
    Read,
    Write,
    Cas,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum OutcomeName {
    Ok,
    Mismatch,
    Fail,
    Unknown,
}

impl Line<'_> {
    fn add_to(&self, history: &mut History, number: u64) -> Result<(), ReadError> {
        let missing = |name| ReadError::at(number, format_args!("missing field `{name}`"));
        let value = || self.value.get().ok_or_else(|| missing("value"));
        let outcome = match self.outcome {
            OutcomeName::Ok => Outcome::Ok,
            OutcomeName::Mismatch => Outcome::Mismatch { saw: self.saw.get() },
            OutcomeName::Fail => Outcome::Fail,
            OutcomeName::Unknown => Outcome::Unknown,
        };
        let siblings: Vec<_>;
        let op = match (self.op, &self.siblings) {
            (OpName::Read, Some(fields)) => {
                siblings = fields.iter().filter_map(Field::get).collect();
                Op::Siblings(&siblings)
            }
            (_, Some(_)) => return Err(ReadError::at(number, "only a read can have `siblings`")),
            (OpName::Read, _) if outcome != Outcome::Ok => Op::Read(None),
            (OpName::Read, _) => Op::Read(value()?),
            (OpName::Write, _) => Op::Write(value()?),
            (OpName::Cas, _) => {
                let expect = self.expect.get().ok_or_else(|| missing("expect"))?;
                Op::Cas { expect, value: value()? }
            }
        };
        let key = self.key.get().flatten().ok_or_else(|| missing("key"))?;
        let Self { client, invoke, complete, .. } = *self;
        let record =
            Record { client, key, op, outcome, invoke, complete, intended: None, error: None };
        history.push_line(&record, number).map_err(|error| ReadError::at(number, error))
    }
}

/// A key or a value. One that is left out is not `null`: that would turn a slip into a delete.
#[derive(Default)]
enum Field<'a> {
    #[default]
    Missing,
    Null,
    Text(Cow<'a, str>),
}

impl Field<'_> {
    fn get(&self) -> Option<Value<'_>> {
        match self {
            Self::Missing => None,
            Self::Null => Some(None),
            Self::Text(text) => Some(Some(text)),
        }
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Field<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(FieldVisitor)
    }
}

struct FieldVisitor;

impl<'de> Visitor<'de> for FieldVisitor {
    type Value = Field<'de>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string, an integer or null")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Self::Value, E> {
        Ok(Field::Null)
    }

    fn visit_borrowed_str<E: de::Error>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(Field::Text(text.into()))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Field::Text(text.to_owned().into()))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Self::Value, E> {
        Ok(Field::Text(number.to_string().into()))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Self::Value, E> {
        Ok(Field::Text(number.to_string().into()))
    }
}
