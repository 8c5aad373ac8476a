//! One operation of a history, and its line in the JSON Lines format.

use std::io::{self, Write};

use serde::Serialize;

/// What a key holds. `None` is absent, so a delete is a write of `None`.
pub type Value<'a> = Option<&'a str>;

/// One operation on one key: a line of a history. Times are nanoseconds on one clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    /// Who sent it. A client may have many operations in flight: only times order them.
    pub client: u32,
    /// The register that it acts on.
    pub key: &'a str,
    /// What it did.
    pub op: Op<'a>,
    /// How it ended.
    pub outcome: Outcome<'a>,
    /// When it was sent.
    pub invoke: u64,
    /// When its answer came. An operation that failed, or whose outcome is unknown, needs none.
    pub complete: Option<u64>,
    /// When it was due to be sent. Checks ignore it.
    pub intended: Option<u64>,
    /// Why it did not succeed. Checks ignore it.
    pub error: Option<&'a str>,
}

/// An operation with its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op<'a> {
    /// A read and what it returned, which is ignored unless the outcome is [`Outcome::Ok`].
    Read(Value<'a>),
    /// A read that returned several concurrent values, which is always a violation.
    Siblings(&'a [Value<'a>]),
    /// A write, or with `None` a delete.
    Write(Value<'a>),
    /// A compare-and-set.
    Cas {
        /// What the key must hold.
        expect: Value<'a>,
        /// What it then holds.
        value: Value<'a>,
    },
}

/// How an operation ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome<'a> {
    /// It took effect between its invocation and its completion.
    Ok,
    /// A cas found a value other than the one that it expected.
    Mismatch {
        /// That value, where the store reports it.
        saw: Option<Value<'a>>,
    },
    /// It certainly had no effect.
    Fail,
    /// It may take effect at any time after its invocation, or never.
    Unknown,
}

impl<'a> Record<'a> {
    /// An operation that succeeded.
    pub fn ok(client: u32, key: &'a str, op: Op<'a>, invoke: u64, complete: u64) -> Self {
        let (outcome, complete) = (Outcome::Ok, Some(complete));
        Self { client, key, op, outcome, invoke, complete, intended: None, error: None }
    }

    /// Writes the record as one line of JSON, newline included, without allocating. It makes many
    /// small writes, so `out` should be a buffer.
    pub fn write_line(&self, out: &mut impl Write) -> io::Result<()> {
        field(out, r#"{"client":"#, self.client)?;
        match self.op {
            Op::Read(_) | Op::Siblings(_) => field(out, r#","op":"read","key":"#, self.key)?,
            Op::Write(_) => field(out, r#","op":"write","key":"#, self.key)?,
            Op::Cas { expect, .. } => {
                field(out, r#","op":"cas","key":"#, self.key)?;
                field(out, r#","expect":"#, expect)?;
            }
        }
        match self.op {
            Op::Siblings(values) => field(out, r#","siblings":"#, values)?,
            Op::Read(value) | Op::Write(value) | Op::Cas { value, .. } => {
                field(out, r#","value":"#, value)?;
            }
        }
        field(out, r#","invoke":"#, self.invoke)?;
        field(out, r#","complete":"#, self.complete)?;
        out.write_all(match self.outcome {
            Outcome::Ok => br#","outcome":"ok""#,
            Outcome::Mismatch { .. } => br#","outcome":"mismatch""#,
            Outcome::Fail => br#","outcome":"fail""#,
            Outcome::Unknown => br#","outcome":"unknown""#,
        })?;
        if let Outcome::Mismatch { saw: Some(saw) } = self.outcome {
            field(out, r#","saw":"#, saw)?;
        }
        if let Some(intended) = self.intended {
            field(out, r#","intended":"#, intended)?;
        }
        if let Some(error) = self.error {
            field(out, r#","error":"#, error)?;
        }
        out.write_all(b"}\n")
    }
}

#[inline]
fn field(out: &mut impl Write, prefix: &str, value: impl Serialize) -> io::Result<()> {
    out.write_all(prefix.as_bytes())?;
    Ok(serde_json::to_writer(out, &value)?)
}
