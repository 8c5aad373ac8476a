//! Runs a protocol: batches its records into group commits, holds messages until the records before
//! them are durable, and supplies its clocks. It does no I/O, so the simulator uses it too.

mod clock;
mod shaper;

use std::collections::VecDeque;
use std::time::Duration;

use crate::storage::{Job, Journal, JournalConfig, Lane, StorageError, Store};
use crate::{Address, Command, Context, Effect, Event, Lsn, NodeId, Protocol, Rng, Time};
pub use clock::Clock;
use clock::RunningClock;
use shaper::{DelayLine, Delayed};
pub use shaper::{Delivery, Shaper};

/// With this many bytes waiting for a stalled disk, the node drops all incoming messages.
const MAX_WAITING_BYTES: usize = 256 << 20;
/// Likewise with this many messages held for the disk.
const MAX_HELD_MESSAGES: usize = 1 << 20;
/// How many times in one turn the node handles messages that it sent to itself.
const MAX_LOOPBACK_ROUNDS: usize = 16;

#[derive(Debug)]
pub enum Output<M> {
    Send(Address, M),
    /// To be answered with [`Host::disk_done`].
    Disk(Job),
    Event(Event),
}

struct Held<M> {
    until: Lsn,
    to: Address,
    message: M,
    delay: Duration,
}

/// A driver works in turns: any number of inputs, then [`advance`](Self::advance), then
/// [`outputs`](Self::outputs). Every time in this interface is on the driver's clock.
pub struct Host<P: Protocol> {
    id: NodeId,
    protocol: P,
    cx: Context<P>,
    now: Time,
    clock: RunningClock,
    journal: Journal<P::Record>,
    /// `durable <= submitted <= appended`.
    appended: Lsn,
    submitted: Lsn,
    durable: Lsn,
    held: VecDeque<Held<P::Message>>,
    loopback: VecDeque<P::Message>,
    shaper: Option<Box<dyn Shaper>>,
    delayed: DelayLine<P::Message>,
    outputs: Vec<Output<P::Message>>,
}

impl<P: Protocol> Host<P> {
    /// Replays the store, starts the protocol and ends its first turn, so outputs may be waiting.
    pub fn recover(
        id: NodeId,
        config: P::Config,
        rng: Rng,
        store: &mut impl Store,
        journal_config: JournalConfig,
        now: Time,
    ) -> Result<Self, StorageError> {
        let mut protocol = P::new(id, config, rng);
        let journal = Journal::recover(store, journal_config, |record| protocol.replay(record))?;
        let mut host = Self {
            id,
            protocol,
            cx: Context::new(now),
            now,
            clock: RunningClock::default(),
            journal,
            appended: Lsn::default(),
            submitted: Lsn::default(),
            durable: Lsn::default(),
            held: VecDeque::new(),
            loopback: VecDeque::new(),
            shaper: None,
            delayed: DelayLine::new(),
            outputs: Vec::new(),
        };
        host.protocol.start(&mut host.cx);
        host.apply_effects(None);
        host.advance(now);
        Ok(host)
    }

    pub fn id(&self) -> NodeId {
        self.id
    }

    pub fn protocol(&self) -> &P {
        &self.protocol
    }

    #[inline]
    pub fn receive(&mut self, now: Time, from: Address, message: P::Message) {
        self.set_time(now);
        self.shape_or_deliver(from, message);
    }

    pub fn command(&mut self, now: Time, command: Command) {
        self.set_time(now);
        self.protocol.command(command, &mut self.cx);
        self.apply_effects(None);
    }

    /// The job in flight on this lane has been applied.
    pub fn disk_done(&mut self, now: Time, lane: Lane) {
        self.set_time(now);
        self.journal.done(lane);
        if lane == Lane::Log {
            self.durable = self.submitted;
            while let Some(held) = self.held.pop_front_if(|held| held.until <= self.durable) {
                self.send(held.to, held.message, held.delay);
            }
            self.protocol.durable(self.durable, &mut self.cx);
            self.apply_effects(None);
        }
    }

    pub fn set_clock(&mut self, now: Time, clock: Clock) {
        self.clock.set(now, clock);
    }

    /// Messages that are already delayed are not affected.
    pub fn set_shaper(&mut self, shaper: Option<Box<dyn Shaper>>) {
        self.shaper = shaper;
    }

