//! The list of systems, and how their names are read.

use std::borrow::Cow;
use std::sync::OnceLock;

use clap::builder::PossibleValue;
use quorumbox_model::settings::{excerpt, same_word, suggest};
use quorumbox_model::system::System;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};

use crate::kind::SystemKind;
use crate::{adapter, etcd, leaderless, mongodb, postgres, raft, valkey, zookeeper};

/// The first is the default.
const SYSTEMS: &[SystemKind] = &[
    SystemKind::built_in::<raft::Raft>(),
    SystemKind::built_in::<leaderless::Leaderless>(),
    SystemKind::server::<etcd::Etcd, etcd::EtcdArgs>(),
    SystemKind::server::<zookeeper::Zookeeper, zookeeper::ZookeeperArgs>(),
    SystemKind::server::<postgres::Postgres, postgres::PostgresArgs>(),
    SystemKind::server::<mongodb::Mongodb, mongodb::MongodbArgs>(),
    SystemKind::server::<valkey::Valkey, valkey::ValkeyArgs>(),
    SystemKind::server::<adapter::External, adapter::ExternalArgs>(),
];

static ALL: OnceLock<Vec<SystemKind>> = OnceLock::new();

/// Adds systems from outside this crate. It must be called before anything reads the registry.
pub fn register(more: &[SystemKind]) {
    assert!(ALL.set([SYSTEMS, more].concat()).is_ok(), "the registry is already in use");
}

pub fn all() -> &'static [SystemKind] {
    ALL.get_or_init(|| SYSTEMS.to_vec())
}

pub fn default() -> SystemKind {
    SYSTEMS[0]
}

pub fn kind_of(system: &dyn System) -> SystemKind {
    system.name().parse().expect("every system is registered")
}

impl std::str::FromStr for SystemKind {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        all().iter().copied().find(|kind| same_word(kind.name(), name)).ok_or_else(|| {
            let fix = suggest(name, all().iter().map(Self::name));
            format!("unknown value `{}`; {fix}", excerpt(name))
        })
    }
}

impl<'de> Deserialize<'de> for SystemKind {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        String::deserialize(reader)?.parse().map_err(de::Error::custom)
    }
}

impl JsonSchema for SystemKind {
    fn schema_name() -> Cow<'static, str> {
        "SystemName".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "enum": Vec::from_iter(all().iter().map(Self::name))})
    }
}

impl clap::ValueEnum for SystemKind {
    fn value_variants<'a>() -> &'a [Self] {
        all()
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name()).hide(self.hidden))
    }
}

/// For `#[serde(with)]`: a system with its settings, as `{NAME: SETTINGS}`.
pub mod stored {
    use std::sync::Arc;

    use serde::Serializer;

    use super::*;

    pub fn serialize<S: Serializer>(system: &Arc<dyn System>, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map([(system.name(), (kind_of(&**system).save)(&**system))])
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Arc<dyn System>, D::Error> {
        let entry = serde_json::Map::deserialize(from)?.into_iter().next();
        let (name, settings) = entry.ok_or_else(|| de::Error::custom("no system is named"))?;
        let kind: SystemKind = name.parse().map_err(de::Error::custom)?;
        (kind.load)(settings).map_err(de::Error::custom)
    }
}
