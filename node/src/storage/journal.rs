//! Decides what to write next: batches of the log and, in parallel, an occasional checkpoint.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::format::{Batch, FILE_HEADER_BYTES, Location};
use super::job::Step;
use super::{FileName, Job, Lane};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JournalConfig {
    /// A checkpoint begins when the log since the last one outgrows this...
    pub checkpoint_bytes: u64,
    /// ...and this many times the size of the last one, which bounds the share of such writes.
    pub checkpoint_multiple: u64,
    /// How much of a checkpoint one turn encodes and one job writes.
    pub piece_bytes: usize,
}

impl Default for JournalConfig {
    fn default() -> Self {
        Self { checkpoint_bytes: 16 << 20, checkpoint_multiple: 2, piece_bytes: 256 << 10 }
    }
}

/// The writer of a store. It does no I/O itself, but returns [`Job`]s.
pub(crate) struct Journal<R> {
    config: JournalConfig,
    extent: Extent,
    batch: Batch,
    /// The buffer of the latest log job, which the batch after next reuses.
    written: Arc<Vec<u8>>,
    log_busy: bool,
    checkpoint_busy: bool,
    compaction: Compaction<R>,
}

/// The stages of replacing the log with a checkpoint. Appends go on throughout.
enum Compaction<R> {
    Idle,
    /// The next segment is being created.
    Creating,
    /// The next batch will be its segment's last.
    Created,
    /// That batch is being written. The checkpoint deletes its segment, so must wait for it.
    Sealing(Box<dyn Iterator<Item = R>>),
    Writing(Box<dyn Iterator<Item = R>>),
}

/// Where the store ends, and the sizes that decide when the next checkpoint starts.
#[derive(Default)]
pub(super) struct Extent {
    pub(super) segment: u64,
    /// Where the next batch goes in that segment.
    pub(super) offset: u64,
    /// Bytes of log that no finished or started checkpoint covers.
    pub(super) log_bytes: u64,
    pub(super) checkpoint_bytes: u64,
}

impl<R: Serialize> Journal<R> {
    pub(super) fn resume(extent: Extent, config: JournalConfig) -> Self {
        Self {
            config,
            extent,
            batch: Batch::new(),
            written: Arc::default(),
            log_busy: false,
            checkpoint_busy: false,
            compaction: Compaction::Idle,
        }
    }

    pub(crate) fn append(&mut self, record: &R) {
        self.batch.push(record);
    }

    /// Bytes appended and not yet handed out in a job.
    pub(crate) fn waiting_bytes(&self) -> usize {
        self.batch.record_bytes()
    }

    /// A job with every record appended so far, if there are any and the lane is free. `checkpoint`
    /// must cover all of those records.
    #[inline]
    pub(crate) fn log_job(
        &mut self,
        checkpoint: impl FnOnce() -> Box<dyn Iterator<Item = R>>,
    ) -> Option<Job> {
        if self.log_busy || self.waiting_bytes() == 0 {
            return None;
        }
        self.log_busy = true;
        let extent = &mut self.extent;
        let at = Location { file: FileName::Log(extent.segment), offset: extent.offset };
        let last = matches!(self.compaction, Compaction::Created);
        self.batch.finish(at, last, Arc::make_mut(&mut self.written));
        if last {
            let (segment, offset) = (extent.segment + 1, FILE_HEADER_BYTES as u64);
            *extent = Extent { segment, offset, log_bytes: 0, checkpoint_bytes: 0 };
            self.compaction = Compaction::Sealing(checkpoint());
        } else {
            extent.offset += self.written.len() as u64;
            extent.log_bytes += self.written.len() as u64;
        }
        Some(Job { at, bytes: Arc::clone(&self.written), step: Step::Append })
    }

    /// The next step of compaction, if one is due and the lane is free.
    #[inline]
    pub(crate) fn checkpoint_job(&mut self) -> Option<Job> {
        if self.checkpoint_busy {
            return None;
        }
        let extent = &mut self.extent;
        let allowance = extent.checkpoint_bytes.saturating_mul(self.config.checkpoint_multiple);
        let job = match &mut self.compaction {
            Compaction::Idle if extent.log_bytes > self.config.checkpoint_bytes.max(allowance) => {
                self.compaction = Compaction::Creating;
                Job::new_segment(extent.segment + 1)
            }
            Compaction::Writing(records) => {
                let mut at = Location::first_batch(FileName::Checkpoint(extent.segment));
                at.offset += extent.checkpoint_bytes;
                let job = checkpoint_piece(records, at, self.config.piece_bytes);
                extent.checkpoint_bytes += job.size() as u64;
                if job.step == Step::Publish {
                    self.compaction = Compaction::Idle;
                }
                job
            }
            _ => return None,
        };
        self.checkpoint_busy = true;
        Some(job)
    }

    pub(crate) fn done(&mut self, lane: Lane) {
        let busy = match lane {
            Lane::Log => &mut self.log_busy,
            Lane::Checkpoint => &mut self.checkpoint_busy,
        };
        assert!(std::mem::take(busy), "no job was in flight on the {lane:?} lane");
        self.compaction = match (lane, std::mem::replace(&mut self.compaction, Compaction::Idle)) {
            (Lane::Checkpoint, Compaction::Creating) => Compaction::Created,
            (Lane::Log, Compaction::Sealing(records)) => Compaction::Writing(records),
            (_, unchanged) => unchanged,
        };
    }
}

/// Takes records until they fill `piece_bytes`. The job with the last one publishes the file.
pub(super) fn checkpoint_piece(
    records: &mut impl Iterator<Item: Serialize>,
    at: Location,
    piece_bytes: usize,
) -> Job {
    let mut batch = Batch::new();
    let full = records.any(|record| {
        batch.push(&record);
        batch.record_bytes() >= piece_bytes
    });
    let mut bytes = Vec::new();
    batch.finish(at, !full, &mut bytes);
    Job { at, bytes: Arc::new(bytes), step: if full { Step::Draft } else { Step::Publish } }
}
