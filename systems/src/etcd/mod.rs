//! Unmodified etcd, driven over gRPC. It reads the `raft` section of a profile.

mod api;
mod client;
mod cluster;
mod control;
mod grpc;
mod log;
mod member_ids;
mod program;
mod quota;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use quorumbox_engine::experiment::Script;
use quorumbox_engine::live::{Backend, BackendFactory, Environment, Footprint};
use quorumbox_model::cell::Cell;
use quorumbox_model::exit::Error;
use quorumbox_model::ideal::{Demands, Medians, floor};
use quorumbox_model::settings::{Checked, Span, Under, ensure};
use quorumbox_model::system::{About, Feature, Guarantee, Settings, System, Timeouts};
use quorumbox_node::raft::Config;
use quorumbox_node::{NodeId, Quorum};
use serde::{Deserialize, Serialize};

use self::cluster::EtcdCluster;
use self::program::Program;
use crate::definition::{Context, Definition, ElectionDefaults};
use crate::raft::capacity::{self, Envelopes};
use crate::raft::settings;
use crate::server::{self, Launcher, ServerArgs};

const CLIENT_PORT: usize = 0;
const PEER_PORT: usize = 1;

const DEFAULTS: ElectionDefaults =
    ElectionDefaults { timeout: Duration::from_secs(1), heartbeats: 10, min_heartbeats: 5 };
const LONGEST_ELECTION: Duration = Duration::from_secs(50);
/// gRPC to clients and protocol buffers between members. A busy leader batches its appends.
const ENVELOPES: Envelopes =
    Envelopes { request: 40.0, response: 65.0, append: 10.0, entry: 35.0, acknowledgement: 10.0 };

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Etcd(Config);

impl Definition for Etcd {
    const ABOUT: &About = &About {
        section: "raft",
        ..About::new(
            "etcd",
            &[
                Feature::Leader,
                Feature::LeaderTransfer,
                Feature::Forwarding,
                Feature::Cas,
                Feature::Digests,
            ],
        )
    };
    const ELECTION_DEFAULTS: Option<ElectionDefaults> = Some(DEFAULTS);
    const ENDPOINTS_VARIABLE: Option<&str> = Some("ETCDCTL_ENDPOINTS");

    type Section = settings::Section;

    fn resolve(section: &Self::Section, context: &Context<'_>) -> Checked<Self> {
        settings::resolve(section, context).map(Self)
    }
}

impl System for Etcd {
    fn about(&self) -> &'static About {
        Self::ABOUT
    }

    fn timeouts(&self) -> Timeouts {
        settings::timeouts(&self.0)
    }

    fn guarantees(&self, what: Guarantee, cell: &Cell) -> bool {
        settings::guarantees(&self.0, what, cell)
    }

    fn check(&self, _: &Cell) -> Checked<()> {
        settings::check_server_reads(&self.0, Self::ABOUT.name)?;
        check_config(&self.0).under("raft")
    }

    fn settings(&self) -> Settings {
        settings::written(&self.0)
    }

    fn demands<'a>(&self, medians: &'a Medians<'a>, leader: Option<NodeId>) -> Vec<Demands<'a>> {
        capacity::demands(medians, &self.0, &self.quorum(medians.cell), leader, &ENVELOPES)
    }

    fn floor(
        &self,
        cell: &Cell,
        site: usize,
        leader: Option<NodeId>,
    ) -> Result<Duration, &'static str> {
        // Before 3.4.21 and 3.5.5, a lone member answers while its sync is under way.
        let quorum = if cell.size() == 1 { Quorum::at_least(0, []) } else { self.quorum(cell) };
        floor::under_leader(cell, site, leader, &quorum)
    }
}

fn check_config(config: &Config) -> Checked<()> {
    let Range { start: least, end: most } = config.election_timeout;
    ensure!(most == least * 2, at "election_timeout", "etcd draws from T..2T; write {}", Span(least));
    ensure!(least <= LONGEST_ELECTION, at "election_timeout", "etcd allows at most {}", Span(LONGEST_ELECTION));
    for (key, time) in [("election_timeout", least), ("heartbeat", config.heartbeat)] {
        ensure!(time.subsec_nanos() % 1_000_000 == 0, at key, "etcd takes whole milliseconds");
    }
    let slowest = least / DEFAULTS.min_heartbeats;
    ensure!(
        config.heartbeat <= slowest,
        at "heartbeat",
        "etcd wants five heartbeats to an election timeout; write at most {}", Span(slowest)
    );
    ensure!(
        least.as_millis() % config.heartbeat.as_millis() == 0,
        at "heartbeat",
        "etcd counts its election timeout in heartbeats; write one that divides {}", Span(least)
    );
    let switches = [
        ("check_quorum", config.check_quorum),
        ("batching", config.batching),
        ("pipelining", config.pipelining),
    ];
    for (key, on) in switches {
        ensure!(on, at key, "etcd cannot switch this off; remove it, or run only the built-in raft");
    }
    Ok(())
}

#[derive(clap::Args)]
pub(crate) struct EtcdArgs {
    /// The etcd to run [default: the one on PATH]
    #[arg(long, value_name = "PATH")]
    etcd: Option<PathBuf>,
    /// Pass a flag on to etcd, as in --etcd-flag=--snapshot-count=10000 (repeatable)
    #[arg(long = "etcd-flag", value_name = "FLAG", allow_hyphen_values = true)]
    etcd_flags: Vec<String>,
}

impl ServerArgs for EtcdArgs {
    fn find(&self, script: Script) -> Result<Box<dyn BackendFactory>, Error> {
        let has_load = script != Script::Interactive { load: false };
        Ok(Box::new(Program::find(self.etcd.as_deref(), &self.etcd_flags, has_load)?))
    }

    fn unused(&self) -> Option<&'static str> {
        let given = self.etcd.is_some() || !self.etcd_flags.is_empty();
        given.then_some("--etcd and --etcd-flag would do nothing here; add --system etcd")
    }
}

impl BackendFactory for Program {
    fn backend<'a>(
        &'a self,
        env: Environment<'a>,
        folder: &Path,
    ) -> anyhow::Result<Box<dyn Backend + 'a>> {
        let launcher = Launcher::new(folder)?;
        let cluster = EtcdCluster::new(self, &env.system.downcast::<Etcd>().0, env.clone())?;
        server::backend(cluster, &env, launcher, folder)
    }

    fn footprint(&self) -> Footprint {
        server::FOOTPRINT
    }

    fn programs(&self) -> Vec<(&Path, &str)> {
        vec![(&self.path, &self.version)]
    }
}