    /// Ends a turn.
    pub fn advance(&mut self, now: Time) {
        self.set_time(now);
        while let Some(due) = self.delayed.pop_due(now) {
            match due {
                Delayed::Inbound { from, message, reply_delay } => {
                    self.deliver(from, message, reply_delay);
                }
                Delayed::Outbound { to, message } => self.send(to, message, Duration::ZERO),
            }
        }
        for _ in 0..MAX_LOOPBACK_ROUNDS {
            for _ in 0..self.loopback.len() {
                let message = self.loopback.pop_front().expect("it was counted");
                self.shape_or_deliver(self.id.into(), message);
            }
            self.protocol.advance(&mut self.cx);
            self.apply_effects(None);
            if self.loopback.is_empty() {
                break;
            }
        }
        if let Some(job) = self.journal.log_job(|| self.protocol.checkpoint()) {
            self.submitted = self.appended;
            self.outputs.push(Output::Disk(job));
        }
        if let Some(job) = self.journal.checkpoint_job() {
            self.outputs.push(Output::Disk(job));
        }
    }

    /// The outputs of the turns so far. A turn's disk jobs come after its messages.
    pub fn outputs(&mut self) -> std::vec::Drain<'_, Output<P::Message>> {
        self.outputs.drain(..)
    }

    /// When the next turn is needed if no input comes first. It may be in the past.
    #[inline]
    pub fn deadline(&self) -> Time {
        if !self.loopback.is_empty() {
            return self.now;
        }
        self.clock.driver(self.protocol.deadline()).min(self.delayed.deadline())
    }

    #[inline]
    fn set_time(&mut self, now: Time) {
        self.now = now;
        self.cx.now = self.clock.local(now);
        self.cx.wall = self.clock.wall(self.cx.now);
    }

    #[inline]
    fn shape_or_deliver(&mut self, from: Address, message: P::Message) {
        match self.shaper.as_mut().map(|shaper| shaper.delivery(P::traffic(&message))) {
            None => self.deliver(from, message, Duration::ZERO),
            Some(delivery) => self.shape(from, message, delivery),
        }
    }

    fn shape(&mut self, from: Address, message: P::Message, delivery: Delivery) {
        let Delivery { copies, delay, reply_delay } = delivery;
        for message in std::iter::repeat_n(message, copies.into()) {
            if delay.is_zero() {
                self.deliver(from, message, reply_delay);
            } else {
                self.delayed
                    .push(self.now + delay, Delayed::Inbound { from, message, reply_delay });
            }
        }
    }

    #[inline]
    fn deliver(&mut self, from: Address, message: P::Message, reply_delay: Duration) {
        if self.journal.waiting_bytes() < MAX_WAITING_BYTES && self.held.len() < MAX_HELD_MESSAGES {
            self.protocol.receive(from, message, &mut self.cx);
            self.apply_effects(Some((from, reply_delay)));
        }
    }

    /// Applies the effects of one call. `replies` gives a receiver and the delay of messages to it.
    #[inline]
    fn apply_effects(&mut self, replies: Option<(Address, Duration)>) {
        if !self.cx.effects.is_empty() {
            self.drain_effects(replies);
        }
    }

    fn drain_effects(&mut self, replies: Option<(Address, Duration)>) {
        let delay = |to| match replies {
            Some((sender, delay)) if sender == to => delay,
            _ => Duration::ZERO,
        };
        let mut effects = std::mem::take(&mut self.cx.effects);
        for effect in effects.drain(..) {
            match effect {
                Effect::SendWhenDurable(to, message) if self.durable < self.appended => {
                    let (until, delay) = (self.appended, delay(to));
                    self.held.push_back(Held { until, to, message, delay });
                }
                Effect::Send(to, message) | Effect::SendWhenDurable(to, message) => {
                    self.send(to, message, delay(to));
                }
                Effect::Persist(record) => {
                    self.journal.append(&record);
                    self.appended.0 += 1;
                }
                Effect::Emit(event) => self.outputs.push(Output::Event(event)),
            }
        }
        self.cx.effects = effects;
    }

    #[inline]
    fn send(&mut self, to: Address, message: P::Message, delay: Duration) {
        if !delay.is_zero() {
            self.delayed.push(self.now + delay, Delayed::Outbound { to, message });
        } else if to == Address::Node(self.id) {
            self.loopback.push_back(message);
        } else {
            self.outputs.push(Output::Send(to, message));
        }
    }
}
