# With W = R = 1 nothing makes a read meet a write, yet on SSDs it nearly always does. The paper
# finds a read that starts as the write returns fresh 97.4% of the time.
description: How soon a write is visible at W = R = 1, with the SSD latencies of the PBS paper.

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

workload: {rate: 1000, duration: 20s, read_after_write: [0ms, 1ms, 2ms]}

published:
  source: Bailis et al., Probabilistically Bounded Staleness, VLDB 2012
  figures: {write.p50_ms: 0.489}
