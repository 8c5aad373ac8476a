//! A simulated node: a host, its emulated disk, and the storage that survives a crash.

use std::time::Duration;

use quorumbox_netem::Rng;
use quorumbox_node::host::Host;
use quorumbox_node::storage::{Durability, JournalConfig, MemoryStore, StorageError};
use quorumbox_node::{Address, Protocol, Time};

use crate::builtin::{DiskModel, NodeConfig, Shutdown};
use crate::experiment::Conditions;

/// What `fsync: real` takes where there is no real disk.
pub const ASSUMED_SYNC: Duration = Duration::from_millis(1);

pub(super) struct Machine<P: Protocol> {
    pub(super) config: NodeConfig,
    pub(super) store: MemoryStore,
    pub(super) process: Option<RunningNode<P>>,
}

pub(super) struct RunningNode<P: Protocol> {
    pub(super) host: Host<P>,
    pub(super) disk: DiskModel,
    /// While the node is paused, the messages waiting in its sockets.
    pub(super) paused: Option<Vec<(Address, P::Message)>>,
    pub(super) shutdown: Option<Shutdown>,
}

impl<P: Protocol> Machine<P> {
    pub(super) fn new(config: NodeConfig) -> Self {
        Self { config, store: MemoryStore::new(), process: None }
    }

    /// `None` while the node is down.
    pub(super) fn incarnation(&self) -> Option<u32> {
        self.process.as_ref().map(|_| self.config.incarnation)
    }

    pub(super) fn start(
        &mut self,
        now: Time,
        protocol: P::Config,
        journal: JournalConfig,
    ) -> Result<(), StorageError> {
        let host = self.config.boot(protocol, &mut self.store, journal, now)?;
        self.process = Some(RunningNode {
            host,
            disk: self.config.disk(ASSUMED_SYNC),
            paused: None,
            shutdown: None,
        });
        Ok(())
    }

    /// Writes that were under way reach the disk in part, if at all.
    pub(super) fn crash(&mut self, rng: &mut Rng) {
        let process = self.process.take().expect("only a running node is killed");
        process.disk.in_flight().for_each(|job| job.tear(&mut self.store, rng));
        self.config.incarnation += 1;
    }

    pub(super) fn set_conditions(&mut self, now: Time, conditions: &Conditions) {
        let process = self.process.as_mut().expect("only a running node has conditions");
        self.config.set_conditions(conditions, &mut process.host, now);
        process.disk.set(now, &conditions.sync);
    }

    #[inline]
    pub(super) fn receive(&mut self, now: Time, from: Address, message: P::Message) {
        match &mut self.process {
            Some(RunningNode { paused: Some(backlog), .. }) => backlog.push((from, message)),
            Some(process) => process.host.receive(now, from, message),
            None => {}
        }
    }

    /// Completes the syncs that are due and ends the host's turn, unless it is down or paused.
    #[inline]
    pub(super) fn advance(&mut self, now: Time) -> Option<&mut RunningNode<P>> {
        let process = self.process.as_mut().filter(|process| process.paused.is_none())?;
        while let Some((_, job)) = process.disk.pop_due(now) {
            job.apply(&mut self.store, Durability::Sync).expect("writing to memory cannot fail");
            let lane = job.lane();
            drop(job);
            process.host.disk_done(now, lane);
        }
        process.host.advance(now);
        Some(process)
    }
}
