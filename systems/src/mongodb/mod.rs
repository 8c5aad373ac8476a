//! An unmodified MongoDB replica set, driven over its wire protocol.

mod client;
mod commands;
mod control;
mod driver;
mod formation;
mod ideal;
mod member;
mod pool;
mod program;
mod replica_set;
mod settings;
mod wire;

use std::time::Duration;

use quorumbox_model::cell::{Cell, NodeRole};
use quorumbox_model::ideal::{Ideal, Medians};
use quorumbox_model::results::Availabilities;
use quorumbox_model::settings::{Checked, ensure};
use quorumbox_model::system::{About, Feature, Guarantee, Settings, System, Timeouts};
use quorumbox_node::{NodeId, Quorum};

pub(crate) use self::program::MongodbArgs;
pub(crate) use self::settings::Mongodb;
use self::settings::{ReadConcern, WriteConcern};
use crate::definition::{Context, Definition};

const MAX_VOTERS: usize = 7;
/// A member adds up to this share to the timeout (`replElectionTimeoutOffsetLimitFraction`).
const ELECTION_OFFSET: f64 = 0.15;
/// Heartbeats and fetches of the oplog time out after tens of seconds, whatever the settings.
const LEAST_RECOVERY: Duration = Duration::from_secs(60);

impl Definition for Mongodb {
    const ABOUT: &About = &About {
        title: "MongoDB",
        ..About::new(
            "mongodb",
            &[
                Feature::Leader,
                Feature::LeaderTransfer,
                Feature::Witnesses,
                Feature::Cas,
                Feature::Digests,
            ],
        )
    };
    /// Its threads wait 3 to 4 ms for each operation.
    const SERVER_RATE: f64 = 40.0;
    const TRIAL_BUDGET: Option<Duration> = Some(Duration::from_mins(3));

    type Section = settings::Section;

    fn resolve(section: &Self::Section, _: &Context<'_>) -> Checked<Self> {
        section.resolve()
    }
}

impl System for Mongodb {
    fn about(&self) -> &'static About {
        Self::ABOUT
    }

    fn timeouts(&self) -> Timeouts {
        let timeout = self.election_timeout..self.election_timeout.mul_f64(1.0 + ELECTION_OFFSET);
        let usual = Timeouts::with_elections(timeout, self.heartbeat);
        Timeouts { recovery: usual.recovery.max(LEAST_RECOVERY), ..usual }
    }

    /// MongoDB promises nothing for a numeric `w`, even one that amounts to a majority.
    fn guarantees(&self, what: Guarantee, _: &Cell) -> bool {
        let durable = self.write_concern == WriteConcern::Majority && self.journal;
        match what {
            Guarantee::LinearizableWrites | Guarantee::DurableWrites => durable,
            Guarantee::Linearizable | Guarantee::FreshReads => {
                durable && self.read_concern == ReadConcern::Linearizable
            }
            Guarantee::KeepsSiblings => false,
        }
    }

    fn check(&self, cell: &Cell) -> Checked<()> {
        ensure!(
            cell.size() <= MAX_VOTERS,
            at "sizes",
            "a MongoDB replica set has at most {MAX_VOTERS} voting members; write a smaller size"
        );
        let data_nodes = cell.members(&[NodeRole::Full]).len();
        ensure!(
            cell.size() - data_nodes <= 1,
            at "nodes",
            "MongoDB allows one arbiter in a replica set; give only one node `role: witness`"
        );
        ensure!(
            self.quorum(cell).size() <= data_nodes,
            at "mongodb.write_concern",
            "more than the number of nodes that hold data; write at most {data_nodes}, or `majority`"
        );
        ensure!(
            pool::in_flight(cell) <= pool::MAX_CONNECTIONS,
            at "workload",
            "MongoDB needs a connection for each operation in flight, and this load would pass the \
             limit of {}; write a lighter one", pool::MAX_CONNECTIONS
        );
        Ok(())
    }

    fn settings(&self) -> Settings {
        self.written()
    }

    fn quorum(&self, cell: &Cell) -> Quorum {
        ideal::write_quorum(self.write_concern, cell)
    }

    fn ideal(&self, medians: &Medians<'_>, leader: Option<NodeId>, up: Availabilities) -> Ideal {
        ideal::ideal(self, medians, leader, up)
    }

    fn floor(
        &self,
        cell: &Cell,
        site: usize,
        leader: Option<NodeId>,
    ) -> Result<Duration, &'static str> {
        ideal::floor(self, cell, site, leader)
    }
}
