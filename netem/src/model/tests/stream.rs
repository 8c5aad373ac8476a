//! The stream model's stalls, as scripts over a link of 10 ms each way.

use std::time::Duration;

use crate::{Link, LinkSpec, Stream, rng};

use super::*;

struct Script {
    stream: Stream<usize>,
    link: Link,
    now: Duration,
    sent: usize,
    arrivals: Vec<Duration>,
}

impl Script {
    fn new(stream: fn(Duration) -> Stream<usize>, loss: f64) -> Self {
        let link = Link::new(LinkSpec { loss, ..LinkSpec::constant(ms(10)) }, rng(5, "test"));
        Self { stream: stream(ms(20)), link, now: ms(0), sent: 0, arrivals: Vec::new() }
    }

    fn run_until(&mut self, end: Duration) {
        while let Some(deadline) = self.stream.deadline().filter(|deadline| *deadline <= end) {
            self.now = self.now.max(deadline);
            while let Some(number) = self.stream.receive(self.now, &mut self.link) {
                assert_eq!(number, self.arrivals.len());
                self.arrivals.push(self.now);
            }
        }
        self.now = end;
    }

    fn send(&mut self, at: Duration, bytes: usize) {
        self.run_until(at);
        self.stream.send(at, &mut self.link, self.sent, bytes);
        self.sent += 1;
    }

    fn finish(mut self) -> Vec<Duration> {
        self.run_until(Duration::MAX);
        assert_eq!((self.arrivals.len(), self.stream.queued_bytes()), (self.sent, 0));
        self.arrivals
    }
}

/// The arrivals, in milliseconds, of small messages when the link is cut until `healed`.
fn after_cut(stream: fn(Duration) -> Stream<usize>, healed: u64, sends: &[u64]) -> Vec<u128> {
    let mut script = Script::new(stream, 0.0);
    script.stream.set_cut(true);
    let (during, after) = sends.split_at(sends.partition_point(|at| *at < healed));
    during.iter().for_each(|at| script.send(ms(*at), 100));
    script.run_until(ms(healed));
    script.stream.set_cut(false);
    after.iter().for_each(|at| script.send(ms(*at), 100));
    script.finish().iter().map(Duration::as_millis).collect()
}

#[test]
fn without_loss_a_message_takes_the_delay() {
    assert_eq!(after_cut(Stream::new, 0, &[0, 1, 50]), [10, 11, 60]);
}

#[test]
fn a_lone_loss_waits_for_the_timeout() {
    assert_eq!(after_cut(Stream::new, 1, &[0]), [230]);
}

#[test]
fn later_segments_expose_a_loss_in_a_round_trip_and_wait_for_it() {
    assert_eq!(after_cut(Stream::new, 1, &[0, 1, 2, 3, 40]), [33, 33, 33, 33, 50]);
    assert_eq!(after_cut(Stream::new, 1, &[0, 100]), [130, 130]);
    // One close follower could be reordering, so the sender waits a quarter of a round trip more.
    assert_eq!(after_cut(Stream::new, 1, &[0, 1]), [37, 37]);
}

#[test]
fn a_cut_holds_everything_until_the_backed_off_retransmission() {
    // Attempts at 220, 440, 880 and 1760 ms. What is sent after healing does not hasten them.
    assert_eq!(after_cut(Stream::new, 1000, &[0, 500, 1100]), [1770, 1790, 1790]);
}

#[test]
fn a_handshake_is_retried_without_backing_off() {
    assert_eq!(after_cut(|trip| Stream::opening(trip, ms(250)), 2600, &[0]), [2760]);
}

#[test]
fn loss_limits_a_bulk_transfer_as_it_limits_tcp() {
    let mut script = Script::new(Stream::new, 0.01);
    while script.sent < 20_000 {
        script.run_until(script.now + ms(1));
        while script.stream.queued_bytes() < 200_000 {
            script.send(script.now, 1448);
        }
    }
    // Mathis and others: sqrt(3/2p) segments a round trip.
    let round_trips = script.finish().last().unwrap().div_duration_f64(ms(20));
    assert_near(20_000.0 / round_trips, 12.2, 0.25);
}

#[test]
fn mean_stalls_are_near_those_measured_on_the_kernel() {
    // From benches/switch: 500 messages a second over a round trip of 62 ms.
    for (loss, kernel_ms) in [(0.001, 1.9), (0.01, 38.1)] {
        let mut script = Script::new(Stream::new, loss);
        script.link.set_spec(LinkSpec { loss, ..LinkSpec::constant(ms(31)) });
        script.stream.set_round_trip(ms(62));
        (0..200_000).for_each(|index| script.send(ms(2 * index), 300));
        let stall = |(arrival, index): (Duration, u64)| arrival - ms(2 * index + 31);
        let stalls: Vec<_> = script.finish().into_iter().zip(0..).map(stall).collect();
        assert_near(moments(&stalls).0, kernel_ms, 0.5);
    }
}

proptest::proptest! {
    #[test]
    fn everything_arrives_in_order_and_never_early(
        loss in 0.0..0.5,
        sends in proptest::collection::vec((0..30u64, 0..20_000usize), 1..60),
    ) {
        let (mut script, mut times) = (Script::new(Stream::new, loss), Vec::new());
        for (gap, bytes) in sends {
            times.push(script.now + ms(gap));
            script.send(script.now + ms(gap), bytes);
        }
        assert!(script.finish().iter().zip(times).all(|(arrival, sent)| *arrival >= sent + ms(10)));
    }
}
