//! The four ways to read.

use super::setup::*;

fn reading(reads: ReadMode) -> Cluster {
    let mut cluster = Cluster::led(3, |config| config.reads = reads);
    cluster.ask(N1, put("x", "old"));
    cluster.run_for(ms(50));
    cluster
}

#[test]
fn each_mode_takes_its_number_of_round_trips() {
    use ReadMode::*;
    for (mode, at_leader, at_follower) in
        [(Log, 2, 3), (ReadIndex, 2, 3), (Lease, 1, 2), (Local, 1, 1)]
    {
        let mut cluster = reading(mode);
        cluster.delay = ms(1);
        for (node, round_trips) in [(N1, at_leader), (N2, at_follower)] {
            let client = cluster.client(&[node], |policy| policy.follow_leader = false);
            assert_eq!(cluster.timed(client, get("x")), (ms(2 * round_trips), found("old")));
        }
        assert_eq!(cluster.status(N1).last_index.0, if mode == Log { 4 } else { 2 });
    }
}

#[test]
fn the_reads_of_a_turn_share_one_round_of_heartbeats() {
    for node in [N1, N2] {
        let mut cluster = reading(ReadMode::ReadIndex);
        let client = cluster.client(&[node], |policy| policy.follow_leader = false);
        cluster.sent.clear();
        let reads: Vec<_> = (0..100).map(|_| cluster.enqueue(client, get("x"))).collect();
        cluster.settle();
        assert!(reads.iter().all(|&read| cluster.outcome(read) == Some(found("old"))));
        assert_eq!(cluster.count(Packet::is_heartbeat), 2);
    }
}

#[test]
fn a_follower_reads_only_once_it_has_applied_the_read_index() {
    let mut cluster = reading(ReadMode::ReadIndex);
    cluster.drop_if(|packet| packet.is_to(N3) && packet.is_append());
    cluster.ask(N1, put("x", "new"));
    let client = cluster.client(&[N3], |policy| policy.follow_leader = false);
    let read = cluster.submit(client, get("x"));
    assert_eq!(cluster.outcome(read), None);
    cluster.heal();
    cluster.run_for(ms(50));
    assert_eq!(cluster.outcome(read), Some(found("new")));
}

#[test]
fn a_read_index_from_before_a_restart_confirms_no_later_read() {
    let mut cluster = reading(ReadMode::ReadIndex);
    let client = cluster.client(&[N3], |policy| policy.follow_leader = false);
    cluster.submit(client, get("x"));
    let old = cluster
        .sent
        .iter()
        .rfind(|p| matches!(p.leader_message(), Some(LeaderMessage::ReadIndexResponse { .. })));
    let old = old.unwrap().clone();
    cluster.restart(N3);
    cluster.run_for(ms(50));
    cluster.partition(&[N3]);
    cluster.ask(N1, put("x", "new"));
    let read = cluster.submit(client, get("x"));
    cluster.deliver(vec![old]);
    cluster.settle();
    assert_eq!(cluster.outcome(read), None);
}

#[test]
fn only_a_local_read_at_a_deposed_leader_is_stale() {
    for mode in [ReadMode::Log, ReadMode::ReadIndex, ReadMode::Lease, ReadMode::Local] {
        let mut cluster = Cluster::led(3, |c| (c.reads, c.check_quorum) = (mode, false));
        cluster.ask(N1, put("x", "old"));
        cluster.run_for(ms(50));
        cluster.partition(&[N1]);
        cluster.run_until(|cluster| cluster.leader() != Some(N1));
        cluster.ask(cluster.leader().unwrap(), put("x", "new"));
        let expected =
            if mode == ReadMode::Local { found("old") } else { Outcome::Failed(Reason::Deadline) };
        assert_eq!(cluster.ask(N1, get("x")), expected);
        assert_eq!(cluster.status(N1).role, Role::Leader);
    }
}

#[test]
pub(super) fn a_new_leader_reads_only_after_committing_in_its_term() {
    let mut cluster = reading(ReadMode::ReadIndex);
    cluster.ask(N1, put("x", "new"));
    cluster.crash(N1);
    cluster.drop_if(Packet::is_append);
    cluster.elect(N2);
    let read = cluster.offer(N2, get("x"));
    cluster.heal();
    cluster.run_for(ms(50));
    assert_eq!(cluster.outcome(read), Some(found("new")));
}

#[test]
pub(super) fn a_reply_to_an_earlier_heartbeat_confirms_no_read() {
    let mut cluster = reading(ReadMode::ReadIndex);
    cluster.drop_if(|packet| packet.is_to(N1));
    cluster.run_for(ms(50));
    let replies = std::mem::take(&mut cluster.dropped);
    cluster.partition(&[N1]);
    cluster.elect(N2);
    cluster.ask(N2, put("x", "new"));
    let read = cluster.offer(N1, get("x"));
    cluster.deliver(replies);
    cluster.settle();
    assert_eq!(cluster.outcome(read), None);
}

#[test]
pub(super) fn a_lease_ends_before_any_node_votes_even_with_clock_drift() {
    let mut cluster = Cluster::led(3, |c| (c.reads, c.max_clock_drift) = (ReadMode::Lease, 0.5));
    // The heartbeat leaves at 50 ms and is answered at 70 ms. The lease is 150 / 1.5 ms.
    cluster.delay = ms(10);
    cluster.run_for(ms(70));
    cluster.delay = ms(0);
    cluster.partition(&[N1]);
    for (wait, served) in [(79, true), (1, false)] {
        cluster.run_for(ms(wait));
        let read = cluster.offer(N1, get("x"));
        assert_eq!(cluster.outcome(read).is_some(), served);
    }
}

#[test]
fn a_transfer_forfeits_the_lease_even_if_it_seems_to_fail() {
    let mut cluster = reading(ReadMode::Lease);
    cluster.drop_if(|packet| matches!(packet.leader_message(), Some(LeaderMessage::TimeoutNow)));
    cluster.command(N1, Command::Transfer(N2));
    cluster.run_for(ms(1000));
    let late = cluster.dropped.pop().unwrap();
    cluster.partition(&[N1]);
    cluster.deliver(vec![late]);
    assert_eq!(cluster.ask(N2, put("x", "new")), Outcome::Written);
    let read = cluster.offer(N1, get("x"));
    assert_eq!(cluster.outcome(read), None);
}

#[test]
fn an_operator_cannot_break_a_lease() {
    let mut cluster = reading(ReadMode::Lease);
    cluster.command(N2, Command::Campaign);
    assert_eq!(cluster.status(N2).term, Term(1));
}
