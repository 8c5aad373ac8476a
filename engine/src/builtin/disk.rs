//! An emulated disk: holds each job, unwritten, until its sync would have ended. A kill in the
//! meantime loses what a power cut would.

use quorumbox_netem::{Delay, Rng};
use quorumbox_node::Time;
use quorumbox_node::storage::Job;

use crate::experiment::SyncTime;

pub struct DiskModel {
    own_sync: Delay,
    sync: SyncTime,
    rng: Rng,
    /// At most one for each lane, with the time at which it ends.
    in_flight: Vec<(Time, Job)>,
}

impl DiskModel {
    pub(super) fn new(own_sync: Delay, rng: Rng) -> Self {
        Self { own_sync, sync: SyncTime::Normal, rng, in_flight: Vec::new() }
    }

    pub fn submit(&mut self, now: Time, job: Job) {
        let due = self.end_of_sync(now);
        self.in_flight.push((due, job));
    }

    /// A change to a faster sync time also shortens the syncs in flight.
    pub fn set(&mut self, now: Time, sync: &SyncTime) {
        if self.sync != *sync {
            self.sync = sync.clone();
            let due = self.end_of_sync(now);
            self.in_flight.iter_mut().for_each(|(end, _)| *end = due.min(*end));
        }
    }

    fn end_of_sync(&mut self, now: Time) -> Time {
        match &self.sync {
            SyncTime::Normal => now + self.own_sync.sample(&mut self.rng),
            SyncTime::Changed(sync) => now + sync.sample(&mut self.rng),
            SyncTime::Stalled => Time::NEVER,
        }
    }

    pub fn deadline(&self) -> Time {
        self.in_flight.iter().map(|(due, _)| *due).min().unwrap_or(Time::NEVER)
    }

    /// A job whose sync has ended, and when it did.
    pub fn pop_due(&mut self, now: Time) -> Option<(Time, Job)> {
        let position = self.in_flight.iter().position(|(due, _)| *due <= now)?;
        Some(self.in_flight.remove(position))
    }

    pub fn in_flight(&self) -> impl Iterator<Item = &Job> {
        self.in_flight.iter().map(|(_, job)| job)
    }
}
