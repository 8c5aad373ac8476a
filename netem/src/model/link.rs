//! One direction of a link: when a packet arrives, if it does. Packets stay in order.

use std::time::Duration;

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::jitter::{Hold, Wander};
use super::{Delay, InvalidModel, Rng, require};

/// A link with a bandwidth drops packets once this much sending time is queued...
const QUEUE_TIME: Duration = Duration::from_millis(100);
/// ...and this many bytes, so that even a slow one holds TCP's first ten segments.
const QUEUE_BYTES: usize = 16 * 1024;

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
}

/// The state of one direction of a link.
#[derive(Clone, Debug)]
pub struct Link {
    spec: LinkSpec,
    rng: Rng,
    median: Duration,
    hold: Option<Hold>,
    wander: Option<Wander>,
    /// The start of the current or next burst, drawn when a packet first needs it.
    burst_start: Option<Duration>,
    /// When the last queued bit will have left.
    busy_until: Duration,
    last_arrival: Duration,
}

impl Link {
    pub fn new(spec: LinkSpec, rng: Rng) -> Self {
        let median = spec.delay.median();
        Self {
            median,
            hold: Hold::new(&spec.delay),
            wander: Wander::new(median, spec.jitter),
            burst_start: None,
            busy_until: Duration::ZERO,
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

    /// Applies to packets from now on. They do not overtake those already under way.
    pub fn set_spec(&mut self, spec: LinkSpec) {
        self.continue_as(Self::new(spec, self.rng.clone()));
    }

    /// [`set_spec`](Self::set_spec) without the slow part, for a caller that holds a lock.
    pub(crate) fn continue_as(&mut self, fresh: Self) {
        let (busy_until, last_arrival) = (self.busy_until, self.last_arrival);
        *self = Self { busy_until, last_arrival, rng: self.rng.clone(), ..fresh };
    }

    /// When a packet sent at `now` arrives, or `None` if it is lost.
    #[inline]
    pub fn transmit(&mut self, now: Duration, bytes: usize) -> Option<Duration> {
        (!self.queue_is_full(now) && !self.loses(now)).then(|| self.carry(now, bytes))
    }

    /// How long a packet sent at `now` would wait for bandwidth.
    pub fn backlog(&self, now: Duration) -> Duration {
        self.busy_until.saturating_sub(now)
    }

    /// Forgets the bytes that are still waiting for bandwidth.
    pub fn drop_backlog(&mut self, now: Duration) {
        self.last_arrival = self.last_arrival.saturating_sub(self.backlog(now));
        self.busy_until = self.busy_until.min(now);
    }

    /// Whether a packet sent at `now` would be dropped for want of room.
    #[inline]
    pub fn queue_is_full(&self, now: Duration) -> bool {
        self.spec.bandwidth.is_some_and(|bandwidth| {
            self.backlog(now) > QUEUE_TIME.max(sending_time(QUEUE_BYTES, bandwidth))
        })
    }

    #[inline]
    pub(crate) fn can_lose(&self) -> bool {
        self.spec.loss > 0.0 || self.spec.burst.is_some()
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
        let mut sent = now;
        if let Some(bandwidth) = self.spec.bandwidth {
            self.busy_until = self.busy_until.max(now) + sending_time(bytes, bandwidth);
            sent = self.busy_until;
        }
        let mut arrival = sent;
        arrival += match &mut self.hold {
            Some(hold) => hold.at(sent, &self.spec.delay, &mut self.rng),
            None => self.median,
        };
        if let Some(wander) = &mut self.wander {
            arrival = (arrival + wander.at(sent, &mut self.rng)).saturating_sub(self.median);
        }
        self.last_arrival = self.last_arrival.max(arrival).max(sent);
        self.last_arrival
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

fn sending_time(bytes: usize, bits_per_second: u64) -> Duration {
    Duration::from_nanos((bytes as u64).saturating_mul(8_000_000_000) / bits_per_second)
}
