//! One direction of a TCP connection, for the relay and the simulator, which see no packets.
//!
//! A stream cannot lose bytes: a loss is a stall that also holds whatever follows. How long it
//! lasts follows Linux's loss recovery (RACK-TLP, RFC 8985, and the timeout of RFC 6298).

use std::collections::VecDeque;
use std::time::Duration;

use super::Link;
use super::window::Window;

/// The payload of a 1,500-byte packet, after the IP and TCP headers with timestamps.
pub(crate) const SEGMENT_BYTES: usize = 1448;
const HEADER_BYTES: usize = 52;
const MIN_TIMEOUT: Duration = Duration::from_millis(200);
const MAX_TIMEOUT: Duration = Duration::from_secs(120);
/// With this many later segments acknowledged, a sender stops allowing for reordering.
const DUPLICATE_THRESHOLD: usize = 3;
/// Linux adds this to the timer that waits out reordering.
const REORDER_TIMER_SLACK: Duration = Duration::from_millis(2);
const NEVER: Duration = Duration::MAX;

/// Messages under way in one direction of one connection.
///
/// Call [`send`](Self::send), and at each [`deadline`](Self::deadline) call
/// [`receive`](Self::receive) until it returns `None`. Either may move the deadline. The link is
/// passed in because connections share it. The caller bounds what is queued, by
/// [`queued_bytes`](Self::queued_bytes).
#[derive(Clone, Debug)]
pub struct Stream<T> {
    round_trip: Duration,
    cut: bool,
    /// How often the handshake is tried, until it has got through.
    redial: Option<Duration>,
    queue: VecDeque<Message<T>>,
    queued_bytes: usize,
    /// The number of the message at the front of `queue`.
    front: u64,
    /// Oldest message first.
    holes: Vec<Hole>,
    /// The earliest `resend_at` of any hole.
    resend_at: Duration,
    timeout_at: Duration,
    /// Timeouts since anything last got through. The first is the tail-loss probe.
    timeouts: u32,
    lost_segments: u64,
    window: Window,
    /// The unused part of the last segment, which can be filled until it leaves.
    spare_bytes: usize,
}

#[derive(Clone, Debug)]
struct Message<T> {
    payload: T,
    bytes: usize,
    /// `NEVER` while a part is missing.
    arrival: Duration,
}

/// What has not got through of one message.
#[derive(Clone, Copy, Debug)]
struct Hole {
    message: u64,
    bytes: usize,
    sent_at: Duration,
    /// Segments that were sent after it and got through.
    witnesses: usize,
    /// When their acknowledgements will have exposed the loss.
    resend_at: Duration,
}

/// Only a first attempt waits for the congestion window.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Attempt {
    First,
    Repeat,
}

impl<T> Stream<T> {
    /// An established connection whose two links' delays add up to `round_trip`.
    pub fn new(round_trip: Duration) -> Self {
        Self {
            round_trip,
            cut: false,
            redial: None,
            queue: VecDeque::new(),
            queued_bytes: 0,
            front: 0,
            holes: Vec::new(),
            resend_at: NEVER,
            timeout_at: NEVER,
            timeouts: 0,
            lost_segments: 0,
            window: Window::default(),
            spare_bytes: 0,
        }
    }

    /// A connection whose first message is its handshake, which is tried every `redial`.
    pub(crate) fn opening(round_trip: Duration, redial: Duration) -> Self {
        Self { redial: Some(redial), ..Self::new(round_trip) }
    }

    pub fn set_round_trip(&mut self, round_trip: Duration) {
        self.round_trip = round_trip;
    }

