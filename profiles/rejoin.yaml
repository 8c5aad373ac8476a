# A follower that is cut off stands for election again and again. If each attempt raises its term,
# that term deposes the leader on its return: the outage comes when the fault ends.
# As reported in hashicorp/consul#5614.
description: An isolated follower returns, with and without pre-vote.

regions:
  dc: [a, b, c]

sizes: [3]
workload: {rate: 200, duration: 6s}

faults:
  - {at: 1s, for: 2s, isolate: n3}

cases:
  plain:
    note: n3 returns with a higher term and deposes the leader.
    raft.pre_vote: false
  pre-vote:
    note: n3 raises its term only if it could win, so it returns unnoticed.
