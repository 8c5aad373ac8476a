//! One direction of a TCP connection, for the relay and the simulator, which see no packets.
//!
//! A stream cannot lose bytes, so a loss delays everything behind it. Over a link that only delays,
//! a message simply arrives later. Over any other, a [`Sender`] splits it into segments.

use std::collections::VecDeque;
use std::time::Duration;

use super::sender::Sender;
use super::{Link, NEVER};

/// The messages in flight in one direction of one connection.
///
/// Call [`send`](Self::send), and at each [`deadline`](Self::deadline) call
/// [`receive`](Self::receive) until it returns `None`. Either may move the deadline. The link is
/// passed in because connections share it. What the link has no room for waits here, and is gone
/// when the stream is dropped. The caller bounds that, by [`queued_bytes`](Self::queued_bytes).
#[derive(Clone, Debug)]
pub struct Stream<T> {
    /// Messages whose arrival time is known.
    arriving: VecDeque<(Duration, Message<T>)>,
    /// The later messages, each with the sequence number at which it ends.
    waiting: VecDeque<(u64, Message<T>)>,
    queued_bytes: usize,
    /// When a segment last got through, or the stream stopped being empty.
    last_progress: Duration,
    sender: Sender,
}

#[derive(Clone, Debug)]
struct Message<T> {
    payload: T,
    bytes: usize,
}

impl<T> Stream<T> {
    /// An established connection whose two links' delays add up to `round_trip`.
    pub fn new(round_trip: Duration) -> Self {
        let mut stream = Self {
            arriving: VecDeque::new(),
            waiting: VecDeque::new(),
            queued_bytes: 0,
            last_progress: Duration::ZERO,
            sender: Sender::default(),
        };
        stream.set_round_trip(round_trip);
        stream
    }

    /// A connection whose first message is its SYN, which is repeated every `syn_interval`.
    pub(crate) fn opening(round_trip: Duration, syn_interval: Duration) -> Self {
        let mut stream = Self::new(round_trip);
        stream.sender.syn_interval = Some(syn_interval);
        stream
    }

    pub fn set_round_trip(&mut self, round_trip: Duration) {
        self.sender.round_trip = round_trip;
    }

    /// While cut, every segment sent is lost. Those already in flight still arrive, and the rest
    /// wait for the first retransmission after healing.
    pub fn set_cut(&mut self, cut: bool) {
        self.sender.cut = cut;
    }

    /// The size of what was sent and not yet received.
    pub fn queued_bytes(&self) -> usize {
        self.queued_bytes
    }

    /// How many of the queued bytes have never been transmitted.
    pub(crate) fn unsent_bytes(&self) -> usize {
        self.sender.unsent_bytes()
    }

    /// When the sender aborts the connection under `TCP_USER_TIMEOUT`, unless a segment gets
    /// through first. `None` if the stream is empty. Each segment counts as progress, so a long
    /// message or a backlog on a slow link is not a stall.
    #[inline]
    pub fn abort_deadline(&self, user_timeout: Duration) -> Option<Duration> {
        self.last_progress.checked_add(user_timeout).filter(|_| !self.is_empty())
    }

    /// How many segments were lost since the last call.
    pub(crate) fn take_lost_segments(&mut self) -> u64 {
        std::mem::take(&mut self.sender.dropped_segments)
    }

    #[inline]
    pub fn send(&mut self, now: Duration, link: &mut Link, payload: T, bytes: usize) {
        let message = self.accept(now, payload, bytes);
        if self.is_clear() && link.only_delays() {
            self.arriving.push_back((link.deliver(now, bytes), message));
            // About as many more have arrived and are not yet acknowledged.
            self.sender.window.raise_for(2 * self.arriving.len());
            self.sender.syn_interval = None;
        } else {
            self.send_in_segments(now, link, message);
        }
    }

    /// Sends a message that is subject only to cuts and the link's delay, as in [`Link::probe`].
    pub(crate) fn send_probe(&mut self, now: Duration, link: &mut Link, payload: T, bytes: usize) {
        let message = self.accept(now, payload, bytes);
        if self.is_clear() {
            self.arriving.push_back((link.probe(now), message));
        } else {
            self.send_in_segments(now, link, message);
        }
    }

    /// When a message next arrives or a segment leaves; `None` if the stream is empty.
    #[inline]
    pub fn deadline(&self) -> Option<Duration> {
        let arrival = self.arriving.front().map(|(arrival, _)| *arrival);
        if self.waiting.is_empty() {
            return arrival;
        }
        Some(arrival.unwrap_or(NEVER).min(self.sender.deadline()))
    }

    /// The next message, if it has arrived by `now`.
    #[inline]
    pub fn receive(&mut self, now: Duration, link: &mut Link) -> Option<T> {
        if !self.waiting.is_empty() {
            self.advance(now, link);
        }
        let (arrival, message) = self.arriving.pop_front_if(|(arrival, _)| *arrival <= now)?;
        self.last_progress = self.last_progress.max(arrival);
        self.queued_bytes -= message.bytes;
        Some(message.payload)
    }

    #[inline]
    fn is_empty(&self) -> bool {
        self.arriving.is_empty() && self.waiting.is_empty()
    }

    #[inline]
    fn is_clear(&self) -> bool {
        self.waiting.is_empty() && !self.sender.cut
    }

    #[inline]
    fn accept(&mut self, now: Duration, payload: T, bytes: usize) -> Message<T> {
        if self.is_empty() {
            self.last_progress = now;
        }
        self.queued_bytes += bytes;
        Message { payload, bytes }
    }

    fn send_in_segments(&mut self, now: Duration, link: &mut Link, message: Message<T>) {
        self.advance(now, link);
        // As TCP's own SYN and FIN do, an empty message counts as a byte.
        self.waiting.push_back((self.sender.write(message.bytes.max(1)), message));
        self.transmit(now, link);
    }

    /// Makes each transmission that is due by `now`, as of the time that it was due.
    fn advance(&mut self, now: Duration, link: &mut Link) {
        while let Some(at) = self.sender.step(now) {
            self.transmit(at, link);
        }
    }

    fn transmit(&mut self, now: Duration, link: &mut Link) {
        while let Some(delivery) = self.sender.transmit(now, link) {
            self.last_progress = self.last_progress.max(delivery.departure);
            while let Some((_, message)) =
                self.waiting.pop_front_if(|(end, _)| *end <= delivery.received)
            {
                self.arriving.push_back((delivery.arrival, message));
            }
        }
    }
}