    /// While cut, every segment sent is lost. Those already under way still arrive, and the rest
    /// wait for the first retransmission after healing.
    pub fn set_cut(&mut self, cut: bool) {
        self.cut = cut;
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// The size of what was sent and not yet received.
    pub fn queued_bytes(&self) -> usize {
        self.queued_bytes
    }

    /// How many segments were lost since the last call.
    pub(crate) fn take_lost_segments(&mut self) -> u64 {
        std::mem::take(&mut self.lost_segments)
    }

    #[inline]
    pub fn send(&mut self, now: Duration, link: &mut Link, payload: T, bytes: usize) {
        self.queued_bytes += bytes;
        if self.holes.is_empty() && !self.cut && !link.can_lose() {
            self.redial = None;
            let arrival = link.carry(now, on_the_wire(bytes));
            self.queue.push_back(Message { payload, bytes, arrival });
            return;
        }
        self.send_at_risk(now, link, payload, bytes);
    }

    fn send_at_risk(&mut self, now: Duration, link: &mut Link, payload: T, bytes: usize) {
        let waiting_until = self.window.last_departure();
        if waiting_until > now && bytes <= self.spare_bytes && !self.cut {
            // It shares the fate of the message before it, which it cannot overtake.
            self.spare_bytes -= bytes;
            let arrival = link.carry(now, bytes);
            self.queue.push_back(Message { payload, bytes, arrival });
            return;
        }
        self.spare_bytes = segments(bytes) * SEGMENT_BYTES - bytes;
        let message = self.front + self.queue.len() as u64;
        self.queue.push_back(Message { payload, bytes, arrival: NEVER });
        let whole = Hole { message, bytes, sent_at: now, witnesses: 0, resend_at: NEVER };
        if self.timeouts > 1 {
            // A real timeout leaves a window of one segment, and the oldest hole has it.
            self.holes.push(whole);
        } else if let Some(hole) = self.transmit(now, link, whole, Attempt::First) {
            if self.holes.is_empty() {
                self.timeout_at = hole.sent_at + self.timeout();
            }
            self.resend_at = self.resend_at.min(hole.resend_at);
            self.holes.push(hole);
        }
    }

    /// When a message next arrives or is sent again; `None` if the stream is empty.
    #[inline]
    pub fn deadline(&self) -> Option<Duration> {
        self.queue.front().map(|first| first.arrival.min(self.resend_at).min(self.timeout_at))
    }

    /// The next message, if it has arrived by `now`.
    #[inline]
    pub fn receive(&mut self, now: Duration, link: &mut Link) -> Option<T> {
        while self.resend_at.min(self.timeout_at) <= now {
            self.recover(link);
        }
        let message = self.queue.pop_front_if(|first| first.arrival <= now)?;
        self.front += 1;
        self.queued_bytes -= message.bytes;
        Some(message.payload)
    }

    /// Makes the retransmission that is due first, as of the time that it was due.
    fn recover(&mut self, link: &mut Link) {
        let now = self.resend_at.min(self.timeout_at);
        let due: Vec<Hole> = if self.resend_at == now {
            self.holes.extract_if(.., |hole| hole.resend_at <= now).collect()
        } else {
            self.timeouts += 1;
            vec![self.holes.remove(0)]
        };
        let missing: Vec<Hole> = due
            .into_iter()
            .filter_map(|hole| self.transmit(now, link, hole, Attempt::Repeat))
            .collect();
        self.holes.extend(missing);
        self.holes.sort_by_key(|hole| hole.message);
        self.resend_at = self.holes.iter().map(|hole| hole.resend_at).min().unwrap_or(NEVER);
        self.timeout_at =
            self.holes.first().map_or(NEVER, |oldest| now.max(oldest.sent_at) + self.timeout());
    }

    /// Sends the missing part of a message, and returns what is still missing.
    fn transmit(
        &mut self,
        now: Duration,
        link: &mut Link,
        part: Hole,
        attempt: Attempt,
    ) -> Option<Hole> {
        let count = segments(part.bytes);
        let windowed = attempt == Attempt::First && link.can_lose() && !self.cut;
        let (mut lost, mut trailing, mut sent_at) = (0, 0, now);
        for _ in 0..count {
            if windowed {
                sent_at = self.window.admit(now, self.round_trip);
            }
            trailing += 1;
            if self.cut || link.loses(now) {
                (lost, trailing) = (lost + 1, 0);
                if windowed {
                    self.window.shrink(sent_at, self.round_trip);
                }
            }
        }
        self.lost_segments += lost as u64;
        let bytes = part.bytes.min(lost * SEGMENT_BYTES);
        let mut hole = Hole { bytes, sent_at, witnesses: 0, resend_at: NEVER, ..part };
        if lost == count {
            if self.window.last_departure() > sent_at && !self.cut && !link.loses(now) {
                // What waits for the window leaves after this, and exposes the loss.
                hole.witness(1, sent_at + self.round_trip, self.round_trip);
            }
            return Some(hole);
        }
        let arrival = link.carry(now, on_the_wire(part.bytes - bytes));
        // The waits for the window and for bandwidth overlap.
        let clear_of_link = now + link.backlog(now);
        let arrival = arrival + sent_at.saturating_sub(clear_of_link);
        let acknowledged = sent_at.max(clear_of_link) + self.round_trip;
        (self.redial, self.timeouts) = (None, 0);
        for earlier in self.holes.iter_mut().filter(|other| other.sent_at <= sent_at) {
            earlier.witness(count - lost, acknowledged, self.round_trip);
            self.resend_at = self.resend_at.min(earlier.resend_at);
        }
        if lost == 0 {
            self.queue[(part.message - self.front) as usize].arrival = arrival;
            return None;
        }
        if trailing > 0 {
            hole.witness(trailing, acknowledged, self.round_trip);
        }
        Some(hole)
    }

    fn timeout(&self) -> Duration {
        if let Some(redial) = self.redial {
            return redial;
        }
        // The probe does not count toward the backoff.
        let backoff = 2u32.saturating_pow(self.timeouts.saturating_sub(1));
        (self.round_trip + MIN_TIMEOUT).saturating_mul(backoff).min(MAX_TIMEOUT)
    }
}

impl Hole {
    /// Notes that later segments got through, which the sender learns at `acknowledged`.
    fn witness(&mut self, segments: usize, acknowledged: Duration, round_trip: Duration) {
        self.witnesses += segments;
        let overdue = self.sent_at + round_trip + round_trip / 4;
        let exposed = if self.witnesses >= DUPLICATE_THRESHOLD || acknowledged >= overdue {
            acknowledged
        } else {
            overdue + REORDER_TIMER_SLACK
        };
        self.resend_at = self.resend_at.min(exposed);
    }
}

fn segments(bytes: usize) -> usize {
    bytes.div_ceil(SEGMENT_BYTES).max(1)
}

fn on_the_wire(bytes: usize) -> usize {
    bytes + segments(bytes) * HEADER_BYTES
}
