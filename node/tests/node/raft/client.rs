//! The client, its sessions, and what it may claim of an operation.

use super::setup::*;

const ALL: [NodeId; 3] = [N1, N2, N3];

fn is_request(packet: &Packet) -> bool {
    matches!(packet.message, Message::Request(_))
}

fn kill(cluster: &mut Cluster, node: NodeId, client: ClientId) {
    cluster.crash(node);
    cluster.disconnect(client, node);
}

#[test]
fn a_client_follows_a_redirect_and_stays_with_the_leader() {
    let mut cluster = Cluster::led(3, |_| ());
    cluster.delay = ms(1);
    let client = cluster.client(&[N3, N2, N1], |policy| policy.retry = false);
    assert_eq!(cluster.timed(client, put("x", "1")), (ms(6), Outcome::Written));
    assert_eq!(cluster.timed(client, put("x", "2")), (ms(4), Outcome::Written));
}

#[test]
fn a_follower_forwards_for_a_client_that_stays_with_it() {
    let mut cluster = Cluster::led(3, |_| ());
    cluster.delay = ms(1);
    let client = cluster.client(&[N2, N1], |policy| policy.follow_leader = false);
    for _ in 0..2 {
        assert_eq!(cluster.timed(client, put("x", "1")), (ms(6), Outcome::Written));
    }
    assert_eq!(cluster.ask(N3, put("x", "2")), Outcome::Written, "it may not ask the leader");
    assert_eq!(cluster.count(|p| p.is_to(N1) && matches!(p.from, Address::Client(_))), 0);
}

#[test]
fn a_client_returns_to_its_first_choice() {
    let mut cluster = Cluster::led(3, |_| ());
    let client = cluster.client(&[N3, N2], |policy| policy.follow_leader = false);
    kill(&mut cluster, N3, client);
    assert_eq!(cluster.timed(client, put("x", "1")), (ms(0), Outcome::Written));
    cluster.restart(N3);
    cluster.run_for(ms(500));
    for _ in 0..2 {
        cluster.submit(client, put("x", "2"));
    }
    assert!(cluster.sent.iter().rfind(|packet| is_request(packet)).unwrap().is_to(N3));
}

#[test]
fn after_a_kill_all_waiting_writes_go_within_a_backoff_and_are_sent_once() {
    for follow_leader in [true, false] {
        let mut cluster = Cluster::led(3, |_| ());
        let client = cluster.client(&ALL, |policy| policy.follow_leader = follow_leader);
        cluster.submit(client, put("x", "0"));
        kill(&mut cluster, N1, client);
        cluster.sent.clear();
        let writes: Vec<_> = (0..1000).map(|_| cluster.enqueue(client, put("x", "1"))).collect();
        cluster.run_until(|cluster| cluster.leader().is_some());
        cluster.run_for(ms(10));
        assert!(writes.iter().all(|&write| cluster.outcome(write) == Some(Outcome::Written)));
        assert!(cluster.count(|packet| matches!(packet.message, Message::FindLeader)) <= 3 * 32);
        if follow_leader {
            assert_eq!(cluster.count(is_request), 1000);
        }
    }
}

#[test]
fn a_silent_or_deposed_leader_costs_one_attempt_timeout() {
    for silent in [true, false] {
        let mut cluster = Cluster::led(3, |config| config.check_quorum = false);
        let client = cluster.client(&ALL, |_| ());
        cluster.submit(client, put("x", "0"));
        if silent {
            cluster.crash(N1)
        } else {
            cluster.partition(&[N1])
        }
        let first = cluster.submit(client, put("x", "1"));
        cluster.run_for(ms(400));
        assert_eq!(cluster.timed(client, put("y", "1")), (ms(100), Outcome::Written));
        assert_eq!(cluster.outcome(first), Some(Outcome::Written));
    }
}

#[test]
fn one_lost_request_does_not_hold_up_the_others() {
    let mut cluster = Cluster::led(3, |_| ());
    cluster.delay = ms(1);
    let client = cluster.client(&ALL, |_| ());
    cluster.drop_if(is_request);
    let lost = cluster.submit(client, put("x", "1"));
    cluster.heal();
    for _ in 0..200 {
        assert_eq!(cluster.timed(client, put("y", "1")).0, ms(4));
    }
    assert_eq!(cluster.result(lost), Some((ms(504), Outcome::Written)));
}

#[test]
fn a_write_that_waits_its_turn_is_not_sent_again() {
    let mut cluster =
        Cluster::led(3, |config| (config.batching, config.pipelining) = (false, false));
    cluster.delay = ms(10);
    let client = cluster.client(&ALL, |_| ());
    let began = cluster.now;
    let writes: Vec<_> = (0..50).map(|_| cluster.submit(client, put("x", "1"))).collect();
    cluster.run_until(|cluster| cluster.outcome(writes[49]).is_some());
    assert!(cluster.now - began > ms(1000), "the last one waited for two attempt timeouts");
    assert!(writes.iter().all(|&write| cluster.outcome(write) == Some(Outcome::Written)));
    assert_eq!(cluster.count(is_request), 50);
}

