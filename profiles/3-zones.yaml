# Within one region the network is as fast as the disk. A larger majority waits for a later one of
# several syncs, so size shows in the median, while spare followers shorten the tail.
description: Three zones of one region, at 3, 5 and 7 nodes.

regions:
  east: [a, b, c]

network:
  same_zone: {rtt: 0.1ms, jitter: 0.01ms}
  links:          # published figures between zones run from 0.2 ms to 2.8 ms
    - {between: [east/a, east/b], rtt: 0.6ms, jitter: 0.03ms}
    - {between: [east/a, east/c], rtt: 0.9ms, jitter: 0.04ms}
    - {between: [east/b, east/c], rtt: 0.7ms, jitter: 0.03ms}

disk:
  fsync: {p50: 0.3ms, p99: 0.8ms}   # local enterprise NVMe

sizes: [3, 5, 7]
leader: n1

# The workload is left out: 500 writes a second, or fewer with a real server in the run.
failover: {trials: 100, fault: kill}
