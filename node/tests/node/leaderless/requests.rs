//! Coordination: levels, hedging, versions, and what a client does when a node fails.

use std::time::Duration;

use quorumbox_node::Consistency::*;
use quorumbox_node::Operation::{Cas, Delete, Get};
use quorumbox_node::Outcome::{Failed, Read, Siblings, Unknown, Written};
use quorumbox_node::host::{Delivery, Shaper};
use quorumbox_node::leaderless::*;
use quorumbox_node::*;

use super::setup::*;

fn direct(config: Config) -> Cluster {
    Cluster::new(Config { coordinator: CoordinatorKind::Client, ..config })
}

/// Makes a message to or from node `k` take `k` milliseconds.
fn spread_out(cluster: &mut Cluster) {
    let way = |end| if let Address::Node(NodeId(id)) = end { MS * id.into() } else { MS };
    cluster.network = Box::new(move |p, _| vec![way(p.from).max(way(p.to))]);
}

fn siblings(outcome: Outcome) -> Vec<Option<Value>> {
    let Siblings(mut values) = outcome else { panic!("{outcome:?} has no siblings") };
    values.sort();
    values
}

#[test]
fn both_coordinators_put_get_and_delete_and_refuse_a_cas() {
    for mut cluster in [Cluster::new(three()), direct(three())] {
        assert_eq!(cluster.ask(C1, Get), Read(None));
        assert_eq!(cluster.ask(C1, put("a")), Written);
        let cas = Cas { expect: None, value: "b".into() };
        assert_eq!(cluster.ask(C1, cas), Failed(Reason::NeedsConsensus));
        assert_eq!(cluster.ask(C2, Get), found("a"));
        assert_eq!(cluster.ask(C2, Delete), Written);
        assert_eq!(cluster.ask(C1, Get), Read(None));
    }
}

#[test]
fn a_request_waits_for_the_fastest_replicas_that_satisfy_its_level() {
    let mut cluster = direct(config(&[1, 1, 1, 0, 0, 0]));
    spread_out(&mut cluster);
    for (level, last) in [(Count(1), 1), (Quorum, 4), (LocalQuorum, 5), (EachQuorum, 5), (All, 6)] {
        assert_eq!(
            (cluster.ask_at(level, put("a")), cluster.latency()),
            (Written, (2 * last + 1) * MS)
        );
        assert_eq!((cluster.ask_at(level, Get), cluster.latency()), (found("a"), 2 * last * MS));
    }
    assert_eq!(cluster.ask_at(Count(7), put("b")), Failed(Reason::Unavailable));
}

#[test]
fn with_a_region_cut_off_only_local_quorum_works_and_a_missed_write_is_unknown() {
    let mut cluster = Cluster::new(config(&[0, 0, 0, 1, 1, 1]));
    cluster.isolate(&[N4, N5, NodeId(6)]);
    assert_eq!(cluster.ask_at(LocalQuorum, put("a")), Written);
    assert_eq!(cluster.ask_at(Quorum, put("b")), Unknown(Reason::Unavailable));
    assert_eq!(cluster.ask_at(EachQuorum, Get), Failed(Reason::Unavailable));
}

#[test]
fn a_coordinating_client_gives_up_as_soon_as_too_many_connections_close() {
    let mut cluster = direct(three());
    cluster.crash(N3);
    let op = cluster.submit(C1, Request { consistency: Some(All), ..Request::new(KEY, put("a")) });
    cluster.reset(N3);
    assert_eq!(
        (cluster.wait(op), cluster.latency()),
        (Unknown(Reason::Unavailable), Duration::ZERO)
    );
    assert_eq!(cluster.ask(C1, put("b")), Written);
}

#[test]
fn a_hedged_read_asks_the_quickest_and_the_rest_only_after_the_delay() {
    let mut cluster = direct(Config { hedge: Some(20 * MS), ..three() });
    spread_out(&mut cluster);
    cluster.ask_at(All, put("a"));
    let mut read_after = |kill: Option<NodeId>| {
        kill.into_iter().for_each(|id| cluster.crash(id));
        cluster.sent.clear();
        assert_eq!(cluster.ask(C1, Get), found("a"));
        let asked = cluster.count(|p| Leaderless::traffic(&p.message) == Traffic::Read);
        cluster.run_for(TIMEOUT);
        (asked, cluster.latency())
    };
    assert_eq!(read_after(None), (2, 4 * MS));
    assert_eq!(read_after(Some(N1)), (3, 26 * MS));
    assert_eq!(read_after(None), (3, 6 * MS), "a suspected replica is not waited for");
}

#[test]
fn a_client_leaves_a_silent_node_retrying_reads_but_not_writes_and_comes_back() {
    let mut cluster = Cluster::new(three());
    cluster.isolate(&[N1]);
    let write = cluster.submit(C1, Request::new(KEY, put("a")));
    assert_eq!(cluster.ask(C1, Get), Read(None));
    assert_eq!(cluster.wait(write), Unknown(Reason::Deadline));
    assert_eq!((cluster.ask(C1, put("b")), cluster.latency()), (Written, 5 * MS));

    cluster.heal();
    cluster.run_for(3 * TIMEOUT);
    cluster.sent.clear();
    cluster.ask(C1, Get);
    assert!(cluster.sent[0].is_to(N1));
}

#[test]
fn a_write_that_was_never_sent_has_certainly_failed() {
    let mut cluster = Cluster::new(three());
    cluster.isolate(&[N1, N2, N3]);
    cluster.ids().into_iter().for_each(|id| cluster.reset(id));
    assert_eq!(
        (cluster.ask(C1, put("a")), cluster.latency()),
        (Failed(Reason::Deadline), 10 * TIMEOUT)
    );
}

