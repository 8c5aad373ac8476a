//! HdrHistogram interval logs, in nanoseconds.

use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::anyhow;
use base64::prelude::{BASE64_STANDARD, Engine};
use hdrhistogram::serialization::interval_log::{
    IntervalLogIterator, IntervalLogWriterBuilder, LogEntry, LogIteratorError, Tag,
};
use hdrhistogram::serialization::{Deserializer, V2DeflateSerializer};
use indexmap::IndexMap;

use super::{Histogram, latency, write_atomically};
use crate::exit::Error;

/// A recording is split into at most this many consecutive parts. The range of six independent
/// figures contains their true median 97% of the time.
const MAX_STRETCHES: usize = 6;

/// One line of a log.
#[derive(Clone, Debug)]
pub struct Interval<'a> {
    /// A single word.
    pub tag: &'a str,
    /// Since the start of the log.
    pub start: Duration,
    pub length: Duration,
    pub histogram: Histogram,
}

pub fn write_hlog<'a>(
    path: &Path,
    start: SystemTime,
    intervals: impl IntoIterator<Item = Interval<'a>>,
) -> Result<(), Error> {
    let (mut bytes, mut serializer) = (Vec::new(), V2DeflateSerializer::new());
    let mut log = IntervalLogWriterBuilder::new()
        .add_comment("[Histogram log format version 1.3]")
        .add_comment("[Values are nanoseconds]")
        .with_start_time(start)
        .with_base_time(start)
        .begin_log_with(&mut bytes, &mut serializer)?;
    for Interval { tag, start, length, histogram } in intervals {
        let tag = Tag::new(tag).expect("a tag is a single word");
        log.write_histogram(&histogram, start, length, Some(tag))?;
    }
    write_atomically(path, &bytes)
}

/// All of a tag's samples, in far less memory than their histogram.
#[derive(Clone, Debug)]
pub struct Distribution {
    /// Each recorded value in milliseconds, and how many samples are no greater.
    steps: Vec<(f64, u64)>,
    pub mean_ms: f64,
    /// The same samples, split into consecutive periods. These are not split further.
    pub stretches: Vec<Distribution>,
}

impl Distribution {
    fn of(Counts(counts): &Counts, stretches: Vec<Self>) -> Self {
        let (mut steps, mut so_far, mut total_ms) = (Vec::new(), 0, 0.0);
        for &(nanos, count) in counts {
            let ms = nanos as f64 / 1e6;
            so_far += count;
            total_ms += ms * count as f64;
            steps.push((ms, so_far));
        }
        Self { steps, mean_ms: total_ms / so_far as f64, stretches }
    }

    /// At least 1.
    pub fn count(&self) -> u64 {
        self.steps[self.steps.len() - 1].1
    }

    /// The time of the sample at this 1-based rank, or of the last sample.
    pub(super) fn ranked_ms(&self, rank: u64) -> f64 {
        self.steps[self.steps.partition_point(|&(_, so_far)| so_far < rank.min(self.count()))].0
    }

    /// A quantile of these successes plus `errors` failures. Infinite if it falls among the
    /// failures.
    pub fn quantile_ms(&self, quantile: f64, errors: u64) -> f64 {
        match latency::rank(self.count() + errors, quantile) {
            rank if rank > self.count() => f64::INFINITY,
            rank => self.ranked_ms(rank),
        }
    }

    /// The quantile's 95% confidence interval.
    pub fn interval_ms(&self, quantile: f64, errors: u64) -> [f64; 2] {
        latency::interval(self.count() + errors, quantile).map(|end| self.quantile_ms(end, errors))
    }
}

/// The greatest value and the count of each bucket that has samples, in rising order. Summing these
/// costs nothing for the empty buckets, which are nearly all of a histogram.
#[derive(Default)]
struct Counts(Vec<(u64, u64)>);

impl Counts {
    fn add(&mut self, more: impl IntoIterator<Item = (u64, u64)>) {
        self.0.extend(more);
        // The stable sort merges two rising runs in linear time.
        self.0.sort_by_key(|&(nanos, _)| nanos);
        self.0.dedup_by(|next, kept| {
            let same = next.0 == kept.0;
            kept.1 += if same { next.1 } else { 0 };
            same
        });
    }
}

/// The sum of each tag's intervals. A tag with no samples is left out.
pub(super) fn read(log: &[u8]) -> anyhow::Result<IndexMap<String, Distribution>> {
    let mut lines = IndexMap::<&str, Vec<&str>>::new();
    for entry in IntervalLogIterator::new(log) {
        let entry = entry.map_err(|LogIteratorError::ParseError { offset }| {
            anyhow!("the line at byte {offset} is not part of a histogram log")
        })?;
        let LogEntry::Interval(interval) = entry else { continue };
        let tag = interval.tag().map_or("", |tag| tag.as_str());
        lines.entry(tag).or_default().push(interval.encoded_histogram());
    }
    let (mut distributions, mut deserializer) = (IndexMap::new(), Deserializer::new());
    for (tag, lines) in lines {
        let (mut whole, mut stretches) = (Counts::default(), Vec::new());
        for stretch in 0..MAX_STRETCHES {
            let [from, to] = [stretch, stretch + 1].map(|at| at * lines.len() / MAX_STRETCHES);
            let mut sum = Counts::default();
            for line in &lines[from..to] {
                let bytes = BASE64_STANDARD.decode(line)?;
                let samples = deserializer.deserialize::<u32, _>(&mut bytes.as_slice())?;
                let top = |(least, count)| (samples.highest_equivalent(least), count);
                sum.add(latency::buckets(&samples).map(top));
            }
            if !sum.0.is_empty() {
                stretches.push(Distribution::of(&sum, Vec::new()));
                whole.add(sum.0);
            }
        }
        if !whole.0.is_empty() {
            distributions.insert(tag.to_owned(), Distribution::of(&whole, stretches));
        }
    }
    Ok(distributions)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::histogram;

    #[test]
    fn intervals_read_back_summed_by_tag() {
        let of = |values: &[u64]| {
            let mut samples = histogram();
            values.iter().for_each(|&nanos| samples.record(nanos).unwrap());
            samples
        };
        let lines = [("write", of(&[1000, 2000])), ("read", of(&[])), ("write", of(&[3000, 9000]))];
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("log");
        let (start, length) = (Duration::ZERO, Duration::from_secs(1));
        let intervals = lines.map(|(tag, histogram)| Interval { tag, start, length, histogram });
        write_hlog(&path, SystemTime::UNIX_EPOCH, intervals).unwrap();

        let text = std::fs::read_to_string(path).unwrap();
        assert!(text.contains("#[StartTime: 0.000") && text.contains("#[BaseTime: 0.000"));
        let read = read(text.as_bytes()).unwrap();
        assert_eq!(read.keys().collect::<Vec<_>>(), ["write"]);
        let quantiles =
            [0.0, 0.5, 0.51, 1.0].map(|quantile| read["write"].quantile_ms(quantile, 0));
        assert_eq!(quantiles, [0.001, 0.002, 0.003, 0.009]);
        let stretches = read["write"].stretches.iter().map(|stretch| stretch.quantile_ms(1.0, 0));
        assert_eq!(stretches.collect::<Vec<_>>(), [0.002, 0.009]);
    }
}
