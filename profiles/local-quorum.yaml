# Of three replicas in each of two regions, QUORUM is four: every request crosses the ocean, and
# none succeeds when the link is cut. LOCAL_QUORUM is two of the nearby three: it is fast and goes
# on through the cut, while each region misses the other's writes.
description: QUORUM against LOCAL_QUORUM in two regions, with the link between them cut.

system: leaderless
regions: [america, europe]

network:
  links:
    - {between: [america, europe], rtt: 70ms, jitter: 0.3ms}

sizes: [6]
clients: [america, europe]

workload: {rate: 400, duration: 6s, reads: 50%, keys: 200}

faults:
  - {at: 2s, for: 2s, cut: [america, europe]}

cases:
  quorum: {leaderless.w: QUORUM, leaderless.r: QUORUM}
  local-quorum: {leaderless.w: LOCAL_QUORUM, leaderless.r: LOCAL_QUORUM}
