//! Writes placements as a profile that `run` can measure.

use std::collections::BTreeSet;

use indexmap::IndexSet;
use quorumbox_model::settings::{Share, Span, limits};
use serde_json::{Map, Value, json};

use super::advice::layout;
use super::{Advice, Criteria, Placement, ReadMode};
use crate::profile::{Cloud, SAME_REGION_RTT};

/// Enough for a median outage, in a few seconds.
const TRIALS: usize = 30;

impl Advice<'_> {
    /// Up to `count` placements that are real alternatives, each with its rank, best first: the
    /// best in each set of regions and then, if those are too few, the best under other leaders.
    pub(super) fn shortlist(&self, count: usize) -> Vec<(usize, &Placement)> {
        let mut chosen: Vec<(usize, &Placement)> = Vec::new();
        for by_leader in [false, true] {
            for (it, rank) in self.placements.iter().zip(1..) {
                let is_duplicate = |(_, other): &(usize, &Placement)| {
                    let [own, theirs] = [it, *other].map(|p| BTreeSet::from_iter(&p.regions));
                    own == theirs && (!by_leader || it.leader == other.leader)
                };
                if chosen.len() < count && !chosen.iter().any(is_duplicate) {
                    chosen.push((rank, it));
                }
            }
        }
        chosen.sort_by_key(|(rank, _)| *rank);
        chosen
    }

    /// A profile of up to `count` of the best placements, each led by its first node.
    pub fn profile(&self, count: usize) -> String {
        let criteria = self.criteria;
        let placements = self.shortlist(count);
        let clients = criteria.clients.iter().map(|&(region, _)| criteria.name(region));
        let hosting =
            placements.iter().flat_map(|(_, placement)| &placement.regions).map(String::as_str);
        let hosting: IndexSet<_> = hosting.collect();
        let regions =
            Vec::from_iter(hosting.iter().copied().chain(clients).collect::<IndexSet<_>>());
        let named = |&(rank, placement): &(usize, &Placement)| {
            (name(rank, placement), json!(placement.regions))
        };
        let share = |&(region, share): &(usize, f64)| {
            (criteria.name(region).to_owned(), Value::from(Share(share)))
        };
        let up = criteria.availabilities;
        let mut profile = json!({
            "name": "Where to place the replicas",
            "description": self.question(),
            "regions": hosting,
            "cloud": criteria.cloud.filter(|_| regions.len() > 1).map(Cloud::name),
            "network": network(criteria, &regions),
            "placements": placements.iter().map(named).collect::<Map<_, _>>(),
            "leader": "n1",
            "clients": criteria.clients.iter().map(share).collect::<Map<_, _>>(),
            "disk": {"fsync": Span(criteria.fsync).to_string()},
            (quorumbox_systems::default().about.section): {"reads": if criteria.read_mode == ReadMode::Lease { "lease" } else { "read-index" }},
            "workload": {"rate": 500, "duration": "4s", "reads": Share(criteria.reads).to_string()},
            "failover": {"trials": TRIALS, "fault": "kill"},
            "availability": {"node": Share(up.node).to_string(), "zone": Share(up.zone).to_string(), "region": Share(up.region).to_string()},
        });
        profile
            .as_object_mut()
            .expect("a profile is a mapping")
            .retain(|_, value| !value.is_null());
        let yaml = serde_yaml::to_string(&profile).expect("plain values have a YAML form");
        format!("# From `quorumbox plan`. Measure it with `quorumbox run` on this file.\n{yaml}")
    }
}

/// `us-east-1 (leader) + us-east-2×2 + ca-central-1×2`, or the rank and as much of that as fits.
fn name(rank: usize, placement: &Placement) -> String {
    let nodes = layout(placement);
    let name = match nodes.split_once(", ") {
        Some((first, rest)) => format!("{first} (leader) + {}", rest.replace(", ", " + ")),
        None => nodes,
    };
    if name.chars().count() <= limits::NAME_CHARS {
        return name;
    }
    format!("#{rank} {name}").chars().take(limits::NAME_CHARS - 1).chain(['…']).collect()
}

/// The links that the search assumed. It uses one round trip within a region, whatever the zone.
fn network(criteria: &Criteria, regions: &[&str]) -> Value {
    let mut network = json!({"same_zone": {"rtt": Span(SAME_REGION_RTT).to_string()}});
    if criteria.cloud.is_none() && regions.len() > 1 {
        let pairs = regions
            .iter()
            .enumerate()
            .flat_map(|(at, a)| regions[at + 1..].iter().map(move |b| (a, b)));
        let link = |(a, b): (&&str, &&str)| {
            Some(
                json!({"between": [a, b], "rtt": Span(criteria.matrix.rtt_between(a, b)?).to_string()}),
            )
        };
        network["source"] = json!(criteria.matrix.source);
        network["links"] = pairs.filter_map(link).collect();
    }
    network
}
