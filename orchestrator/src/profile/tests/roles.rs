//! Witnesses and learners, and what else only some servers have.

use quorumbox_model::predict;
use quorumbox_node::NodeId;

use super::errors::assert_refused;
use super::*;

/// n1 is a witness and n2 a learner, so n3, n4 and n5 are full.
const ROLES: &str =
    "system: postgres\nsizes: [5]\nnodes: {n1: {role: witness}, n2: {role: learner}}\n";

#[test]
fn only_full_nodes_lead() {
    let leaders = |more: &str| -> Vec<_> {
        let cells = cells(&format!("{ROLES}{more}"));
        cells.iter().map(|cell| cell.leader.unwrap().to_string()).collect()
    };
    assert_eq!(leaders(""), ["n3"]);
    assert_eq!(leaders("leader: east"), ["n4"]);
    assert_eq!(leaders("leader: each"), ["n3", "n4", "n5"]);
    assert_eq!(cell(&format!("{ROLES}leader: any")).topology.clients[0].name, "n3");
    let again = plan(&try_plan(ROLES, &Overrides::default()).unwrap().resolved_yaml);
    assert_eq!(again.cells[0].cell.leader, Some(NodeId::at(2)));
}

#[test]
fn a_learner_is_no_copy_and_no_possible_leader() {
    let ideal = |more| {
        let more = format!("system: zookeeper\nleader: any\nclients: [east]\n{more}");
        let cell = predict::cell(&planned(&more), &predict::Observed::default());
        (cell.ideal_ms, cell.quorum, cell.copies.len())
    };
    assert_eq!(ideal("sizes: [4]\nnodes: {n4: {role: learner}}"), ideal("sizes: [3]"));
}

#[test]
fn what_a_role_or_a_system_cannot_do_is_refused() {
    for (more, words) in [
        ("leader: n1", "leader: only a full node can lead, and n1 is not one"),
        ("leader: west/a", "and n2 is not one; name another, such as n3"),
        ("client: {talks_to: n1}", "n1 is a witness, which serves no client"),
        ("client: {talks_to: nearest}", "only the leader of PostgreSQL serves clients"),
        ("faults: [{transfer: n2}]", "faults.0.transfer: only a full node can lead"),
    ] {
        assert_refused(&[(&format!("{ROLES}{more}"), words)]);
    }
    assert_refused(&[
        ("nodes: {n3: {role: witness}}", "nodes.n3.role: the built-in Raft cannot start with"),
        ("system: etcd\nnodes: {n3: {role: learner}}", "etcd cannot start with learners"),
        ("system: postgres\nsizes: [1]\nnodes: {n1: {role: witness}}", "has no full node"),
        ("system: zookeeper\nfaults: [{transfer: n2}]", "cannot hand leadership to a chosen node"),
        (
            "system: zookeeper\nsizes: [2]\nnodes: {n2: {role: learner}}\nfaults: [{kill: follower}]",
            "`follower` is a full node",
        ),
    ]);
}

#[test]
fn a_systems_default_budget_stays_its_own_in_a_rerun() {
    let budgets = |plan: &Plan| -> Vec<_> {
        plan.cells.iter().map(|planned| planned.cell.failover.as_ref().unwrap().budget).collect()
    };
    let first = try_plan("system: [raft, postgres]\nfailover: {}", &Overrides::default()).unwrap();
    assert!(matches!(budgets(&first)[..], [None, Some(_)]));
    assert_eq!(budgets(&plan(&first.resolved_yaml)), budgets(&first));
}

#[test]
fn long_timeouts_get_defaults_that_end_in_minutes() {
    let cell = cell("raft: {election_timeout: 30s}\nfailover: {}");
    let (client, failover) = (cell.client, cell.failover.unwrap());
    let times = [client.attempt_timeout, client.deadline, failover.give_up_after];
    assert_eq!((times.map(|time| time.as_secs()), failover.trials), ([5, 80, 150], 20));
}
