//! One direction of a relayed connection: the bytes in flight, and those that have arrived but are
//! not yet written to the receiver.

use std::collections::VecDeque;
use std::time::Duration;

use crate::conditions::Conditions;
use crate::model::SEGMENT_BYTES;
use crate::{HostId, Stream};

/// The most that one direction holds, like the largest send buffer of Linux's defaults.
const WINDOW_BYTES: usize = 4 * 1024 * 1024;
/// With this much waiting for the link, the relay stops reading, which blocks the writer.
const UNSENT_BYTES: usize = 64 * 1024;
/// Each read is delivered as a unit, so on a link with a bandwidth it is limited to a few packets.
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
    pub(super) carries_probes: bool,
    arrived: VecDeque<Segment>,
    arrived_bytes: usize,
}

impl Flow {
    pub(super) fn new(from: HostId, to: HostId, stream: Stream<Segment>) -> Self {
        Self { from, to, stream, carries_probes: false, arrived: VecDeque::new(), arrived_bytes: 0 }
    }

    /// How many bytes it can accept now. If none, it has a deadline or is waiting for a write.
    pub(super) fn room(&self, conditions: &mut Conditions) -> usize {
        let window = WINDOW_BYTES.saturating_sub(self.stream.queued_bytes() + self.arrived_bytes);
        let link = conditions.link(self.from, self.to);
        match link.spec().bandwidth {
            _ if self.stream.unsent_bytes() >= UNSENT_BYTES => 0,
            // A loss or a full congestion window must hold up only the bytes that follow it.
            _ if link.can_lose() => window.min(SEGMENT_BYTES),
            None => window,
            Some(_) => window.min(METERED_READ_BYTES),
        }
    }

    pub(super) fn send(&mut self, at: Duration, segment: Segment, conditions: &mut Conditions) {
        let (link, bytes) = (conditions.link(self.from, self.to), segment.bytes());
        if self.carries_probes {
            self.stream.send_probe(at, link, segment, bytes);
        } else {
            self.stream.send(at, link, segment, bytes);
        }
        conditions.stats.dropped += self.stream.take_lost_segments();
    }

    /// Moves the segments that have arrived by `now` from the stream to `arrived`.
    pub(super) fn collect(&mut self, now: Duration, conditions: &mut Conditions) {
        while let Some(deadline) = self.stream.deadline().filter(|deadline| *deadline <= now) {
            if let Some(segment) =
                self.stream.receive(deadline, conditions.link(self.from, self.to))
            {
                conditions.stats.record_delivery(deadline, now);
                self.arrived_bytes += segment.bytes();
                self.arrived.push_back(segment);
            }
        }
        conditions.stats.dropped += self.stream.take_lost_segments();
    }

    pub(super) fn next_arrived(&mut self) -> Option<Segment> {
        self.arrived.pop_front().inspect(|segment| self.arrived_bytes -= segment.bytes())
    }

    /// Requeues bytes that the receiver had no room for.
    pub(super) fn put_back(&mut self, bytes: Vec<u8>) {
        self.arrived_bytes += bytes.len();
        self.arrived.push_front(Segment::Data(bytes));
    }
}
