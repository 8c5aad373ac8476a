//! TCP's throughput under random loss, in closed form.

use std::time::Duration;

use super::sender::{MIN_RTO, SEGMENT_BYTES};

/// Cubic's mean window is this times `(rtt / loss)^¾`. RFC 9438 derives 1.054 for evenly spaced
/// losses. Random ones leave some long gaps, in which the window grows fast.
const CUBIC_FACTOR: f64 = 1.2;
/// A segment costs this times `loss²` retransmission timeouts, since one takes two losses.
const TIMEOUT_FACTOR: f64 = 5.0;

/// The payload that one cubic connection carries in the steady state, if a share `loss` of its
/// packets is lost at random. It is infinite without loss.
///
/// The two factors above are fitted to Linux, and it is within a fifth of that for round trips of
/// 20 to 130 ms and losses of 0.01% to 10%.
pub fn tcp_bytes_per_second(rtt: Duration, loss: f64) -> f64 {
    if loss <= 0.0 {
        return f64::INFINITY;
    }
    let cubic = CUBIC_FACTOR * libm::pow(rtt.as_secs_f64() / loss, 0.75);
    let reno = libm::sqrt(1.5 / loss);
    let sending = rtt.as_secs_f64() / cubic.max(reno);
    let stalled = TIMEOUT_FACTOR * loss * loss * (rtt + MIN_RTO).as_secs_f64();
    SEGMENT_BYTES as f64 / (sending + stalled)
}
