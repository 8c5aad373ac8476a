//! Pairs each figure with that of the like cell in an earlier run.

use serde::Serialize;

use crate::report::entry::{APPROXIMATE, Entry};
use crate::report::estimate::Estimate;
use crate::report::study::{Facet, Study};
use crate::report::table::{Builder, Table};
use crate::report::text;
use crate::results::Measure;

/// A figure of a cell, beside that of the like cell in the earliest run that has one.
#[derive(Serialize)]
pub(super) struct Difference {
    cell: String,
    figure: &'static str,
    baseline_run: String,
    run: String,
    baseline: Estimate,
    value: Estimate,
    difference: Estimate,
    /// Whether the difference is more than noise.
    pub clear: bool,
    /// It would be clear, but rests on a single recording under packet loss.
    pub needs_repeats: bool,
    /// Whether the tails of the baseline's cell, and of this one, are only approximate.
    #[serde(skip)]
    approximate_tails: [bool; 2],
}

type Figure = fn(&Entry) -> Option<Estimate>;

const FIGURES: [(&str, Figure); 5] = [
    ("median write", |entry| entry.typical(Measure::Write)),
    ("write p99", |entry| entry.tail(Measure::Write)),
    ("median read", |entry| entry.typical(Measure::Read)),
    ("read p99", |entry| entry.tail(Measure::Read)),
    ("median failover", |entry| entry.typical(Measure::Outage)),
];

impl Difference {
    pub(super) fn is_tail(&self) -> bool {
        self.figure.ends_with("p99")
    }

    /// The baseline and the value, for a table.
    fn marked(&self) -> [String; 2] {
        let mut figures = [self.baseline.ms, self.value.ms].map(text::ms);
        for (figure, approximate) in figures.iter_mut().zip(self.approximate_tails) {
            if approximate && self.is_tail() {
                figure.insert(0, APPROXIMATE);
            }
        }
        figures
    }

    pub(super) fn sentence(&self) -> String {
        let Self { cell, figure, run, baseline_run, .. } = self;
        let mut ends = self.difference.interval_ms.map(f64::abs);
        ends.sort_by(f64::total_cmp);
        format!(
            "{cell}{} {figure} of {run} is {} that of {baseline_run}{}.",
            if cell.is_empty() { "The" } else { ": the" },
            self.value.against(self.baseline),
            text::interval(ends),
        )
    }
}

/// The effect of a few lost packets can last a whole recording, where only repeats reveal it.
fn left_to_luck(entry: &Entry) -> bool {
    entry.cell.setup.lossy && entry.measured().is_some_and(|measured| measured.repeats.is_empty())
}

pub(super) fn all(study: &Study) -> Vec<Difference> {
    let mut differences = Vec::new();
    for group in study.groups(&Facet::Run) {
        let (baseline_run, first) = group.members[0];
        for (run, entry) in &group.members[1..] {
            differences.extend(FIGURES.into_iter().filter_map(|(figure, of)| {
                let (baseline, value) = (of(first)?, of(entry)?);
                let differs = value.differs_from(baseline);
                let needs_repeats = differs && (left_to_luck(first) || left_to_luck(entry));
                Some(Difference {
                    cell: group.label.clone(),
                    figure,
                    baseline_run: baseline_run.to_owned(),
                    run: (*run).to_owned(),
                    baseline,
                    value,
                    difference: value.minus(baseline),
                    clear: differs && !needs_repeats,
                    needs_repeats,
                    approximate_tails: [first, entry].map(|it| it.approximate_tails()),
                })
            }));
        }
    }
    differences
}

pub(super) fn table<'a>(rows: impl IntoIterator<Item = &'a Difference>, runs: usize) -> Table {
    let signed = |ms| text::signed(text::ms(ms));
    let several = runs > 2;
    Builder::new(rows)
        .key("cell", |row| row.cell.clone())
        .key("figure", |row| row.figure.to_owned())
        .key("runs", |row| {
            if several { format!("{} → {}", row.baseline_run, row.run) } else { String::new() }
        })
        .figure("from", |row| Some(row.marked()[0].clone()))
        .figure("to", |row| Some(row.marked()[1].clone()))
        .figure("difference", |row| Some(signed(row.difference.ms)))
        .figure("95% interval", |row| Some(text::range(row.difference.interval_ms, signed)))
        .words("clear", |row| Some(if row.clear { "yes" } else { "no" }.to_owned()))
        .build()
}
