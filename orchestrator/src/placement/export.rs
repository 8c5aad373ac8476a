//! Placements as a profile, to measure them or to keep.

use indexmap::IndexSet;
use serde_json::{Map, Value, json};

use super::{Advice, Demand, Placement, Reads};
use crate::profile::{Cloud, SAME_REGION_RTT, Share, Span};

/// Enough for a median outage, in a few seconds.
const TRIALS: usize = 30;

impl Advice<'_> {
    /// A profile of the best `count` placements, each led by its first node.
    pub fn profile(&self, count: usize) -> String {
        let demand = self.demand;
        let placements = &self.placements[..count.min(self.placements.len())];
        let clients = demand.clients.iter().map(|&(region, _)| demand.name(region));
        let hosting =
            placements.iter().flat_map(|placement| &placement.regions).map(String::as_str);
        let regions: Vec<_> = hosting.chain(clients).collect::<IndexSet<_>>().into_iter().collect();
        let named = |(rank, placement): (usize, &Placement)| {
            (format!("rank-{}", rank + 1), json!(placement.regions))
        };
        let share =
            |&(region, share): &(usize, f64)| (demand.name(region).to_owned(), percent(share));
        let up = demand.availabilities;
        let mut profile = json!({
            "name": "plan",
            "description": self.question(),
            "regions": regions,
            "cloud": demand.cloud.map(Cloud::name),
            "network": network(demand, &regions),
            "placements": placements.iter().enumerate().map(named).collect::<Map<_, _>>(),
            "leader": "n1",
            "clients": demand.clients.iter().map(share).collect::<Map<_, _>>(),
            "disk": {"fsync": Span(demand.fsync).to_string()},
            "raft": {"reads": if demand.read_mode == Reads::Lease { "lease" } else { "read-index" }},
            "workload": {"rate": 500, "duration": "4s", "reads": percent(demand.reads)},
            "failover": {"trials": TRIALS, "fault": "kill"},
            "availability": {"node": percent(up.node), "zone": percent(up.zone), "region": percent(up.region)},
        });
        profile
            .as_object_mut()
            .expect("a profile is a mapping")
            .retain(|_, value| !value.is_null());
        let yaml = serde_yaml::to_string(&profile).expect("plain values have a YAML form");
        format!("# From `quorumbox plan`. Measure it with `quorumbox run` on this file.\n{yaml}")
    }
}

fn percent(share: f64) -> Value {
    Share(share).to_string().into()
}

/// The links that the search took, which knows one round trip within a region, whatever the zone.
fn network(demand: &Demand, regions: &[&str]) -> Value {
    let mut network = json!({"same_zone": {"rtt": Span(SAME_REGION_RTT).to_string()}});
    if demand.cloud.is_none() {
        let pairs = regions
            .iter()
            .enumerate()
            .flat_map(|(at, a)| regions[at + 1..].iter().map(move |b| (a, b)));
        let link = |(a, b): (&&str, &&str)| {
            Some(
                json!({"between": [a, b], "rtt": Span(demand.matrix.rtt_between(a, b)?).to_string()}),
            )
        };
        network["source"] = json!(demand.matrix.source);
        network["links"] = pairs.filter_map(link).collect();
    }
    network
}
