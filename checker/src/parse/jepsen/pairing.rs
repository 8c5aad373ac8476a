//! Pairs each of Jepsen's invocations with its completion, as one operation.

use std::collections::BTreeMap;

use super::keys::KeyResolver;
use super::operation::{Function, Operation, Payload};
use crate::history::History;
use crate::parse::edn::Form;
use crate::parse::{ReadError, excerpt};
use crate::record::Outcome;

/// An invocation or a completion, as written.
#[derive(Clone, Copy)]
pub(super) struct Event<'a> {
    pub(super) process: &'a str,
    pub(super) kind: &'a str,
    pub(super) function: &'a str,
    pub(super) value: Option<Form<'a>>,
    pub(super) key: Option<Form<'a>>,
}

pub(super) struct Pairing {
    resolver: KeyResolver,
    open: BTreeMap<u32, (Function, Payload)>,
    /// Events are timed by their position.
    now: u64,
}

impl Pairing {
    pub(super) fn new(keyed: Option<bool>) -> Self {
        Self { resolver: KeyResolver::new(keyed), open: BTreeMap::new(), now: 0 }
    }

    pub(super) fn add(&mut self, line: u64, event: Event) -> Result<(), ReadError> {
        if event.process == ":nemesis" {
            return Ok(());
        }
        self.now += 1;
        let completed = self.pair(line, event).map_err(|problem| ReadError::at(line, problem))?;
        completed.map_or(Ok(()), |operation| self.resolver.add(operation))
    }

    /// The operation that a client's event completes, if it does.
    fn pair(&mut self, line: u64, event: Event) -> Result<Option<Operation>, String> {
        let Event { process, kind, function, value, key } = event;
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
        let time = self.now;
        let payload = || {
            let (value, key) = (value.unwrap_or(Form::NIL).0.into(), key.map(|key| key.0.into()));
            Payload { line, time, value, key }
        };
        let outcome = match (kind, function, value) {
            (":invoke", Function::Write | Function::Cas, None) => {
                return Err("missing :value".into());
            }
            (":invoke", ..) => {
                let earlier = self.open.insert(client, (function, payload()));
                return earlier.map_or(Ok(None), |(_, Payload { line, .. })| {
                    Err(format!("process {client} has not completed its operation on line {line}"))
                });
            }
            (":ok", Function::Read, None) => return Err("the read has no :value".into()),
            (":ok", ..) => Outcome::Ok,
            (":fail", ..) => Outcome::Fail,
            (":info", ..) => Outcome::Unknown,
            _ => return Err(format!("{} is not :invoke, :ok, :fail or :info", excerpt(kind))),
        };
        let open = self.open.remove(&client).filter(|(invoked, _)| *invoked == function);
        let (_, invocation) = open.ok_or_else(|| {
            format!("process {client} completes an operation that it did not invoke")
        })?;
        let answer = (outcome == Outcome::Ok).then(payload);
        Ok(Some(Operation { client, function, invocation, answer, outcome, complete: time }))
    }

    /// An invocation that never completed may have taken effect.
    pub(super) fn finish(mut self) -> Result<History, ReadError> {
        let (outcome, complete) = (Outcome::Unknown, self.now);
        for (client, (function, invocation)) in self.open {
            let open = Operation { client, function, invocation, answer: None, outcome, complete };
            self.resolver.add(open)?;
        }
        self.resolver.finish()
    }
}
