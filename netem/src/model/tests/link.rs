//! The link model: order, moments at any rate, loss and bandwidth.

use std::time::Duration;

use crate::{Burst, Delay, Link, LinkSpec, rng};

use super::*;

const PACKETS: u32 = 400_000;

fn arrivals(spec: &LinkSpec, gap: Duration) -> Vec<Option<Duration>> {
    let mut link = Link::new(spec.clone(), rng(3, "test"));
    (0..PACKETS).map(|index| link.transmit(gap * index, 1000)).collect()
}

fn delays(spec: &LinkSpec, gap: Duration) -> Vec<Duration> {
    let arrivals = arrivals(spec, gap);
    assert!(arrivals.is_sorted());
    arrivals.into_iter().zip(0..).map(|(arrival, index)| arrival.unwrap() - gap * index).collect()
}

#[test]
fn jitter_has_the_configured_moments_at_any_rate() {
    // From small against the delay to twice the delay.
    for (delay, jitter, tolerance) in [(30, 1, 0.002), (2, 1, 0.03), (1, 2, 0.1)] {
        let spec = LinkSpec { jitter: ms(jitter), ..LinkSpec::constant(ms(delay)) };
        for gap in [ms(jitter) / 4, ms(2), ms(20), ms(1000)] {
            let (mean, deviation) = moments(&delays(&spec, gap));
            assert_near(mean, delay as f64, tolerance);
            assert_near(deviation, jitter as f64, tolerance.max(0.03));
        }
    }
}

#[test]
fn a_distribution_keeps_its_moments_at_any_rate() {
    let spec = LinkSpec { delay: Delay::Exponential { mean: ms(1) }, ..LinkSpec::default() };
    for gap in [ms(1) / 4, ms(100)] {
        let (mean, deviation) = moments(&delays(&spec, gap));
        assert_near(mean, 1.0, 0.05);
        assert_near(deviation, 1.0, 0.05);
    }
}

#[test]
fn losses_are_as_frequent_and_as_long_as_configured() {
    let lost = |arrivals: &[Option<Duration>]| {
        arrivals.iter().filter(|arrival| arrival.is_none()).count() as f64 / f64::from(PACKETS)
    };
    assert_near(
        lost(&arrivals(&LinkSpec { loss: 0.01, ..LinkSpec::default() }, ms(1))),
        0.01,
        0.05,
    );
    let burst = Some(Burst { every: ms(180), lasting: ms(20) });
    let bursty = arrivals(&LinkSpec { burst, ..LinkSpec::default() }, ms(1));
    assert_near(lost(&bursty), 0.1, 0.05);
    let complete_runs = bursty.split(Option::is_some).rev().skip(1);
    assert!(complete_runs.map(<[_]>::len).all(|run| run % 20 <= 2));
}

#[test]
fn an_overloaded_link_runs_at_its_bandwidth_behind_a_bounded_queue() {
    let spec = LinkSpec { bandwidth: Some(8_000_000), ..LinkSpec::constant(ms(5)) };
    let gap = ms(1) / 2;
    let arrivals = arrivals(&spec, gap);
    assert_eq!(arrivals[..2], [Some(ms(6)), Some(ms(7))]);
    assert_near(arrivals.iter().flatten().count() as f64, f64::from(PACKETS / 2), 0.001);
    let delays = arrivals.iter().zip(0..).filter_map(|(at, index)| Some((*at)? - gap * index));
    assert_eq!(delays.max(), Some(ms(106)));
}

#[test]
fn a_shortened_delay_does_not_overtake() {
    let mut link = Link::new(LinkSpec::constant(ms(50)), rng(3, "test"));
    assert_eq!(link.transmit(ms(0), 100), Some(ms(50)));
    link.reconfigure(Link::unseeded(LinkSpec::constant(ms(1))));
    assert_eq!(link.transmit(ms(1), 100), Some(ms(50)));
    assert_eq!(link.transmit(ms(60), 100), Some(ms(61)));
}
