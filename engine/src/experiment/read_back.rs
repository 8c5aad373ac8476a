//! Reads every key that was written, so that a lost write shows in the history. After faults it
//! also writes a key of its own, to show that the cluster takes writes again.

use std::collections::VecDeque;
use std::time::Duration;

use quorumbox_node::{Consistency, Time};

use super::context::Context;
use super::observations::Convergence;
use super::operation::{KeyId, Kind};

const MAX_IN_FLIGHT: usize = 2048;
const MAX_BYTES_IN_FLIGHT: usize = 1 << 20;

pub(super) struct ReadBack {
    /// Each key with the time from which it may be tried, soonest first.
    keys: VecDeque<(Time, KeyId)>,
    /// A key that no workload uses, until it has been written.
    to_write: Option<KeyId>,
    limit: InFlightLimit,
    began: Time,
    /// TCP backoff can stall a client's connections after a fault has healed, so retries are
    /// limited by the time since the last answer and not by their number.
    give_up: Time,
}

impl ReadBack {
    pub(super) fn new(cx: &Context<'_>) -> Self {
        let workload = &cx.cell.workload;
        let to_write = (!cx.observed.faults.is_empty()).then_some(KeyId(workload.keys));
        let keys = cx.load.written_keys().into_iter().chain(to_write);
        let keys: VecDeque<_> = keys.map(|key| (cx.now, key)).collect();
        let has_no_leader = cx.observed.convergence == Convergence::NoSteadyLeader;
        let give_up = if has_no_leader { cx.now } else { cx.now + cx.recovery_limit() * 2 };
        Self { keys, to_write, limit: InFlightLimit::new(cx), began: cx.now, give_up }
    }

    /// Returns the number of keys that went unanswered.
    pub(super) fn advance(&mut self, cx: &mut Context<'_>) -> Option<usize> {
        // The load's last operations may have ended in this same turn.
        for ended in cx.completed.iter().filter(|op| op.invoke >= self.began) {
            if ended.result.error().is_some() {
                self.limit.shrink();
                self.keys.push_back((cx.now + cx.cell.client.backoff, ended.key));
                continue;
            }
            self.limit.answered(ended.complete - ended.invoke);
            self.give_up = self.give_up.max(cx.now + cx.recovery_limit());
            if let Some(written) = self.to_write.take_if(|key| *key == ended.key) {
                self.keys.push_front((cx.now, written));
            }
        }
        let given_up = cx.due(self.give_up);
        while !given_up
            && cx.load.in_flight() < self.limit.size
            && let Some((_, key)) = self.keys.pop_front_if(|(from, _)| cx.due(*from))
        {
            let write = Kind::Write(Some(cx.load.next_tag()));
            let kind = if self.to_write == Some(key) { write } else { Kind::Read };
            cx.submit(key, kind, Some(Consistency::All));
        }
        (cx.load.in_flight() == 0 && (given_up || self.keys.is_empty())).then_some(self.keys.len())
    }
}

/// How many reads may be in flight. It adapts to latency as well as to errors, because a client
/// retries long before it reports an error, and its retries would keep a slow link or server
/// overloaded.
struct InFlightLimit {
    size: usize,
    max_size: usize,
    fastest: Duration,
    /// How long a read may queue.
    max_queueing: Duration,
}

impl InFlightLimit {
    /// Starts from the workload's rate, or from the links' capacity if that is lower.
    fn new(cx: &Context<'_>) -> Self {
        let (workload, attempt) = (&cx.cell.workload, cx.cell.client.attempt_timeout);
        let timeout = attempt.min(cx.timeouts.request);
        // The limit doubles once more before a slow answer reveals the queue.
        let max_queueing = timeout / 4;
        let links = cx.least_throughput / workload.message_bytes() as f64;
        let per_second = workload.rate().map_or(0.0, |rate| rate.min(links));
        let max_size = (MAX_BYTES_IN_FLIGHT / workload.message_bytes()).clamp(4, MAX_IN_FLIGHT);
        let size = ((per_second * max_queueing.as_secs_f64()) as usize).clamp(1, max_size);
        Self { size, max_size, fastest: Duration::MAX, max_queueing }
    }

    fn answered(&mut self, took: Duration) {
        self.fastest = self.fastest.min(took);
        if took - self.fastest <= self.max_queueing.max(self.fastest / 2) {
            self.size = (self.size + 1).min(self.max_size);
        } else {
            self.shrink();
        }
    }

    fn shrink(&mut self) {
        self.size = self.size.max(2) - 1;
    }
}
