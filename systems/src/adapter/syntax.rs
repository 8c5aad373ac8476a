//! A recipe as it is written. docs/adapters.md describes each key.

use indexmap::IndexMap;
use quorumbox_model::results::Promise;
use quorumbox_model::settings::{
    Checked, Either, List, Name, Span, Spans, Under, bounded, ensure, limits, same_word, wait,
};
use serde::Deserialize;

use crate::declared::{Copies, Declared, WriteQuorum};

const MAX_SYNCS: usize = 100;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Written {
    name: Name,
    pub(super) install: Option<String>,
    pub(super) version: Option<String>,
    #[serde(default)]
    pub(super) ports: List<String>,
    #[serde(default)]
    pub(super) env: IndexMap<String, String>,
    #[serde(default)]
    pub(super) files: IndexMap<String, Either<String, TemplateFile>>,
    #[serde(default)]
    pub(super) before: List<String>,
    pub(super) command: String,
    #[serde(default)]
    pub(super) beside: List<String>,
    #[serde(default)]
    pub(super) once: List<String>,
    pub(super) ready: Option<String>,
    start_timeout: Option<Span>,
    pub(super) refuses_root: Option<bool>,
    pub(super) adapter: Option<String>,
    leader_transfer: Option<bool>,
    quorum: Option<Either<String, WrittenQuorum>>,
    election_timeout: Option<Spans>,
    heartbeat: Option<Span>,
    guarantee: Option<Promise>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TemplateFile {
    pub(super) from: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenQuorum {
    copies: String,
    syncs: Option<u64>,
    leader_syncs_first: Option<bool>,
}

impl Written {
    pub(super) fn declared(&self) -> Checked<Declared> {
        let name = &self.name.0;
        ensure!(
            !crate::is_system_name(name),
            at "name",
            "a built-in system has this name; choose another, such as my-{name}"
        );
        let least = wait("election_timeout", self.election_timeout.map(|it| Span(it.least)))?;
        let most =
            wait("election_timeout", self.election_timeout.and_then(|it| it.most).map(Span))?;
        ensure!(
            least.is_some() || self.heartbeat.is_none(),
            at "heartbeat",
            "it needs an `election_timeout`; add one, or remove this"
        );
        Ok(Declared {
            name: Some(name.clone()),
            quorum: self.quorum.as_ref().map(quorum).transpose().under("quorum")?,
            election_timeout: least.map(|least| least..most.unwrap_or(least)),
            heartbeat: wait("heartbeat", self.heartbeat)?,
            guarantee: self.guarantee,
            lacks_leader_transfer: self.leader_transfer == Some(false),
            start_timeout: wait("start_timeout", self.start_timeout)?,
        })
    }
}

fn quorum(written: &Either<String, WrittenQuorum>) -> Checked<WriteQuorum> {
    match written {
        Either::Short(word) => Ok(WriteQuorum { copies: copies(word)?, ..WriteQuorum::default() }),
        Either::Full(written) => Ok(WriteQuorum {
            copies: copies(&written.copies).under("copies")?,
            syncs: bounded("syncs", written.syncs, 0..=MAX_SYNCS)?.map(|syncs| syncs as u32),
            leader_syncs_first: written.leader_syncs_first.unwrap_or(false),
        }),
    }
}

fn copies(word: &str) -> Checked<Copies> {
    let count = word.parse().ok().filter(|count| (1..=limits::NODES).contains(count));
    ensure!(
        count.is_some() || same_word(word, "majority"),
        "write `majority`, or a number of copies that includes the leader's"
    );
    Ok(count.map_or(Copies::Majority, Copies::Count))
}
