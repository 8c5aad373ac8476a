# A delete is a tombstone that is forgotten after a grace time. A replica that was away for longer
# still holds the value, nobody remembers deleting it, and repair spreads it again. In production
# the grace time is days; here it is scaled down. As reported in scylladb/scylladb#8970.
description: A replica misses deletes, and returns before or after their grace time.

system: leaderless
regions:
  dc: [a, b, c]

sizes: [3]
leaderless: {w: QUORUM, r: QUORUM, hints: off, anti_entropy: 250ms}

workload: {rate: 400, duration: 6s, reads: 50%, deletes: 20%, keys: 300}

faults:
  - {at: 1s, for: 3s, kill: n3}

cases:
  repaired-late:
    note: The tombstones are gone when n3 returns, so its old values come back.
    leaderless.tombstone_grace: 1s
  repaired-in-time:
    note: Repair gives n3 the tombstones before they are forgotten.
    leaderless.tombstone_grace: 1min
