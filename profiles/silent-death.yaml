# When a process dies, its kernel resets its connections and clients know at once. When the whole
# machine vanishes, nothing tells them. The cluster has a new leader within a second either way;
# the client stays out for as long as it is willing to wait. As reported in hashicorp/consul#4664.
description: The leader vanishes with no TCP reset, and clients wait for 300 ms or for 5 s.

regions:
  dc: [a, b, c]

sizes: [3]
clients: [dc]
workload: {rate: 100, duration: 8s}

faults:
  - {at: 1s, silent_death: leader}

cases:
  reset:
    note: The leader is killed and its connections are reset, so even a patient client moves on.
    faults.0: {at: 1s, kill: leader}
    client: &patient {deadline: 5s, attempt_timeout: 5s}
  silent-patient:
    note: The client waits out its whole deadline on a dead connection.
    client: *patient
  silent-impatient:
    note: The client gives an attempt up after 300 ms, and asks the others who leads.
    client: {deadline: 5s, attempt_timeout: 300ms}
