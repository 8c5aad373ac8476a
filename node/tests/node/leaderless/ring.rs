//! Placement, the quorum rule and the settings that are refused.

use quorumbox_node::Consistency::{self, *};
use quorumbox_node::NodeId;
use quorumbox_node::leaderless::*;

use super::setup::{config, three};

#[test]
fn replicas_spread_over_regions_and_then_zones() {
    let member = |at: u16| Member { id: NodeId(at + 1), region: at % 2, zone: at / 2 % 3 };
    let ring = Ring::new(&Config { replicas: 6, ..Config::new((0..12).map(member).collect()) });
    for key in 0..200u8 {
        let list = ring.preference_list(&[key]);
        let mut zones: Vec<_> =
            list[..6].iter().map(|member| (member.region, member.zone)).collect();
        zones.sort();
        zones.dedup();
        assert_eq!((list.len(), zones.len()), (12, 6));
        assert_ne!(list[0].region, list[1].region);
    }
}

#[test]
fn each_replica_set_gets_its_stated_share_of_the_keys() {
    let ring = Ring::new(&Config { replicas: 2, ..config(&[0; 4]) });
    for ReplicaSet { replicas, share } in ring.replica_sets() {
        let held =
            |key: &u32| ring.replicas(&key.to_le_bytes()).iter().all(|s| replicas.contains(s));
        assert!(((0..20_000).filter(held).count() as f64 / 20_000.0 - share).abs() < 0.01);
    }
    let lone = Ring::new(&Config { virtual_nodes: 1, ..config(&[0]) });
    assert_eq!(lone.replica_sets()[0].share, 1.0);
}

#[test]
fn a_new_node_takes_keys_and_moves_no_others() {
    let [old, new] =
        [4, 5].map(|size| Ring::new(&Config { replicas: 1, ..config(&vec![0; size]) }));
    let moved = (0..=255u8).filter(|&key| old.replicas(&[key]) != new.replicas(&[key]));
    let owners: Vec<NodeId> = moved.map(|key| new.replicas(&[key])[0].id).collect();
    assert!(owners.len() > 20 && owners.iter().all(|&id| id == NodeId(5)));
}

/// Every subset of the replicas that is a quorum for a coordinator in some region.
fn quorums(level: Consistency, regions: &[u16]) -> Vec<u32> {
    let replicas = (0..).map(NodeId).zip(regions.iter().copied());
    let meets = |&set: &u32| {
        let answered = |node: NodeId| set >> node.0 & 1 == 1;
        regions.iter().any(|&local| level.quorum(local, replicas.clone()).is_met(answered))
    };
    (0..1 << regions.len()).filter(meets).collect()
}

#[test]
fn with_three_replicas_in_each_of_two_regions_quorum_is_four_and_local_quorum_two() {
    let least =
        |level| quorums(level, &[0, 0, 0, 1, 1, 1]).iter().map(|set| set.count_ones()).min();
    assert_eq!(
        [Count(1), LocalQuorum, Quorum, EachQuorum, All].map(least),
        [1, 2, 4, 4, 6].map(Some)
    );
}

#[test]
fn overlap_agrees_with_trying_every_pair_of_quorums() {
    let levels = [Count(1), Count(2), Count(3), Quorum, All, LocalQuorum, EachQuorum];
    for regions in
        [&[0, 0, 0][..], &[0, 1, 2], &[0, 0, 0, 1], &[0, 0, 0, 1, 1, 1], &[0, 0, 1, 1, 2]]
    {
        let ring = Ring::new(&config(regions));
        for (w, r) in levels.iter().flat_map(|&w| levels.map(|r| (w, r))) {
            let reads = quorums(r, regions);
            let meet = quorums(w, regions).iter().all(|a| reads.iter().all(|b| a & b != 0));
            assert_eq!(quorums_overlap(&ring, w, r), meet, "{regions:?} {w:?} {r:?}");
        }
    }
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let abd = || Config { abd: true, ..three() };
    let cases = [
        (Config { replicas: 4, ..three() }, "replicas is 4"),
        (Config { w: Count(4), ..three() }, "w must be"),
        (Config { r: Count(0), ..three() }, "r must be"),
        (Config { virtual_nodes: 0, ..three() }, "virtual_nodes must"),
        (Config { anti_entropy: Some(Default::default()), ..three() }, "anti_entropy must"),
        (Config { r: Count(1), ..abd() }, "abd needs a w and an r"),
        (Config { sloppy: true, ..abd() }, "abd needs strict"),
        (Config { versions: Versions::Vectors, ..abd() }, "abd needs last-write-wins"),
    ];
    for (config, start) in cases {
        assert!(config.validate().unwrap_err().to_string().starts_with(start), "{start}");
    }
}
