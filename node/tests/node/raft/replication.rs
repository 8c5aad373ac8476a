//! Appends, commits, repair and flow control.

use super::setup::*;

#[test]
fn a_commit_waits_for_the_qth_fastest_durable_copy() {
    let tables = [
        ([14, 11, 18, 15, 7, 12], [11, 14, 14, 14, 12]),
        ([783, 1275, 1612, 1061, 750, 1635], [783, 1275, 1061, 1061, 1061]),
    ];
    for (round_trips, expected) in tables {
        for (size, expected) in (3..=7).zip(expected) {
            let mut cluster = Cluster::led(size, |_| ());
            let mut followers: Vec<_> =
                round_trips.into_iter().zip(cluster.ids().split_off(1)).collect();
            followers.sort_unstable();
            followers.iter().for_each(|&(_, id)| cluster.node(id).stalled = true);
            let write = cluster.offer(N1, put("x", "1"));
            let decisive = followers.into_iter().find(|&(_, id)| {
                cluster.sync(id);
                cluster.settle();
                cluster.outcome(write).is_some()
            });
            assert_eq!(decisive.unwrap().0, expected);
        }
    }
}

#[test]
fn a_write_takes_one_round_trip_to_the_followers_and_no_further_message() {
    let mut cluster = Cluster::led(5, |_| ());
    cluster.delay = ms(1);
    cluster.sent.clear();
    let client = cluster.client(&[N1], |_| ());
    assert_eq!(cluster.timed(client, put("x", "1")), (ms(4), Outcome::Written));
    cluster.run_for(ms(40));
    assert_eq!(cluster.sent.len(), 2 + 2 * 4);
}

#[test]
fn put_get_delete_and_cas() {
    let mut cluster = Cluster::led(3, |_| ());
    let cas = |expect: Option<&'static str>| {
        Request::new("x", Operation::Cas { expect: expect.map(Value::from), value: "new".into() })
    };
    let steps = [
        (cas(Some("old")), Outcome::Mismatch(None)),
        (put("x", "old"), Outcome::Written),
        (cas(None), Outcome::Mismatch(Some("old".into()))),
        (cas(Some("old")), Outcome::Written),
        (get("x"), found("new")),
        (Request::new("x", Operation::Delete), Outcome::Written),
        (get("x"), Outcome::Read(None)),
        (cas(None), Outcome::Written),
    ];
    for (request, outcome) in steps {
        assert_eq!(cluster.ask(N1, request), outcome);
    }
}

#[test]
fn the_digest_tells_different_histories_apart() {
    let digests = [["1", "3"], ["1", "3"], ["2", "3"], ["1", "4"]].map(|values| {
        let mut cluster = Cluster::led(1, |_| ());
        for value in values {
            cluster.ask(N1, put("x", value));
        }
        cluster.status(N1).digests
    });
    assert_eq!(digests.each_ref().map(|digest| *digest == digests[0]), [true, true, false, false]);
}

#[test]
pub(super) fn figure_8_an_earlier_terms_entry_is_not_committed_by_counting_copies() {
    let mut cluster = Cluster::led(5, |config| {
        plain(config);
        config.max_batch_entries = 1;
    });
    // (a) n1 gets entry 2 to n2 alone.
    cluster.partition(&[N1, N2]);
    cluster.offer(N1, put("x", "overwritten"));
    cluster.crash(N1);
    // (b) n5 wins term 2, and puts an entry 2 in its own log alone.
    cluster.drop_if(|packet| packet.leader_message().is_some());
    cluster.elect(N5);
    cluster.crash(N5);
    // (c) n1 wins term 3. Its entry 2 reaches a majority, but its entry 3 does not.
    cluster.drop_if(|packet| matches!(packet.leader_message(), Some(LeaderMessage::AppendEntries { entries, .. }) if entries[0].term == Term(3)));
    for _ in 0..2 {
        cluster.restart(N1);
        cluster.command(N1, Command::Campaign);
    }
    cluster.run_for(ms(100));
    assert_eq!([N1, N2, N3].map(|id| cluster.status(id).last_index.0), [3, 2, 2]);
    assert!(cluster.status(N1).commit_index < Index(2));
    // (d) n5 wins again, and overwrites it.
    cluster.crash(N1);
    cluster.heal();
    for _ in 0..2 {
        cluster.restart(N5);
        cluster.command(N5, Command::Campaign);
    }
    assert_eq!(cluster.ask(N5, get("x")), Outcome::Read(None));
}

#[test]
pub(super) fn a_copy_counts_only_once_it_is_durable() {
    for stalled in [[N1, N2], [N2, N3]] {
        let mut cluster = Cluster::led(3, |_| ());
        stalled.iter().for_each(|&id| cluster.node(id).stalled = true);
        let write = cluster.offer(N1, put("x", "1"));
        cluster.run_for(ms(400));
        assert_eq!(cluster.outcome(write), None);
        cluster.node(stalled[0]).stalled = false;
        cluster.settle();
        assert_eq!(cluster.outcome(write), Some(Outcome::Written));
    }
}

