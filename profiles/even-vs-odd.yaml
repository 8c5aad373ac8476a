# An even size tolerates no more failures than the odd size below it, and waits for one more
# acknowledgement. With each node in a region of its own, that acknowledgement often comes from
# further away. Two nodes tolerate no failure at all, so they run no failover trials.
description: Sizes 2 to 7 with each node in a region of its own, to show what an even size costs.

cloud: aws
# Nodes take the regions in this order, and what an even size costs hangs on it. Of all 5,040 orders,
# this one's ideals are nearest to their averages over every order, which the report gives too.
regions:          # with the round trip from n1
  - us-west-2     # Oregon
  - us-east-1     # Virginia, 61 ms
  - us-east-2     # Ohio, 48 ms
  - eu-west-1     # Ireland, 115 ms
  - ca-central-1  # Montreal, 58 ms
  - eu-west-2     # London, 126 ms
  - us-west-1     # California, 19 ms

network:
  other: {jitter: 0.3ms, loss: 0.01%}   # with no rtt, this amends the cloud's links

disk:
  fsync: {p50: 1ms, p99: 3ms}

sizes: [2, 3, 4, 5, 6, 7]
leader: n1

workload: {rate: 250, duration: 4s, warmup: 0.8s}

failover: {trials: 100, fault: kill}
