# The primary is cut off from its secondaries but not from its client, and leads on for its election
# timeout of 10 s. With `w: 1` it acknowledges writes all that time. The others elect a primary that
# never saw them, so they are rolled back when the cut heals. With `w: majority` the same writes are
# never acknowledged. See "Rollbacks During Replica Set Failover" in MongoDB's manual.
description: An isolated MongoDB primary takes writes, with a write concern of 1 or of a majority.

system: mongodb
regions: [east, central, west]

network:
  other: {rtt: 20ms, jitter: 0.2ms}

sizes: [3]
leader: n1
client: {deadline: 3s}

# Each key is written once, so that no later write hides a lost one.
workload: {rate: 20, duration: 24s, keys: 1000, key_choice: sequential}

faults:
  - {at: 1s, for: 20s, isolate: n1}

sweep:
  mongodb.write_concern: [1, majority]
