# Raft sends every operation through one leader, and stops until it has another. The leaderless
# store answers from each client's nearest majority and has nobody to elect, but its history need
# not be linearizable.
description: Raft and a leaderless store across three regions, under the same node kill.

system: [raft, leaderless]

cloud: aws
regions: [us-east-1, us-west-2, eu-west-1]

network:
  other: {jitter: 0.3ms}

disk:
  fsync: {p50: 1ms, p99: 3ms}

sizes: [3]
clients: [us-east-1, us-west-2, eu-west-1]

workload: {rate: 600, duration: 9s, reads: 50%}

faults:
  - {at: 2s, for: 4s, kill: n1}   # Raft's leader
