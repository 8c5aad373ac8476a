# n1 is cut off from its peers but not from its reader. The others elect a leader and take new
# writes. A read that n1 answers from its own state is then stale; a read that needs a quorum, or a
# lease that has run out, fails instead. As reported in hashicorp/consul#54.
description: A reader stays with an isolated leader while others write, in each read mode.

regions: [east, central, west]

network:
  other: {rtt: 20ms, jitter: 0.2ms}

sizes: [3]
clients:
  n1: {reads: 100%, talks_to: n1}   # reads from n1 and no other
  n2: {reads: 0%}                   # writes to whoever leads

workload: {rate: 200, duration: 5s, keys: 10}

faults:
  - {at: 1s, for: 2s, isolate: n1}

sweep:
  raft.reads: [local, lease, read-index, log]
