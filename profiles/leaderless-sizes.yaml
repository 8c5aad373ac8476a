# A quorum is slow only when so many replicas are slow at once that the rest are no majority. With
# each pausing now and then, more replicas barely move the median, and they cut the tail.
description: p99 and p99.9 of a leaderless store at QUORUM, with 3, 5 and 7 replicas.

system: leaderless
regions:
  dc: [a, b, c]

sizes: [3, 5, 7]
clients: [dc]
leaderless: {w: QUORUM, r: QUORUM, coordinator: client}

disk: {fsync: 0.2ms}
service:
  round_trip: {log_normal: {median: 1ms, sigma: 0.5}}
  pause: {share: 4%, for: {uniform: 20ms..60ms}}   # such as a garbage collection

# p99.9 needs 10,000 of each kind.
workload: {rate: 1800, duration: 12s, reads: 50%}