#[test]
fn one_stalled_disk_is_not_felt_even_the_leaders() {
    for stalled in [N1, N2] {
        let mut cluster = Cluster::led(3, |config| config.snapshot_entries = 10);
        cluster.node(stalled).stalled = true;
        let client = cluster.client(&[N1], |_| ());
        for _ in 0..400 {
            assert_eq!(cluster.timed(client, put("x", "1")), (ms(0), Outcome::Written));
            cluster.run_for(ms(10));
        }
        cluster.node(stalled).stalled = false;
        cluster.converge();
        assert_eq!(cluster.status(N1).term, Term(1));
        assert_eq!(cluster.count(|packet| packet.is_to(N2) && packet.is_append()), 1 + 400);
        assert_eq!(cluster.count(Packet::is_chunk), 0);
    }
}

#[test]
pub(super) fn a_late_append_does_not_truncate_entries_that_match() {
    let mut cluster = Cluster::led(3, |_| ());
    cluster.node(N1).stalled = true;
    cluster.node(N3).stalled = true;
    cluster.sent.clear();
    cluster.offer(N1, put("x", "1"));
    cluster.offer(N1, put("x", "2"));
    let first = cluster.sent.iter().find(|packet| packet.is_to(N2) && packet.is_append());
    cluster.deliver(vec![first.unwrap().clone()]);
    assert_eq!(cluster.status(N2).last_index, Index(3));
}

#[test]
fn a_conflicting_suffix_is_found_a_term_at_a_time_and_overwritten() {
    let mut cluster = Cluster::led(3, plain);
    cluster.partition(&[N1]);
    for _ in 0..50 {
        cluster.offer(N1, put("x", "lost"));
    }
    for leader in [N2, N3, N2] {
        cluster.elect(leader);
        cluster.fill(leader, 20);
    }
    cluster.sent.clear();
    cluster.heal();
    cluster.converge();
    let rejected = |p: &Packet| {
        matches!(
            p.message,
            Message::FromFollower { body: FollowerMessage::AppendRejected { .. }, .. }
        )
    };
    assert_eq!(cluster.count(rejected), 1);
    cluster.restart(N1);
    cluster.converge();
    cluster.elect(N1);
    assert_eq!(cluster.ask(N1, get("x")), Outcome::Read(None));
}

#[test]
fn a_follower_thousands_of_entries_behind_catches_up_in_two_round_trips() {
    let mut cluster = Cluster::led(3, |_| ());
    cluster.crash(N3);
    cluster.fill(N1, 5000);
    cluster.restart(N3);
    cluster.sent.clear();
    cluster.delay = ms(5);
    cluster.run_for(cluster.config.heartbeat + ms(15));
    assert_eq!(cluster.status(N3).digests, cluster.status(N1).digests);
}

#[test]
fn only_a_follower_that_is_behind_is_sent_small_appends() {
    let mut cluster = Cluster::led(3, |_| ());
    let client = cluster.client(&[N1], |_| ());
    let burst = |cluster: &mut Cluster| {
        for _ in 0..100 {
            cluster.enqueue(client, Request::new("x", Operation::Put(vec![0; 1 << 10].into())));
        }
        cluster.settle();
    };
    let sizes = |cluster: &mut Cluster| -> Vec<usize> {
        let to_n3 = cluster.sent.drain(..).filter(|packet| packet.is_to(N3));
        let size = |packet: Packet| match packet.leader_message()? {
            LeaderMessage::AppendEntries { entries, .. } => Some(entries.len()),
            _ => None,
        };
        to_n3.filter_map(size).collect()
    };
    cluster.crash(N3);
    burst(&mut cluster);
    cluster.sent.clear();
    cluster.restart(N3);
    cluster.converge();
    assert_eq!(sizes(&mut cluster), [2; 50]);
    burst(&mut cluster);
    assert_eq!(sizes(&mut cluster), [100]);
}

#[test]
fn heartbeats_repair_a_lost_tail_and_a_lost_acknowledgement() {
    for lost in [Packet::is_append, |packet: &Packet| {
        matches!(packet.message, Message::FromFollower { .. })
    }] {
        let mut cluster = Cluster::led(3, |_| ());
        cluster.drop_if(lost);
        let write = cluster.offer(N1, put("x", "1"));
        assert_eq!(cluster.outcome(write), None);
        cluster.heal();
        cluster.run_for(cluster.config.heartbeat);
        assert_eq!(cluster.outcome(write), Some(Outcome::Written));
    }
}

