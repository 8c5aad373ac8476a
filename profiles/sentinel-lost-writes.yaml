# The master's region is cut off, with its clients. The other two Sentinels promote a replica, but
# nothing stops the old master, which takes writes until it is demoted and then discards them.
# min-replicas-to-write shortens that time. With WAIT the client is never told that they succeeded.
description: An isolated master under Sentinel takes writes and then loses them, with and without guards.

system: valkey
regions: [east, central, west]

network:
  other: {rtt: 20ms, jitter: 0.2ms}

sizes: [3]
clients: [east]

# The defaults are 30 s and 3 min, which give the same story more slowly.
valkey: {down_after: 1s, failover_timeout: 2s}

# Each write has a key of its own, so no later one hides its loss.
workload: {rate: 50, duration: 10s, key_choice: sequential}

faults:
  - {at: 1s, for: 8s, isolate: east}

cases:
  unguarded: {}
  min-replicas: {valkey.min_replicas_to_write: 1, valkey.min_replicas_max_lag: 2s}
  wait: {valkey.wait: 1}