#[test]
pub(super) fn a_retried_write_applies_once() {
    let mut cluster = Cluster::led(3, |_| ());
    let client = cluster.client(&ALL, |_| ());
    cluster.drop_if(move |packet| packet.to == client.into());
    let cas = Request::new("x", Operation::Cas { expect: None, value: "first".into() });
    let write = cluster.submit(client, cas);
    cluster.heal();
    kill(&mut cluster, N1, client);
    cluster.run_until(|cluster| cluster.outcome(write).is_some());
    assert_eq!(cluster.outcome(write), Some(Outcome::Written));
}

#[test]
fn a_retry_whose_session_has_expired_is_unknown_and_does_not_apply_again() {
    let mut cluster = Cluster::led(3, |config| config.max_sessions = 4);
    let client = cluster.client(&ALL, |_| ());
    cluster.drop_if(move |packet| packet.to == client.into());
    let write = cluster.submit(client, put("x", "first"));
    for _ in 0..20 {
        assert_eq!(cluster.ask(N1, put("x", "later")), Outcome::Written);
        assert!(cluster.protocol(N1).memory_use().sessions <= 4);
    }
    cluster.heal();
    cluster.run_for(ms(600));
    assert_eq!(cluster.outcome(write), Some(Outcome::Unknown(Reason::SessionExpired)));
    assert_eq!(cluster.timed(client, get("x")).1, found("later"));
    assert_eq!(cluster.timed(client, put("x", "again")).1, Outcome::Written);
}

#[test]
pub(super) fn a_write_that_was_appended_is_never_reported_as_failed() {
    let mut cluster = Cluster::led(3, |_| ());
    cluster.drop_if(|packet| packet.is_to(N1) && matches!(packet.from, Address::Node(_)));
    assert_eq!(cluster.ask(N1, put("x", "1")), Outcome::Unknown(Reason::Deadline));
    assert_eq!(cluster.ask(cluster.leader().unwrap(), get("x")), found("1"));
}

#[test]
fn without_a_leader_an_operation_fails_at_its_deadline() {
    let mut cluster = Cluster::new(3, |_| ());
    cluster.crash(N2);
    cluster.crash(N3);
    let client = cluster.client(&ALL, |policy| policy.backoff = ms(100));
    assert_eq!(cluster.timed(client, put("x", "1")), (ms(5000), Outcome::Failed(Reason::NoLeader)));
    assert_eq!(cluster.count(|packet| packet.from == client.into()), 1 + 3 * 50);
}

#[test]
fn without_retry_an_attempt_that_may_have_arrived_is_the_last() {
    let mut cluster = Cluster::led(3, |_| ());
    cluster.partition(&[N1]);
    let client = cluster.client(&ALL, |policy| policy.retry = false);
    let ops = [put("x", "1"), get("x")].map(|request| cluster.submit(client, request));
    kill(&mut cluster, N1, client);
    let expected = [Outcome::Unknown(Reason::Disconnected), Outcome::Failed(Reason::Disconnected)];
    assert_eq!(ops.map(|op| cluster.outcome(op).unwrap()), expected);

    let client = cluster.client(&ALL, |policy| policy.retry = false);
    assert_eq!(cluster.timed(client, put("x", "2")), (ms(500), Outcome::Unknown(Reason::Deadline)));
}

#[test]
fn a_full_backlog_refuses_writes_and_no_copy_of_one_gets_in_later() {
    let mut cluster = Cluster::led(3, |config| config.max_backlog = 2);
    cluster.partition(&[N1]);
    let client = cluster.client(&ALL, |_| ());
    let writes = ["1", "2", "3"].map(|value| cluster.submit(client, put("x", value)));
    assert_eq!(cluster.outcome(writes[2]), Some(Outcome::Failed(Reason::Overloaded)));
    let copy = cluster.sent.iter().rfind(|packet| is_request(packet)).unwrap().clone();
    cluster.heal();
    cluster.converge();
    cluster.deliver(vec![copy]);
    cluster.converge();
    assert_eq!(cluster.ask(N1, get("x")), found("2"));
}

#[test]
fn the_refusal_of_a_second_copy_is_not_certain() {
    let mut cluster = Cluster::led(3, |_| ());
    cluster.offer(N1, put("x", "1"));
    let copy = cluster.sent.iter().rfind(|packet| is_request(packet)).unwrap().clone();
    cluster.elect(N2);
    cluster.deliver(vec![copy]);
    let Message::Response(response) = &cluster.sent.last().unwrap().message else { panic!() };
    assert_eq!(response.answer, Answer::Abandoned(Reason::NoLeader));
}

#[test]
fn local_reads_go_on_while_writes_wait_for_a_leader() {
    let mut cluster = Cluster::led(3, |config| config.reads = ReadMode::Local);
    let client = cluster.client(&[N1], |_| ());
    cluster.submit(client, put("x", "old"));
    cluster.partition(&[N1]);
    cluster.run_for(ms(1000));
    let write = cluster.submit(client, put("x", "new"));
    assert_eq!(cluster.timed(client, get("x")), (ms(0), found("old")));
    assert_eq!(cluster.outcome(write), None);
}
