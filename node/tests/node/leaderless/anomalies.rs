//! Five ways in which R + W > N is not linearizable, and the settings that prevent them.

use quorumbox_node::Consistency::All;
use quorumbox_node::Operation::Get;
use quorumbox_node::Outcome::{Unknown, Written};
use quorumbox_node::leaderless::*;
use quorumbox_node::*;

use super::setup::*;

/// Clients coordinate, and all replicas hold `old`.
fn settled(config: Config) -> Cluster {
    let mut cluster = Cluster::new(Config { coordinator: CoordinatorKind::Client, ..config });
    assert_eq!(cluster.ask_at(All, put("old")), Written);
    cluster
}

/// Plain quorums, then the two modes that write back, and whether each is linearizable here.
fn modes() -> [(Config, bool); 3] {
    let blocking = Config { read_repair: ReadRepair::Blocking, ..three() };
    [(three(), false), (blocking, true), (Config { abd: true, ..three() }, true)]
}

/// Begins a write that reaches `n1` alone.
fn write_to_one(cluster: &mut Cluster) -> OpId {
    cluster.drop_if(|p| Leaderless::traffic(&p.message) == Traffic::Write && !p.is_to(N1));
    let write = cluster.submit(C1, Request::new(KEY, put("new")));
    cluster.run_for(10 * MS);
    write
}

fn read_without(cluster: &mut Cluster, id: NodeId) -> Outcome {
    cluster.isolate(&[id]);
    cluster.ask(C2, Get)
}

#[test]
fn a_read_during_a_write_sees_it_and_the_next_does_not() {
    for (config, linearizable) in modes() {
        let mut cluster = settled(config);
        let write = write_to_one(&mut cluster);
        assert_eq!(read_without(&mut cluster, N3), found("new"));
        assert_eq!(read_without(&mut cluster, N1), found(if linearizable { "new" } else { "old" }));
        assert_eq!(cluster.outcome(write), None);
        assert_eq!(cluster.is_linearizable(), linearizable);
    }
}

#[test]
fn a_write_that_missed_its_quorum_survives_and_comes_and_goes() {
    for (config, linearizable) in modes() {
        let mut cluster = settled(config);
        let write = write_to_one(&mut cluster);
        assert_eq!(cluster.wait(write), Unknown(Reason::Unavailable));
        assert_eq!(read_without(&mut cluster, N1), found("old"));
        assert_eq!(read_without(&mut cluster, N3), found("new"));
        read_without(&mut cluster, N1);
        assert_eq!(cluster.is_linearizable(), linearizable);
    }
}

#[test]
fn a_coordinator_whose_clock_is_ahead_beats_a_later_write() {
    for (abd, winner) in [(false, "first"), (true, "second")] {
        let mut cluster = Cluster::new(Config { abd, ..three() });
        cluster.skew(N1, TIMEOUT);
        assert_eq!(cluster.ask(C1, put("first")), Written);
        assert_eq!(cluster.ask(C2, put("second")), Written);
        assert_eq!(cluster.ask_at(All, Get), found(winner));
        assert_eq!(cluster.is_linearizable(), abd);
    }
}

#[test]
fn a_sloppy_write_quorum_need_not_meet_a_read_quorum() {
    let config = Config { sloppy: true, replicas: 3, ..config(&[0; 5]) };
    let list: Vec<NodeId> =
        Ring::new(&config).preference_list(KEY.as_bytes()).iter().map(|m| m.id).collect();
    let mut cluster = settled(config);
    cluster.isolate(&list[..2]);
    assert_eq!(cluster.ask(C1, put("new")), Written);
    cluster.isolate(&list[2..]);
    assert_eq!(cluster.ask(C2, Get), found("old"));
    assert!(!cluster.is_linearizable());
}

#[test]
fn a_replica_rebuilt_from_an_old_copy_shrinks_a_completed_writes_quorum() {
    for (config, _) in modes() {
        let mut cluster = settled(config);
        let backup = cluster.node(N2).store.clone();
        cluster.isolate(&[N3]);
        assert_eq!(cluster.ask(C1, put("new")), Written);
        cluster.node(N2).store = backup;
        cluster.restart(N2);
        assert_eq!(read_without(&mut cluster, N1), found("old"));
        assert!(!cluster.is_linearizable());
    }
}
