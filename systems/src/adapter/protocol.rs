//! The JSON lines that go to an adapter and come back.

use std::borrow::Cow;
use std::net::SocketAddr;

use anyhow::{Context, Result, bail};
use indexmap::IndexMap;
use quorumbox_node::client::Answer;
use quorumbox_node::{Key, NodeId, Operation, Outcome, Reason, Value};
use serde::{Deserialize, Deserializer, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::server::Report;

/// The first line, which gets no reply.
#[derive(Serialize)]
#[serde(tag = "op", rename = "start")]
pub(super) struct Start {
    /// Each node's addresses, by the names of their placeholders.
    pub(super) nodes: IndexMap<String, IndexMap<String, SocketAddr>>,
    pub(super) local_reads: bool,
    pub(super) deadline_ms: u128,
}

#[derive(Serialize)]
pub(super) struct Request<'a> {
    pub(super) id: u64,
    pub(super) node: String,
    #[serde(flatten)]
    pub(super) op: Op<'a>,
}

#[derive(Serialize)]
#[serde(tag = "op", rename_all = "lowercase")]
pub(super) enum Op<'a> {
    Read { key: Cow<'a, str> },
    Write { key: Cow<'a, str>, value: Option<Cow<'a, str>> },
    Cas { key: Cow<'a, str>, expect: Option<Cow<'a, str>>, value: Cow<'a, str> },
    Status { digest: bool },
    Transfer { to: String },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Read,
    Write,
    Cas,
}

impl<'a> Op<'a> {
    pub(super) fn of(key: &'a Key, operation: &'a Operation) -> (Kind, Self) {
        let text = |bytes: &'a Value| String::from_utf8_lossy(bytes);
        let key = text(key);
        match operation {
            Operation::Get => (Kind::Read, Self::Read { key }),
            Operation::Put(value) => (Kind::Write, Self::Write { key, value: Some(text(value)) }),
            Operation::Delete => (Kind::Write, Self::Write { key, value: None }),
            Operation::Cas { expect, value } => (
                Kind::Cas,
                Self::Cas { key, expect: expect.as_ref().map(text), value: text(value) },
            ),
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Reply {
    pub(super) id: u64,
    pub(super) outcome: ReplyKind,
    /// Left out, these two are a mistake: taking that for an absent key would forge a result.
    #[serde(default, deserialize_with = "given")]
    value: Option<Option<String>>,
    #[serde(default, deserialize_with = "given")]
    saw: Option<Option<String>>,
    pub(super) leader: Option<String>,
    term: Option<u64>,
    pub(super) applied: Option<u64>,
    digest: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum ReplyKind {
    Ok,
    Mismatch,
    Retry,
    Fail,
    Unknown,
    Unsupported,
}

fn given<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Option<String>>, D::Error> {
    Option::deserialize(field).map(Some)
}

impl Reply {
    pub(super) fn answer(self, kind: Kind) -> Result<Answer> {
        let value = |field: Option<Option<String>>, name| {
            let missing = || format!("it lacks `{name}`, which is null for an absent key");
            field.map(|value| value.map(Value::from)).with_context(missing)
        };
        Ok(match (self.outcome, kind) {
            (ReplyKind::Ok, Kind::Read) => Answer::Done(Outcome::Read(value(self.value, "value")?)),
            (ReplyKind::Ok, _) => Answer::Done(Outcome::Written),
            (ReplyKind::Mismatch, Kind::Cas) => {
                Answer::Done(Outcome::Mismatch(value(self.saw, "saw")?))
            }
            (ReplyKind::Mismatch, _) => bail!("only a cas can mismatch"),
            (ReplyKind::Retry, _) => Answer::Refused(Reason::NoLeader),
            (ReplyKind::Fail, _) => Answer::Refused(Reason::Server),
            (ReplyKind::Unknown, _) => Answer::Abandoned(Reason::Server),
            (ReplyKind::Unsupported, _) => bail!("the workload needs that operation; take it out"),
        })
    }

    /// A status, in a cluster of `size`.
    pub(super) fn report(&self, size: usize) -> Result<Report> {
        let node = |name: &String| {
            let node = (0..size).map(NodeId::at).find(|node| node.to_string() == *name);
            node.with_context(|| format!("its `leader` must be null, or a name from n1 to n{size}"))
        };
        Ok(Report {
            leader: self.leader.as_ref().map(node).transpose()?,
            term: self.term,
            applied: self.applied.unwrap_or(0),
            digest: self.digest.as_ref().map(|text| xxh3_64(text.as_bytes())),
        })
    }
}
