//! A simplified TCP sender: when each segment leaves, and when a lost one is retransmitted.
//!
//! Recovery follows Linux (RACK-TLP, RFC 8985, and the timeout of RFC 6298). Whether a segment is
//! lost is decided as it leaves, but the sender reacts only when an acknowledgement or a timer
//! would reveal the loss. Acknowledgements are never lost or delayed.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use super::window::CongestionWindow;
use super::{Link, NEVER};

/// The payload of a 1,500-byte packet, after the IP and TCP headers with timestamps.
pub const SEGMENT_BYTES: usize = 1448;
/// The IP and TCP headers, with timestamps.
pub const HEADER_BYTES: usize = 52;
/// Linux's `TCP_RTO_MIN`, which it adds to the round trip to get the retransmission timeout.
pub const MIN_RTO: Duration = Duration::from_millis(200);
const MAX_RTO: Duration = Duration::from_secs(120);
/// With this many later segments acknowledged, a sender stops allowing for reordering.
const DUPLICATE_THRESHOLD: usize = 3;
/// Linux adds this to RACK's reordering timer.
const REORDER_TIMER_SLACK: Duration = Duration::from_millis(2);

/// Bytes are numbered from 0, in the order in which they were written.
#[derive(Clone, Debug, Default)]
pub(super) struct Sender {
    pub(super) round_trip: Duration,
    pub(super) cut: bool,
    /// The time between SYNs, until one has got through.
    pub(super) syn_interval: Option<Duration>,
    pub(super) window: CongestionWindow,
    pub(super) dropped_segments: u64,
    state: State,
    unsent: Range<u64>,
    /// One for each segment in flight that gets through.
    acks: VecDeque<Ack>,
    /// The other segments in flight, in the order in which they were sent.
    holes: VecDeque<Hole>,
    /// What is known to be lost and is yet to be sent again, lowest first.
    lost: VecDeque<Range<u64>>,
    /// When the link's queue has room again, if the last segment filled it.
    blocked_until: Option<Duration>,
    last_timeout: Duration,
    /// Retransmission timeouts since the last acknowledgement.
    backoffs: u32,
}

/// A recovery lasts until all that was sent before it has been acknowledged.
#[derive(Clone, Copy, Debug, Default)]
enum State {
    #[default]
    Open,
    FastRecovery {
        until: u64,
    },
    TimeoutRecovery {
        until: u64,
    },
}

#[derive(Clone, Copy, Debug)]
struct Ack {
    at: Duration,
    received: u64,
}

#[derive(Clone, Debug)]
struct Hole {
    bytes: Range<u64>,
    sent_at: Duration,
    /// Segments that were sent after it and got through.
    later_acks: usize,
    /// When their acknowledgements will reveal the loss.
    detected_at: Duration,
}

/// A segment that gets through.
pub(super) struct Delivery {
    /// When it leaves the link's queue.
    pub(super) departure: Duration,
    pub(super) arrival: Duration,
    /// How many bytes the receiver then has without a gap.
    pub(super) received: u64,
}

impl Sender {
    /// Returns how many bytes have been written in all.
    pub(super) fn write(&mut self, bytes: usize) -> u64 {
        self.unsent.end += bytes as u64;
        self.unsent.end
    }

    pub(super) fn unsent_bytes(&self) -> usize {
        (self.unsent.end - self.unsent.start) as usize
    }

    /// When it may next have something to send. Other events can be handled late.
    pub(super) fn deadline(&self) -> Duration {
        if self.has_backlog() { self.next_event() } else { self.next_timer() }
    }

    /// Handles the earliest events that are due by `now`, and returns their time.
    pub(super) fn step(&mut self, now: Duration) -> Option<Duration> {
        let at = Some(self.next_event()).filter(|at| *at <= now && *at < NEVER)?;
        self.blocked_until.take_if(|until| *until <= at);
        while let Some(ack) = self.acks.pop_front_if(|ack| ack.at <= at) {
            self.acknowledge(ack);
        }
        while self.loss_detected_at() <= at {
            self.recover_oldest_hole();
        }
        if self.timeout() <= at {
            self.time_out(at);
        }
        Some(at)
    }

    /// Sends what the window and the link's queue allow, up to the first segment that gets through.
    pub(super) fn transmit(&mut self, now: Duration, link: &mut Link) -> Option<Delivery> {
        while self.has_backlog()
            && self.blocked_until.is_none()
            && self.window.admits(self.in_flight())
        {
            let bytes = self.next_segment();
            if self.cut || link.loses(now) {
                let sent_at = now + link.backlog(now);
                self.holes.push_back(Hole { bytes, sent_at, later_acks: 0, detected_at: NEVER });
                self.window.on_send(self.in_flight(), sent_at + self.round_trip);
                self.dropped_segments += 1;
            } else {
                return Some(self.deliver(now, link, (bytes.end - bytes.start) as usize));
            }
        }
        None
    }

