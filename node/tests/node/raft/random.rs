//! Seeded schedules of lost, repeated and reordered messages, crashes and changes of membership.
//! Clients increment a counter by cas, which exposes lost or repeated writes and stale reads.

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::setup::*;

#[test]
fn random_faults_break_nothing_and_the_cluster_recovers() {
    let raised: u64 = (0..100).map(run).sum();
    assert!(raised > 1000, "only {raised} writes got through");
}

/// Returns how many writes were acknowledged.
fn run(seed: u64) -> u64 {
    let mut rng = Rng::seed_from_u64(seed);
    let mut cluster = Cluster::new(rng.random_range(1..=5), |config| {
        let modes = [ReadMode::Log, ReadMode::ReadIndex, ReadMode::Lease];
        config.reads = *modes.choose(&mut rng).unwrap();
        (config.pre_vote, config.check_quorum) = rng.random();
        (config.batching, config.pipelining) = rng.random();
        config.snapshot_entries = *[0, 3, 1000].choose(&mut rng).unwrap();
        config.snapshot_chunk_bytes = rng.random_range(1..300);
        config.max_sessions = *[2, 1000].choose(&mut rng).unwrap();
        config.max_backlog = *[3, 1000].choose(&mut rng).unwrap();
    });
    cluster.add_node();
    cluster.delay = ms(1);
    let ids = cluster.ids();
    let clients = [true, true, false].map(|follow_leader| {
        cluster.client(&ids, |policy| {
            (policy.follow_leader, policy.retry) = (follow_leader, rng.random());
            (policy.deadline, policy.attempt_timeout) = (ms(400), ms(100));
        })
    });
    let mut counter = Counter::default();
    for _ in 0..500 {
        if rng.random_ratio(1, 8) {
            fault(&mut cluster, &mut rng);
        }
        counter.submit(&mut cluster, *clients.choose(&mut rng).unwrap(), rng.random());
        // A copy of any recent message arrives, perhaps ahead of the original.
        let recent = &cluster.sent[cluster.sent.len().saturating_sub(40)..];
        let copy = recent.choose(&mut rng).filter(|p| !matches!(p.message, Message::Request(_)));
        if let Some(copy) = copy {
            cluster.deliver(vec![copy.clone()]);
        }
        cluster.run_for(ms(rng.random_range(0..20)));
        counter.check(&cluster);
    }
    cluster.heal();
    for &id in &ids {
        cluster.node(id).stalled = false;
        if !cluster.is_up(id) {
            cluster.restart(id);
        }
    }
    cluster.run_for(ms(2000));
    cluster.converge();
    counter.submit(&mut cluster, clients[0], false);
    cluster.run_for(ms(400));
    counter.check(&cluster);
    assert!(counter.pending.is_empty(), "seed {seed}: an operation has no outcome");
    assert_eq!(cluster.ask(cluster.leader().unwrap(), put("y", "1")), Outcome::Written);
    counter.raised.len() as u64
}

fn fault(cluster: &mut Cluster, rng: &mut Rng) {
    let ids = cluster.ids();
    let node = *ids.choose(rng).unwrap();
    let leader = cluster.leader().unwrap_or(node);
    let mut some = || ids.iter().copied().filter(|_| rng.random()).collect::<Vec<_>>();
    let (side, other_side) = (some(), some());
    match rng.random_range(0..16) {
        0 => cluster.crash(node),
        1 => cluster.restart(leader),
        2..=4 => cluster.restart(node),
        5 => cluster.partition(&side),
        6 => {
            let mut rng = Rng::from_rng(rng);
            cluster.drop_if(move |_| rng.random_ratio(1, 5));
        }
        7 => cluster.node(node).stalled = true,
        8 if cluster.is_up(node) => cluster.checkpoint(node),
        9 => cluster.command(leader, Command::Transfer(node)),
        10 => cluster.command(node, Command::Campaign),
        11 => cluster.command(leader, Command::Reconfigure { voters: side, learners: other_side }),
        12 | 13 => cluster.heal(),
        _ => ids.iter().for_each(|&id| cluster.node(id).stalled = false),
    }
}

/// A value: a count, and the operation that wrote it.
type Count = (u64, OpId);

#[derive(Default)]
struct Counter {
    /// The highest value that a finished operation has seen or written.
    latest: Option<Count>,
    /// Each operation under way, what was `latest` at its start, and whether it is a cas.
    pending: Vec<(OpId, Option<Count>, bool)>,
    /// The writer of each count, and the writes said to have had no effect.
    raised: std::collections::BTreeMap<u64, OpId>,
    failed: Vec<OpId>,
}

impl Counter {
    fn submit(&mut self, cluster: &mut Cluster, client: ClientId, cas: bool) {
        let encode = |value: Count| Value::from(postcard::to_stdvec(&value).unwrap());
        let next = (self.latest.map_or(1, |(count, _)| count + 1), OpId(cluster.ops.len() as u64));
        let raise = Operation::Cas { expect: self.latest.map(encode), value: encode(next) };
        let id =
            cluster.enqueue(client, Request::new("x", if cas { raise } else { Operation::Get }));
        self.pending.push((id, self.latest, cas));
    }

    fn check(&mut self, cluster: &Cluster) {
        for (id, floor, cas) in std::mem::take(&mut self.pending) {
            let seen = match cluster.outcome(id) {
                None => {
                    self.pending.push((id, floor, cas));
                    continue;
                }
                Some(Outcome::Unknown(_)) => continue,
                Some(Outcome::Written) => Some((floor.map_or(1, |(count, _)| count + 1), id)),
                Some(Outcome::Read(value) | Outcome::Mismatch(value)) => {
                    self.failed.push(id);
                    value.map(|bytes| postcard::from_bytes(&bytes).unwrap())
                }
                Some(_) => {
                    self.failed.push(id);
                    continue;
                }
            };
            assert!(seen >= floor, "operation {id} saw {seen:?} after {floor:?}");
            if let Some((count, writer)) = seen {
                assert_eq!(*self.raised.entry(count).or_insert(writer), writer);
            }
            self.latest = self.latest.max(seen);
        }
        assert!(self.raised.values().all(|writer| !self.failed.contains(writer)));
    }
}
