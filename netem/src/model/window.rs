//! Cubic's congestion window (RFC 9438), as Linux implements it. It limits a busy connection on a
//! lossy link.

use std::time::Duration;

/// The RFC's β, C and α.
const DECREASE: f64 = 0.7;
const CUBIC: f64 = 0.4;
const RENO_INCREASE: f64 = 3.0 * (1.0 - DECREASE) / (1.0 + DECREASE);
/// The most that congestion avoidance adds for each acknowledgement.
const MAX_INCREASE: f64 = 0.5;
const INITIAL_SEGMENTS: f64 = 10.0;
const MIN_SSTHRESH: f64 = 2.0;

/// Sizes are in segments. Only whole ones can be sent; the fraction accumulates growth.
#[derive(Clone, Debug)]
pub(super) struct CongestionWindow {
    size: f64,
    /// The slow start threshold.
    ssthresh: f64,
    /// The size at the last loss, where the cubic curve levels off.
    w_max: f64,
    /// Begins with the first growth after a loss.
    epoch: Option<Epoch>,
    /// Acknowledgements grow the window only up to this time, while it is what limits the sender.
    limiting_until: Duration,
}

#[derive(Clone, Debug)]
struct Epoch {
    /// When the curve reaches `w_max`, in seconds.
    w_max_at: f64,
    /// The size that Reno would have by now, which is cubic's lower bound.
    reno: f64,
}

impl Default for CongestionWindow {
    fn default() -> Self {
        Self {
            size: INITIAL_SEGMENTS,
            ssthresh: f64::INFINITY,
            w_max: 0.0,
            epoch: None,
            limiting_until: Duration::ZERO,
        }
    }
}

impl CongestionWindow {
    pub(super) fn admits(&self, in_flight: usize) -> bool {
        in_flight < self.size as usize
    }

    /// Raises the window to the size that slow start would reach with this much in flight.
    #[inline]
    pub(super) fn raise_for(&mut self, in_flight: usize) {
        self.size = self.size.max(2.0 * in_flight as f64);
    }

    /// Records whether the window limits a segment whose acknowledgement is due at `acknowledged`.
    pub(super) fn on_send(&mut self, in_flight: usize, acknowledged: Duration) {
        let in_slow_start = self.size < self.ssthresh;
        if !self.admits(if in_slow_start { 2 * in_flight } else { in_flight }) {
            self.limiting_until = acknowledged;
        }
    }

    /// For each segment that is acknowledged, except in fast recovery.
    pub(super) fn grow(&mut self, now: Duration, round_trip: Duration) {
        if now > self.limiting_until {
            return;
        }
        if self.size < self.ssthresh {
            self.size += 1.0;
            return;
        }
        let size = self.size.floor();
        let epoch = self.epoch.get_or_insert_with(|| {
            self.w_max = self.w_max.max(size);
            let climb = libm::cbrt((self.w_max - size) / CUBIC);
            Epoch { w_max_at: now.as_secs_f64() + climb, reno: size }
        });
        epoch.reno += RENO_INCREASE / size;
        let past = (now + round_trip).as_secs_f64() - epoch.w_max_at;
        let cubic = self.w_max + (CUBIC * past * past * past).trunc();
        let target = cubic.max(epoch.reno.floor());
        self.size += ((target - size) / size).clamp(0.0, MAX_INCREASE);
    }

    /// Sets the threshold that recovery from a loss will end at.
    pub(super) fn on_loss(&mut self) {
        let size = self.size.floor();
        // Fast convergence: a sender that did not regain its last `w_max` lowers it further.
        let share = if size < self.w_max { (1.0 + DECREASE) / 2.0 } else { 1.0 };
        self.w_max = (share * size).floor();
        self.ssthresh = (DECREASE * size).floor().max(MIN_SSTHRESH);
        self.epoch = None;
    }

    /// For each segment that is acknowledged in fast recovery, so that the sender slows down
    /// without pausing (RFC 6937).
    pub(super) fn reduce(&mut self) {
        self.size = self.ssthresh.max(self.size - (1.0 - DECREASE));
    }

    pub(super) fn end_reduction(&mut self) {
        self.size = self.ssthresh;
    }

    /// After a retransmission timeout, slow start begins again from one segment.
    pub(super) fn restart(&mut self) {
        (self.size, self.w_max, self.epoch) = (1.0, 0.0, None);
    }
}
