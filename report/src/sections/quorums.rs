//! Cells with W and R beside their prediction, stale reads, and the chance that a read is fresh.

use quorumbox_model::results::{Freshness, Measure};

use super::colours::{Colours, curve_numbers};
use super::{Block, batches, chart, left_out, row_charts, table};
use crate::chart::*;
use crate::dataset::Dataset;
use crate::entry::Entry;
use crate::overview;
use crate::table::{Builder, PERCENTILES, Table};
use crate::text::{self, percent, time};

/// A read that starts sooner than this after a write is drawn at 0.
const MIN_AGE_MS: f64 = 0.001;

pub(super) fn blocks(data: &Dataset) -> Vec<Block> {
    let cells: Vec<_> = data.entries.iter().filter(|entry| entry.cell.quorums.is_some()).collect();
    let mut blocks =
        Vec::from_iter(table("What each choice of W and R buys", trade_offs(data, &cells)));
    let pooled = if cells.iter().any(|e| e.several_sites()) { ", all sites pooled" } else { "" };
    let caption = format!("Measured beside predicted, in ms{pooled}");
    blocks.extend(table(&caption, predictions(data, &cells)));
    blocks.extend(stale_reads(data));

    let of_interest = |entry: &&Entry| {
        let stale = entry.measured().is_some_and(|measured| measured.stale_reads > 0);
        freshness(entry).next().is_some() && (stale || entry.cell.quorums.is_some())
    };
    let cells: Vec<_> = data.trusted().filter(of_interest).collect();
    let stale =
        |cells: &&[&Entry]| cells.iter().flat_map(|e| freshness(e)).any(|at| at.fresh < at.reads);
    let is_a_curve = |cells: &&[&Entry]| cells.iter().any(|entry| freshness(entry).count() > 1);
    blocks.extend(batches(&cells, MAX_SERIES).filter(stale).filter(is_a_curve).map(curves));
    if stale(&&cells[..]) {
        blocks.extend(left_out(cells.len(), MAX_SERIES));
        let figures = Builder::of_parts(data, cells, freshness)
            .figure("since the write", |(_, at)| Some(time(at.after_ms)))
            .figure("reads", |(_, at)| Some(text::whole(at.reads as f64)))
            .figure("fresh", |(_, at)| Some(percent(fresh(at))));
        blocks.extend(table("Fresh reads against the time since the write", figures.build()));
    }
    blocks
}

/// A bar for each cell that reads, if any read in the dataset was stale.
fn stale_reads(data: &Dataset) -> Vec<Block> {
    let cells: Vec<_> = data.entries.iter().filter(|e| e.stale_share().is_some()).collect();
    let share = |entry: &Entry| entry.stale_share().unwrap_or(0.0);
    if cells.len() < 2 || cells.iter().all(|entry| share(entry) == 0.0) {
        return Vec::new();
    }
    let colours = Colours::of(data);
    let row = |entry: &&Entry| {
        let (stale, reads) = (entry.measured()?.stale_reads, entry.latency(Measure::Read)?.count);
        let [stale_text, reads] = [stale, reads].map(|count| text::whole(count as f64));
        let bar = Mark::Bar([0.0, 100.0 * share(entry)], colours.of_cell(entry));
        Some(Row {
            heading: None,
            name: entry.marked_label(),
            marks: Vec::from_iter((stale > 0).then_some(bar)),
            note: format!("{} · {stale_text} of {reads}", percent(share(entry))),
        })
    };
    let draw = |cells: &[&Entry]| {
        let trusted = cells.iter().filter(|entry| entry.trusted());
        let title = match trusted.max_by(|a, b| share(a).total_cmp(&share(b))) {
            None => "Stale reads, from untrusted cells".to_owned(),
            Some(worst) if share(worst) == 0.0 => "No read of a trusted cell was stale".to_owned(),
            Some(worst) => {
                format!("Up to {} of reads are stale ({})", percent(share(worst)), worst.label)
            }
        };
        let caption = "A stale read misses a write that was acknowledged before the read began. \
                       The share depends on how soon reads follow writes to their keys.";
        let axis = Axis::new("stale reads (%)", Scale::FromZero);
        let rows = cells.iter().filter_map(row).collect();
        let plot = Plot::Rows(Rows { axis, legend: Vec::new(), rows });
        chart("stale-reads", cells, title, caption, plot)
    };
    row_charts(&cells, draw)
}

