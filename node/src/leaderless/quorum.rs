//! Which sets of replicas satisfy a consistency level.

use std::collections::BTreeSet;

use super::{ReplicaSet, Ring};
use crate::Consistency;

/// Whether those that answered are enough, given each replica's region and whether it answered.
/// `local` is the coordinator's region.
pub fn is_quorum(
    level: Consistency,
    local: u16,
    replicas: impl Iterator<Item = (u16, bool)> + Clone,
) -> bool {
    let count = |region: Option<u16>| {
        let within = replicas.clone().filter(|&(other, _)| region.is_none_or(|r| r == other));
        within.fold((0, 0), |(answered, all), (_, did)| (answered + usize::from(did), all + 1))
    };
    let enough = |region| {
        let (answered, all) = count(region);
        answered >= needed(level, all)
    };
    match level {
        Consistency::LocalQuorum => enough(Some(local)),
        Consistency::EachQuorum => replicas.clone().all(|(region, _)| enough(Some(region))),
        Consistency::Count(_) | Consistency::Quorum | Consistency::All => enough(None),
    }
}

/// Whether every strict read meets every completed write, for any key and any coordinators.
pub fn quorums_overlap(ring: &Ring, w: Consistency, r: Consistency) -> bool {
    ring.replica_sets().iter().all(|set| {
        let regions: BTreeSet<u16> = set.replicas.iter().map(|site| site.region).collect();
        let pairs = regions.iter().flat_map(|&a| regions.iter().map(move |&b| (a, b)));
        pairs.into_iter().all(|(writer, reader)| overlap(set, &regions, [(w, writer), (r, reader)]))
    })
}

/// Two quorums can avoid each other unless together they overfill one region, or the whole set.
fn overlap(set: &ReplicaSet, regions: &BTreeSet<u16>, quorums: [(Consistency, u16); 2]) -> bool {
    let size = |region| set.replicas.iter().filter(|site| site.region == region).count();
    let within = |(level, local), region| match level {
        Consistency::EachQuorum => needed(level, size(region)),
        Consistency::LocalQuorum if region == local => needed(level, size(region)),
        _ => 0,
    };
    let total = |quorum: (Consistency, u16)| match quorum.0 {
        Consistency::EachQuorum | Consistency::LocalQuorum => {
            regions.iter().map(|&region| within(quorum, region)).sum()
        }
        level => needed(level, set.replicas.len()),
    };
    let [a, b] = quorums;
    total(a) + total(b) > set.replicas.len()
        || regions.iter().any(|&region| within(a, region) + within(b, region) > size(region))
}

/// How many must answer, out of the replicas that the level counts.
fn needed(level: Consistency, replicas: usize) -> usize {
    match level {
        Consistency::Count(count) => usize::from(count).max(1),
        Consistency::All => replicas,
        Consistency::Quorum | Consistency::LocalQuorum | Consistency::EachQuorum => {
            replicas / 2 + 1
        }
    }
}
