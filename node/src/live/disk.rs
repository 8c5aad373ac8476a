//! Executes a host's disk jobs off the event loop.

use std::collections::VecDeque;
use std::io;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::task::{Context, Poll, ready};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tokio::sync::mpsc;

use crate::storage::{Durability, FileStore, Job, Lane, StorageError};

/// How many of the latest sync times are kept.
const MAX_SYNC_TIMES: usize = 1 << 14;

pub trait Disk {
    /// Never blocks. No other job may be in flight on the job's lane.
    fn submit(&mut self, job: Job);

    /// Ready with the lane of a job that has been applied. A node stops at the first error, since
    /// the contents of the disk are unknown after a failed sync.
    fn poll_done(&mut self, cx: &mut Context<'_>) -> Poll<Result<Lane, StorageError>>;
}

type Completion = Result<(Lane, Duration), StorageError>;

/// Writes and syncs real files, with a thread for each lane. Dropping it waits for their jobs.
#[derive(Debug)]
pub struct RealDisk {
    /// In the order of [`Lane`].
    lanes: Vec<(SyncSender<Job>, JoinHandle<()>)>,
    completions: mpsc::Receiver<Completion>,
    sync_times: VecDeque<Duration>,
}

impl RealDisk {
    pub fn new(store: FileStore) -> io::Result<Self> {
        let names = ["disk-log", "disk-checkpoint"];
        let (completed, completions) = mpsc::channel(names.len());
        let mut lanes = Vec::new();
        for name in names {
            let (submit, jobs) = sync_channel::<Job>(1);
            let (mut store, completed) = (store.clone(), completed.clone());
            let thread = thread::Builder::new().name(name.into()).spawn(move || {
                for job in jobs {
                    let completion = timed(job, &mut store);
                    completed.try_send(completion).expect("each lane has room for its one job");
                }
            })?;
            lanes.push((submit, thread));
        }
        Ok(Self { lanes, completions, sync_times: VecDeque::new() })
    }

    /// How long the log's latest writes took, each with its sync, since the last call.
    pub fn take_sync_times(&mut self) -> Vec<Duration> {
        self.sync_times.drain(..).collect()
    }
}

/// Consumes the job, so that its buffer is free by the time the host learns of the completion.
fn timed(job: Job, store: &mut FileStore) -> Completion {
    let start = Instant::now();
    job.apply(store, Durability::Sync)?;
    Ok((job.lane(), start.elapsed()))
}

impl Disk for RealDisk {
    fn submit(&mut self, job: Job) {
        let (submit, _) = &self.lanes[job.lane() as usize];
        submit.try_send(job).expect("the lane is free and its thread runs");
    }

    fn poll_done(&mut self, cx: &mut Context<'_>) -> Poll<Result<Lane, StorageError>> {
        let (lane, took) = ready!(self.completions.poll_recv(cx)).expect("the threads run")?;
        if lane == Lane::Log {
            if self.sync_times.len() == MAX_SYNC_TIMES {
                self.sync_times.pop_front();
            }
            self.sync_times.push_back(took);
        }
        Poll::Ready(Ok(lane))
    }
}

impl Drop for RealDisk {
    fn drop(&mut self) {
        for (submit, thread) in self.lanes.drain(..) {
            drop(submit);
            // A thread that panicked has already printed its message.
            let _ = thread.join();
        }
    }
}
