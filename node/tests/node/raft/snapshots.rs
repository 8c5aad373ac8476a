//! Compaction, snapshots and checkpoints.

use super::setup::*;

pub(super) fn tiny(config: &mut Config) {
    (config.snapshot_entries, config.snapshot_chunk_bytes) = (4, 100);
}

/// n3 is back after missing entries that the leader has dropped. They make some thirty chunks.
fn lagging() -> Cluster {
    let mut cluster = Cluster::led(3, tiny);
    cluster.crash(N3);
    cluster.run_for(ms(300));
    cluster.fill(N1, 60);
    cluster.run_for(ms(50));
    assert_eq!(cluster.count(Packet::is_chunk), 0, "a dead follower is sent none");
    cluster.restart(N3);
    cluster
}

fn installed(cluster: &mut Cluster, id: NodeId) -> usize {
    let events = cluster.node(id).events.iter();
    events.filter(|event| matches!(event, Event::SnapshotInstalled { .. })).count()
}

#[test]
fn the_log_in_memory_is_bounded_in_entries_and_in_bytes() {
    let mut cluster = Cluster::led(3, tiny);
    cluster.fill(N1, 100);
    cluster.run_for(ms(100));
    assert_eq!([N1, N2].map(|id| cluster.protocol(id).memory_use().log_base.0), [97, 97]);

    let mut cluster = Cluster::led(1, |_| ());
    let write = Request::new("x", Operation::Put(vec![0; 1 << 20].into()));
    for _ in 0..30 {
        cluster.ask(N1, write.clone());
    }
    assert!(cluster.protocol(N1).memory_use().log_bytes < 10 << 20);
}

#[test]
fn a_follower_behind_the_log_gets_a_snapshot_in_chunks_and_keeps_it() {
    let mut cluster = lagging();
    cluster.converge();
    assert!(cluster.count(Packet::is_chunk) >= 30);
    assert_eq!(installed(&mut cluster, N3), 1);
    cluster.restart(N3);
    assert_eq!(cluster.status(N3).digests, cluster.status(N1).digests);
    cluster.elect(N3);
    assert_eq!(cluster.ask(N3, get("k7")), found("v"));
}

#[test]
fn lost_chunks_and_responses_are_recovered_with_several_heartbeats_in_flight() {
    let mut cluster = lagging();
    cluster.delay = ms(60);
    let (mut chunks, mut acks) = (0, 0);
    cluster.drop_if(move |packet| {
        let is_ack = matches!(
            packet.message,
            Message::FromFollower { body: FollowerMessage::InstallSnapshotResponse(_), .. }
        );
        chunks += usize::from(packet.is_chunk());
        acks += usize::from(is_ack);
        (packet.is_chunk() && chunks % 13 == 0) || (is_ack && acks <= 10)
    });
    cluster.converge();
    assert_eq!(installed(&mut cluster, N3), 1);
}

#[test]
fn writes_go_on_during_a_slow_snapshot_and_one_is_enough() {
    let mut cluster = lagging();
    cluster.node(N3).stalled = true;
    cluster.run_for(ms(4000));
    assert_eq!(cluster.count(Packet::is_chunk), 8);
    cluster.fill(N1, 100);
    cluster.node(N3).stalled = false;
    cluster.converge();
    assert_eq!(installed(&mut cluster, N3), 1);
}

#[test]
fn part_of_a_snapshot_has_no_effect_after_a_crash() {
    let mut cluster = lagging();
    let before = cluster.status(N3);
    cluster.node(N3).stalled = true;
    cluster.run_for(ms(50));
    cluster.sync(N3);
    cluster.restart(N3);
    assert_eq!(cluster.status(N3), before);
    cluster.converge();
    cluster.restart(N3);
    assert_eq!(cluster.status(N3).digests, cluster.status(N1).digests);
}

#[test]
fn a_checkpoint_in_the_middle_of_a_snapshot_keeps_its_first_chunks() {
    let mut cluster = lagging();
    cluster.node(N3).stalled = true;
    cluster.run_for(ms(50));
    cluster.checkpoint(N3);
    cluster.node(N3).stalled = false;
    cluster.converge();
    cluster.restart(N3);
    assert_eq!(cluster.status(N3).digests, cluster.status(N1).digests);
}

#[test]
fn a_checkpoint_is_the_state_when_it_was_asked_for_and_as_small_as_that() {
    let mut cluster = Cluster::led(3, |_| ());
    let client = cluster.client(&[N1], |_| ());
    for value in 0..100 {
        cluster.submit(client, put("x", &value.to_string()));
    }
    let (checkpoint, before) = (cluster.protocol(N2).checkpoint(), cluster.status(N2));
    let covered = cluster.records(N2).len();
    cluster.fill(N1, 10);
    let mut records: Vec<_> = checkpoint.collect();
    assert_eq!(records.len(), 3);

    let mut raft = Raft::new(N2, cluster.config.clone(), cluster.rng.clone());
    records.iter().for_each(|record| raft.replay(record.clone()).unwrap());
    assert_eq!(raft.status(), Status { leader: None, ..before });
    records.extend(cluster.records(N2).split_off(covered));
    cluster.restart_from(N2, records);
    assert_eq!(cluster.status(N2).last_index, Index(111));
    cluster.converge();
}

#[test]
fn no_conflicting_entry_survives_a_snapshot() {
    let mut cluster = Cluster::led(3, tiny);
    cluster.partition(&[N1]);
    for _ in 0..50 {
        cluster.offer(N1, put("x", "lost"));
    }
    cluster.elect(N2);
    cluster.run_for(ms(300));
    cluster.fill(N2, 20);
    cluster.heal();
    cluster.converge();
    assert_eq!(cluster.status(N1).last_index, Index(22));
    cluster.fill(N2, 5);
    cluster.converge();
    assert_eq!(installed(&mut cluster, N1), 1);
}

#[test]
fn a_retry_is_recognised_by_a_leader_that_has_only_a_snapshot_of_the_original() {
    let mut cluster = lagging();
    cluster.crash(N3);
    let client = cluster.client(&[N1, N3], |policy| policy.attempt_timeout = ms(2000));
    cluster.drop_if(move |packet| packet.to == client.into());
    let write = cluster.submit(client, put("x", "first"));
    cluster.ask(N1, put("x", "second"));
    cluster.restart(N3);
    cluster.converge();
    cluster.elect(N3);
    cluster.heal();
    cluster.run_until(|cluster| cluster.outcome(write) == Some(Outcome::Written));
    assert_eq!(cluster.ask(N3, get("x")), found("second"));
}
