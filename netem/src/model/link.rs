//! One direction of a link: when a packet arrives, if it does. Packets stay in order.

use std::time::Duration;

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::jitter::{Hold, Wander};
use super::queue::Queue;
use super::{Delay, InvalidModel, Rng, require, rng};

/// What one direction of a link does to packets. The default is a perfect link.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LinkSpec {
    pub delay: Delay,
    /// The standard deviation of this one direction. It leaves the mean delay as it is.
    pub jitter: Duration,
    /// The chance that a packet is lost, each independently.
    pub loss: f64,
    pub burst: Option<Burst>,
    /// Bits a second, headers included, behind a bounded queue.
    pub bandwidth: Option<u64>,
    /// The links of one network that have a bandwidth and the same line share one queue and that
    /// bandwidth. A link without a line has a queue of its own.
    #[serde(default)]
    pub line: Option<u32>,
}

/// Spells in which every packet is lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Burst {
    /// The mean of the exponential gap between two spells.
    pub every: Duration,
    pub lasting: Duration,
}

impl LinkSpec {
    /// A link that only delays.
    pub fn constant(delay: Duration) -> Self {
        Self { delay: Delay::Constant(delay), ..Self::default() }
    }

    /// Checks that a [`Link`] can do what this asks.
    pub fn validate(&self) -> Result<(), InvalidModel> {
        self.delay.validate()?;
        require((0.0..=1.0).contains(&self.loss), "loss must be between 0% and 100%")?;
        require(self.bandwidth != Some(0), "bandwidth must be above 0")?;
        require(
            self.burst.is_none_or(|burst| burst.every >= Duration::from_millis(1)),
            "bursts must be at least 1ms apart",
        )?;
        require(
            self.jitter.is_zero() || !self.delay.median().is_zero(),
            "jitter needs a delay to vary, since no packet arrives before it is sent",
        )
    }

    pub(super) fn shared_line(&self) -> Option<u32> {
        self.bandwidth.and(self.line)
    }
}

/// The state of one direction of a link.
#[derive(Debug)]
pub struct Link {
    spec: LinkSpec,
    rng: Rng,
    median: Duration,
    hold: Option<Hold>,
    wander: Option<Wander>,
    /// The start of the current or next burst, drawn when a packet first needs it.
    burst_start: Option<Duration>,
    queue: Queue,
    last_arrival: Duration,
}

impl Link {
    /// A link with a queue of its own. Only those in a table of [`Links`](super::Links) share one.
    pub fn new(spec: LinkSpec, rng: Rng) -> Self {
        let median = spec.delay.median();
        Self {
            median,
            hold: Hold::new(&spec.delay),
            wander: Wander::new(median, spec.jitter),
            burst_start: None,
            queue: Queue::default(),
            last_arrival: Duration::ZERO,
            spec,
            rng,
        }
    }

    pub fn spec(&self) -> &LinkSpec {
        &self.spec
    }

    /// The median of the configured delay.
    pub fn median_delay(&self) -> Duration {
        self.median
    }

    /// A link for another to [`continue_as`](Self::continue_as).
    pub(crate) fn successor(spec: LinkSpec) -> Self {
        Self::new(spec, rng(0, "replaced by its predecessor's"))
    }

    pub(super) fn behind(self, queue: &Queue) -> Self {
        Self { queue: queue.clone(), ..self }
    }

    pub(super) fn continue_as(&mut self, successor: Self) {
        let old = std::mem::replace(self, successor);
        if old.spec.shared_line() == self.spec.shared_line() {
            self.queue = old.queue;
        }
        (self.rng, self.last_arrival) = (old.rng, old.last_arrival);
    }

    /// When a packet sent at `now` arrives, or `None` if it is lost or finds the queue full.
    #[inline]
    pub fn transmit(&mut self, now: Duration, bytes: usize) -> Option<Duration> {
        self.full_until(now).is_none().then(|| self.transmit_waiting(now, bytes))?
    }

    /// The same for a packet that waits for room in the queue, as a [`Stream`](super::Stream)'s do.
    #[inline]
    pub fn transmit_waiting(&mut self, now: Duration, bytes: usize) -> Option<Duration> {
        (!self.loses(now)).then(|| self.carry(now, bytes))
    }

    /// When a probe of the delay arrives. It is never lost, takes no bandwidth and passes the queue,
    /// so that the load neither moves its figure nor feels it.
    pub(crate) fn probe(&mut self, now: Duration) -> Duration {
        // A varying delay has already been drawn up to the end of the queue, and cannot go back.
        now + self.delay_at(now + self.backlog(now))
    }

    /// Whether a packet's size makes no difference to it.
    #[inline]
    pub fn only_delays(&self) -> bool {
        !self.can_lose() && self.spec.bandwidth.is_none()
    }

    #[inline]
    pub(crate) fn can_lose(&self) -> bool {
        self.spec.loss > 0.0 || self.spec.burst.is_some()
    }

    /// How long a packet sent at `now` would wait for bandwidth.
    pub(super) fn backlog(&self, now: Duration) -> Duration {
        self.spec.bandwidth.map_or(Duration::ZERO, |_| self.queue.busy_until().saturating_sub(now))
    }

    /// When the queue next has room, if it has none at `now`.
    #[inline]
    pub(super) fn full_until(&self, now: Duration) -> Option<Duration> {
        self.queue.full_until(now, self.spec.bandwidth?)
    }

    /// Draws the fate of one packet.
    #[inline]
    pub(super) fn loses(&mut self, now: Duration) -> bool {
        self.spec.burst.is_some_and(|burst| self.in_burst(burst, now))
            || (self.spec.loss > 0.0 && self.rng.random::<f64>() < self.spec.loss)
    }

    /// When bytes that are not lost arrive.
    #[inline]
    pub(super) fn carry(&mut self, now: Duration, bytes: usize) -> Duration {
        let departure = self.spec.bandwidth.map_or(now, |bits| self.queue.push(now, bytes, bits));
        self.last_arrival = self.last_arrival.max(departure + self.delay_at(departure));
        self.last_arrival
    }

    #[inline]
    fn delay_at(&mut self, departure: Duration) -> Duration {
        let delay = match &mut self.hold {
            Some(hold) => hold.at(departure, &self.spec.delay, &mut self.rng),
            None => self.median,
        };
        match &mut self.wander {
            Some(wander) => {
                (delay + wander.at(departure, &mut self.rng)).saturating_sub(self.median)
            }
            None => delay,
        }
    }

    fn in_burst(&mut self, burst: Burst, now: Duration) -> bool {
        let mut gap = || Delay::Exponential { mean: burst.every }.sample(&mut self.rng);
        let start = self.burst_start.get_or_insert_with(|| now + gap());
        while *start + burst.lasting <= now {
            *start += burst.lasting + gap();
        }
        *start <= now
    }
}
