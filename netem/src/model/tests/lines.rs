//! Links that share a line, with packets and with streams. Every line carries 1,000 bytes a
//! millisecond, and every link takes 10 ms.

use std::time::Duration;

use crate::{HostId, LinkSpec, Links, Stream, rng};

use super::*;

const A: HostId = HostId(0);
const B: HostId = HostId(1);
const C: HostId = HostId(2);

fn narrow(line: Option<u32>) -> LinkSpec {
    LinkSpec { bandwidth: Some(8_000_000), line, ..LinkSpec::constant(ms(10)) }
}

fn network(spec: LinkSpec) -> Links {
    Links::new(&vec![vec![spec; 3]; 3], |_, _| rng(1, "test"))
}

/// When 1,000 bytes arrive at `B` and then at `C`, both sent from `A` at `now`.
fn arrivals(links: &mut Links, now: u64) -> [u128; 2] {
    [B, C].map(|to| links[(A, to)].transmit(ms(now), 1000).unwrap().as_millis())
}

#[test]
fn only_links_with_a_bandwidth_and_the_same_line_share_a_queue() {
    assert_eq!(arrivals(&mut network(narrow(Some(1))), 0), [11, 12]);
    assert_eq!(arrivals(&mut network(narrow(None)), 0), [11, 11]);
    let mut links = network(narrow(Some(1)));
    links.set_spec(A, C, narrow(Some(2)));
    assert_eq!(arrivals(&mut links, 0), [11, 11]);
    links.set_spec(A, C, LinkSpec { bandwidth: None, ..narrow(Some(1)) });
    assert_eq!(arrivals(&mut links, 5), [16, 15]);
}

#[test]
fn a_link_joins_and_leaves_a_line_while_it_is_busy() {
    let mut links = network(narrow(None));
    links.set_spec(A, B, narrow(Some(1)));
    links[(A, B)].transmit(ms(0), 50_000);
    links.set_spec(A, C, narrow(Some(1)));
    assert_eq!(arrivals(&mut links, 0), [61, 62]);
    links[(A, B)].transmit(ms(100), 50_000);
    links.set_spec(A, C, narrow(None));
    assert_eq!(arrivals(&mut links, 100), [161, 111]);
}

#[test]
fn a_full_line_drops_every_link_s_packets_and_passes_probes() {
    let mut links = network(narrow(Some(1)));
    while links[(A, B)].transmit(ms(0), 1000).is_some() {}
    assert_eq!(links[(A, C)].transmit(ms(0), 1000), None);
    assert_eq!(links[(A, C)].probe(ms(0)), ms(10));
    assert_eq!(links[(A, C)].transmit(ms(1), 1000), Some(ms(112)));
}

/// Streams from `A` to `B` and to `C` over one line.
struct Streams {
    links: Links,
    streams: [Stream<()>; 2],
    arrivals: [Vec<Duration>; 2],
}

impl Streams {
    fn new() -> Self {
        let streams = [(); 2].map(|()| Stream::new(ms(20)));
        Self { links: network(narrow(Some(1))), streams, arrivals: Default::default() }
    }

    fn send(&mut self, at: Duration, stream: usize, bytes: usize) {
        self.run_until(at);
        self.streams[stream].send(at, &mut self.links[(A, [B, C][stream])], (), bytes);
    }

    fn run_until(&mut self, end: Duration) {
        while let Some((now, stream)) =
            (0..2).filter_map(|stream| Some((self.streams[stream].deadline()?, stream))).min()
            && now <= end
        {
            let arrived = self.streams[stream].receive(now, &mut self.links[(A, [B, C][stream])]);
            self.arrivals[stream].extend(arrived.map(|()| now));
        }
    }

    fn finish(mut self) -> [Vec<Duration>; 2] {
        self.run_until(Duration::MAX);
        self.arrivals
    }
}

/// With their headers, these take the line for 3 s.
const BULK_BYTES: usize = 2000 * 1448;

#[test]
fn busy_streams_share_a_line_evenly() {
    let mut line = Streams::new();
    line.send(ms(0), 0, 2 * BULK_BYTES);
    line.send(ms(1000), 1, BULK_BYTES);
    let [first, second] = line.finish().map(|arrivals| arrivals[0].as_secs_f64());
    assert_near(first, 9.0, 0.01);
    assert_near(second - 1.0, 6.0, 0.05);
}

#[test]
fn a_message_waits_for_the_queue_and_not_for_another_stream_s_backlog() {
    let mut line = Streams::new();
    line.send(ms(0), 0, BULK_BYTES);
    line.send(ms(1000), 1, 100);
    assert_near((line.finish()[1][0] - ms(1000)).as_secs_f64(), 0.11, 0.02);
}

#[test]
fn a_dropped_stream_takes_its_own_backlog_and_no_other() {
    let mut line = Streams::new();
    (0..2).for_each(|stream| line.send(ms(0), stream, BULK_BYTES));
    line.run_until(ms(1000));
    line.streams[0] = Stream::new(ms(20));
    // The other had half of the first second, and of the 100 ms that were queued.
    assert_near(line.finish()[1][0].as_secs_f64(), 3.55, 0.02);
}

#[test]
fn a_long_message_keeps_its_stream_moving() {
    let mut line = Streams::new();
    line.send(ms(0), 0, BULK_BYTES);
    line.run_until(ms(2000));
    assert!(
        line.arrivals[0].is_empty() && line.streams[0].abort_deadline(ms(3000)) >= Some(ms(5000))
    );
    line.streams[0].set_cut(true);
    line.run_until(ms(9000));
    assert!(line.streams[0].abort_deadline(ms(3000)).is_some_and(|at| at < ms(5110)));
}
