//! Consistent hashing: which nodes hold a key, and which stand in for them.

use std::collections::{BTreeMap, BTreeSet};

use xxhash_rust::xxh3::xxh3_64;

use super::{Config, Member};
use crate::{Consistency, Quorum};

/// Nodes that hold the same keys.
#[derive(Clone, Debug, PartialEq)]
pub struct ReplicaSet {
    /// In order of their ids.
    pub replicas: Vec<Member>,
    /// Their fraction of the key space.
    pub share: f64,
}

impl ReplicaSet {
    /// The quorum that `level` needs of this set, for a coordinator in `region`.
    pub fn quorum(&self, level: Consistency, region: u16) -> Quorum {
        level.quorum(region, self.replicas.iter().map(|m| (m.id, m.region)))
    }
}

/// A virtual node. It takes the keys whose tokens lie between the previous point and itself.
#[derive(Clone, Debug)]
struct Point {
    token: u64,
    preference: Vec<Member>,
    set: usize,
}

#[derive(Clone, Debug)]
pub struct Ring {
    points: Vec<Point>,
    sets: Vec<ReplicaSet>,
    replicas: usize,
}

impl Ring {
    pub fn new(config: &Config) -> Self {
        let mut tokens: Vec<(u64, usize)> = Vec::new();
        for (node, member) in config.nodes.iter().enumerate() {
            let name = |copy| (u32::from(member.id.0) << 16 | u32::from(copy)).to_le_bytes();
            tokens.extend((0..config.virtual_nodes).map(|copy| (xxh3_64(&name(copy)), node)));
        }
        tokens.sort_unstable();

        let mut ring = Self { points: Vec::new(), sets: Vec::new(), replicas: config.replicas };
        let mut numbers = BTreeMap::new();
        let mut previous = tokens.last().expect("a ring has a point").0;
        for (position, &(token, _)) in tokens.iter().enumerate() {
            let clockwise = tokens[position..].iter().chain(&tokens[..position]);
            let mut met = vec![false; config.nodes.len()];
            let distinct = clockwise.filter(|(_, node)| !std::mem::replace(&mut met[*node], true));
            let members = distinct.take(config.nodes.len()).map(|&(_, node)| config.nodes[node]);
            let by_zone = interleave(members.collect(), |m| (m.region, m.zone));
            let preference = interleave(by_zone, |m| m.region);

            let mut replicas = preference[..config.replicas].to_vec();
            replicas.sort_by_key(|m| m.id);
            let ids: Vec<_> = replicas.iter().map(|m| m.id).collect();
            let set = *numbers.entry(ids).or_insert_with(|| {
                ring.sets.push(ReplicaSet { replicas, share: 0.0 });
                ring.sets.len() - 1
            });
            // A lone point is its own predecessor, and takes the whole ring.
            let width = token.wrapping_sub(previous).wrapping_sub(1) as f64 + 1.0;
            ring.sets[set].share += width / 2f64.powi(64);
            ring.points.push(Point { token, preference, set });
            previous = token;
        }
        ring
    }

    /// All nodes in the key's order of preference: the replicas, then the stand-ins. The list
    /// alternates between regions, and within a region between its zones.
    pub fn preference_list(&self, key: &[u8]) -> &[Member] {
        &self.point(xxh3_64(key)).preference
    }

    pub fn replicas(&self, key: &[u8]) -> &[Member] {
        &self.preference_list(key)[..self.replicas]
    }

    /// A set's position here is its `part` in a node's digests.
    pub fn replica_sets(&self) -> &[ReplicaSet] {
        &self.sets
    }

    /// The key's replica set in the upper half, and a hash of the key in the lower.
    pub(super) fn slot(&self, key: &[u8]) -> u64 {
        let token = xxh3_64(key);
        (self.point(token).set as u64) << 32 | u64::from(token as u32)
    }

    fn point(&self, token: u64) -> &Point {
        let next = self.points.partition_point(|point| point.token < token);
        self.points.get(next).unwrap_or(&self.points[0])
    }
}

/// Whether every strict read intersects every completed write, for any key and any coordinators.
pub fn quorums_overlap(ring: &Ring, w: Consistency, r: Consistency) -> bool {
    ring.replica_sets().iter().all(|set| {
        let quorums = |level| -> BTreeSet<Quorum> {
            set.replicas.iter().map(|m| set.quorum(level, m.region)).collect()
        };
        // Two quorums can be disjoint unless together they overfill the whole set, or one region.
        let intersect = |a: &Quorum, b: &Quorum| {
            a.size() + b.size() > set.replicas.len()
                || a.thresholds().any(|(needed, nodes)| {
                    b.thresholds().any(|other| other.1 == nodes && needed + other.0 > nodes.len())
                })
        };
        let reads = quorums(r);
        quorums(w).iter().all(|write| reads.iter().all(|read| intersect(write, read)))
    })
}

/// Reorders so that every group's first comes before any group's second, and so on.
fn interleave<G: PartialEq>(members: Vec<Member>, group: impl Fn(&Member) -> G) -> Vec<Member> {
    let turn =
        |at: usize| members[..at].iter().filter(|&s| group(s) == group(&members[at])).count();
    let mut order: Vec<usize> = (0..members.len()).collect();
    order.sort_by_cached_key(|&at| turn(at));
    order.into_iter().map(|at| members[at]).collect()
}
