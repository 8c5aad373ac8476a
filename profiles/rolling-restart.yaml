# Maintenance takes each node down in turn, and is the outage that people meet most. A leader that
# is asked to stop hands over first. One that is killed leaves the others to wait out an election
# timeout. Add `--system etcd` to see the same in real etcd.
description: Each of three nodes is restarted in turn, by SIGTERM or by SIGKILL.

regions:
  dc: [a, b, c]

sizes: [3]
clients: [dc]
raft: {election_timeout: 1s, heartbeat: 100ms}
workload: {rate: 100, duration: 16s}

cases:
  stop:
    note: Each node gets SIGTERM, and a leader hands over before it exits.
    faults:
      - {at: 1s, for: 3s, stop: n1}
      - {at: 6s, for: 3s, stop: n2}
      - {at: 11s, for: 3s, stop: n3}
  kill:
    note: Each node gets SIGKILL, and writes wait for an election whenever it was the leader.
    faults:
      - {at: 1s, for: 3s, kill: n1}
      - {at: 6s, for: 3s, kill: n2}
      - {at: 11s, for: 3s, kill: n3}