#[test]
fn a_late_copy_of_a_request_does_not_write_again_even_after_a_restart() {
    for restart in [false, true] {
        let mut cluster = Cluster::new(three());
        cluster.network = Box::new(|_, _| vec![MS, TIMEOUT]);
        cluster.ask(C1, put("a"));
        cluster.heal();
        cluster.ask(C2, put("b"));
        if restart {
            cluster.restart(N1);
        }
        cluster.run_for(2 * TIMEOUT);
        assert_eq!(cluster.ask_at(All, Get), found("b"));
    }
}

#[test]
fn vectors_keep_concurrent_writes_until_a_writer_has_read_them() {
    let mut cluster = Cluster::new(Config { versions: Versions::Vectors, ..three() });
    cluster.ask(C1, put("a"));
    assert_eq!([C1, C2].map(|client| cluster.ask(client, Get)), [found("a"), found("a")]);
    cluster.ask(C1, put("b"));
    cluster.ask(C2, Delete);
    assert_eq!(siblings(cluster.ask(C1, Get)), [None, Some("b".into())]);
    cluster.ask(C1, put("c"));
    assert_eq!(cluster.ask(C2, Get), found("c"));
}

#[test]
fn a_context_does_not_cover_a_coordinators_earlier_write_that_the_read_missed() {
    let mut cluster = direct(Config { versions: Versions::Vectors, w: Count(1), ..three() });
    cluster.isolate(&[N2, N3]);
    cluster.ask(C1, put("missed"));
    cluster.isolate(&[N1]);
    cluster.ask(C1, put("seen"));
    assert_eq!(cluster.ask(C2, Get), found("seen"));
    cluster.heal();
    cluster.ask(C2, put("next"));
    assert_eq!(siblings(cluster.ask_at(All, Get)), [Some("missed".into()), Some("next".into())]);
}

#[test]
fn a_restarted_coordinator_reuses_no_version() {
    let mut cluster = Cluster::new(Config { versions: Versions::Vectors, ..three() });
    cluster.ask(C1, put("a"));
    cluster.restart(N1);
    cluster.reset(N1);
    cluster.run_for(3 * TIMEOUT);
    cluster.ask(C1, put("b"));
    assert_eq!(siblings(cluster.ask(C1, Get)).len(), 2);
}

#[test]
fn siblings_are_bounded_and_a_read_makes_room() {
    let mut cluster = Cluster::new(Config { versions: Versions::Vectors, ..three() });
    (0..100).for_each(|n| assert_eq!(cluster.ask(C1, put(&n.to_string())), Written));
    assert_eq!(cluster.ask(C1, put("more")), Unknown(Reason::Overloaded));
    assert_eq!(siblings(cluster.ask(C1, Get)).len(), 100);
    assert_eq!(cluster.ask(C1, put("merged")), Written);
}

#[test]
fn large_siblings_are_bounded_by_their_size() {
    let mut cluster = Cluster::new(Config { versions: Versions::Vectors, ..three() });
    let outcomes = [(); 4].map(|()| cluster.ask(C1, put(&"x".repeat(1 << 20))));
    assert_eq!(outcomes, [Written, Written, Written, Unknown(Reason::Overloaded)]);
}

#[test]
fn hints_do_not_take_a_replica_past_the_bound_on_siblings() {
    let mut cluster = Cluster::new(Config { versions: Versions::Vectors, ..three() });
    cluster.isolate(&[N2]);
    (0..150).for_each(|n| drop(cluster.ask(C1, put(&n.to_string()))));
    cluster.heal();
    cluster.run_for(1000 * MS);
    assert_eq!(cluster.pending_hints(), 0);
    cluster.isolate(&[N1]);
    assert_eq!(siblings(cluster.ask(C1, Get)).len(), 100);
}

#[test]
fn abd_takes_two_round_trips_to_write_and_one_to_read_a_settled_key() {
    let mut cluster = direct(Config { abd: true, ..three() });
    assert_eq!((cluster.ask(C1, put("a")), cluster.latency()), (Written, 5 * MS));
    assert_eq!((cluster.ask(C2, Get), cluster.latency()), (found("a"), 2 * MS));
    cluster.isolate(&[N1, N2]);
    assert_eq!(cluster.ask(C1, put("b")), Failed(Reason::Unavailable));
}

#[test]
fn only_an_abd_read_waits_for_what_it_returns_to_be_durable() {
    for abd in [false, true] {
        let mut cluster = direct(Config { abd, ..three() });
        cluster.nodes.iter_mut().for_each(|node| node.sync = 50 * MS);
        cluster.submit(C1, Request::new(KEY, put("a")));
        cluster.run_for(10 * MS);
        assert_eq!(cluster.ask(C2, Get), found("a"));
        assert_eq!(cluster.latency() > 40 * MS, abd);
    }
}

#[test]
fn a_shaper_slows_a_coordinators_own_replica_and_not_its_clients() {
    struct SlowWrites;
    impl Shaper for SlowWrites {
        fn delivery(&mut self, traffic: Traffic) -> Delivery {
            let delay = if traffic == Traffic::Write { 10 * MS } else { Duration::ZERO };
            Delivery { copies: 1, delay, reply_delay: delay }
        }
    }
    let mut cluster = Cluster::new(config(&[0]));
    cluster.host(N1).set_shaper(Some(Box::new(SlowWrites)));
    assert_eq!((cluster.ask(C1, put("a")), cluster.latency()), (Written, 23 * MS));
    assert_eq!((cluster.ask(C1, Get), cluster.latency()), (found("a"), 2 * MS));
}
