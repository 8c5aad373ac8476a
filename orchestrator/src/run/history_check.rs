//! Checks an attempt's history, and counts its stale reads.

use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use quorumbox_checker::{Budget, History, ReadError, ReadFreshness, Report, check, freshness};
use quorumbox_model::results::{Freshness, median, millis};
use quorumbox_node::Time;

use super::history::stamp;

/// Without probes, reads are grouped by age, with this many groups for each factor of ten.
const GROUPS_PER_DECADE: f64 = 3.0;
/// A read counts toward a probe's delay if its age is this near, or within a tenth.
const PROBE_SLACK: Duration = Duration::from_micros(500);

pub(super) struct HistoryCheck {
    pub(super) report: Report,
    /// The reads sent during the recording.
    pub(super) reads: Vec<ReadFreshness>,
    pub(super) lost_writes: u64,
}

impl HistoryCheck {
    /// Reads the file back, so that the history that is checked is the one that is saved.
    pub(super) fn of(path: &Path, recording: &Range<Time>) -> Result<Self> {
        let history = match History::read(File::open(path)?) {
            Err(ReadError::Empty) => History::new(),
            read => read.with_context(|| format!("cannot read {} back", path.display()))?,
        };
        let quorumbox_checker::Freshness { mut reads, lost_writes } = freshness(&history);
        reads.retain(|read| {
            !recording.is_empty()
                && (stamp(recording.start)..stamp(recording.end)).contains(&read.invoke)
        });
        Ok(Self { report: check(&history, &Budget::default()), reads, lost_writes })
    }
}

/// The chance of a fresh read by its age: at each of the `probes`' delays, if there are any.
pub(super) fn freshness_by_age<'a>(
    reads: impl Iterator<Item = &'a ReadFreshness>,
    probes: &[Duration],
) -> Vec<Freshness> {
    let mut groups = std::collections::BTreeMap::<u128, (Vec<Duration>, u64)>::new();
    for (age, stale) in
        reads.filter_map(|read| Some((Duration::from_nanos(read.since_write?), read.stale)))
    {
        let fits = |delay: &&Duration| delay.abs_diff(age) <= PROBE_SLACK.max(**delay / 10);
        let group = match probes.iter().filter(fits).min_by_key(|delay| delay.abs_diff(age)) {
            Some(delay) => delay.as_nanos(),
            None if !probes.is_empty() => continue,
            None => ((age.as_micros() as f64).log10() * GROUPS_PER_DECADE) as u128,
        };
        let (ages, fresh) = groups.entry(group).or_default();
        ages.push(age);
        *fresh += u64::from(!stale);
    }
    let point = |(ages, fresh): (Vec<_>, _)| {
        Some(Freshness { after_ms: millis(median(&ages)?), reads: ages.len() as u64, fresh })
    };
    groups.into_values().filter_map(point).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_reads_do_not_dilute_a_probe() {
        let read = |ms: u64, stale| ReadFreshness {
            invoke: 0,
            client: 0,
            stale,
            since_write: Some(ms * 1_000_000),
        };
        let reads = [read(50, true), read(51, false), read(200, false), read(900, false)];
        let points = freshness_by_age(reads.iter(), &[Duration::from_millis(50)]);
        assert_eq!(
            points.iter().map(|point| (point.reads, point.fresh)).collect::<Vec<_>>(),
            [(2, 1)]
        );
    }
}
