# Does a larger cluster write more slowly? Across three regions, a majority of 3, 5 or 7 needs the
# leader's region and its nearest neighbour, so each size waits for the same round trip.
description: Three regions on two continents, at 3, 5 and 7 nodes.

regions:          # nodes go round the regions, then round their zones
  east: [a, b, c]     # Virginia
  west: [a, b, c]     # Oregon
  europe: [a, b, c]   # Ireland

network:
  source: AWS us-east-1, us-west-2 and eu-west-1 as measured by cloudping.co up to July 2025, less the 3 ms that its method adds
  same_region: {rtt: 1ms, jitter: 0.05ms}
  links:          # rtt and jitter are ping's avg and mdev; loss is for each packet, each way
    - {between: [east, west], rtt: 61ms, jitter: 0.3ms, loss: 0.01%}
    - {between: [east, europe], rtt: 67ms, jitter: 0.3ms, loss: 0.01%}
    - {between: [west, europe], rtt: 115ms, jitter: 0.5ms, loss: 0.01%}

disk:
  fsync: {p50: 1ms, p99: 3ms}   # a cloud's block store; put fio's figures for yours here

sizes: [3, 5, 7]
leader: n1        # the one client sits beside it, so a write costs only its commit

workload: {rate: 250, duration: 4.4s}   # light enough for seven etcd members to share two cores

# Timeouts are left out, so they follow from the slowest link.
failover: {trials: 100, fault: kill}
