//! Settings as people write them. Profiles use this to read their keys, and each system to read its
//! own section.

pub mod limits;
mod problem;
mod reader;
mod units;

use std::ops::RangeInclusive;
use std::time::Duration;

pub use problem::{Checked, Problem, Under, excerpt, suggest};
pub use reader::{Either, List, plain_word, read, same_word};
pub use units::*;

pub use crate::ensure;

/// A count, if it is given.
pub fn bounded(
    key: &str,
    written: Option<u64>,
    range: RangeInclusive<usize>,
) -> Checked<Option<usize>> {
    let count = written.map(|count| usize::try_from(count).unwrap_or(usize::MAX));
    ensure!(
        count.is_none_or(|count| range.contains(&count)),
        at key,
        "out of range; write from {} to the limit of {}", range.start(), range.end()
    );
    Ok(count)
}

/// A time of at least `least`, if it is given.
pub fn within(key: &str, written: Option<Span>, least: Duration) -> Checked<Option<Duration>> {
    let time = time(written);
    ensure!(
        time.is_none_or(|time| (least..=limits::WAIT).contains(&time)),
        at key,
        "out of range; write from {} to the limit of {}", Span(least), Span(limits::WAIT)
    );
    Ok(time)
}

/// A time that something waits or lasts for, if it is given.
pub fn wait(key: &str, written: Option<Span>) -> Checked<Option<Duration>> {
    within(key, written, Duration::from_millis(1))
}

/// The length of an optional span.
pub fn time(span: Option<Span>) -> Option<Duration> {
    span.map(|span| span.0)
}
