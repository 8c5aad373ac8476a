# n3 cannot reach the leader, but n2 sees both. In plain Raft, n3 times out and raises the term, n2
# passes the new term on, and a healthy leader steps down. A switch that failed in this way took
# down Cloudflare's etcd cluster in November 2020.
description: One follower cannot reach the leader, with and without pre-vote and check-quorum.

regions:
  dc: [a, b, c]

sizes: [3]
workload: {rate: 200, duration: 6s}

faults:
  - {at: 1s, for: 4s, cut: [n1, n3]}

cases:
  plain:
    note: n3's higher terms reach the leader through n2, and force elections.
    raft.pre_vote: false
    raft.check_quorum: false
  guarded:
    note: n2 still hears the leader and refuses n3's pre-votes, so the term never rises.
