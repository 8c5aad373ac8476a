//! Unmodified Apache ZooKeeper, driven through the `zookeeper-client` crate.

mod client;
mod driver;
mod ensemble;
mod program;
mod session;
mod srvr;
mod znodes;

use std::path::{Path, PathBuf};
use std::time::Duration;

use quorumbox_engine::experiment::Script;
use quorumbox_engine::live::{Backend, BackendFactory, Environment, Footprint};
use quorumbox_model::cell::Cell;
use quorumbox_model::exit::Error;
use quorumbox_model::settings::{Checked, Span, bounded, ensure};
use quorumbox_model::system::{About, Feature, Guarantee, Settings, System, Timeouts};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::ensemble::Ensemble;
use self::program::Installation;
use crate::definition::{Context, Definition};
use crate::server::{self, ServerArgs};

/// The leader sleeps for half a tick, in whole milliseconds.
const SHORTEST_TICK: Duration = Duration::from_millis(2);
/// With `MAX_LIMIT`, this keeps timeouts within the 32 bits of milliseconds that ZooKeeper has.
const LONGEST_TICK: Duration = Duration::from_mins(1);
const MAX_LIMIT: usize = 1000;
/// A node that finds no quorum sends its vote again at intervals that double up to this.
const LONGEST_VOTE_INTERVAL: Duration = Duration::from_mins(1);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Zookeeper")]
pub(crate) struct Section {
    /// `tickTime`, the unit of ZooKeeper's timeouts.
    tick_time: Option<Span>,
    /// `initLimit`: how many ticks a follower has to connect to a leader and catch up.
    init_limit: Option<u64>,
    /// `syncLimit`: after how many ticks of silence a leader and a follower give each other up.
    sync_limit: Option<u64>,
    reads: Option<Reads>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "ZookeeperReads")]
enum Reads {
    /// The node answers from its own state.
    Local,
    /// The node first catches up with the leader.
    Sync,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Zookeeper {
    tick_time: Duration,
    init_limit: u32,
    sync_limit: u32,
    reads: Reads,
}

impl Definition for Zookeeper {
    const ABOUT: &About = &About {
        title: "ZooKeeper",
        ..About::new(
            "zookeeper",
            &[Feature::Leader, Feature::Forwarding, Feature::Learners, Feature::Digests],
        )
    };
    /// Its threads wait about 2 ms for each operation.
    const SERVER_RATE: f64 = 60.0;
    const TRIAL_BUDGET: Option<Duration> = Some(Duration::from_mins(3));

    type Section = Section;

    /// The defaults are those of the `zoo_sample.cfg` that ZooKeeper ships.
    fn resolve(section: &Section, _: &Context<'_>) -> Checked<Self> {
        let tick_time = section.tick_time.map_or(Duration::from_secs(2), |span| span.0);
        ensure!(
            (SHORTEST_TICK..=LONGEST_TICK).contains(&tick_time)
                && tick_time.subsec_nanos().is_multiple_of(1_000_000),
            at "tick_time",
            "write whole milliseconds, from {} to {}", Span(SHORTEST_TICK), Span(LONGEST_TICK)
        );
        Ok(Self {
            tick_time,
            init_limit: bounded("init_limit", section.init_limit, 1..=MAX_LIMIT)?.unwrap_or(10)
                as u32,
            sync_limit: bounded("sync_limit", section.sync_limit, 1..=MAX_LIMIT)?.unwrap_or(5)
                as u32,
            reads: section.reads.unwrap_or(Reads::Local),
        })
    }
}

impl System for Zookeeper {
    fn about(&self) -> &'static About {
        Self::ABOUT
    }

    /// The timeout is not drawn at random, and a closed connection starts an election without it.
    fn timeouts(&self) -> Timeouts {
        let silence = self.tick_time * self.sync_limit;
        Timeouts {
            // A leader counts its followers once a tick.
            detection: silence + self.tick_time,
            recovery: silence + LONGEST_VOTE_INTERVAL + self.tick_time * self.init_limit,
            ..Timeouts::with_elections(silence..silence, self.tick_time / 2)
        }
    }

    /// `sync` does not ask a quorum, so a deposed leader can answer it. See "Consistency
    /// Guarantees" in ZooKeeper Internals.
    fn guarantees(&self, what: Guarantee, _: &Cell) -> bool {
        matches!(what, Guarantee::LinearizableWrites | Guarantee::DurableWrites)
    }

    fn check(&self, cell: &Cell) -> Checked<()> {
        ensure!(
            cell.workload.value_size <= znodes::MAX_VALUE_BYTES,
            at "workload.value_size",
            "ZooKeeper takes no request of 1 MiB; write at most {}", znodes::MAX_VALUE_BYTES
        );
        Ok(())
    }

    fn settings(&self) -> Settings {
        let others = vec![
            ("zookeeper.tick_time", Span(self.tick_time).into()),
            ("zookeeper.init_limit", json!(self.init_limit)),
            ("zookeeper.sync_limit", json!(self.sync_limit)),
            ("zookeeper.reads", json!(self.reads)),
        ];
        Settings { others, ..Settings::default() }
    }
}

#[derive(clap::Args)]
pub(crate) struct ZookeeperArgs {
    /// The folder of a ZooKeeper release, or Debian's jar [default: /usr/share/java/zookeeper.jar]
    #[arg(long, value_name = "PATH")]
    zookeeper: Option<PathBuf>,
}

impl ServerArgs for ZookeeperArgs {
    fn find(&self, _: Script) -> Result<Box<dyn BackendFactory>, Error> {
        Ok(Box::new(Installation::find(self.zookeeper.as_deref())?))
    }

    fn unused(&self) -> Option<&'static str> {
        self.zookeeper.as_ref().map(|_| "--zookeeper would do nothing here; add --system zookeeper")
    }
}

impl BackendFactory for Installation {
    fn backend<'a>(
        &'a self,
        env: Environment<'a>,
        folder: &Path,
    ) -> anyhow::Result<Box<dyn Backend + 'a>> {
        server::driver_backend(Ensemble::new(self, &env, folder)?, &env, folder)
    }

    /// Each start of a JVM takes about half a second of a core.
    fn footprint(&self) -> Footprint {
        Footprint { weight: 6.0, trial_weight: 12.0, ..server::FOOTPRINT }
    }

    fn programs(&self) -> Vec<(&Path, &str)> {
        vec![(&self.path, &self.version)]
    }

    fn relay_refusal(&self) -> Option<String> {
        Some("a node tells its peers to dial the election address that it binds".to_owned())
    }
}
