# n3 is cut off from its peers but not from its reader, while the others take new writes. It answers
# reads from its own state until it gives its leader up, after syncLimit ticks. A read that follows
# a `sync` needs the leader, so it waits instead, and costs a round trip even when all is well.
description: A reader stays with an isolated ZooKeeper follower, reading locally or after a sync.

system: zookeeper

regions: [east, central, west]

network:
  other: {rtt: 20ms, jitter: 0.2ms}

sizes: [3]
leader: n1
clients:
  n1: {reads: 0%}                   # writes to whoever leads
  n3: {reads: 100%, talks_to: n3}   # reads from n3 and no other

workload: {rate: 100, duration: 18s, keys: 10}

faults:
  - {at: 2s, for: 12s, isolate: n3}

sweep:
  zookeeper.reads: [local, sync]
