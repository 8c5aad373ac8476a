//! Checks a take's history, and counts its stale reads.

use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use quorumbox_checker::{Budget, History, ReadError, ReadFreshness, Report, check, freshness};
use quorumbox_node::Time;

use super::history::stamp;
use super::self_check::median;
use crate::results::{Freshness, millis};

/// Reads that were not timed on purpose are grouped by age, this many groups to a factor of ten.
const GROUPS_PER_DECADE: f64 = 3.0;

pub(super) struct Audit {
    pub(super) report: Report,
    /// Those sent in recording time.
    pub(super) reads: Vec<ReadFreshness>,
    pub(super) lost_writes: u64,
}

impl Audit {
    /// It reads the file back, so that what is judged is what is kept.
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
        let nearest_probe =
            probes.iter().min_by_key(|delay| delay.abs_diff(age)).map(Duration::as_nanos);
        let group = nearest_probe
            .unwrap_or_else(|| ((age.as_micros() as f64).log10() * GROUPS_PER_DECADE) as u128);
        let (ages, fresh) = groups.entry(group).or_default();
        ages.push(age);
        *fresh += u64::from(!stale);
    }
    let point = |(ages, fresh): (Vec<_>, _)| {
        Some(Freshness { after_ms: millis(median(&ages)?), reads: ages.len() as u64, fresh })
    };
    groups.into_values().filter_map(point).collect()
}
