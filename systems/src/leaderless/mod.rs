//! The built-in Dynamo-style store.

mod draw;
mod ideal;
mod routes;
mod settings;
mod tails;

use std::sync::Arc;
use std::time::Duration;

use quorumbox_engine::builtin::BuiltIn;
use quorumbox_model::cell::{Action, Cell};
use quorumbox_model::ideal::{Demands, Ideal, Medians, Pace, suggested_timeouts};
use quorumbox_model::results::Availabilities;
use quorumbox_model::settings::{Checked, Problem, Under, ensure, limits};
use quorumbox_model::system::{About, Feature, Guarantee, Repair, Settings, System, Timeouts};
use quorumbox_node::NodeId;
use quorumbox_node::leaderless::{self, ClientConfig, Config, Ring, Versions, quorums_overlap};
use serde::{Deserialize, Serialize};

use crate::definition::{Context, Definition, Draw, Drawn};
use crate::raft;

#[derive(Debug, Serialize, Deserialize)]
pub struct Leaderless {
    #[serde(flatten)]
    pub config: Config,
    #[serde(skip)]
    pace: Pace,
}

impl From<Config> for Leaderless {
    fn from(config: Config) -> Self {
        Self { config, pace: Pace::default() }
    }
}

impl Definition for Leaderless {
    const ABOUT: &About = {
        use Feature::*;
        let features =
            &[Forwarding, Digests, ServiceTimes, Wipe, ClockAndMessageFaults, SlowRealDisk];
        &About { title: "the leaderless store", ..About::new("leaderless", features) }
    };
    /// A seed gives this store the timeout and the clock drift that it would give Raft.
    const DRAW: Option<Draw> = Some(|dice, topology, voters, exchange| {
        let raft = raft::draw::config(dice, voters, exchange);
        let timeout = raft.election_timeout.start;
        let system = Arc::new(Self::from(draw::config(dice, topology, timeout)));
        Drawn { system, timeout, max_clock_drift: raft.max_clock_drift }
    });

    type Section = settings::Section;

    fn resolve(section: &Self::Section, context: &Context<'_>) -> Checked<Self> {
        Ok(Self { config: settings::resolve(section, context)?, pace: context.pace })
    }
}

impl System for Leaderless {
    fn about(&self) -> &'static About {
        Self::ABOUT
    }

    fn timeouts(&self) -> Timeouts {
        let (timeout, pace) = (self.config.replica_timeout, self.pace);
        Timeouts {
            elections: None,
            detection: timeout,
            stall: (timeout * 2 + pace.rtt).min(limits::WAIT),
            request: timeout,
            // As long as Raft gets on the same links and disks.
            recovery: suggested_timeouts(pace.node_rtt, pace.sync).0 * 20,
            max_clock_drift: Timeouts::USUAL_CLOCK_DRIFT,
        }
    }

    fn guarantees(&self, what: Guarantee, cell: &Cell) -> bool {
        const LONGER_THAN_ANY_RUN: Duration = Duration::from_secs(3600);
        let (config, workload) = (&self.config, &cell.workload);
        let vectors = config.versions == Versions::Vectors;
        // Under last-write-wins, a write may lose to an earlier one from a clock that was ahead.
        let ordered =
            vectors || !cell.faults.iter().any(|it| matches!(it.action, Action::Clock { .. }));
        // What only stand-ins took is lost when their hints expire.
        let expires =
            config.sloppy && config.hints.is_some_and(|limit| limit < LONGER_THAN_ANY_RUN);
        // A delete that is forgotten within the run may be undone, even under ABD.
        let run = workload.warmup + workload.duration;
        let keeps_deletes = workload.deletes == 0.0 || config.tombstone_grace > run * 2;
        match what {
            Guarantee::Linearizable | Guarantee::LinearizableWrites => config.abd && keeps_deletes,
            Guarantee::FreshReads => {
                ordered && !config.sloppy && quorums_overlap(&Ring::new(config), config.w, config.r)
            }
            Guarantee::DurableWrites => ordered && !expires && keeps_deletes,
            Guarantee::KeepsSiblings => vectors && !expires,
        }
    }

    fn check(&self, cell: &Cell) -> Checked<()> {
        let nodes = self.config.nodes.iter().map(|site| site.id);
        ensure!(nodes.eq(cell.voters.iter().copied()), "its nodes are not the cell's voters");
        settings::validate(&self.config).under("leaderless")?;
        ideal::region_without_replicas(cell, &self.config).map_or(Ok(()), |region| {
            let fix = "raise `replicas`, put a node there, or use QUORUM";
            let why =
                format!("some keys have no replica in {region}, and so no local quorum; {fix}");
            Err(Problem::at("leaderless", why))
        })
    }

    fn settings(&self) -> Settings {
        settings::written(&self.config)
    }

    fn ideal(&self, medians: &Medians<'_>, _: Option<NodeId>, up: Availabilities) -> Ideal {
        ideal::ideal(medians, &self.config, up)
    }

    fn demands<'a>(&self, medians: &'a Medians<'a>, _: Option<NodeId>) -> Vec<Demands<'a>> {
        vec![ideal::demands(medians, &self.config)]
    }

    fn floor(&self, cell: &Cell, site: usize, _: Option<NodeId>) -> Result<Duration, &'static str> {
        Ok(ideal::floor(cell, site, &self.config))
    }

    fn repair(&self) -> Option<Repair> {
        Some(match (self.config.hints, self.config.anti_entropy) {
            (None, None) => Repair::OnCommand,
            (_, interval) => Repair::Automatic(interval.unwrap_or_default() * 3),
        })
    }
}

impl BuiltIn for Leaderless {
    type Protocol = leaderless::Leaderless;

    fn node_config(&self, _: &Cell) -> Config {
        self.config.clone()
    }

    fn client_config(&self, Cell { topology, .. }: &Cell, site: usize) -> ClientConfig {
        let (nodes, region) = (&self.config.nodes, &topology.clients[site].place.region);
        let local = nodes.iter().find(|node| topology.node(node.id).place.region == *region);
        // In a region with no nodes, a client counts the nearest node's region as its own.
        let home = local.unwrap_or_else(|| &nodes[topology.nodes_by_nearness(site)[0].position()]);
        ClientConfig { region: home.region, store: self.config.clone() }
    }
}
