//! The fields of one JSON line, and the record that they make.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{self, Deserializer, Visitor};

use crate::history::History;
use crate::parse::ReadError;
use crate::record::{Op, Outcome, Record, Value};

#[derive(Debug, PartialEq, Deserialize)]
pub(super) struct Line<'a> {
    pub(super) client: u32,
    pub(super) op: OpName,
    #[serde(borrow, default)]
    pub(super) key: Field<'a>,
    #[serde(borrow, default)]
    pub(super) value: Field<'a>,
    #[serde(borrow, default)]
    pub(super) expect: Field<'a>,
    #[serde(borrow, default)]
    pub(super) saw: Field<'a>,
    #[serde(borrow)]
    pub(super) siblings: Option<Vec<Field<'a>>>,
    pub(super) invoke: u64,
    pub(super) complete: Option<u64>,
    pub(super) outcome: OutcomeName,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum OpName {
    Read,
    Write,
    Cas,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum OutcomeName {
    Ok,
    Mismatch,
    Fail,
    Unknown,
}

impl Line<'_> {
    pub(super) fn add_to(&self, history: &mut History, number: u64) -> Result<(), ReadError> {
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

/// A key or a value. A missing field differs from `null`, so that a typo does not become a delete.
#[derive(Debug, Default, PartialEq)]
pub(super) enum Field<'a> {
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
