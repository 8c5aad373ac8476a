//! A profile as it is written. These types give both the parser and the JSON Schema, whose
//! descriptions are the comments here.

mod delay;
mod expect;
mod fault;
mod network;
mod workload;

use indexmap::IndexMap;
use quorumbox_model::settings::{
    Checked, Either, List, Name, Problem, Share, SpanOrReal, Under, read, suggest,
};
use quorumbox_systems::SystemKind;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

pub(crate) use self::delay::*;
pub(crate) use self::expect::*;
pub(crate) use self::fault::*;
pub(crate) use self::network::*;
pub(crate) use self::workload::*;
use super::document;
use super::matrix::Cloud;

/// Names in a plain list, or as the keys of their details.
type Names<T> = Either<List<Name>, IndexMap<Name, Option<T>>>;

/// A quorumbox profile: places, the network between them, and the experiment to run there.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Profile {
    /// Supplies the links between regions that carry this cloud's ids.
    pub(crate) cloud: Option<Cloud>,
    /// Each region with its zones. In a plain list, every region has zones a, b and c.
    pub(crate) regions: Option<Names<List<Name>>>,
    /// The links, or `none` for direct loopback.
    pub(crate) network: Option<Either<Nothing, Network>>,
    /// Every node's disk.
    pub(crate) disk: Option<Disk>,
    /// How every leaderless replica treats each request.
    pub(crate) service: Option<Service>,
    /// A cell for each cluster size. Nodes go round the regions, then round their zones.
    pub(crate) sizes: Option<List<u64>>,
    /// Instead of sizes: a cell for each named list of the places of n1, n2, ...
    pub(crate) placements: Option<IndexMap<Name, List<Name>>>,
    /// Exceptions for single nodes.
    pub(crate) nodes: Option<IndexMap<Name, Node>>,
    /// A node, zone or region; `any`; or `each`, for a cell per position. The default is the first
    /// full node.
    pub(crate) leader: Option<Name>,
    /// The nodes, zones or regions that send the load, evenly or with shares. A region that only
    /// this names has no nodes.
    pub(crate) clients: Option<Names<Either<Share, SiteSettings>>>,
    /// How long clients wait, and whom they ask.
    pub(crate) client: Option<Client>,
    /// One system, or several to compare.
    pub(crate) system: Option<List<SystemKind>>,
    /// Each system's own settings by their key, which only that system can read.
    #[serde(skip)]
    pub(crate) sections: IndexMap<&'static str, Value>,
    pub(crate) workload: Option<Workload>,
    /// Repeated trials that take the leader out.
    pub(crate) failover: Option<Either<Nothing, Failover>>,
    /// A timeline, counted from the start of recording.
    pub(crate) faults: Option<List<Fault>>,
    /// The share of time for which each node, zone and region is up.
    pub(crate) availability: Option<Availability>,
    /// Limits that a run must keep, or exit with status 1.
    pub(crate) expect: Option<Expect>,
    /// Figures from elsewhere, to show beside the measured ones.
    pub(crate) published: Option<Published>,
    /// What a case is meant to show.
    pub(crate) note: Option<String>,
}

impl Profile {
    pub(crate) fn read(mut tree: Value) -> Checked<Self> {
        let mut sections = IndexMap::new();
        for kind in quorumbox_systems::all() {
            let key = kind.about.section;
            let section = sections
                .entry(key)
                .or_insert_with(|| document::take(&mut tree, key).unwrap_or_default());
            (kind.check_section)(section).under(key)?;
        }
        let profile = read(&tree).map_err(|problem| match &problem.path[..] {
            // It may be a misspelling of a system's key, or of one of the outline's.
            [key] if problem.message.starts_with("unknown key") => {
                let schema = schema();
                let known = schema["properties"].as_object().into_iter().flat_map(|all| all.keys());
                Problem { message: format!("unknown key; {}", suggest(key, known)), ..problem }
            }
            _ => problem,
        })?;
        Ok(Self { sections, ..profile })
    }

