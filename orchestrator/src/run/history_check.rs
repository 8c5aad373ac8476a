//! Checks an attempt's history, and counts its stale reads.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use quorumbox_checker::{
    Budget, History, ReadError, ReadFreshness, Report, check, freshness_with_read_back,
};
use quorumbox_engine::experiment::Observations;
use quorumbox_model::results::{Freshness, median, millis};

use super::history::stamp;

/// Without probes, reads are grouped by age, with this many groups for each factor of ten.
const GROUPS_PER_DECADE: f64 = 3.0;
/// A read counts toward a probe's delay if its age is this near, or within a tenth.
const PROBE_SLACK: Duration = Duration::from_micros(500);

pub(super) struct HistoryCheck {
    pub(super) report: Report,
    /// The reads sent during the recording.
    pub(super) reads: Vec<ReadFreshness>,
    /// Those that the read-back found undone. A key that it did not reach adds none.
    pub(super) lost_writes: u64,
}

impl HistoryCheck {
    /// Reads the file back, so that the history that is checked is the one that is saved.
    pub(super) fn of(path: &Path, observations: &Observations) -> Result<Self> {
        let (recording, read_back) = (&observations.recording, observations.read_back_began);
        let history = match History::read(File::open(path)?) {
            Err(ReadError::Empty) => History::new(),
            read => read.with_context(|| format!("cannot read {} back", path.display()))?,
        };
        let quorumbox_checker::Freshness { mut reads, lost_writes } =
            freshness_with_read_back(&history, read_back.map_or(u64::MAX, stamp));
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

    /// The write of 2 is acknowledged after that of 1, and a read at 50 ns then returns 1.
    #[test]
    fn only_the_read_back_shows_that_a_write_is_lost() {
        let lost = |second_write: &str, read_back_ns: Option<u64>| {
            let file = tempfile::NamedTempFile::new().unwrap();
            let lines = [
                r#""op":"write","value":"1","outcome":"ok","invoke":10,"complete":20"#,
                second_write,
                r#""op":"read","value":"1","outcome":"ok","invoke":50,"complete":60"#,
            ];
            let lines = lines.map(|line| format!("{{\"client\":0,\"key\":\"k\",{line}}}\n"));
            std::fs::write(&file, lines.concat()).unwrap();
            let start = quorumbox_engine::experiment::START;
            let read_back_began = read_back_ns.map(|ns| start + Duration::from_nanos(ns));
            let observations = Observations { read_back_began, ..Observations::default() };
            HistoryCheck::of(file.path(), &observations).unwrap().lost_writes
        };
        let ended =
            |op, outcome| format!(r#"{op},"outcome":"{outcome}","invoke":30,"complete":40"#);
        let [put, delete, cas] = [
            r#""op":"write","value":"2""#,
            r#""op":"write","value":null"#,
            r#""op":"cas","expect":"1","value":"2""#,
        ];
        for op in [put, delete, cas] {
            let acknowledged = ended(op, "ok");
            let counts = [Some(50), Some(51), None].map(|began| lost(&acknowledged, began));
            assert_eq!(counts, [1, 0, 0], "{op}");
            assert_eq!(lost(&ended(op, "fail"), Some(50)), 0, "{op}");
            assert_eq!(lost(&format!(r#"{op},"outcome":"unknown","invoke":30"#), Some(50)), 0);
        }
    }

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
