# Every value of one run. `quorumbox run` on this file repeats it,
# given the same --engine and --repeat.
name: even-vs-odd
description: Sizes 2 to 7 with each node in a region of its own, to show what an even size costs.
seed: 1
cloud: aws
regions:
- us-west-2
- us-east-1
- us-east-2
- eu-west-1
- ca-central-1
- eu-west-2
- us-west-1
network:
  other:
    jitter: 0.3ms
    loss: 0.01%
  same_zone:
    rtt: 0.1ms
  same_region:
    rtt: 1ms
disk:
  fsync:
    p50: 1ms
    p99: 3ms
sizes:
- 2
- 3
- 4
- 5
- 6
- 7
leader: n1
workload:
  rate: 250
  duration: 4s
  warmup: 0.8s
  arrivals: even
  reads: 0%
  cas: 0%
  deletes: 0%
  keys: 1000
  key_choice: uniform
  value_size: 256
failover:
  trials: 100
  fault: kill
  rate: 6.0
  give_up_after: 14s
  target: leader
system: raft
raft:
  election_timeout: 700ms..1.4s
  heartbeat: 120ms
  pre_vote: true
  check_quorum: true
  reads: read-index
  max_clock_drift: 10%
  batching: true
  pipelining: true
  max_batch_entries: 1024
  snapshot_entries: 100000
  snapshot_chunk_bytes: 262144
  max_sessions: 65536
  max_backlog: 65536
client:
  deadline: 6s
  attempt_timeout: 700ms
  backoff: 60ms
  retry: true
  talks_to: leader
clients:
- n1
availability:
  node: 99.9%
  zone: 99.99%
  region: 99.99%
tables:
  aws:
    source: Medians between AWS regions as measured by cloudping.co up to July 2025, less the 3 ms that its method adds
    rtts:
      us-west-2:
        us-east-1: 61.2ms
        us-east-2: 47.85ms
        eu-west-1: 115.4ms
        ca-central-1: 57.75ms
        eu-west-2: 125.9ms
        us-west-1: 18.8ms
      us-east-1:
        us-east-2: 12.8ms
        eu-west-1: 66.65ms
        ca-central-1: 13.5ms
        eu-west-2: 74.75ms
        us-west-1: 61.05ms
      us-east-2:
        eu-west-1: 77.45ms
        ca-central-1: 24.45ms
        eu-west-2: 85.5ms
        us-west-1: 49.85ms
      eu-west-1:
        ca-central-1: 66.2ms
        eu-west-2: 10.8ms
        us-west-1: 127ms
      ca-central-1:
        eu-west-2: 76.3ms
        us-west-1: 76.9ms
      eu-west-2:
        us-west-1: 144.85ms
