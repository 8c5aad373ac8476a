//! A congestion window in outline. On a link that loses packets, it is what limits a busy
//! connection: messages wait for acknowledgements, and share segments while they do.

use std::collections::VecDeque;
use std::time::Duration;

/// Cubic's response to a loss, and its growth a round trip while windows are small (RFC 9438).
const DECREASE: f64 = 0.7;
const INCREASE: f64 = 3.0 * (1.0 - DECREASE) / (1.0 + DECREASE);
const INITIAL_SEGMENTS: usize = 10;
const MIN_SEGMENTS: f64 = 2.0;

#[derive(Clone, Debug, Default)]
pub(super) struct Window {
    /// In segments. There is no limit before the first loss: slow start is not modelled.
    size: Option<f64>,
    /// When each unacknowledged segment left, or will leave.
    departures: VecDeque<Duration>,
    /// Further losses before this belong to the same event.
    recovering_until: Duration,
}

impl Window {
    /// When a segment that is ready at `now` leaves.
    pub(super) fn admit(&mut self, now: Duration, round_trip: Duration) -> Duration {
        while self.departures.pop_front_if(|left| *left + round_trip <= now).is_some() {}
        let mut departure = now.max(self.last_departure());
        if let Some(size) = &mut self.size
            && let Some(awaited) = self.departures.len().checked_sub(*size as usize)
        {
            departure = departure.max(self.departures[awaited] + round_trip);
            // As in Linux, a window grows only while it is the limit.
            *size += INCREASE / *size;
        }
        self.departures.push_back(departure);
        departure
    }

    pub(super) fn last_departure(&self) -> Duration {
        self.departures.back().copied().unwrap_or_default()
    }

    /// Notes that the segment which left at `departure` was lost.
    pub(super) fn shrink(&mut self, departure: Duration, round_trip: Duration) {
        if departure >= self.recovering_until {
            // Slow start leaves a window of up to twice what is in flight.
            let grown = INITIAL_SEGMENTS.max(2 * self.departures.len()) as f64;
            let size = MIN_SEGMENTS.max(DECREASE * self.size.unwrap_or(grown));
            (self.size, self.recovering_until) = (Some(size), departure + round_trip);
            self.spread_reduction(departure, round_trip, size as usize);
        }
    }

    /// Lets evenly chosen acknowledgements of the last round trip release a segment, and not just
    /// the latest, so that a sender slows down without pausing (RFC 6937).
    fn spread_reduction(&mut self, now: Duration, round_trip: Duration, size: usize) {
        let earlier = self.departures.partition_point(|left| *left + round_trip <= now);
        let in_flight = self.departures.split_off(earlier);
        let (count, kept) = (in_flight.len(), size.min(in_flight.len()));
        self.departures.extend((1..=kept).map(|nth| in_flight[nth * count / kept - 1]));
    }
}

/// The payload that one cubic connection carries in the steady state, if it loses a share `loss`
/// of its packets at random (RFC 9438, section 5). It is infinite without loss or without delay.
pub fn tcp_bytes_per_second(rtt: Duration, loss: f64) -> f64 {
    if loss <= 0.0 {
        return f64::INFINITY;
    }
    let cubic = 1.054 * libm::pow(rtt.as_secs_f64() / loss, 0.75);
    let reno = libm::sqrt(1.5 / loss);
    cubic.max(reno) * super::SEGMENT_BYTES as f64 / rtt.as_secs_f64()
}
