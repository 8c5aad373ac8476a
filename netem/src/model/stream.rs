//! One direction of a TCP connection, for the relay and the simulator, which see no packets.
//!
//! A stream cannot lose bytes: a loss is a stall that also holds whatever follows. Over a link
//! that only delays, a message simply arrives later. Over any other, a [`Sender`] carries its bytes.

use std::collections::VecDeque;
use std::time::Duration;

use super::sender::Sender;
use super::{Link, NEVER};

/// Messages under way in one direction of one connection.
///
/// Call [`send`](Self::send), and at each [`deadline`](Self::deadline) call
/// [`receive`](Self::receive) until it returns `None`. Either may move the deadline. The link is
/// passed in because connections share it. What the link has no room for waits here, and is gone
/// when the stream is dropped. The caller bounds that, by [`queued_bytes`](Self::queued_bytes).
#[derive(Clone, Debug)]
pub struct Stream<T> {
    /// Messages whose every byte gets through, each with its time of arrival.
    arriving: VecDeque<(Duration, Message<T>)>,
    /// The messages behind those, each with where it ends among the sender's bytes.
    waiting: VecDeque<(u64, Message<T>)>,
    queued_bytes: usize,
    /// The latest time at which it is known to move, or when it ceased to be empty.
    moved: Duration,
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
            moved: Duration::ZERO,
            sender: Sender::default(),
        };
        stream.set_round_trip(round_trip);
        stream
    }

    /// A connection whose first message is its handshake, which is tried every `redial`.
    pub(crate) fn opening(round_trip: Duration, redial: Duration) -> Self {
        let mut stream = Self::new(round_trip);
        stream.sender.redial = Some(redial);
        stream
    }

    pub fn set_round_trip(&mut self, round_trip: Duration) {
        self.sender.round_trip = round_trip;
    }

    /// While cut, every segment sent is lost. Those already under way still arrive, and the rest
    /// wait for the first retransmission after healing.
    pub fn set_cut(&mut self, cut: bool) {
        self.sender.cut = cut;
    }

    /// The size of what was sent and not yet received.
    pub fn queued_bytes(&self) -> usize {
        self.queued_bytes
    }

    /// The part of that which has never been on the link.
    pub(crate) fn unsent_bytes(&self) -> usize {
        self.sender.unsent_bytes()
    }

    /// When the sender aborts the connection under `TCP_USER_TIMEOUT`, unless a segment gets
    /// through first. `None` if the stream is empty. Each segment counts as progress, so a long
    /// message or a backlog on a slow link is not a stall.
    #[inline]
    pub fn abort_deadline(&self, user_timeout: Duration) -> Option<Duration> {
        self.moved.checked_add(user_timeout).filter(|_| !self.is_empty())
    }

    /// How many segments were lost since the last call.
    pub(crate) fn take_lost_segments(&mut self) -> u64 {
        std::mem::take(&mut self.sender.dropped_segments)
    }

    #[inline]
    pub fn send(&mut self, now: Duration, link: &mut Link, payload: T, bytes: usize) {
        let message = self.accept(now, payload, bytes);
        if self.is_clear() && link.only_delays() {
            self.arriving.push_back((link.carry(now, bytes), message));
            // As many again have arrived and are not yet acknowledged.
            self.sender.window.open_for(2 * self.arriving.len());
            self.sender.redial = None;
        } else {
            self.send_in_segments(now, link, message);
        }
    }

    /// Sends a message that meets only the link's delay, as in [`Link::probe`], and cuts.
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
        self.moved = self.moved.max(arrival);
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
            self.moved = now;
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
            self.moved = self.moved.max(delivery.departure);
            while let Some((_, message)) =
                self.waiting.pop_front_if(|(end, _)| *end <= delivery.received)
            {
                self.arriving.push_back((delivery.arrival, message));
            }
        }
    }
}
