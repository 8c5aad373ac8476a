//! Cubic's congestion window (RFC 9438), as Linux keeps it. On a link that loses packets, it is
//! what limits a busy connection.

use std::time::Duration;

/// The RFC's β, C and α.
const DECREASE: f64 = 0.7;
const CUBIC: f64 = 0.4;
const RENO_INCREASE: f64 = 3.0 * (1.0 - DECREASE) / (1.0 + DECREASE);
/// The most that congestion avoidance adds for each acknowledgement.
const MAX_INCREASE: f64 = 0.5;
const INITIAL_SEGMENTS: f64 = 10.0;
const MIN_THRESHOLD: f64 = 2.0;

/// Sizes are in segments. Only whole ones can be sent, and the fraction is growth to come.
#[derive(Clone, Debug)]
pub(super) struct Window {
    size: f64,
    /// Slow start ends here.
    threshold: f64,
    /// The size at the last loss, where the curve levels off.
    plateau: f64,
    /// Begins with the first growth after a loss.
    epoch: Option<Epoch>,
    /// A window grows only while it is the limit: by acknowledgements up to this time.
    limiting_until: Duration,
}

#[derive(Clone, Debug)]
struct Epoch {
    /// When the curve reaches the plateau, in seconds.
    plateau_at: f64,
    /// What Reno would have by now, which cubic never falls behind.
    reno: f64,
}

impl Default for Window {
    fn default() -> Self {
        Self {
            size: INITIAL_SEGMENTS,
            threshold: f64::INFINITY,
            plateau: 0.0,
            epoch: None,
            limiting_until: Duration::ZERO,
        }
    }
}

impl Window {
    pub(super) fn admits(&self, in_flight: usize) -> bool {
        in_flight < self.size as usize
    }

    /// Makes it at least what slow start leaves to a sender with this much in flight.
    #[inline]
    pub(super) fn open_for(&mut self, in_flight: usize) {
        self.size = self.size.max(2.0 * in_flight as f64);
    }

    /// Notes what is in flight with a segment whose acknowledgement is due at `acknowledged`.
    pub(super) fn note_use(&mut self, in_flight: usize, acknowledged: Duration) {
        let in_slow_start = self.size < self.threshold;
        if !self.admits(if in_slow_start { 2 * in_flight } else { in_flight }) {
            self.limiting_until = acknowledged;
        }
    }

    /// For each segment that is acknowledged, except in fast recovery.
    pub(super) fn grow(&mut self, now: Duration, round_trip: Duration) {
        if now > self.limiting_until {
            return;
        }
        if self.size < self.threshold {
            self.size += 1.0;
            return;
        }
        let size = self.size.floor();
        let epoch = self.epoch.get_or_insert_with(|| {
            self.plateau = self.plateau.max(size);
            let climb = libm::cbrt((self.plateau - size) / CUBIC);
            Epoch { plateau_at: now.as_secs_f64() + climb, reno: size }
        });
        epoch.reno += RENO_INCREASE / size;
        let past = (now + round_trip).as_secs_f64() - epoch.plateau_at;
        let cubic = self.plateau + (CUBIC * past * past * past).trunc();
        let target = cubic.max(epoch.reno.floor());
        self.size += ((target - size) / size).clamp(0.0, MAX_INCREASE);
    }

    /// Sets the threshold that recovery from a loss will end at.
    pub(super) fn note_loss(&mut self) {
        let size = self.size.floor();
        // Fast convergence: a sender that did not regain its last plateau aims lower.
        let share = if size < self.plateau { (1.0 + DECREASE) / 2.0 } else { 1.0 };
        self.plateau = (share * size).floor();
        self.threshold = (DECREASE * size).floor().max(MIN_THRESHOLD);
        self.epoch = None;
    }

    /// For each segment that is acknowledged in fast recovery, so that the sender slows down
    /// without pausing (RFC 6937).
    pub(super) fn reduce(&mut self) {
        self.size = self.threshold.max(self.size - (1.0 - DECREASE));
    }

    pub(super) fn end_reduction(&mut self) {
        self.size = self.threshold;
    }

    /// After a retransmission timeout, slow start begins again from one segment.
    pub(super) fn restart(&mut self) {
        (self.size, self.plateau, self.epoch) = (1.0, 0.0, None);
    }
}
