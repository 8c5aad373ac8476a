# Waiting for the fastest replica hides the slow ones and risks a stale read. Waiting for all three
# meets every pause and every lost request. Two of three does neither.
description: Tail latency, failures and stale reads for (W, R) of (1, 1), (2, 2) and (3, 1).

system: leaderless
sizes: [3]
network: none     # every delay is the replicas' own, below
disk: {fsync: 0ms}
client: {retry: false}

leaderless: {coordinator: client, read_repair: off, hints: off, anti_entropy: off}

service:          # each request to each replica draws its own fate, and queues behind no other
  unanswered: 1%
  pause: {share: 1%, for: 60ms}
nodes:
  n1: {service: {round_trip: {sum: [1ms, {exponential: 1ms}]}}}
  n2: {service: {round_trip: {sum: [1ms, {exponential: 2ms}]}}}
  n3: {service: {round_trip: {sum: [2ms, {exponential: 4ms}]}}}

# 20,000 writes, each followed by a read of its key.
workload: {rate: 1600, duration: 12.5s, read_after_write: 1ms}

cases:
  w1-r1: {leaderless.w: 1, leaderless.r: 1}
  w2-r2: {leaderless.w: 2, leaderless.r: 2}
  w3-r1: {leaderless.w: 3, leaderless.r: 1}
