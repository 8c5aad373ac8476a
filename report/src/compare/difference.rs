//! Pairs each figure with that of the matching cell in an earlier run.

use quorumbox_model::results::Measure;
use serde::Serialize;

use crate::conclusion::Basis;
use crate::dataset::{Dataset, Facet};
use crate::entry::{APPROXIMATE, Entry, FAILED};
use crate::estimate::Estimate;
use crate::table::{Builder, Table};
use crate::text;
use crate::wording::{relation, statistic_name};

/// A figure of a cell, and that of the matching cell in the earliest run that has one.
#[derive(Serialize)]
pub(super) struct Difference {
    cell: String,
    figure: String,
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

/// The figures that two cells share, by name.
fn figures(cells: [&Entry; 2]) -> Vec<(String, [Estimate; 2])> {
    let mut figures = Vec::new();
    let mut add = |name, figure: &dyn Fn(&Entry) -> Option<Estimate>| {
        if let [Some(first), Some(second)] = cells.map(figure) {
            figures.push((name, [first, second]));
        }
    };
    for of in [Measure::Write, Measure::Read, Measure::Outage] {
        let mean = Some(Basis::of(cells, of)).filter(|&basis| basis == Basis::Mean);
        for basis in mean.into_iter().chain([Basis::Median]) {
            add(statistic_name(basis, of), &|entry| entry.score(of, basis)?.time);
        }
        if of.is_of_operations() {
            add(format!("{} p99", of.name()), &|entry| entry.tail(of));
        }
    }
    figures
}

impl Difference {
    pub(super) fn is_tail(&self) -> bool {
        self.figure.ends_with("p99")
    }

    /// The baseline and the value, for a table.
    fn marked(&self) -> [String; 2] {
        let mut figures = [self.baseline.ms, self.value.ms].map(text::ms);
        for (figure, approximate) in figures.iter_mut().zip(self.approximate_tails) {
            if approximate && self.is_tail() && !figure.contains(FAILED) {
                figure.insert(0, APPROXIMATE);
            }
        }
        figures
    }

    pub(super) fn sentence(&self) -> String {
        let Self { cell, figure, run, baseline_run, .. } = self;
        let subject = format!("{cell}{} {figure}", if cell.is_empty() { "The" } else { ": the" });
        if self.difference.ms.is_infinite() {
            let (failing, healthy) =
                if self.value.ms.is_infinite() { (run, baseline_run) } else { (baseline_run, run) };
            let ms = text::time(self.value.ms.min(self.baseline.ms));
            return format!(
                "{subject} is {ms} in {healthy}, and {failing} has none: it is overloaded, or too many fail."
            );
        }
        let mut ends = self.difference.interval_ms.map(f64::abs);
        ends.sort_by(f64::total_cmp);
        format!(
            "{subject} of {run} is {} that of {baseline_run}{}.",
            relation(self.value.against(self.baseline)),
            text::interval(ends),
        )
    }

    /// Whether neither run has a time for it.
    pub(super) fn fails_in_both(&self) -> bool {
        self.difference.ms.is_nan()
    }
}

/// The effect of a few lost packets can last a whole recording, where only repeats reveal it.
fn depends_on_loss(entry: &Entry) -> bool {
    entry.cell.setup.lossy && entry.measured().is_some_and(|measured| measured.repeats.is_empty())
}

pub(super) fn all(data: &Dataset) -> Vec<Difference> {
    let mut differences = Vec::new();
    for group in data.groups(&Facet::Run) {
        let (baseline_run, first) = group.members[0];
        for (run, entry) in &group.members[1..] {
            for (figure, [baseline, value]) in figures([first, entry]) {
                let differs = value.differs_from(baseline);
                let is_finite = value.ms.max(baseline.ms).is_finite();
                let needs_repeats =
                    differs && is_finite && (depends_on_loss(first) || depends_on_loss(entry));
                differences.push(Difference {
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
                });
            }
        }
    }
    differences
}

pub(super) fn table<'a>(rows: impl IntoIterator<Item = &'a Difference>, runs: usize) -> Table {
    let signed = |ms| text::signed(text::ms(ms));
    let several = runs > 2;
    Builder::new(rows)
        .key("cell", |row| row.cell.clone())
        .key("figure", |row| row.figure.clone())
        .key("runs", |row| {
            if several { format!("{} → {}", row.baseline_run, row.run) } else { String::new() }
        })
        .figure("from", |row| Some(row.marked()[0].clone()))
        .figure("to", |row| Some(row.marked()[1].clone()))
        .figure("difference", |row| (!row.fails_in_both()).then(|| signed(row.difference.ms)))
        .figure("95% interval", |row| {
            row.difference.ms.is_finite().then(|| text::range(row.difference.interval_ms, signed))
        })
        .words("clear", |row| Some(if row.clear { "yes" } else { "no" }.to_owned()))
        .build()
}
