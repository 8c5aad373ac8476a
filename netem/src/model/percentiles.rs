//! A whole distribution from a few measured percentiles. Between two of them, the logarithm of the
//! duration is linear in the logarithm of the tail's share, as on an HDR percentile plot.

use std::time::Duration;

use super::{InvalidModel, from_nanos, require, scale};

type Point = (f64, Duration);

/// How often the maximum is drawn. The usual fio job for etcd makes about 10,000 syncs, and its
/// maximum is one of them.
const MAXIMUM_SHARE: f64 = 1e-4;

pub(super) fn validate(points: &[Point]) -> Result<(), InvalidModel> {
    require(points.iter().any(|(q, _)| *q < 1.0), "give a percentile below the maximum")?;
    require(
        points.iter().all(|(q, _)| (0.0..=1.0).contains(q)),
        "a percentile must be between 0 and 100",
    )?;
    require(
        points.is_sorted_by(|a, b| a.0 < b.0 && a.1 <= b.1),
        "percentiles must be distinct, and a higher one must not have a shorter time",
    )
}

pub(super) fn quantile(points: &[Point], q: f64) -> Duration {
    let above = points.partition_point(|point| point.0 <= q);
    match (&points[..above], &points[above..]) {
        ([], _) => below_first(points, q),
        ([.., last], _) if last.0 == q => last.1,
        ([.., low], [high, ..]) if high.0 < 1.0 => {
            between(low.1, high.1, progress(1.0 - low.0, 1.0 - high.0, q))
        }
        ([.., low], [maximum, ..]) => {
            // The cube keeps most of the top share near the last percentile.
            let tail = 1.0 - low.0;
            let along = progress(tail, MAXIMUM_SHARE.min(tail / 10.0), q).min(1.0);
            between(low.1, maximum.1, along * along * along)
        }
        ([.., low, high], []) => {
            // With no maximum, the last slope goes on for a tail ten times smaller, and no further.
            let q = q.min(1.0 - (1.0 - high.0) / 10.0);
            between(low.1, high.1, progress(1.0 - low.0, 1.0 - high.0, q))
        }
        ([only], []) => only.1,
    }
}

/// Extrapolates below the first percentile. Latencies have a floor not far below their median, so
/// this side is the narrower, and stops at half of the first figure at the lowest.
fn below_first(points: &[Point], q: f64) -> Duration {
    let (first_q, first) = points[0];
    let next = points.get(1).map_or(first, |point| point.1);
    let floor = first.div_duration_f64(next).sqrt().max(0.5);
    scale(first, floor + (1.0 - floor) * q / first_q)
}

/// How far `q` lies from one tail share to a smaller one, on a logarithmic scale.
fn progress(from_tail: f64, to_tail: f64, q: f64) -> f64 {
    libm::log(from_tail / (1.0 - q)) / libm::log(from_tail / to_tail)
}

fn between(low: Duration, high: Duration, along: f64) -> Duration {
    // Adding a nanosecond avoids the logarithm of zero.
    let [low, high] = [low, high].map(|end| end.as_nanos() as f64 + 1.0);
    from_nanos(low * libm::pow(high / low, along) - 1.0)
}
