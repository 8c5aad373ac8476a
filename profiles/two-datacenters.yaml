# Two data centres cannot hold a majority each. Split evenly, the loss of either stops writes; split
# 3+2, the loss of the larger does. One more node at a third site, however small, settles it.
# As reported in patroni/patroni#299 and #1182.
description: 2+2, 3+2 and 2+2+1 nodes, with each site lost in turn.

regions:
  east: [a, b, c]
  west: [a, b]
  third: [a]

network:
  other: {rtt: 20ms, jitter: 0.2ms}

placements:
  2+2: [east, east, west, west]
  3+2: [east, east, east, west, west]
  2+2+1: &three-sites [east, east, west, west, third]

workload: {rate: 120, duration: 5s}

faults:           # the nodes die with no TCP reset; there is a client at each site, and it lives on
  - {at: 1s, for: 2s, kill: east}

cases:
  lose-east: {}
  lose-west: {faults.0.kill: west}
  lose-third: {faults.0.kill: third, placements: {2+2+1: *three-sites}}
