//! The `mongodb` section of a profile. Its defaults are those of a replica set with no arbiter.

use std::time::Duration;

use quorumbox_model::settings::{Checked, Span, ensure, same_word, wait};
use quorumbox_model::system::Settings;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Mongodb")]
pub(crate) struct Section {
    /// `w`: `majority`, or how many nodes must hold a write, the primary among them.
    #[schemars(with = "Option<Value>")]
    #[schemars(extend("anyOf" = [{"const": "majority"}, {"type": "integer", "minimum": 1}]))]
    write_concern: Option<WriteConcern>,
    /// `j`: whether those nodes must have synced it. By default, only for `majority`.
    journal: Option<bool>,
    /// Every read goes to the primary.
    read_concern: Option<ReadConcern>,
    /// `electionTimeoutMillis`. A member waits up to 15% longer.
    election_timeout: Option<Span>,
    /// `heartbeatIntervalMillis`.
    heartbeat: Option<Span>,
    /// `chainingAllowed`: whether a secondary may replicate from another secondary.
    chaining: Option<bool>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Mongodb {
    pub(super) write_concern: WriteConcern,
    pub(super) journal: bool,
    pub(super) read_concern: ReadConcern,
    pub(super) election_timeout: Duration,
    pub(super) heartbeat: Duration,
    pub(super) chaining: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(super) enum WriteConcern {
    Majority,
    Nodes(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum ReadConcern {
    Local,
    Majority,
    Linearizable,
}

impl Section {
    pub(super) fn resolve(&self) -> Checked<Mongodb> {
        let write_concern = self.write_concern.unwrap_or(WriteConcern::Majority);
        Ok(Mongodb {
            write_concern,
            journal: self.journal.unwrap_or(write_concern == WriteConcern::Majority),
            read_concern: self.read_concern.unwrap_or(ReadConcern::Local),
            election_timeout: whole_millis("election_timeout", self.election_timeout)?
                .unwrap_or(Duration::from_secs(10)),
            heartbeat: whole_millis("heartbeat", self.heartbeat)?.unwrap_or(Duration::from_secs(2)),
            chaining: self.chaining.unwrap_or(true),
        })
    }
}

fn whole_millis(key: &str, written: Option<Span>) -> Checked<Option<Duration>> {
    let time = wait(key, written)?;
    let is_whole = time.is_none_or(|time| time.subsec_nanos() % 1_000_000 == 0);
    ensure!(is_whole, at key, "MongoDB takes whole milliseconds");
    Ok(time)
}

impl Mongodb {
    /// `writeConcernMajorityJournalDefault`. While it is on, a majority write ignores `j: false`.
    pub(super) fn majority_journals(&self) -> bool {
        self.journal || self.write_concern != WriteConcern::Majority
    }

    pub(super) fn written(&self) -> Settings {
        let write_concern = match self.write_concern {
            WriteConcern::Majority => "majority".into(),
            WriteConcern::Nodes(nodes) => nodes.into(),
        };
        let others = vec![
            ("mongodb.write_concern", write_concern),
            ("mongodb.journal", self.journal.into()),
            ("mongodb.read_concern", self.read_concern.level().into()),
            ("mongodb.election_timeout", Span(self.election_timeout).into()),
            ("mongodb.heartbeat", Span(self.heartbeat).into()),
            ("mongodb.chaining", self.chaining.into()),
        ];
        Settings { derived: Vec::new(), others }
    }
}

impl ReadConcern {
    pub(super) fn level(self) -> &'static str {
        match self {
            Self::Local => "local",
            Self::Majority => "majority",
            Self::Linearizable => "linearizable",
        }
    }
}

impl TryFrom<String> for WriteConcern {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if same_word(&text, "majority") {
            return Ok(Self::Majority);
        }
        let nodes = text.parse().ok().filter(|&nodes| nodes > 0);
        nodes.map(Self::Nodes).ok_or("write `majority`, or a number of nodes from 1 to 7")
    }
}

impl From<WriteConcern> for String {
    fn from(concern: WriteConcern) -> Self {
        match concern {
            WriteConcern::Majority => "majority".to_owned(),
            WriteConcern::Nodes(nodes) => nodes.to_string(),
        }
    }
}
