//! Raft's settings for one seed of `torture`.

use std::time::Duration;

use quorumbox_node::raft::Config;
use quorumbox_node::{NodeId, ReadMode};

use crate::dice::Dice;

/// Timeouts may be tight, but always let a healthy cluster keep its leader.
pub(crate) fn config(dice: &mut Dice, voters: &[NodeId], exchange: Duration) -> Config {
    let timeout = (exchange * 3).max(Duration::from_millis(1).mul_f64(dice.scale(100.0..400.0)));
    let (log, index, lease) = (ReadMode::Log, ReadMode::ReadIndex, ReadMode::Lease);
    let reads = dice.pick([log, log, index, index, index, index, lease, lease, ReadMode::Local]);
    let (batching, pipelining) = dice.pick([
        (true, true),
        (true, true),
        (true, false),
        (false, true),
        (false, false),
        (false, false),
    ]);
    let usual = Config::new(voters.to_vec());
    Config {
        election_timeout: timeout..timeout.mul_f64(dice.pick([1.5, 2.0, 2.0])),
        heartbeat: timeout / dice.pick([2, 3, 3]),
        pre_vote: dice.chance(0.5),
        check_quorum: reads == ReadMode::Lease || dice.chance(0.5),
        reads,
        max_clock_drift: dice.pick([0.01, 0.1, 0.5]),
        batching,
        pipelining,
        max_batch_entries: dice.pick([2, 8, usual.max_batch_entries]),
        snapshot_entries: dice.pick([1, 8, 50, usual.snapshot_entries, usual.snapshot_entries]),
        snapshot_chunk_bytes: dice.pick([64, 512, usual.snapshot_chunk_bytes]),
        max_sessions: dice.pick([1, 8, usual.max_sessions, usual.max_sessions]),
        max_backlog: dice.pick([4, 32, usual.max_backlog, usual.max_backlog]),
        ..usual
    }
}
