# Four ways to answer a read. `log` commits it like a write. `read-index` has a quorum confirm the
# leader, and skips the disks. `lease` trusts the clocks instead of the quorum. `local` trusts
# nothing and promises nothing: a follower answers from whatever it has.
description: The latency and the verdict of each way of reading, near the leader and far from it.

cloud: aws
regions: [us-east-1, us-west-2, eu-west-1]

network:
  other: {jitter: 0.3ms}

disk:
  fsync: {p50: 1ms, p99: 3ms}

sizes: [3]
clients: [us-east-1, eu-west-1]
client: {talks_to: nearest}

workload: {rate: 500, duration: 5s, reads: 80%, keys: 50}

sweep:
  raft.reads: [log, read-index, lease, local]
