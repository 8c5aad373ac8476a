# A commit needs a majority of durable copies, and any majority will do. So one slow disk is not
# felt, even the leader's, as long as the leader's sync holds up neither its heartbeats nor its
# appends. Where it does, a slow disk costs an election: see etcd-io/etcd#7970.
description: The sync of a follower, the leader or a majority goes from 2 ms to 4 s.

regions:
  dc: [a, b, c]

disk: {fsync: 2ms}

sizes: [3]
workload: {rate: 200, duration: 7s}

faults:
  - {at: 1s, for: 4s, disk: {nodes: follower, fsync: 4s}}

cases:
  follower:
    note: The leader and the other follower are a majority.
  leader:
    note: The two followers are a majority without the leader's own copy.
    faults.0.disk.nodes: leader
  majority:
    note: No write can be made durable on two nodes, so all of them wait.
    faults.0.disk.nodes: [leader, follower]
