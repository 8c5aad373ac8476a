//! One direction of a relayed connection: what is on the link, and what has crossed it but is yet
//! to be written.

use std::collections::VecDeque;
use std::time::Duration;

use crate::conditions::Conditions;
use crate::model::SEGMENT_BYTES;
use crate::{HostId, Stream};

/// The most that one direction holds, like the largest send buffer of Linux's defaults.
const WINDOW_BYTES: usize = 4 * 1024 * 1024;
/// A read arrives whole, so on a link with a bandwidth it is kept to a few packets.
const METERED_READ_BYTES: usize = 4 * SEGMENT_BYTES;

pub(super) enum Segment {
    Syn,
    SynAck,
    Data(Vec<u8>),
    Fin,
    Reset,
}

impl Segment {
    fn bytes(&self) -> usize {
        if let Self::Data(bytes) = self { bytes.len() } else { 0 }
    }
}

pub(super) struct Flow {
    from: HostId,
    to: HostId,
    pub(super) stream: Stream<Segment>,
    arrived: VecDeque<Segment>,
    arrived_bytes: usize,
    /// The stream's latest deadline to have passed. What a loss held up is due only then.
    due: Duration,
    /// When the stream last delivered something, or ceased to be empty.
    moved: Duration,
}

impl Flow {
    pub(super) fn new(from: HostId, to: HostId, stream: Stream<Segment>) -> Self {
        let (due, moved) = Default::default();
        Self { from, to, stream, arrived: VecDeque::new(), arrived_bytes: 0, due, moved }
    }

    /// Since when its sender has waited for anything to get through, if it waits.
    pub(super) fn waiting_since(&self) -> Option<Duration> {
        (!self.stream.is_empty()).then_some(self.moved)
    }

    /// How many bytes it takes now. When that is none, it has a deadline or waits for a write.
    pub(super) fn room(&self, now: Duration, conditions: &mut Conditions) -> usize {
        let window = WINDOW_BYTES.saturating_sub(self.stream.queued_bytes() + self.arrived_bytes);
        let link = conditions.link(self.from, self.to);
        match link.spec().bandwidth {
            Some(_) if link.queue_is_full(now) && !self.stream.is_empty() => 0,
            // A loss or a full congestion window must hold up only the bytes that follow it.
            _ if link.can_lose() => window.min(SEGMENT_BYTES),
            None => window,
            Some(_) => window.min(METERED_READ_BYTES),
        }
    }

    pub(super) fn send(&mut self, at: Duration, segment: Segment, conditions: &mut Conditions) {
        if self.stream.is_empty() {
            self.moved = at;
        }
        let bytes = segment.bytes();
        self.stream.send(at, conditions.link(self.from, self.to), segment, bytes);
        conditions.stats.dropped += self.stream.take_lost_segments();
    }

    /// Takes off the link whatever has crossed it by `now`.
    pub(super) fn collect(&mut self, now: Duration, conditions: &mut Conditions) {
        while let Some(deadline) = self.stream.deadline().filter(|deadline| *deadline <= now) {
            self.due = self.due.max(deadline);
            if let Some(segment) =
                self.stream.receive(deadline, conditions.link(self.from, self.to))
            {
                conditions.stats.record_delivery(self.due, now);
                self.moved = self.due;
                self.arrived_bytes += segment.bytes();
                self.arrived.push_back(segment);
            }
        }
        conditions.stats.dropped += self.stream.take_lost_segments();
    }

    pub(super) fn next_arrived(&mut self) -> Option<Segment> {
        self.arrived.pop_front().inspect(|segment| self.arrived_bytes -= segment.bytes())
    }

    /// Returns bytes that the receiver had no room for.
    pub(super) fn put_back(&mut self, bytes: Vec<u8>) {
        self.arrived_bytes += bytes.len();
        self.arrived.push_front(Segment::Data(bytes));
    }
}
