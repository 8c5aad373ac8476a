# With neither, a follower gets one entry for each round trip and sync. Batching puts many entries
# in one append; pipelining sends appends without waiting for the last to be acknowledged.
description: What batching and pipelining are each worth in throughput.

regions:
  dc: [a, b, c]

sizes: [3]

workload: {rate: max, in_flight: 200, duration: 3s}   # a closed loop

cases:
  both: {}
  no-pipelining: {raft.pipelining: false}
  no-batching: {raft.batching: false}
  neither: {raft.batching: false, raft.pipelining: false}
