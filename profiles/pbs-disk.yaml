# Spinning disks give writes a long tail, so the second and third replicas lag far behind the first.
# The paper finds a read fresh 43.9% of the time as the write returns, and 92.5% after 10 ms.
description: How soon a write is visible at W = R = 1, with the disk latencies of the PBS paper.

system: leaderless
sizes: [3]
network: none     # every delay is the replicas' own, below
disk: {fsync: 0ms}
client: {retry: false}

leaderless:
  w: 1
  r: 1
  coordinator: client
  read_repair: off
  hints: off
  anti_entropy: off

service:          # the paper's fit to production latencies, drawn for each way of each request
  request: &ssd
    mixture:
      - {share: 91.22%, delay: {pareto: {min: 0.235ms, alpha: 10}}}
      - {delay: {exponential: 0.6024ms}}
  reply: *ssd
  write:
    request:
      mixture:
        - {share: 38%, delay: {pareto: {min: 1.05ms, alpha: 1.51}}}
        - {delay: {exponential: 5.464ms}}

workload: {rate: 1000, duration: 20s, read_after_write: [0ms, 2ms, 5ms, 10ms, 20ms]}

published:
  source: Bailis et al., Probabilistically Bounded Staleness, VLDB 2012
  figures: {write.p50_ms: 1.5}
