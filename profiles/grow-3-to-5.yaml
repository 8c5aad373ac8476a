# New nodes join as learners, which count in no quorum, and catch up from a snapshot. Only then do
# they get a vote, by joint consensus. Writes should not notice.
description: Grows a cluster from 3 to 5 nodes under load.

regions:
  dc: [a, b, c]

disk:
  fsync: {p50: 1ms, p99: 3ms}

sizes: [3]
raft: {snapshot_entries: 200}   # a short log, so that a newcomer needs a snapshot

workload: {rate: 500, duration: 6s, reads: 20%}

faults:           # n4 and n5 start when they are added; `add: {node: n4, in: dc/c}` would choose a place
  - {at: 1s, add: n4}
  - {at: 2s, add: n5}
  - {at: 3s, promote: n4}
  - {at: 4s, promote: n5}
