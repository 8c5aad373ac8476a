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
fn a_backlog_leaves_sooner_once_the_loss_has_ended() {
    let finish = |healed: bool| {
        let mut script = Script::new(Stream::new, 0.05);
        script.send(ms(0), 4_000_000);
        script.run_until(ms(1000));
        if healed {
            script.link.reconfigure(Link::unseeded(LinkSpec::constant(ms(10))));
        }
        script.finish()[0]
    };
    assert!(finish(true) < finish(false) / 3);
}

#[test]
fn a_busy_stream_whose_link_gains_a_bandwidth_does_not_start_slowly() {
    let mut script = Script::new(Stream::new, 0.0);
    (0..500).for_each(|index| script.send(ms(index) / 5, 1448));
    let wide = LinkSpec { bandwidth: Some(1_000_000_000), ..LinkSpec::constant(ms(10)) };
    script.link.reconfigure(Link::unseeded(wide));
    (500..1000).for_each(|index| script.send(ms(index) / 5, 1448));
    assert!(
        script.finish().iter().zip(0..).all(|(arrival, index)| *arrival < ms(index) / 5 + ms(11))
    );
}

proptest::proptest! {
    #[test]
    fn everything_arrives_in_order_and_never_early(
        loss in 0.0..0.5,
        bandwidth in proptest::option::of(10_000..100_000_000u64),
        sends in proptest::collection::vec((0..30u64, 0..20_000usize), 1..60),
    ) {
        let (mut script, mut times) = (Script::new(Stream::new, loss), Vec::new());
        script.link.reconfigure(Link::unseeded(LinkSpec { bandwidth, ..script.link.spec().clone() }));
        for (gap, bytes) in sends {
            times.push(script.now + ms(gap));
            script.send(script.now + ms(gap), bytes);
        }
        assert!(script.finish().iter().zip(times).all(|(arrival, sent)| *arrival >= sent + ms(10)));
    }
}
