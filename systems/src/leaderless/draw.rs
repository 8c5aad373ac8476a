//! The store's settings for one seed of `torture`.

use std::time::Duration;

use quorumbox_model::cell::Topology;
use quorumbox_node::leaderless::{Config, CoordinatorKind, Member, ReadRepair, Versions};
use quorumbox_node::{Consistency, NodeId};
use rand::RngExt;

use crate::dice::Dice;

pub(super) fn config(dice: &mut Dice, topology: &Topology, timeout: Duration) -> Config {
    let mut regions: Vec<_> = topology.nodes.iter().map(|node| &node.place.region).collect();
    regions.sort_unstable();
    regions.dedup();
    let site = |id: NodeId| {
        let region = regions.partition_point(|&name| *name < topology.node(id).place.region);
        Member { id, region: region as u16, zone: (id.position() / regions.len() % 2) as u16 }
    };
    let usual = Config::new(topology.node_ids().map(site).collect());
    let abd = dice.chance(0.3);
    loop {
        let replicas = dice.pick([2, 3, 3, 5, usual.replicas]).min(usual.replicas);
        let config = Config {
            replicas,
            w: level(dice, replicas, usual.replicas),
            r: level(dice, replicas, usual.replicas),
            coordinator: dice.pick([CoordinatorKind::Node, CoordinatorKind::Client]),
            versions: dice.pick([Versions::LastWriteWins, Versions::Vectors]),
            read_repair: dice.pick([ReadRepair::Off, ReadRepair::Background, ReadRepair::Blocking]),
            abd,
            sloppy: dice.chance(0.3),
            hints: dice.pick([None, Some(timeout * 3), usual.hints]),
            anti_entropy: dice.pick([None, Some(Duration::from_secs(2)), usual.anti_entropy]),
            hedge: dice.pick([None, None, Some(timeout / 10)]),
            replica_timeout: timeout,
            virtual_nodes: dice.pick([1, 2, 8]),
            ..usual.clone()
        };
        if config.validate().is_ok() {
            return config;
        }
    }
}

fn level(dice: &mut Dice, replicas: usize, nodes: usize) -> Consistency {
    use Consistency::{All, Count, EachQuorum, LocalQuorum, Quorum};
    let count = Count(dice.0.random_range(1..=replicas as u16));
    // A key with no replica in its coordinator's region never has a local quorum.
    let local = if replicas == nodes { LocalQuorum } else { Quorum };
    dice.pick([Quorum, Quorum, Quorum, Quorum, count, count, All, local, EachQuorum])
}
