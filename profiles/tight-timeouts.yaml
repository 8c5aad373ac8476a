# A short election timeout finds a dead leader sooner, and mistakes a live one for dead more often:
# one lost packet holds up every heartbeat behind it until TCP sends it again.
# As reported in etcd-io/etcd#846.
description: Election timeouts swept down toward the round trip, on links with jitter and loss.

regions: [east, central, west]

network:
  other: {rtt: 30ms, jitter: 3ms, loss: 1%}

sizes: [3]
raft: {pre_vote: false, check_quorum: false}   # the guards that hide most needless elections

workload: {rate: 50, duration: 20s}
failover: {trials: 30, fault: kill}

sweep:            # T stands for T..2T; the heartbeat follows at about a sixth of T
  raft.election_timeout: [600ms, 300ms, 150ms, 80ms, 50ms]
