# The election experiment of the Raft paper (Figure 16). Too little randomness in the timeout splits
# the vote again and again; a shorter timeout shortens the downtime.
#
# The paper gives about 15 ms for a round trip with its disk writes, but not how that divides. The
# 4 ms and 5.5 ms here were fitted to its medians. The two narrowest ranges depend on noise that was
# not published: expect their order, not their values.
#
# For the paper's 1,000 trials in seconds: --engine sim --set failover.trials=1000
description: The Raft paper's election timeouts, beside its published downtimes.

regions:
  lab: [a, b, c, d, e]

network:
  same_region: {delay: {uniform: 1.8ms..2.2ms}}

disk:
  fsync: {uniform: 4.95ms..6.05ms}

sizes: [5]
raft: {pre_vote: false, check_quorum: false, heartbeat: 75ms}   # half of the least timeout

workload: {rate: 50, duration: 1s}
failover: {trials: 300, fault: kill, lagging: 2, give_up_after: 30s}   # two logs too short to win

published:
  source: "Ongaro, Consensus: Bridging Theory and Practice, chapter 9. The delays here were fitted to its medians"

cases:
  150-151:
    raft.election_timeout: 150ms..151ms
    published.figures: {failover.downtime.p50_ms: 1198, failover.downtime.mean_ms: 1536}
  150-155:
    raft.election_timeout: 150ms..155ms
    published.figures: {failover.downtime.p50_ms: 287, failover.downtime.mean_ms: 345}
  150-175:
    raft.election_timeout: 150ms..175ms
    published.figures: {failover.downtime.p50_ms: 141, failover.downtime.mean_ms: 164}
  150-200:
    raft.election_timeout: 150ms..200ms
    published.figures: {failover.downtime.p50_ms: 146, failover.downtime.mean_ms: 156}
  150-300:
    raft.election_timeout: 150ms..300ms
    published.figures: {failover.downtime.p50_ms: 171, failover.downtime.mean_ms: 181}
  50-100:
    raft.election_timeout: 50ms..100ms
    raft.heartbeat: 25ms
    published.figures: {failover.downtime.p50_ms: 67, failover.downtime.mean_ms: 71}
  12-24:
    raft.election_timeout: 12ms..24ms
    raft.heartbeat: 6ms
    published.figures: {failover.downtime.p50_ms: 30, failover.downtime.mean_ms: 35}
