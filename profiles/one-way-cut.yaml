# The leader's heartbeats get out, so no follower stands for election. No acknowledgement gets
# back, so nothing commits. Only the leader can notice. As reported in cockroachdb/cockroach#92991.
description: The leader can send but not receive, with and without check-quorum.

regions:
  dc: [a, b, c]

sizes: [3]
workload: {rate: 200, duration: 6s}

faults:
  - {at: 1s, for: 3s, cut: {from: followers, to: leader}}

cases:
  plain:
    note: The leader keeps its place and commits nothing until the link is back.
    raft.check_quorum: false
  check-quorum:
    note: The leader steps down when no quorum answers, and the others elect one of themselves.
