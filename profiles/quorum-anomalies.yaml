# With W = R = 2 of 3, every read meets every completed write. That is still not linearizable, and
# each case breaks it in one way. The report shows the operations that no order can explain.
description: Five ways in which R + W > N is still not linearizable.

system: leaderless
regions:
  dc: [a, b, c, d, e]
  office: [a]

network:
  other: {rtt: 2ms}

placements:
  three: [dc, dc, dc]
clients:
  office: {reads: 0%}
  dc: {reads: 100%}

# Nothing repairs a replica, so what goes wrong stays visible.
leaderless: {w: 2, r: 2, coordinator: client, read_repair: off, hints: off, anti_entropy: off}

service:          # so that which two replicas answer a read varies
  read: {round_trip: {uniform: 0ms..4ms}}

workload: {rate: 400, duration: 3s, keys: 10}

cases:
  read-during-write:
    note: A write reaches the replicas at different times. One read sees it, and a later one does not.
    service.write: {request: {uniform: 0ms..60ms}}
  failed-write:
    note: A write that reaches one replica fails, yet stays there, and reads see it come and go.
    faults: [{at: 1s, for: 1s, cut: [office, [n2, n3]]}]
  clock-skew:
    note: n2's clock is behind, so the writes that it stamps lose to earlier ones from n1.
    leaderless.coordinator: node
    clients: {n1: {reads: 50%}, n2: {reads: 50%}}
    faults: [{at: 1s, clock: {nodes: n2, offset: -500ms}}]
  sloppy-quorum:
    note: Each side of a partition makes up its quorums from stand-ins, and the two never meet.
    placements: {five: [dc, dc, dc, dc, dc]}
    leaderless: {replicas: 3, w: 2, r: 2, sloppy: true, read_repair: off, anti_entropy: off}
    clients: {n1: {reads: 50%}, n3: {reads: 50%}}
    faults: [{at: 0.5s, for: 2s, partition: [[n1, n2], [n3, n4, n5]]}]
  rebuilt-replica:
    note: Writes reach only n1 and n2, then n2 is rebuilt without them. n2 and n3 are a quorum that never saw them.
    workload.keys: 200
    faults: [{at: 0.3s, for: 1s, kill: n3}, {at: 1.6s, for: 0.2s, wipe: n2}]