    /// The `network` section, unless that is left out or `none`.
    pub(crate) fn network(&self) -> Option<&Network> {
        match &self.network {
            Some(Either::Full(network)) => Some(network),
            _ => None,
        }
    }

    /// The sites that `clients` names.
    pub(crate) fn client_names(&self) -> Vec<&Name> {
        match &self.clients {
            Some(Either::Short(names)) => names.iter().collect(),
            Some(Either::Full(sites)) => sites.keys().collect(),
            None => Vec::new(),
        }
    }
}

/// The keys that hold for a whole run, and that no case or sweep can change.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Outline {
    /// What results call the profile. The default is its file's name.
    pub(crate) name: Option<Name>,
    pub(crate) description: Option<String>,
    /// Decides a run's random choices. The default is 1.
    pub(crate) seed: Option<u64>,
    /// Named sets of overrides by dotted key: a cell for each.
    #[schemars(with = "Option<IndexMap<Name, Option<IndexMap<String, Value>>>>")]
    #[expect(dead_code, reason = "checked here, and applied to the tree as written")]
    pub(crate) cases: Option<IndexMap<Name, Option<IndexMap<String, IgnoredAny>>>>,
    /// Dotted keys with their values: a cell for each combination.
    #[schemars(with = "Option<IndexMap<String, Vec<Value>>>")]
    #[expect(dead_code, reason = "checked here, and applied to the tree as written")]
    pub(crate) sweep: Option<IndexMap<String, IgnoredAny>>,
    /// Written by a run: the figures that it took from each cloud and CSV file.
    pub(crate) tables: Option<IndexMap<String, Table>>,
    /// Written by a run: by cell folder, the derived values that are not the same in every cell.
    pub(crate) derived: Option<IndexMap<String, IndexMap<String, Name>>>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Nothing {
    None,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Disk {
    /// The time that a sync takes, or `real` for the real disk. The default is 1ms.
    pub(crate) fsync: Option<Either<SpanOrReal, Distribution>>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Node {
    pub(crate) fsync: Option<Either<SpanOrReal, Distribution>>,
    /// The default is `full`.
    pub(crate) role: Option<quorumbox_model::cell::NodeRole>,
    /// Each key given here replaces that of the profile's `service`.
    pub(crate) service: Option<Service>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Service {
    /// Drawn once for each request, and spent half on the way in and half on the way out.
    pub(crate) round_trip: Option<Delay>,
    /// Drawn for the way in.
    pub(crate) request: Option<Delay>,
    /// Drawn for the way out.
    pub(crate) reply: Option<Delay>,
    /// Delays for writes alone.
    pub(crate) write: Option<Legs>,
    /// Delays for reads alone.
    pub(crate) read: Option<Legs>,
    /// A share of requests take longer.
    pub(crate) pause: Option<Pause>,
    /// The share of requests that the replica never sees.
    pub(crate) unanswered: Option<Share>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Legs {
    pub(crate) round_trip: Option<Delay>,
    pub(crate) request: Option<Delay>,
    pub(crate) reply: Option<Delay>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Pause {
    pub(crate) share: Share,
    #[serde(rename = "for")]
    pub(crate) lasting: Delay,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Availability {
    pub(crate) node: Option<Share>,
    pub(crate) zone: Option<Share>,
    pub(crate) region: Option<Share>,
}

/// The JSON Schema of a profile, in draft 7, which editors know best.
pub fn schema() -> Value {
    let mut generator = SchemaSettings::draft07().into_generator();
    let outline = Outline::json_schema(&mut generator).to_value();
    let section = |kind: &SystemKind| {
        (kind.about.section.to_owned(), (kind.section_schema)(&mut generator).to_value())
    };
    let sections: Vec<_> = quorumbox_systems::all().iter().map(section).collect();
    let mut schema = generator.into_root_schema_for::<Profile>().to_value();
    if let Some(properties) = schema["properties"].as_object_mut() {
        properties.extend(sections);
        properties.extend(outline["properties"].as_object().cloned().unwrap_or_default());
    }
    schema
}
