//! One write and its sync, as a value that a real or emulated disk executes.

use std::sync::Arc;

use rand::{Rng as _, RngExt};

use super::format::{self, Location};
use super::{FileName, MemoryStore, StorageError, Store};
use crate::Rng;

/// Only writes this small gain from padding the file, since padded bytes are written twice.
const SMALL_WRITE_BYTES: usize = 16 << 10;

/// A host has at most one job in flight on each lane, and the lanes may run in parallel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Log,
    Checkpoint,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    Sync,
    /// For an emulated disk, whose writes need only outlive the process.
    NoSync,
}

#[derive(Clone, Debug)]
pub struct Job {
    /// For a draft, this has the file's final name.
    pub(super) at: Location,
    /// Shared so that the host can reuse the space once the job is dropped.
    pub(super) bytes: Arc<Vec<u8>>,
    pub(super) step: Step,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Append,
    /// Writes a part of the draft.
    Draft,
    /// Writes the end of the draft, renames it, and deletes the files that it supersedes.
    Publish,
}

impl Job {
    /// Creates an empty log segment.
    pub(super) fn new_segment(number: u64) -> Self {
        let at = Location::first_batch(FileName::Log(number));
        Self { at, bytes: Arc::default(), step: Step::Publish }
    }

    pub fn lane(&self) -> Lane {
        if self.step == Step::Append { Lane::Log } else { Lane::Checkpoint }
    }

    /// How many bytes it writes.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn apply(
        &self,
        store: &mut impl Store,
        durability: Durability,
    ) -> Result<(), StorageError> {
        let target = self.target();
        let sync = durability == Durability::Sync;
        if target == FileName::Draft && self.at.offset == format::FILE_HEADER_BYTES as u64 {
            store.write(target, 0, &format::file_header(format::VERSION))?;
        }
        store.write(target, self.at.offset, &self.bytes)?;
        if sync {
            if matches!(self.at.file, FileName::Log(_)) && self.size() <= SMALL_WRITE_BYTES {
                store.reserve(target, self.at.offset + self.size() as u64)?;
            }
            store.sync(target)?;
        }
        if self.step == Step::Publish {
            store.rename(target, self.at.file)?;
            if sync {
                store.sync_folder()?;
            }
            if let FileName::Checkpoint(number) = self.at.file {
                remove_superseded(store, number)?;
            }
        }
        Ok(())
    }

    /// Applies to `store` one possible result of a power cut during this job.
    pub fn tear(&self, store: &mut MemoryStore, rng: &mut Rng) {
        match rng.random_range(0..4) {
            0 => {}
            1 => {
                let before = store.clone();
                self.apply(store, Durability::NoSync).expect("memory does not fail");
                // Deletions are not synced, so any of them may be undone.
                for (name, bytes) in before.files {
                    if name != FileName::Draft && rng.random() {
                        store.files.entry(name).or_insert(bytes);
                    }
                }
            }
            _ => {
                let torn = tear_bytes(&self.bytes, rng);
                store.write(self.target(), self.at.offset, &torn).expect("memory does not fail");
            }
        }
    }

    fn target(&self) -> FileName {
        if self.step == Step::Append { self.at.file } else { FileName::Draft }
    }
}

/// Removes the files that checkpoint `number` replaces.
pub(super) fn remove_superseded(store: &mut impl Store, number: u64) -> Result<(), StorageError> {
    let files = store.list()?.into_iter();
    files.filter(|file| file.is_superseded_by(number)).try_for_each(|file| store.remove(file))
}

/// A disk writes sectors in any order, so any stretch may be zeros or garbage.
fn tear_bytes(bytes: &[u8], rng: &mut Rng) -> Vec<u8> {
    let length = if rng.random() { bytes.len() } else { rng.random_range(0..=bytes.len()) };
    let mut torn = bytes[..length].to_vec();
    let stretch = rng.random_range(1..=length.max(1));
    for part in torn.chunks_mut(stretch) {
        match rng.random_range(0..4) {
            0 => part.fill(0),
            1 => rng.fill_bytes(part),
            _ => {}
        }
    }
    torn
}
