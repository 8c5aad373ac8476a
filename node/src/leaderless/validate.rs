//! Rejects settings that cannot work.

use std::time::Duration;

use super::config::{Config, Versions};
use super::ring::{Ring, quorums_overlap};
use crate::Consistency;

impl Config {
    /// Nodes, clients and rings assume that their settings have passed this.
    pub fn validate(&self) -> Result<(), ConfigError> {
        let (replicas, nodes) = (self.replicas, self.nodes.len());
        if !(1..=nodes).contains(&replicas) {
            return Err(ConfigError::Replicas { replicas, nodes });
        }
        if !(1..=Self::MAX_VIRTUAL_NODES).contains(&self.virtual_nodes) {
            return Err(ConfigError::VirtualNodes);
        }
        for (name, level) in [("w", self.w), ("r", self.r)] {
            if matches!(level, Consistency::Count(n) if !(1..=replicas).contains(&n.into())) {
                return Err(ConfigError::Level { name, replicas });
            }
        }
        let spans =
            [("replica_timeout", Some(self.replica_timeout)), ("anti_entropy", self.anti_entropy)];
        if let Some(&(name, _)) = spans.iter().find(|(_, span)| *span == Some(Duration::ZERO)) {
            return Err(ConfigError::Zero(name));
        }
        if !self.abd {
            Ok(())
        } else if self.versions == Versions::Vectors {
            Err(ConfigError::Abd("last-write-wins versions, not vectors"))
        } else if self.sloppy {
            Err(ConfigError::Abd("strict quorums, not sloppy ones"))
        } else if !quorums_overlap(&Ring::new(self), self.w, self.r) {
            Err(ConfigError::Abd("a w and an r that always share a replica, such as quorum"))
        } else {
            Ok(())
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConfigError {
    #[error("replicas is {replicas}, and must be from 1 to the cluster's size, {nodes}")]
    Replicas { replicas: usize, nodes: usize },
    #[error("virtual_nodes must be from 1 to {}", Config::MAX_VIRTUAL_NODES)]
    VirtualNodes,
    #[error("{name} must be from 1 to the number of replicas, {replicas}")]
    Level { name: &'static str, replicas: usize },
    #[error("{0} must be longer than zero")]
    Zero(&'static str),
    #[error("abd needs {0}")]
    Abd(&'static str),
}
