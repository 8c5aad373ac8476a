//! The `leaderless` section of a profile.

use std::borrow::Cow;
use std::time::Duration;

use indexmap::IndexSet;
use quorumbox_model::cell::Topology;
use quorumbox_model::ideal::tidy;
use quorumbox_model::settings::{
    Checked, Problem, Span, SpanOrOff, bounded, excerpt, plain_word, time, wait,
};
use quorumbox_model::system::Settings;
use quorumbox_node::leaderless::{self, Config, ConfigError, Member};
use quorumbox_node::{Consistency, NodeId};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};
use serde_json::json;

use crate::definition::Context;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Leaderless")]
pub struct Section {
    /// The replication factor. The default is the cluster's size.
    replicas: Option<u64>,
    w: Option<Level>,
    r: Option<Level>,
    #[schemars(with = "Option<String>", extend("enum" = ["node", "client"]))]
    coordinator: Option<leaderless::CoordinatorKind>,
    #[schemars(with = "Option<String>", extend("enum" = ["last-write-wins", "vectors"]))]
    versions: Option<leaderless::Versions>,
    #[schemars(with = "Option<String>", extend("enum" = ["off", "background", "blocking"]))]
    read_repair: Option<leaderless::ReadRepair>,
    /// Makes reads and writes linearizable, at the cost of a second round.
    abd: Option<bool>,
    /// Lets other nodes stand in for replicas that do not answer.
    sloppy: Option<bool>,
    /// How long a write is kept for a replica that missed it, or `off`.
    hints: Option<SpanOrOff>,
    /// How often replicas compare their data, or `off`.
    anti_entropy: Option<SpanOrOff>,
    /// How long a delete is remembered.
    tombstone_grace: Option<Span>,
    /// A read asks only R replicas, and the rest after this delay.
    hedge: Option<SpanOrOff>,
    /// How long a coordinator waits for a replica.
    replica_timeout: Option<Span>,
    virtual_nodes: Option<u64>,
}

pub(super) fn resolve(written: &Section, context: &Context<'_>) -> Checked<Config> {
    let usual = Config::new(sites(context.topology, context.voters));
    let off_or = |key, written: Option<SpanOrOff>, usual| match written {
        Some(written) => wait(key, written.0.map(Span)),
        None => Ok(usual),
    };
    let timeout = tidy(context.pace.request * 3).max(Duration::from_millis(250));
    let points = 1..=usize::from(Config::MAX_VIRTUAL_NODES);
    Ok(Config {
        replicas: bounded("replicas", written.replicas, 1..=usual.nodes.len())?
            .unwrap_or(usual.replicas),
        w: written.w.map_or(usual.w, |level| level.0),
        r: written.r.map_or(usual.r, |level| level.0),
        coordinator: written.coordinator.unwrap_or(usual.coordinator),
        versions: written.versions.unwrap_or(usual.versions),
        read_repair: written.read_repair.unwrap_or(usual.read_repair),
        abd: written.abd.unwrap_or(usual.abd),
        sloppy: written.sloppy.unwrap_or(usual.sloppy),
        hints: written.hints.map_or(usual.hints, |hints| hints.0),
        anti_entropy: off_or("anti_entropy", written.anti_entropy, usual.anti_entropy)?,
        tombstone_grace: time(written.tombstone_grace).unwrap_or(usual.tombstone_grace),
        hedge: written.hedge.map_or(usual.hedge, |hedge| hedge.0),
        replica_timeout: wait("replica_timeout", written.replica_timeout)?.unwrap_or(timeout),
        virtual_nodes: bounded("virtual_nodes", written.virtual_nodes, points)?
            .map_or(usual.virtual_nodes, |count| count as u16),
        ..usual
    })
}

pub(super) fn validate(config: &Config) -> Checked<()> {
    config.validate().map_err(|why| match why {
        ConfigError::Level { name, .. } | ConfigError::Zero(name) => Problem::at(name, why),
        ConfigError::Replicas { .. } => Problem::at("replicas", why),
        ConfigError::VirtualNodes => Problem::at("virtual_nodes", why),
        ConfigError::Abd(_) => Problem::at("abd", why),
    })
}

/// Regions, and the zones in each, are numbered in the order in which nodes first use them.
fn sites(topology: &Topology, nodes: &[NodeId]) -> Vec<Member> {
    let (mut regions, mut zones) = (IndexSet::new(), IndexSet::new());
    let site = |&id| {
        let place = &topology.node(id).place;
        let (region, zone) = (regions.insert_full(&place.region).0, zones.insert_full(place).0);
        let zone = zones[..zone].iter().filter(|other| other.region == place.region).count();
        Member { id, region: region as u16, zone: zone as u16 }
    };
    nodes.iter().map(site).collect()
}

pub(super) fn written(config: &Config) -> Settings {
    let off_or = |time: Option<Duration>| time.map_or(json!("off"), |time| Span(time).into());
    Settings {
        derived: vec![("leaderless.replica_timeout", Span(config.replica_timeout).into())],
        others: vec![
            ("leaderless.replicas", json!(config.replicas)),
            ("leaderless.w", Level(config.w).written()),
            ("leaderless.r", Level(config.r).written()),
            ("leaderless.coordinator", json!(config.coordinator)),
            ("leaderless.versions", json!(config.versions)),
            ("leaderless.read_repair", json!(config.read_repair)),
            ("leaderless.abd", json!(config.abd)),
            ("leaderless.sloppy", json!(config.sloppy)),
            ("leaderless.hints", off_or(config.hints)),
            ("leaderless.anti_entropy", off_or(config.anti_entropy)),
            ("leaderless.tombstone_grace", Span(config.tombstone_grace).into()),
            ("leaderless.hedge", off_or(config.hedge)),
            ("leaderless.virtual_nodes", json!(config.virtual_nodes)),
        ],
    }
}

/// How many replicas must answer.
#[derive(Clone, Copy, Debug)]
struct Level(Consistency);

const LEVELS: [(&str, Consistency); 7] = [
    ("QUORUM", Consistency::Quorum),
    ("ALL", Consistency::All),
    ("LOCAL_QUORUM", Consistency::LocalQuorum),
    ("EACH_QUORUM", Consistency::EachQuorum),
    ("ONE", Consistency::Count(1)),
    ("TWO", Consistency::Count(2)),
    ("THREE", Consistency::Count(3)),
];

impl Level {
    fn written(self) -> serde_json::Value {
        match self.0 {
            Consistency::Count(count) => count.into(),
            named => LEVELS.iter().find(|level| level.1 == named).map(|level| level.0).into(),
        }
    }
}

impl<'de> Deserialize<'de> for Level {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        let text = String::deserialize(reader)?;
        let named = LEVELS.iter().find(|level| plain_word(level.0) == plain_word(&text));
        let counted = text.parse().ok().filter(|&count| count > 0).map(Consistency::Count);
        named.map(|level| level.1).or(counted).map(Self).ok_or_else(|| {
            let names = LEVELS.map(|level| level.0).join(", ");
            de::Error::custom(format!(
                "`{}` is no level; write 1 or more, or {names}",
                excerpt(&text)
            ))
        })
    }
}

impl JsonSchema for Level {
    fn schema_name() -> Cow<'static, str> {
        "Level".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let names = LEVELS.map(|level| [level.0.to_owned(), level.0.to_lowercase()]).concat();
        json_schema!({"anyOf": [{"type": "integer", "minimum": 1}, {"enum": names}]})
    }
}
