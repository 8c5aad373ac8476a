//! Every question that a quorum answers, checked against `is_met` by brute force.

use proptest::collection::{btree_set, vec};
use proptest::prelude::*;
use quorumbox_node::{Consistency, NodeId, Quorum};

const NODES: u16 = 6;

fn quorums() -> impl Strategy<Value = Quorum> {
    let threshold = (1..5usize, btree_set(0..NODES, 0..=NODES as usize))
        .prop_map(|(needed, nodes)| Quorum::at_least(needed, nodes.into_iter().map(NodeId)));
    vec(threshold, 1..3).prop_map(|all| all.into_iter().reduce(Quorum::and).unwrap())
}

proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn earliest_and_highest_agree_with_is_met(quorum in quorums(), values in vec(0..9, 6)) {
        let of = |node: NodeId| values[usize::from(node.0)];
        let earliest = (0..9).find(|&limit| quorum.is_met(|node| of(node) <= limit));
        let highest = (0..9).rfind(|&limit| quorum.is_met(|node| of(node) >= limit));
        prop_assert_eq!((quorum.earliest(of), quorum.highest(of)), (earliest, highest));
    }

    #[test]
    fn one_failure_more_than_is_tolerated_can_break_it(quorum in quorums()) {
        let fatal = (0..1u32 << NODES).filter(|down| !quorum.is_met(|node| down >> node.0 & 1 == 0));
        let fewest = fatal.map(u32::count_ones).min().unwrap() as usize;
        prop_assert_eq!(quorum.failures_tolerated(), fewest.saturating_sub(1));
    }
}

#[test]
fn each_level_has_its_thresholds() {
    let replicas =
        [(5, 1), (1, 0), (2, 0), (3, 0), (4, 1)].map(|(id, region)| (NodeId(id), region));
    let of = |level: Consistency, local| level.quorum(local, replicas.into_iter());
    let at_least = |needed, ids: std::ops::Range<u16>| Quorum::at_least(needed, ids.map(NodeId));
    assert_eq!(of(Consistency::Count(2), 0), at_least(2, 1..6));
    assert_eq!(of(Consistency::Quorum, 0), at_least(3, 1..6));
    assert_eq!(of(Consistency::All, 0), at_least(5, 1..6));
    assert_eq!(of(Consistency::LocalQuorum, 1), at_least(2, 4..6));
    assert_eq!(of(Consistency::EachQuorum, 0), at_least(2, 1..4).and(at_least(2, 4..6)));
    assert_eq!(of(Consistency::EachQuorum, 0).size(), 4);
    assert!(!of(Consistency::LocalQuorum, 2).is_met(|_| true));
}

#[test]
fn a_quorum_that_needs_no_node_is_always_met() {
    let quorum = Quorum::at_least(0, [NodeId(1)]);
    assert!(quorum.is_met(|_| false));
    assert_eq!((quorum.earliest(|_| 1), quorum.highest(|_| 1), quorum.size()), (None, None, 0));
}
