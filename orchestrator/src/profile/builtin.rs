//! The profiles that are embedded in the binary.

use super::yaml;

#[derive(Clone, Copy, Debug)]
pub struct BuiltIn {
    pub name: &'static str,
    pub text: &'static str,
}

macro_rules! built_ins {
    ($($name:literal),+ $(,)?) => {
        &[$(BuiltIn { name: $name, text: include_str!(concat!("../../profiles/", $name, ".yaml")) }),+]
    };
}

/// In the order that `quorumbox profiles` lists them: the simplest first.
pub const BUILT_INS: &[BuiltIn] = built_ins![
    "3-regions",
    "3-zones",
    "even-vs-odd",
    "two-datacenters",
    "far-leader",
    "partial-partition",
    "one-way-cut",
    "rejoin",
    "slow-disk",
    "tight-timeouts",
    "silent-death",
    "stale-leader",
    "read-modes",
    "grow-3-to-5",
    "batching",
    "raft-paper",
    "raft-vs-leaderless",
    "leaderless-sizes",
    "quorum-tail",
    "local-quorum",
    "pbs-ssd",
    "pbs-disk",
    "quorum-anomalies",
    "zombie-delete",
    "rolling-restart",
    "zookeeper-stale-reads",
    "postgres-sync-standby",
    "mongodb-rollback",
    "sentinel-lost-writes",
];

impl BuiltIn {
    /// `"3 regions"`, `3-regions` and `3_Regions` are the same name.
    pub fn find(name: &str) -> Option<Self> {
        BUILT_INS
            .iter()
            .copied()
            .find(|built_in| quorumbox_model::settings::same_word(built_in.name, name))
    }

    pub fn description(self) -> String {
        let tree = yaml::parse(self.text).ok();
        let description = tree.as_ref().and_then(|tree| tree["description"].as_str());
        description.expect("a built-in profile describes itself").trim().to_owned()
    }
}