fn freshness<'a>(entry: &Entry<'a>) -> impl Iterator<Item = &'a Freshness> + use<'a> {
    entry.measured().into_iter().flat_map(|measured| &measured.freshness).filter(|at| at.reads > 0)
}

fn fresh(at: &Freshness) -> f64 {
    at.fresh as f64 / at.reads as f64
}

/// Wilson's 95% interval for the share of fresh reads, which holds up near 0 and 1.
fn interval(at: &Freshness) -> [f64; 2] {
    let (share, spread) = (fresh(at), 1.96 * 1.96 / at.reads as f64);
    let margin = (spread * share * (1.0 - share) + spread * spread / 4.0).sqrt();
    [-margin, margin]
        .map(|margin| ((share + spread / 2.0 + margin) / (1.0 + spread)).clamp(0.0, 1.0))
}

fn curves(cells: &[&Entry]) -> Block {
    let point = |at: &Freshness| Point {
        interval: Some(interval(at).map(|share| 100.0 * share)),
        ..Point::at(if at.after_ms < MIN_AGE_MS { 0.0 } else { at.after_ms }, 100.0 * fresh(at))
    };
    let series = curve_numbers(cells)
        .into_iter()
        .zip(cells)
        .map(|(n, e)| Series::curve(n, &e.label, freshness(e).map(point).collect()));
    let all = cells.iter().flat_map(|entry| freshness(entry).map(move |at| (entry, at)));
    // The point with the lowest upper bound, so that a handful of reads does not decide the title.
    let (entry, worst) = all
        .min_by(|a, b| interval(a.1)[1].total_cmp(&interval(b.1)[1]))
        .expect("some read was stale");
    let whose = if cells.len() > 1 { format!(" ({})", entry.label) } else { String::new() };
    let title = format!(
        "{} after a write, {} of reads see it{whose}",
        time(worst.after_ms),
        percent(fresh(worst))
    );
    let plot = Xy {
        x: Axis::new("time since the key's last acknowledged write (ms)", Scale::FromZeroOrLog),
        y: Axis::new("fresh reads (%)", Scale::Percent),
        series: series.collect(),
        legend: Vec::new(),
    };
    chart("freshness", cells, title, "Upright lines are 95% confidence intervals.", Plot::Xy(plot))
}

fn trade_offs(data: &Dataset, cells: &[&Entry]) -> Table {
    let table = Builder::of_cells(data, cells.iter().copied())
        .figure("quorum", |entry| Some(overview::quorum(entry)))
        .figure("available\nfor writes", |entry| Some(entry.availability()));
    overview::staleness(overview::read_quorums(table))
        .figure("agreed after\nhealing", |entry| entry.measured()?.converged_after_ms.map(time))
        .build()
}

fn predictions(data: &Dataset, cells: &[&Entry]) -> Table {
    let mut table = Builder::of_parts(data, cells.iter().copied(), |entry| {
        let both = |of| Some((of, entry.latency(of)?, entry.predicted(of)?));
        Measure::OPERATIONS.into_iter().filter_map(both)
    })
    .key("operation", |(_, (of, ..))| of.name().to_owned());
    for &statistic in PERCENTILES {
        table = table
            .figure(statistic.name(), |(entry, (_, measured, _))| entry.marked(measured, statistic))
            .figure("predicted", |(entry, (.., predicted))| entry.marked(predicted, statistic));
    }
    table
        .figure("errors", |(_, (_, measured, _))| Some(percent(measured.error_share())))
        .figure("predicted", |(_, (.., predicted))| Some(percent(predicted.error_share())))
        .build()
}