#[test]
fn a_late_rejection_does_not_rewind_progress() {
    let mut cluster = Cluster::led(3, |_| ());
    cluster.drop_if(Packet::is_append);
    cluster.offer(N1, put("x", "1"));
    let overtaken = cluster.dropped.remove(0);
    cluster.drop_if(|packet| packet.is_from(N2));
    cluster.offer(N1, put("x", "2"));
    let rejection = cluster.dropped.pop().unwrap();
    let second = cluster.sent.iter().rfind(|p| p.is_to(N2) && p.is_append()).unwrap().clone();
    cluster.heal();
    cluster.deliver(vec![overtaken, second]);
    cluster.fill(N1, 3);
    cluster.sent.clear();
    cluster.deliver(vec![rejection]);
    cluster.run_for(ms(200));
    assert_eq!(cluster.count(Packet::is_append), 0);
}

#[test]
fn a_shortened_or_wiped_log_is_repaired() {
    for (records, snapshot_entries) in [(10, 1000), (0, 1000), (10, 5), (0, 5)] {
        let mut cluster = Cluster::led(3, |config| config.snapshot_entries = snapshot_entries);
        cluster.fill(N1, 30);
        cluster.converge();
        // Losing synced records is outside Raft's model, so the safety checks no longer apply.
        cluster.checker = None;
        cluster.restart_from(N3, cluster.records(N3)[..records].to_vec());
        assert!(cluster.status(N3).last_index < Index(10));
        cluster.run_for(cluster.config.heartbeat);
        assert_eq!(cluster.status(N3).digests, cluster.status(N1).digests);
    }
}

#[test]
fn a_far_link_is_not_throttled() {
    let mut cluster = Cluster::led(3, |config| config.election_timeout = ms(1000)..ms(2000));
    cluster.delay = ms(150);
    let client = cluster.client(&[N1], |policy| policy.attempt_timeout = ms(2000));
    let writes: Vec<_> = (0..500)
        .map(|_| {
            cluster.run_for(ms(2));
            cluster.submit(client, put("x", "1"))
        })
        .collect();
    cluster.run_for(ms(600));
    assert!(writes.iter().all(|&write| cluster.result(write).unwrap().0 == ms(600)));
}

#[test]
fn a_follower_that_acknowledges_nothing_is_sent_a_bounded_amount() {
    let mut cluster = Cluster::led(3, |_| ());
    cluster.node(N3).stalled = true;
    let write = Request::new("x", Operation::Put(vec![0; 1 << 20].into()));
    for _ in 0..20 {
        cluster.ask(N1, write.clone());
    }
    assert_eq!(cluster.count(|packet| packet.is_to(N3) && packet.is_append()), 1 + 16);
    cluster.node(N3).stalled = false;
    cluster.converge();
    assert_eq!(cluster.count(Packet::is_chunk), 0);
}

#[test]
fn batching_and_pipelining_each_switch_off() {
    // Two bursts of five writes, 1 ms apart, on links of 2 ms.
    let cases =
        [(true, true, 2, 9), (true, false, 2, 12), (false, true, 10, 9), (false, false, 10, 44)];
    for (batching, pipelining, appends, millis) in cases {
        let mut cluster = Cluster::led(2, |c| (c.batching, c.pipelining) = (batching, pipelining));
        let client = cluster.client(&[N1], |_| ());
        cluster.delay = ms(2);
        cluster.sent.clear();
        for _ in 0..2 {
            for _ in 0..5 {
                cluster.enqueue(client, put("x", "1"));
            }
            cluster.run_for(ms(1));
        }
        cluster.run_until(|cluster| cluster.ops.iter().all(|op| op.ended.is_some()));
        assert_eq!((cluster.count(Packet::is_append), cluster.now), (appends, ms(millis).into()));
    }
}

#[test]
fn heartbeats_keep_their_period_and_reach_withheld_followers() {
    let mut cluster = Cluster::led(5, |_| ());
    cluster.command(N1, Command::Withhold(vec![N4, N5]));
    for _ in 0..100 {
        cluster.fill(N1, 1);
        cluster.run_for(ms(10));
    }
    assert_eq!(cluster.count(Packet::is_heartbeat), 4 * 20);
    assert_eq!([N3, N4, N5].map(|id| cluster.status(id).last_index.0), [101, 1, 1]);
    assert_eq!(cluster.status(N5).leader, Some(N1));
}

#[test]
fn records_that_cannot_follow_each_other_are_refused() {
    let mut cluster = Cluster::led(1, |_| ());
    cluster.fill(N1, 3);
    let entries =
        |first| Record::Entries { first, entries: Entries::from_iter([]), commit_index: Index(0) };
    for bad in
        [Record::Vote { term: Term(0), voted_for: None }, entries(Index(9)), entries(Index(1))]
    {
        let mut raft = Raft::new(N1, cluster.config.clone(), cluster.rng.clone());
        cluster.records(N1).into_iter().for_each(|record| raft.replay(record).unwrap());
        assert!(raft.replay(bad).is_err());
    }
}
