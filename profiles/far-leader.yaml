# Three nodes beside the clients are a majority, so a leader among them commits without leaving the
# site. A leader at the other site pays the round trip twice: to hear the client, and to reach a
# majority. Raft does not care where its leader is. As reported in etcd-io/etcd#11836.
description: The cost of each leader position, with 3+2 nodes and the clients at the larger site.

regions:
  main: [a, b, c]
  backup: [a, b]

network:
  links:
    - {between: [main, backup], rtt: 20ms, jitter: 0.2ms}

disk:
  fsync: {p50: 1ms, p99: 3ms}

placements:
  3+2: [main, main, main, backup, backup]
leader: each      # a cell for each position
clients: [main]

workload: {rate: 500, duration: 3s}
