//! Timelines: what can be written, what is refused, and what a random mix draws.

use quorumbox_model::cell::{Action, Target};
use quorumbox_model::system::Guarantee;
use quorumbox_node::NodeId;

use super::errors::assert_refused;
use super::*;
use crate::profile::parse_fault;

#[test]
fn repeats_are_spelled_out_in_order_of_time() {
    let faults = cell("faults: [{at: 1s, every: 1.2s, for: 1s, pause: leader}, {at: 2s, cut: {from: n1, to: n3}}]").faults;
    let times: Vec<_> = faults.iter().map(|fault| (fault.at, fault.lasting)).collect();
    assert_eq!(
        times,
        [
            (ms(1000), Some(ms(1000))),
            (ms(2000), None),
            (ms(2200), Some(ms(1000))),
            (ms(3400), None)
        ]
    );
    let [from, to] = [1, 3].map(|id| vec![Target::Node(NodeId(id))]);
    assert_eq!(faults[1].action, Action::Cut { from, to, both_ways: false });
}

#[test]
fn spares_are_placed_by_the_usual_rule() {
    let cell = cell("faults: [{at: 1s, add: n4}, {at: 2s, replace: {old: n2, new: n5}}]");
    let spares: Vec<_> =
        cell.topology.nodes[cell.size()..].iter().map(|node| node.place.to_string()).collect();
    assert_eq!(spares, ["east/b", "west/b"]);
}

#[test]
fn a_spare_goes_where_it_is_told() {
    let PlannedCell { cell, system, .. } = planned(
        "faults:
  - {at: 1s, add: {node: n5, in: europe}}
  - {at: 2s, replace: {old: n2, new: n4, in: west/a}}",
    );
    let spares: Vec<_> = cell.topology.nodes[3..].iter().map(|it| it.place.to_string()).collect();
    assert_eq!(spares, ["west/a", "europe/b"]);

    let by_hand =
        |text| parse_fault(text, &cell, &*system).map(|it| it.action).map_err(|it| it.message);
    assert_eq!(by_hand("add: {node: n5, in: europe}"), Ok(Action::Add(NodeId(5))));
    assert!(by_hand("add: {node: n5, in: west}").unwrap_err().contains("has n5 in europe/b"));
    assert!(by_hand("add: n6").unwrap_err().contains("--set 'faults=[{add: {node: n6}}]'"));
}

#[test]
fn a_fault_that_cannot_apply_is_refused() {
    assert_refused(&[
        ("faults: [{at: 1s}]", "faults.0: a fault has exactly one action, not 0"),
        ("faults: [{kill: n1, pause: n2}]", "exactly one action, not 2"),
        (
            "faults: [{kill: leeder}]",
            "faults.0.kill: unknown region `leeder`; did you mean `leader`?",
        ),
        ("faults: [{kill: n4}]", "there is no n4"),
        ("faults: [{kill: west/b}]", "no node is in west/b"),
        ("faults: [{at: 4s, kill: n1}]", "faults.0.at: the recording ends at 4s"),
        ("faults: [{every: 1s, kill: n1}]", "each repeat must end before the next"),
        ("faults: [{cut: [n1, n1]}]", "both ends are the same node"),
        ("faults: [{partition: [[east], [n1, n2]]}]", "shares nodes"),
        (
            "faults: [{at: 2s, add: n4}, {at: 1s, promote: n4}]",
            "faults.1.promote: n4 is not a learner by then",
        ),
        ("faults: [{add: n3}]", "name a new node, such as n4"),
        ("faults: [{add: {node: n4, in: wst}}]", "faults.0.add.in: unknown region `wst`"),
        ("faults: [{for: 1s, add: n4}]", "never undone"),
        ("faults: [{remove: n3}, {at: 1s, kill: n3}]", "n3 is not in the cluster at that time"),
        ("system: leaderless\nfaults: [{kill: leader}]", "has no leader"),
        ("system: etcd\nfaults: [{clock: {nodes: n1, offset: 1s}}]", "not those of etcd"),
        ("system: etcd\nfaults: [{add: n4}]", "etcd cannot change its membership"),
        (
            "system: etcd\nfaults: [{random: {kinds: [messages], gap: 1h}}]",
            "random.kinds: messages: only a built-in",
        ),
        ("cases: {a: {network: none}}\nfaults: [{isolate: n1}]", "leaves no links to act on"),
    ]);
}

#[test]
fn one_fault_is_read_against_a_cell() {
    let PlannedCell { cell, system, .. } = planned("");
    let fault = parse_fault("{kill: leader, for: 2s}", &cell, &*system).unwrap();
    assert_eq!((fault.action, fault.lasting), (Action::Kill(vec![Target::Leader]), Some(ms(2000))));
    assert!(
        parse_fault("isolate: wst", &cell, &*system)
            .unwrap_err()
            .message
            .contains("did you mean `west`?")
    );
}

#[test]
fn a_random_mix_follows_its_seed_and_keeps_within_its_bounds() {
    let kinds = "[kill, silent-death, wipe, pause, isolate, partition, cut, link, disk, clock, messages, membership, transfer]";
    let more = format!(
        "raft: {{reads: lease}}\nfaults: [{{at: 1s, for: 2s, random: {{kinds: {kinds}, gap: 20ms}}}}]"
    );
    // Loading checks each schedule's membership changes against one another.
    let draw = |seed| {
        try_plan(&more, &Overrides { seed: Some(seed), ..Overrides::default() })
            .unwrap()
            .cells
            .remove(0)
            .cell
    };
    assert_eq!(draw(1).faults, draw(1).faults);
    assert_ne!(draw(1).faults, draw(2).faults);
    for mut cell in (0..50).map(draw) {
        assert!((50..200).contains(&cell.faults.len()));
        assert!(cell.faults.iter().all(|fault| fault.at >= ms(1000)
            && fault.at + fault.lasting.unwrap_or_default() <= ms(3000)));
        cell.faults.retain(|fault| !matches!(fault.action, Action::Wipe(_)));
        assert!(planned("").system.guarantees(Guarantee::Linearizable, &cell));
    }
}

#[test]
fn a_mix_spares_a_node_that_has_left() {
    let mix = "{at: 2s, random: {kinds: [kill], gap: 20ms}}";
    let faults = cell(&format!("faults: [{{at: 1s, remove: n2}}, {mix}]")).faults;
    assert!(faults.len() > 10);
    let spared = Target::Node(NodeId(2));
    assert!(faults[1..].iter().all(|fault| !fault.action.targets().contains(&spared)));
}
