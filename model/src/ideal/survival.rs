//! Which failures a quorum survives, and how often it is up.

use std::collections::{BTreeMap, BTreeSet};

use quorumbox_node::{NodeId, Quorum};

use crate::cell::Place;
use crate::results::{Availabilities, Survives};

/// What the nodes at `places` survive. `outlives` says whether the loss of a place leaves a quorum.
pub fn survives(
    places: &[&Place],
    nodes: usize,
    mut outlives: impl FnMut(&Place) -> bool,
) -> Survives {
    let mut seen = BTreeSet::new();
    let zones = places.iter().map(|&place| place.clone());
    let regions = places.iter().map(|place| Place { region: place.region.clone(), zone: None });
    let fatal: Vec<_> = zones
        .chain(regions)
        .filter(|place| seen.insert(place.clone()) && !outlives(place))
        .collect();
    Survives {
        nodes,
        zone: fatal.iter().all(|place| place.zone.is_none()),
        region: fatal.iter().all(|place| place.zone.is_some()),
        fatal: fatal.iter().map(Place::to_string).collect(),
    }
}

/// What a cluster survives that needs this one quorum.
pub fn quorum_survives<'a>(quorum: &Quorum, place: impl Fn(NodeId) -> &'a Place) -> Survives {
    assert!(quorum.size() > 0, "a write needs some node");
    let places: Vec<_> =
        quorum.thresholds().flat_map(|(_, nodes)| nodes).map(|&id| place(id)).collect();
    survives(&places, quorum.failures_tolerated(), |lost| {
        quorum.is_met(|id| !lost.contains(place(id)))
    })
}

impl Availabilities {
    /// The chance that the nodes which are up meet the quorum. Its thresholds must count nodes of
    /// different regions, so that they are met independently.
    pub fn of_quorum<'a>(self, quorum: &Quorum, place: impl Fn(NodeId) -> &'a Place) -> f64 {
        let met = |(needed, nodes): (_, &[NodeId])| {
            self.at_least(needed, nodes.iter().map(|&id| place(id)))
        };
        quorum.thresholds().map(met).product()
    }

    /// As [`of_quorum`](Self::of_quorum), for thresholds that share nodes or places.
    pub fn of_overlapping<'a>(self, quorum: &Quorum, place: impl Fn(NodeId) -> &'a Place) -> f64 {
        /// The chance of each count of nodes up, by threshold. A count stops at what is needed.
        type Chances = BTreeMap<Vec<usize>, f64>;
        let needed: Vec<_> = quorum.thresholds().map(|(needed, _)| needed).collect();
        let together = |parts: Vec<Chances>, up: f64| {
            let none = vec![0; needed.len()];
            let mut whole = parts.iter().fold(Chances::from([(none.clone(), up)]), |sum, part| {
                let mut next = Chances::new();
                for ((a, p), (b, q)) in sum.iter().flat_map(|a| part.iter().map(move |b| (a, b))) {
                    let counts = (0..needed.len()).map(|i| needed[i].min(a[i] + b[i])).collect();
                    *next.entry(counts).or_default() += p * q;
                }
                next
            });
            *whole.entry(none).or_default() += 1.0 - up;
            whole
        };
        let mut regions = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
        for node in BTreeSet::from_iter(quorum.thresholds().flat_map(|(_, nodes)| nodes)) {
            let counts =
                quorum.thresholds().map(|(_, nodes)| nodes.contains(node).into()).collect();
            let place = place(*node);
            let zone = regions.entry(&place.region).or_default().entry(&place.zone).or_default();
            zone.push(together(vec![Chances::from([(counts, 1.0)])], self.node));
        }
        let regions = regions.into_values().map(|zones| {
            together(
                zones.into_values().map(|nodes| together(nodes, self.zone)).collect(),
                self.region,
            )
        });
        let short = together(regions.collect(), 1.0).into_iter().filter(|(up, _)| *up != needed);
        1.0 - short.map(|(_, chance)| chance).sum::<f64>()
    }

    /// Nodes, zones and regions fail independently, and a zone or a region takes its nodes with it.
    fn at_least<'a>(self, needed: usize, places: impl Iterator<Item = &'a Place>) -> f64 {
        let mut regions = BTreeMap::<_, BTreeMap<_, usize>>::new();
        for place in places {
            *regions.entry(&place.region).or_default().entry(&place.zone).or_default() += 1;
        }
        let zone = |&nodes: &usize| {
            together((0..nodes).map(|_| vec![1.0 - self.node, self.node]), self.zone)
        };
        let regions = regions.values().map(|zones| together(zones.values().map(zone), self.region));
        // The small chance of too few is summed, which keeps its digits.
        1.0 - together(regions, 1.0).iter().take(needed).sum::<f64>()
    }
}

/// The distribution of the number of nodes up, over independent parts in a whole that is up with
/// the chance `up`.
fn together(parts: impl Iterator<Item = Vec<f64>>, up: f64) -> Vec<f64> {
    let mut whole = parts.fold(vec![up], |sum, part| {
        let mut next = vec![0.0; sum.len() + part.len() - 1];
        for (i, a) in sum.iter().enumerate() {
            next[i..].iter_mut().zip(&part).for_each(|(chance, b)| *chance += a * b);
        }
        next
    });
    whole[0] += 1.0 - up;
    whole
}
