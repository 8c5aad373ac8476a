//! Converts one of Jepsen's operations to a record. The result depends on whether its value is a
//! `[key value]` tuple, which can only be inferred from the whole history.

use std::borrow::Cow;

use crate::history::History;
use crate::parse::edn::Form;
use crate::parse::{ReadError, excerpt};
use crate::record::{Op, Outcome, Record};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Function {
    Read,
    Write,
    Delete,
    Cas,
}

/// An invocation or a completion.
pub(super) struct Payload {
    pub(super) line: u64,
    pub(super) time: u64,
    pub(super) value: Box<str>,
    pub(super) key: Option<Box<str>>,
}

pub(super) struct Operation {
    pub(super) client: u32,
    pub(super) function: Function,
    pub(super) invocation: Payload,
    /// `None` unless the outcome is [`Outcome::Ok`].
    pub(super) answer: Option<Payload>,
    pub(super) outcome: Outcome<'static>,
    pub(super) complete: u64,
}

/// What an operation implies about whether its history has keys.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Evidence {
    /// It has a `:key`, or is a read or delete invoked with `[key nil]`.
    Keyed,
    /// Its value is not a tuple.
    Unkeyed,
    /// A cas of `[k [old new]]`. Without keys, it would expect a `k` where only pairs are written.
    ProbablyKeyed,
    /// A read that returned a pair, and named no key when it was invoked.
    ProbablyUnkeyed,
    /// It observed a value, and either interpretation fits.
    Ambiguous,
}

/// An event's key, the value that a cas expected, and the value read or written.
#[derive(PartialEq)]
struct Arguments<'a> {
    key: Option<Cow<'a, str>>,
    expect: Option<Cow<'a, str>>,
    value: Option<Cow<'a, str>>,
}

impl Operation {
    pub(super) fn evidence(&self) -> Option<Evidence> {
        let asked = Form(&self.invocation.value).pair();
        if self.invocation.key.is_some() || self.answer.as_ref().is_some_and(|it| it.key.is_some())
        {
            return Some(Evidence::Keyed);
        }
        Some(match (self.function, asked) {
            (Function::Read | Function::Delete, Some((_, Form::NIL))) => Evidence::Keyed,
            (Function::Read, _) => match Form(&self.answer.as_ref()?.value).pair() {
                None => Evidence::Unkeyed,
                Some(_) if asked.is_none() => Evidence::ProbablyUnkeyed,
                Some(_) => Evidence::Ambiguous,
            },
            (_, None) => Evidence::Unkeyed,
            (Function::Cas, Some((first, second))) => match second.pair() {
                None => Evidence::Unkeyed,
                Some(_) if first == Form::NIL || first.pair().is_some() => Evidence::Ambiguous,
                Some(_) => Evidence::ProbablyKeyed,
            },
            (Function::Write | Function::Delete, Some(_)) => return None,
        })
    }

    /// Returns whether it has a key, or `None` for an unsuccessful read, which is ignored.
    pub(super) fn add_to(
        &self,
        history: &mut History,
        tuples: bool,
    ) -> Result<Option<bool>, ReadError> {
        let Self { client, function, outcome, complete, .. } = *self;
        let Payload { line, time, .. } = self.invocation;
        let tuples = tuples && self.invocation.key.is_none();
        let mut args = self.invocation.arguments(function, tuples)?;
        match &self.answer {
            Some(answer) if function == Function::Read => {
                let Arguments { key, value, .. } = answer.arguments(function, tuples)?;
                if key.is_some() && args.key.is_some() && key != args.key {
                    let problem = format!("the read on line {line} was of another key");
                    return Err(ReadError::at(answer.line, problem));
                }
                args = Arguments { key: key.or(args.key), value, expect: None };
            }
            Some(answer) if Form(&answer.value) != Form::NIL => {
                let differs =
                    |echo: Arguments| (&echo.expect, &echo.value) != (&args.expect, &args.value);
                if answer.arguments(function, tuples).is_ok_and(differs) {
                    let problem = format!("the invocation on line {line} had another value");
                    return Err(ReadError::at(answer.line, problem));
                }
            }
            _ => {}
        }
        let (expect, value) = (args.expect.as_deref(), args.value.as_deref());
        let op = match function {
            Function::Read => Op::Read(value),
            Function::Write | Function::Delete => Op::Write(value),
            Function::Cas => Op::Cas { expect, value },
        };
        let key = args.key.as_deref().unwrap_or_default();
        let record = Record { outcome, ..Record::ok(client, key, op, time, complete) };
        history.push_line(&record, line).map_err(|error| ReadError::at(line, error))?;
        let matters = outcome == Outcome::Ok || function != Function::Read;
        Ok(matters.then_some(args.key.is_some()))
    }
}

impl Payload {
    fn arguments(&self, function: Function, tuples: bool) -> Result<Arguments<'_>, ReadError> {
        let (mut key, mut value) = (self.key.as_deref().map(Form), Form(&self.value));
        let is_tuple = |(_, inner): &(_, Form)| function != Function::Cas || !inner.is_scalar();
        if let Some((first, inner)) =
            value.pair().filter(|pair| tuples && key.is_none() && is_tuple(pair))
        {
            (key, value) = (Some(first), inner);
        }
        let (expect, value) = match function {
            Function::Read | Function::Write => (Form::NIL, value),
            Function::Delete => (Form::NIL, Form::NIL),
            Function::Cas => value.pair().ok_or_else(|| {
                ReadError::at(self.line, format!("a cas needs [old new]: {}", excerpt(value.0)))
            })?,
        };
        let present = |form| Some(form).filter(|&form| form != Form::NIL);
        let [key, expect, value] = [key, present(expect), present(value)].map(|form| {
            form.map(Form::canonical).transpose().map_err(|why| ReadError::at(self.line, why))
        });
        Ok(Arguments { key: key?, expect: expect?, value: value? })
    }
}
