//! Three Raft nodes on one thread, with no disk, network or encoding: what is left is the cost of
//! the core. A batch of writes goes to the leader, and the next follows when all are answered.
//!
//! Every system applies each write on all three nodes, once for each session and sequence number,
//! and keeps a bounded log. The peers apply to plain hash maps. quorumbox's state can also be
//! snapshotted in constant time, and it hashes every entry.

mod open_raft;
mod quorumbox;
mod raft_rs;
mod workload;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use workload::Workload;

const BATCHES: [usize; 4] = [1, 16, 256, 1024];
const ROUNDS: usize = 5;
const ROUND: Duration = Duration::from_millis(200);
/// How many applied entries each node keeps.
const RETAINED_ENTRIES: u64 = 5000;

trait Cluster: Sized {
    /// Three nodes, the first of them leading.
    fn start() -> Result<Self>;

    /// Runs `batches` batches one after another, and returns how many writes were answered.
    fn write(&mut self, workload: &mut Workload, batches: usize) -> Result<usize>;
}

/// Writes a second in one round, on a new cluster that has been warmed up.
fn measure<C: Cluster>(batch: usize) -> Result<f64> {
    let (mut cluster, mut workload) = (C::start()?, Workload::new(batch));
    let batches = 2048 / batch;
    cluster.write(&mut workload, 8 * batches)?;
    let (start, mut writes) = (Instant::now(), 0);
    while start.elapsed() < ROUND {
        let answered = cluster.write(&mut workload, batches)?;
        ensure!(answered == batches * batch, "only {answered} writes were answered");
        writes += answered;
    }
    Ok(writes as f64 / start.elapsed().as_secs_f64())
}

fn main() -> Result<()> {
    let systems =
        [measure::<quorumbox::Nodes>, measure::<raft_rs::Nodes>, measure::<open_raft::Nodes>];
    println!(
        "| Writes in a batch | quorumbox, writes/s | raft-rs | openraft | Against the faster |"
    );
    println!("|--:|--:|--:|--:|--:|");
    for batch in BATCHES {
        // The systems take turns, so that a change in the machine's speed falls on all of them.
        let mut rates = [[0.0; ROUNDS]; 3];
        for round in 0..ROUNDS {
            for (rates, measure) in rates.iter_mut().zip(systems) {
                rates[round] = measure(batch)?;
            }
        }
        let [ours, raft_rs, openraft] = rates.map(|mut rates| {
            rates.sort_by(f64::total_cmp);
            rates[ROUNDS / 2]
        });
        let ratio = ours / raft_rs.max(openraft);
        println!("| {batch} | {ours:.0} | {raft_rs:.0} | {openraft:.0} | {ratio:.1}× |");
    }
    Ok(())
}
