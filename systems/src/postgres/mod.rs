//! Unmodified PostgreSQL under Patroni, with a member of Patroni's etcd beside each node.

mod client;
mod cluster;
mod config;
mod connection;
mod driver;
mod ideal;
mod patroni;
mod pool;
mod ports;
mod programs;
mod settings;

use std::time::Duration;

use quorumbox_model::cell::{Action, Cell, FailoverFault, NodeRole};
use quorumbox_model::ideal::{Ideal, Medians};
use quorumbox_model::results::Availabilities;
use quorumbox_model::settings::{Checked, ensure};
use quorumbox_model::system::{About, Feature, Guarantee, Settings, System, Timeouts};
use quorumbox_node::{NodeId, Quorum};

pub(crate) use self::programs::PostgresArgs;
pub(crate) use self::settings::Postgres;
use self::settings::{Section, SynchronousCommit};
use crate::definition::{Context, Definition};

impl Definition for Postgres {
    const ABOUT: &About = &About {
        title: "PostgreSQL",
        ..About::new(
            "postgres",
            &[
                Feature::Leader,
                Feature::LeaderTransfer,
                Feature::Witnesses,
                Feature::Learners,
                Feature::Cas,
                Feature::Digests,
            ],
        )
    };
    const TRIAL_BUDGET: Option<Duration> = Some(Duration::from_mins(4));

    type Section = Section;

    fn resolve(section: &Section, _: &Context<'_>) -> Checked<Self> {
        section.resolve()
    }
}

impl System for Postgres {
    fn about(&self) -> &'static About {
        Self::ABOUT
    }

    /// The primary renews its leader key once in each `loop_wait`.
    fn timeouts(&self) -> Timeouts {
        Timeouts::with_elections(self.ttl - self.loop_wait..self.ttl, self.loop_wait)
    }

    /// In synchronous mode, strict or not, Patroni promotes only a standby that has every
    /// acknowledged commit. But it relies on a watchdog to end a paused primary, and there is none.
    fn guarantees(&self, what: Guarantee, cell: &Cell) -> bool {
        let pauses = cell.faults.iter().any(|fault| matches!(fault.action, Action::Pause(_)))
            || cell.failover.as_ref().is_some_and(|trials| trials.fault == FailoverFault::Pause);
        let durable_from = match cell.members(&[NodeRole::Full]).len() {
            1 => SynchronousCommit::Local,
            _ if self.synchronous_standbys > 0 && !pauses => SynchronousCommit::On,
            _ => return false,
        };
        what == Guarantee::DurableWrites && self.synchronous_commit >= durable_from
    }

    fn check(&self, cell: &Cell) -> Checked<()> {
        ensure!(
            !self.strict || self.standby_count(cell) > 0,
            at "postgres.strict",
            "strict mode needs a standby to commit anything; add a full node, or remove this"
        );
        pool::check(self, cell)
    }

    fn settings(&self) -> Settings {
        self.written()
    }

    fn quorum(&self, cell: &Cell) -> Quorum {
        let awaited = self.awaited(cell, ideal::first_primary(cell));
        Quorum::at_least(awaited.len(), awaited)
    }

    fn ideal(&self, medians: &Medians<'_>, leader: Option<NodeId>, up: Availabilities) -> Ideal {
        ideal::ideal(self, medians, leader.unwrap_or(ideal::first_primary(medians.cell)), up)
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
