# A commit waits for the one standby that Patroni has named. When that standby goes away, commits
# block until Patroni's next cycle names another. Patroni then keeps the new one, however far away
# it is, so writes stay slow after the near standby has come back.
description: Patroni's synchronous standby is down for a while, and the role stays with a far one.

system: postgres

regions:
  east: [a, b]
  west: [a]

network:
  same_region: {rtt: 1ms}
  other: {rtt: 60ms}

disk: {fsync: 1ms}

placements:
  two-near-one-far: [east/a, east/b, west/a]
leader: n1

workload: {rate: 50, duration: 30s}

faults:           # longer than loop_wait, so that Patroni is sure to notice
  - {at: 5s, for: 11s, kill: n2}
