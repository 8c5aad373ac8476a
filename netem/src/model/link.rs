//! One direction of a link: when a packet arrives, if it does. Packets stay in order.

use std::time::Duration;

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::jitter::{Jitter, SampleAndHold};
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
    pub line: Option<u32>,
}

/// Periods in which every packet is lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Burst {
    /// The mean of the exponential gap between two bursts.
    pub every: Duration,
    pub lasting: Duration,
}

impl LinkSpec {
    /// A link that only delays.
    pub fn constant(delay: Duration) -> Self {
        Self { delay: Delay::Constant(delay), ..Self::default() }
    }

    /// Checks that the parameters are in range and consistent.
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
            "jitter needs a delay above 0, since a delay cannot be negative",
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
    hold: Option<SampleAndHold>,
    jitter: Option<Jitter>,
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
            hold: SampleAndHold::new(&spec.delay),
            jitter: Jitter::new(median, spec.jitter),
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

    /// A link to pass to [`reconfigure`](Self::reconfigure), which discards its generator.
    pub(crate) fn unseeded(spec: LinkSpec) -> Self {
        Self::new(spec, rng(0, "unused"))
    }

    pub(super) fn with_queue(self, queue: &Queue) -> Self {
        Self { queue: queue.clone(), ..self }
    }

    pub(super) fn reconfigure(&mut self, new: Self) {
        let old = std::mem::replace(self, new);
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
        (!self.loses(now)).then(|| self.deliver(now, bytes))
    }

    /// When a probe arrives. It is never lost, takes no bandwidth and bypasses the queue, so probes
    /// and load do not affect each other.
    pub(crate) fn probe(&mut self, now: Duration) -> Duration {
        // A varying delay is already sampled up to the end of the queue, and cannot be rewound.
        now + self.delay_at(now + self.backlog(now))
    }

    /// Whether the link has neither loss nor a bandwidth limit.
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

    /// Decides at random whether one packet is lost.
    #[inline]
    pub(super) fn loses(&mut self, now: Duration) -> bool {
        self.spec.burst.is_some_and(|burst| self.in_burst(burst, now))
            || (self.spec.loss > 0.0 && self.rng.random::<f64>() < self.spec.loss)
    }

    /// Sends a packet that is not lost, and returns its arrival time.
    #[inline]
    pub(super) fn deliver(&mut self, now: Duration, bytes: usize) -> Duration {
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
        match &mut self.jitter {
            Some(jitter) => {
                (delay + jitter.at(departure, &mut self.rng)).saturating_sub(self.median)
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
