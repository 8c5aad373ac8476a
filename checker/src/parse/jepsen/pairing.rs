//! Pairs each of Jepsen's invocations with its completion, as one record.

use std::collections::BTreeMap;

use crate::history::{Clock, History};
use crate::parse::edn::Form;
use crate::parse::{ReadError, excerpt};
use crate::record::{Op, Outcome, Record, Value};

/// An invocation or a completion, as written.
#[derive(Clone, Copy)]
pub(super) struct Event<'a> {
    pub(super) process: &'a str,
    pub(super) stage: &'a str,
    pub(super) function: &'a str,
    pub(super) value: Option<Form<'a>>,
    pub(super) key: Option<Form<'a>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Function {
    Read,
    Write,
    Delete,
    Cas,
}

struct Invocation {
    line: u64,
    time: u64,
    function: Function,
    value: Box<str>,
    key: Option<Box<str>>,
}

#[derive(Default)]
pub(super) struct Pairing {
    history: History,
    open: BTreeMap<u32, Invocation>,
    /// Events are timed by their position.
    now: u64,
    /// Whether operations name their keys. All must, or none.
    keyed: Option<bool>,
}

impl Pairing {
    pub(super) fn add(&mut self, line: u64, event: Event) -> Result<(), ReadError> {
        if event.process == ":nemesis" {
            return Ok(());
        }
        self.now += 1;
        self.add_client_event(line, event).map_err(|problem| ReadError::at(line, problem))
    }

    fn add_client_event(&mut self, line: u64, event: Event) -> Result<(), String> {
        let Event { process, stage, function, value, key } = event;
        let client = process
            .parse()
            .map_err(|_| format!("the process {} is not a number or :nemesis", excerpt(process)))?;
        let function = match function {
            ":read" => Function::Read,
            ":write" => Function::Write,
            ":delete" => Function::Delete,
            ":cas" => Function::Cas,
            other => {
                let known = ":read, :write, :delete and :cas";
                return Err(format!("there is no model for {}, only for {known}", excerpt(other)));
            }
        };
        let outcome = match stage {
            ":invoke" => return self.invoke(line, client, function, event),
            ":ok" => Outcome::Ok,
            ":fail" => Outcome::Fail,
            ":info" => Outcome::Unknown,
            other => return Err(format!("{} is not :invoke, :ok, :fail or :info", excerpt(other))),
        };
        let invocation = self.open.remove(&client).filter(|open| open.function == function);
        let invocation = invocation.ok_or_else(|| {
            format!("process {client} completes an operation that it did not invoke")
        })?;
        let (mut asked_key, mut op) = invocation.meaning()?;
        if outcome == Outcome::Ok && function == Function::Read {
            let value = value.ok_or("the read has no :value")?;
            let (answered_key, answer) = meaning(function, value, key)?;
            if asked_key.zip(answered_key).is_some_and(|(asked, answered)| asked != answered) {
                return Err(format!("the read on line {} was of another key", invocation.line));
            }
            (asked_key, op) = (asked_key.or(answered_key), answer);
        } else if outcome == Outcome::Ok
            && let Some(Ok((_, answer))) =
                value.filter(|&it| it != Form::NIL).map(|value| meaning(function, value, key))
            && answer != op
        {
            return Err(format!("the invocation on line {} had another value", invocation.line));
        }
        self.record(client, &invocation, (asked_key, op), outcome)
    }

    fn invoke(
        &mut self,
        line: u64,
        client: u32,
        function: Function,
        event: Event,
    ) -> Result<(), String> {
        let value = match (event.value, function) {
            (None, Function::Write | Function::Cas) => return Err("missing :value".into()),
            (value, _) => value.unwrap_or(Form::NIL),
        };
        meaning(function, value, event.key)?;
        let (value, key) = (value.0.into(), event.key.map(|key| key.0.into()));
        match self.open.insert(client, Invocation { line, time: self.now, function, value, key }) {
            Some(Invocation { line, .. }) => {
                Err(format!("process {client} has not completed its operation on line {line}"))
            }
            None => Ok(()),
        }
    }

    fn record(
        &mut self,
        client: u32,
        invocation: &Invocation,
        (key, op): Meaning,
        outcome: Outcome,
    ) -> Result<(), String> {
        let matters = outcome == Outcome::Ok || invocation.function != Function::Read;
        if matters && *self.keyed.get_or_insert(key.is_some()) != key.is_some() {
            return Err("some operations have a [key value] tuple and others do not".into());
        }
        let key = key.unwrap_or_default();
        let record = Record { outcome, ..Record::ok(client, key, op, invocation.time, self.now) };
        self.history.push_line(&record, invocation.line).map_err(|error| error.to_string())
    }

    /// An invocation that never completed may have taken effect.
    pub(super) fn finish(mut self) -> Result<History, ReadError> {
        for (client, invocation) in std::mem::take(&mut self.open) {
            invocation
                .meaning()
                .and_then(|meaning| self.record(client, &invocation, meaning, Outcome::Unknown))
                .map_err(|problem| ReadError::at(invocation.line, problem))?;
        }
        self.history.clock = Clock::Order;
        Ok(self.history)
    }
}

/// An operation, and its key if it has one.
type Meaning<'a> = (Option<&'a str>, Op<'a>);

impl Invocation {
    fn meaning(&self) -> Result<Meaning<'_>, String> {
        meaning(self.function, Form(&self.value), self.key.as_deref().map(Form))
    }
}

/// A register's values are scalars, so one more level of brackets can only be a `[key value]`.
fn meaning<'a>(
    function: Function,
    value: Form<'a>,
    key: Option<Form<'a>>,
) -> Result<Meaning<'a>, String> {
    let tuple = value.pair().filter(|(_, inner)| function != Function::Cas || !inner.is_scalar());
    let (key, value) = match tuple {
        Some((key_in_tuple, inner)) if key.is_none() => (Some(key_in_tuple), inner),
        _ => (key, value),
    };
    let op = match function {
        Function::Read => Op::Read(scalar(value)?),
        Function::Write => Op::Write(scalar(value)?),
        Function::Delete => Op::Write(None),
        Function::Cas => {
            let (expect, new) = value
                .pair()
                .ok_or_else(|| format!("a cas needs [old new]: {}", excerpt(value.0)))?;
            Op::Cas { expect: scalar(expect)?, value: scalar(new)? }
        }
    };
    Ok((key.map(|key| key.0), op))
}

fn scalar(form: Form<'_>) -> Result<Value<'_>, String> {
    if !form.is_scalar() {
        return Err(format!("there is no model for a collection as a value: {}", excerpt(form.0)));
    }
    // Clojure prints a big integer with an N, yet holds it equal to the plain one.
    let integer = form.0.strip_suffix('N').filter(|digits| digits.parse::<i128>().is_ok());
    Ok((form != Form::NIL).then_some(integer.unwrap_or(form.0)))
}