    fn deliver(&mut self, now: Duration, link: &mut Link, bytes: usize) -> Delivery {
        let arrival = link.deliver(now, bytes + HEADER_BYTES);
        let departure = now + link.backlog(now);
        // Each sender has at most one segment beyond the queue's limit, so they take turns.
        self.blocked_until = link.full_until(now);
        let gaps = self.holes.iter().map(|hole| &hole.bytes).chain(self.lost.front());
        let received = gaps.map(|gap| gap.start).fold(self.unsent.start, u64::min);
        let last_ack = self.acks.back().map_or(now, |ack| ack.at);
        let at = last_ack.max(departure + self.round_trip);
        self.acks.push_back(Ack { at, received });
        self.holes.iter_mut().for_each(|hole| hole.record_later_ack(at, self.round_trip));
        self.window.on_send(self.in_flight(), at);
        self.syn_interval = None;
        Delivery { departure, arrival, received }
    }

    /// Retransmissions come first, and adjacent small ones share a segment.
    fn next_segment(&mut self) -> Range<u64> {
        let Some(mut bytes) = self.lost.pop_front() else {
            let start = self.unsent.start;
            self.unsent.start = self.unsent.end.min(start + SEGMENT_BYTES as u64);
            return start..self.unsent.start;
        };
        let full = bytes.start + SEGMENT_BYTES as u64;
        while let Some(next) = self.lost.pop_front_if(|it| it.start == bytes.end && it.end <= full)
        {
            bytes.end = next.end;
        }
        bytes
    }

    fn acknowledge(&mut self, ack: Ack) {
        self.backoffs = 0;
        match self.state {
            State::FastRecovery { until } if ack.received < until => self.window.reduce(),
            State::FastRecovery { .. } => {
                self.window.end_reduction();
                self.state = State::Open;
            }
            State::TimeoutRecovery { until } if ack.received < until => {
                self.window.grow(ack.at, self.round_trip);
            }
            State::TimeoutRecovery { .. } | State::Open => {
                self.window.grow(ack.at, self.round_trip);
                self.state = State::Open;
            }
        }
    }

    /// Losses that are found during a recovery belong to the same event.
    fn recover_oldest_hole(&mut self) {
        if matches!(self.state, State::Open) && self.syn_interval.is_none() {
            self.window.on_loss();
            self.state = State::FastRecovery { until: self.unsent.start };
        }
        let Hole { bytes, .. } = self.holes.pop_front().expect("a timer belongs to a hole");
        self.lost.insert(self.lost.partition_point(|other| other.start < bytes.start), bytes);
    }

    fn time_out(&mut self, now: Duration) {
        self.last_timeout = now;
        if matches!(self.state, State::Open) {
            // The tail-loss probe, or another handshake.
            return self.recover_oldest_hole();
        }
        self.backoffs += 1;
        self.window.restart();
        self.state = State::TimeoutRecovery { until: self.unsent.start };
        while !self.holes.is_empty() {
            self.recover_oldest_hole();
        }
    }

    fn has_backlog(&self) -> bool {
        !self.unsent.is_empty() || !self.lost.is_empty()
    }

    fn in_flight(&self) -> usize {
        self.acks.len() + self.holes.len()
    }

    fn next_event(&self) -> Duration {
        let others = self.acks.front().map(|ack| ack.at).into_iter().chain(self.blocked_until);
        others.fold(self.next_timer(), Duration::min)
    }

    fn next_timer(&self) -> Duration {
        self.loss_detected_at().min(self.timeout())
    }

    fn loss_detected_at(&self) -> Duration {
        self.holes.front().map_or(NEVER, |oldest| oldest.detected_at)
    }

    fn timeout(&self) -> Duration {
        let Some(oldest) = self.holes.front() else { return NEVER };
        let wait = self.syn_interval.unwrap_or_else(|| {
            let backoff = 2u32.saturating_pow(self.backoffs);
            (self.round_trip + MIN_RTO).saturating_mul(backoff).min(MAX_RTO)
        });
        oldest.sent_at.max(self.last_timeout) + wait
    }
}

impl Hole {
    /// Records that a later segment got through, which the sender learns at `acknowledged`.
    fn record_later_ack(&mut self, acknowledged: Duration, round_trip: Duration) {
        self.later_acks += 1;
        let overdue = self.sent_at + round_trip + round_trip / 4;
        let detected = if self.later_acks >= DUPLICATE_THRESHOLD || acknowledged >= overdue {
            acknowledged
        } else {
            overdue + REORDER_TIMER_SLACK
        };
        self.detected_at = self.detected_at.min(detected);
    }
}
