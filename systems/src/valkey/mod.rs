//! Unmodified Valkey or Redis, with a Sentinel beside each node.

mod client;
mod cluster;
mod connection;
mod control;
mod ideal;
mod program;
mod sentinel;
mod settings;
mod transfer;
mod wait;

use std::path::{Path, PathBuf};
use std::time::Duration;

use quorumbox_engine::experiment::Script;
use quorumbox_engine::live::{Backend, BackendFactory, Environment, Footprint};
use quorumbox_model::cell::{Cell, NodeRole};
use quorumbox_model::exit::Error;
use quorumbox_model::ideal::{Ideal, Medians};
use quorumbox_model::results::Availabilities;
use quorumbox_model::settings::{Checked, Under};
use quorumbox_model::system::{About, Feature, Guarantee, Settings, System, Timeouts};
use quorumbox_node::{NodeId, Quorum};

use self::cluster::ValkeyDriver;
use self::program::Program;
use self::settings::AppendFsync;
pub(crate) use self::settings::Valkey;
use crate::definition::{Context, Definition};
use crate::server::{self, ServerArgs};

/// Sentinel pings this often, or once in each `down_after` if that is shorter.
const PING_PERIOD: Duration = Duration::from_secs(1);
/// Enough for a paused Sentinel to leave TILT mode (30 s), for an old master to be demoted (up to
/// 20 s), and for its full resynchronisation to start (5 s).
const REJOIN: Duration = Duration::from_secs(60);

/// The nodes that run a server as well as a Sentinel.
fn data_nodes(cell: &Cell) -> Vec<NodeId> {
    cell.members(&[NodeRole::Full])
}

/// The Sentinels that must agree before a failover.
fn sentinel_quorum(cell: &Cell) -> usize {
    Quorum::majority_size(cell.voters.len())
}

impl Definition for Valkey {
    const ABOUT: &About = &About {
        title: "Valkey",
        ..About::new(
            "valkey",
            &[
                Feature::Leader,
                Feature::LeaderTransfer,
                Feature::Witnesses,
                Feature::Cas,
                Feature::Digests,
            ],
        )
    };
    const TRIAL_BUDGET: Option<Duration> = Some(Duration::from_mins(5));

    type Section = settings::Section;

    fn resolve(section: &Self::Section, context: &Context<'_>) -> Checked<Self> {
        settings::resolve(section, context)
    }
}

impl System for Valkey {
    fn about(&self) -> &'static About {
        Self::ABOUT
    }

    fn timeouts(&self) -> Timeouts {
        let ping = PING_PERIOD.min(self.down_after);
        Timeouts {
            // After a split vote, Sentinels wait for two failover timeouts before they try again.
            recovery: self.down_after + self.failover_timeout * 2 + REJOIN,
            ..Timeouts::with_elections(self.down_after..self.down_after + ping, ping)
        }
    }

    /// Sentinel may promote a replica that lacks a write, even one that `WAIT` confirmed.
    fn guarantees(&self, what: Guarantee, cell: &Cell) -> bool {
        what == Guarantee::DurableWrites
            && self.appendfsync == AppendFsync::Always
            && data_nodes(cell).len() == 1
    }

    fn check(&self, cell: &Cell) -> Checked<()> {
        self.check_replicas(data_nodes(cell).len().saturating_sub(1)).under("valkey")
    }

    fn settings(&self) -> Settings {
        self.written()
    }

    fn quorum(&self, cell: &Cell) -> Quorum {
        Quorum::at_least(1 + self.wait, data_nodes(cell))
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
        Ok(ideal::floor(self, cell, site, leader.ok_or("no node led when recording began")?))
    }
}

#[derive(clap::Args)]
pub(crate) struct ValkeyArgs {
    /// The valkey-server or redis-server to run [default: the one on PATH]
    #[arg(long, value_name = "PATH")]
    valkey: Option<PathBuf>,
}

impl ServerArgs for ValkeyArgs {
    fn find(&self, _: Script) -> Result<Box<dyn BackendFactory>, Error> {
        Ok(Box::new(Program::find(self.valkey.as_deref())?))
    }

    fn unused(&self) -> Option<&'static str> {
        self.valkey.is_some().then_some("--valkey would do nothing here; add --system valkey")
    }
}

impl BackendFactory for Program {
    fn backend<'a>(
        &'a self,
        env: Environment<'a>,
        folder: &Path,
    ) -> anyhow::Result<Box<dyn Backend + 'a>> {
        server::driver_backend(ValkeyDriver::new(self, &env)?, &env, folder)
    }

    fn programs(&self) -> Vec<(&Path, &str)> {
        vec![(&self.path, &self.version)]
    }

    fn footprint(&self) -> Footprint {
        Footprint {
            files_per_site: server::FOOTPRINT.files_per_site + wait::MAX_CONNECTIONS as u64,
            weight: 2.0,
            trial_weight: 4.0,
            ..server::FOOTPRINT
        }
    }
}
