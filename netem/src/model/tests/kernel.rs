//! The stream model and the throughput formula against Linux's cubic. The figures were measured
//! on the packet engine, by `benches/switch`.

use std::time::Duration;

use crate::{Link, LinkSpec, Stream, rng, tcp_bytes_per_second};

use super::*;

/// For each loss, the kB/s of one connection at each of `RTTS_MS`.
const THROUGHPUT: [(f64, [f64; 3]); 6] = [
    (0.1, [107.0, 47.0, 27.0]),
    (0.05, [249.0, 92.0, 48.0]),
    (0.03, [381.0, 134.0, 65.0]),
    (0.01, [775.0, 264.0, 134.0]),
    (0.001, [2634.0, 920.0, 542.0]),
    (0.0001, [8257.0, 3565.0, 2771.0]),
];
const RTTS_MS: [u64; 3] = [20, 62, 130];

fn throughput_cases() -> impl Iterator<Item = (Duration, f64, f64)> {
    THROUGHPUT.into_iter().flat_map(|(loss, rates)| {
        RTTS_MS.into_iter().zip(rates).map(move |(rtt, rate)| (ms(rtt), loss, rate * 1e3))
    })
}

fn lossy(rtt: Duration, loss: f64) -> (Stream<Duration>, Link) {
    let spec = LinkSpec { loss, ..LinkSpec::constant(rtt / 2) };
    (Stream::new(rtt), Link::new(spec, rng(7, "kernel")))
}

/// Bytes a second, over enough of them for 300 losses or more.
fn bulk(rtt: Duration, loss: f64) -> f64 {
    const MESSAGE_BYTES: usize = 16 * 1448;
    let (mut stream, mut link) = lossy(rtt, loss);
    let (mut now, mut arrivals) = (Duration::ZERO, Vec::new());
    let messages = ((25.0 / loss) as usize).max(8_000);
    while arrivals.len() < messages {
        while stream.queued_bytes() < 4 << 20 {
            stream.send(now, &mut link, now, MESSAGE_BYTES);
        }
        now = stream.deadline().unwrap();
        arrivals.extend(stream.receive(now, &mut link).map(|_| now));
    }
    let steady = &arrivals[messages / 4..];
    (steady.len() * MESSAGE_BYTES) as f64 / (now - steady[0]).as_secs_f64()
}

/// The extra delays of evenly spaced messages, in ascending order.
fn stalls(rtt: Duration, loss: f64, rate: u32, bytes: usize) -> Vec<Duration> {
    let (mut stream, mut link) = lossy(rtt, loss);
    let mut stalls = Vec::new();
    for sent in (0..2000 * u64::from(rate)).map(|index| Duration::from_secs(index) / rate) {
        while let Some(now) = stream.deadline().filter(|deadline| *deadline <= sent) {
            stalls.extend(stream.receive(now, &mut link).map(|sent| now - sent - rtt / 2));
        }
        stream.send(sent, &mut link, sent, bytes);
    }
    stalls.sort_unstable();
    stalls
}

#[test]
fn the_formula_gives_the_kernel_s_throughput() {
    for (rtt, loss, kernel) in throughput_cases() {
        assert_near(tcp_bytes_per_second(rtt, loss), kernel, 0.2);
    }
    assert_eq!(tcp_bytes_per_second(ms(20), 0.0), f64::INFINITY);
}

#[test]
fn a_bulk_transfer_has_the_kernel_s_throughput() {
    // Beyond this, the acknowledgements that the kernel loses begin to cost it timeouts.
    for (rtt, loss, kernel) in throughput_cases().filter(|(_, loss, _)| *loss <= 0.03) {
        assert_near(bulk(rtt, loss), kernel, 0.15);
    }
}

#[test]
fn a_steady_load_is_held_up_as_on_the_kernel() {
    for (rtt, loss, rate, bytes, mean_ms, p99_ms) in [
        (62, 0.01, 50, 300, 2.8, 82.0),
        (62, 0.001, 500, 300, 1.6, 46.0),
        (20, 0.01, 100, 2000, 2.4, 38.0),
        (130, 0.01, 200, 300, 36.1, 198.0),
        (130, 0.01, 300, 300, 185.6, 1509.0),
        (62, 0.001, 300, 2000, 105.3, 1401.0),
        (130, 0.001, 100, 1200, 3.7, 102.0),
        (130, 0.0001, 200, 6000, 163.9, 2530.0),
    ] {
        let stalls = stalls(ms(rtt), loss, rate, bytes);
        assert_near(moments(&stalls).0, mean_ms, 0.3);
        assert_near(stalls[stalls.len() * 99 / 100].as_secs_f64() * 1e3, p99_ms, 0.3);
    }
}
