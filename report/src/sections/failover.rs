//! How long the loss of a leader lasts, and how often leaders change with no cause.

use indexmap::IndexSet;
use quorumbox_model::results::{Measure, Statistic};

use super::colours::{Colours, curve_numbers};
use super::{Block, MAX_ROWS, approximate, batches, chart, headline, left_out, table};
use crate::chart::*;
use crate::dataset::Dataset;
use crate::entry::{Entry, flagged};
use crate::estimate::Estimate;
use crate::table::{Builder, Table};
use crate::text::{self, percent, time};

const POINTS_ON_A_CURVE: u64 = 200;

/// One definition of when a failover is over.
struct Metric {
    of: Measure,
    /// As in `every failover`.
    name: &'static str,
    until: &'static str,
}

const OUTAGE: Metric = Metric {
    of: Measure::Outage,
    name: "failover",
    until: "a write sent after it succeeds, at the slowest site",
};
const LEADERLESS: Metric =
    Metric { of: Measure::Leaderless, name: "election", until: "a node wins an election" };
const DOWNTIME: Metric = Metric {
    of: Measure::Downtime,
    name: "downtime",
    until: "every survivor has heard from the new leader",
};

impl Metric {
    fn published(&self, entry: &Entry) -> Option<f64> {
        let field = format!("failover.{}.p50_ms", self.of.name());
        entry.cell.published.as_ref()?.figures.get(&field).copied()
    }

    fn caption(&self, cells: &[&Entry]) -> String {
        let faults: IndexSet<_> =
            cells.iter().filter_map(|e| Some(format!("“{}”", e.failover()?.fault))).collect();
        let trials = cells.iter().filter_map(|entry| Some(entry.failover()?.trials as f64));
        let trials = text::span(trials, text::whole);
        format!(
            "From the fault until {}. {trials} trials a cell of {}.{}",
            self.until,
            text::list(faults),
            approximate(cells)
        )
    }
}

pub(super) fn blocks(data: &Dataset) -> Vec<Block> {
    let cells: Vec<_> = data.entries.iter().filter(|entry| entry.failover().is_some()).collect();
    let published = [&DOWNTIME, &LEADERLESS].into_iter();
    let published =
        published.filter(|metric| cells.iter().any(|entry| metric.published(entry).is_some()));
    let metrics: Vec<_> = published.chain([&OUTAGE]).collect();
    let mut blocks = Vec::new();
    for metric in &metrics {
        blocks.extend(batches(&cells, MAX_ROWS).map(|cells| ranges(data, cells, metric)));
    }
    blocks.extend(left_out(cells.len(), MAX_ROWS));
    let trusted: Vec<_> = cells.iter().copied().filter(|entry| entry.trusted()).collect();
    if trusted.len() <= 2 * MAX_SERIES {
        blocks.extend(
            batches(&trusted, MAX_SERIES).filter_map(|cells| cumulative(cells, metrics[0])),
        );
    }
    blocks.extend(table("Failover, in ms", figures(data, &cells)));
    blocks.extend(table("Failover by client site, in ms", sites(data)));
    blocks.extend(table("Elections while no fault was active", needless(data)));
    blocks
}

fn ranges(data: &Dataset, cells: &[&Entry], metric: &Metric) -> Block {
    let colours = Colours::of(data);
    let row = |entry: &&Entry| {
        let (colour, latency) = (colours.of_cell(entry), entry.latency(metric.of));
        let mut marks = Vec::new();
        if let Some((samples, latency)) = entry.distribution(metric.of).zip(latency) {
            // Marks end at the slowest trial that recovered, and the note counts the rest.
            let slowest = samples.quantile_ms(1.0, 0);
            let [least, lower, upper] =
                [0.0, 0.25, 0.75].map(|it| samples.quantile_ms(it, latency.errors));
            marks.push(Mark::Whisker([least, slowest], colour));
            marks.extend(
                lower.is_finite().then_some(Mark::Bar([lower, upper.min(slowest)], colour)),
            );
        }
        let median = latency.and_then(|latency| latency.p50_ms);
        marks.extend(median.map(|ms| Mark::Symbol(ms, Symbol::Tick, BLACK)));
        marks.extend(metric.published(entry).map(|ms| Mark::Symbol(ms, Symbol::Diamond, ORANGE)));
        let typical = latency.and_then(Estimate::median);
        let stuck = latency.filter(|latency| latency.errors > 0).map(text::errors_of_total);
        let parts = [
            Some(typical.map_or("no median".to_owned(), |it| time(it.ms))),
            metric.published(entry).map(|ms| format!("published {}", time(ms))),
            stuck.map(|trials| format!("{trials} not recovered")),
        ];
        let note = parts.into_iter().flatten().collect::<Vec<_>>().join(" · ");
        Row { heading: None, name: entry.marked_label(), marks, note }
    };
    let mut legend = colours.legend("middle half");
    let whisker = Swatch::Line(Stroke::Solid, None, colours.neutral());
    legend.push((whisker, "fastest to slowest that recovered".into()));
    legend.push((Swatch::Symbol(Symbol::Tick, BLACK), "median".into()));
    if cells.iter().any(|entry| metric.published(entry).is_some()) {
        legend.push((Swatch::Symbol(Symbol::Diamond, ORANGE), "published median".into()));
    }
    let title = headline(data, cells, metric.of);
    let axis = Axis::new("time since the fault (ms)", Scale::FromZeroOrLog);
    let plot = Plot::Rows(Rows { axis, legend, rows: cells.iter().map(row).collect() });
    chart(metric.name, cells, title, &metric.caption(cells), plot)
}

/// A curve stops short of 100% by the share of trials that never recovered.
fn cumulative(cells: &[&Entry], metric: &Metric) -> Option<Block> {
    let (mut series, mut published) = (Vec::new(), Vec::new());
    for (number, entry) in curve_numbers(cells).into_iter().zip(cells) {
        let Some(samples) = entry.distribution(metric.of) else { continue };
        let recovered = 100.0 * (1.0 - entry.latency(metric.of)?.error_share());
        let steps = samples.count().min(POINTS_ON_A_CURVE);
        let quantiles = (0..=steps).map(|step| step as f64 / steps as f64);
        let points = quantiles
            .map(|quantile| Point::at(samples.quantile_ms(quantile, 0), recovered * quantile));
        series.push(Series::curve(number, &entry.label, points.collect()));
        published.extend(metric.published(entry).map(|ms| Series {
            stroke: None,
            symbol: Some(Symbol::Ring),
            ..Series::curve(number, "", vec![Point::at(ms, 50.0)])
        }));
    }
    let key = (Swatch::Symbol(Symbol::Ring, MUTED), "published median".to_owned());
    let legend = Vec::from_iter((!published.is_empty()).then_some(key));
    series.extend(published);
    let latencies = || cells.iter().filter_map(|entry| entry.latency(metric.of));
    let recovered = cells.iter().filter_map(|entry| entry.distribution(metric.of));
    let slowest = time(recovered.map(|it| it.quantile_ms(1.0, 0)).reduce(f64::max)?);
    let title = match latencies().map(|latency| latency.errors).sum() {
        0 => format!("Every {} was over within {slowest}", metric.name),
        stuck => format!(
            "{} did not recover; the rest did within {slowest}",
            text::count(stuck, "trial")
        ),
    };
    let plot = Xy {
        x: Axis::new("time since the fault (ms)", Scale::FromZeroOrLog),
        y: Axis::new("trials recovered (%)", Scale::FromZero),
        series,
        legend,
    };
    Some(chart("failover-distribution", cells, title, &metric.caption(cells), Plot::Xy(plot)))
}

fn figures(data: &Dataset, cells: &[&Entry]) -> Table {
    let mut table = Builder::of_cells(data, cells.iter().copied())
        .figure("trials", |entry| Some(text::whole(entry.failover()?.trials as f64)));
    for metric in [LEADERLESS, DOWNTIME, OUTAGE] {
        table = table.figure(&format!("{}\np50", metric.of.name()), |e| {
            flagged(e.latency(metric.of)?, Statistic::P50)
        });
    }
    table
        .figure("its 95%\ninterval", |e| {
            Some(text::range(Estimate::median(e.latency(Measure::Outage)?)?.interval_ms, text::ms))
        })
        .statistics("outage\n", &[Statistic::P99, Statistic::Max], |entry, statistic| {
            entry.marked_failover(entry.latency(Measure::Outage)?, statistic)
        })
        .figure("split\nvotes", |entry| entry.failover()?.split_votes.map(percent))
        .figure("not\nrecovered", |entry| Some(entry.latency(Measure::Outage)?.errors.to_string()))
        .build()
}

fn sites(data: &Dataset) -> Table {
    let cells = data.entries.iter().filter(|entry| entry.several_sites());
    Builder::of_parts(data, cells, |entry| entry.failover().into_iter().flat_map(|it| &it.clients))
        .key("clients at", |(_, site)| site.place.clone())
        .figure("trials", |(_, site)| Some(text::whole(site.outage.total() as f64)))
        .statistics(
            "outage\n",
            &[Statistic::P50, Statistic::P99, Statistic::Max],
            |row, statistic| row.0.marked_failover(&row.1.outage, statistic),
        )
        .figure("not\nrecovered", |(_, site)| Some(site.outage.errors.to_string()))
        .build()
}

fn needless(data: &Dataset) -> Table {
    Builder::of_parts(data, &data.entries, Entry::needless_elections)
        .figure("election\ntimeout", |(entry, _)| entry.election_timeout(time))
        .figure("watched for", |(_, seen)| Some(time(seen.observed_ms)))
        .figure("elections", |(_, seen)| Some(seen.count.to_string()))
        .figure("an hour", |(_, seen)| Some(text::whole(seen.per_hour)))
        .figure("an hour at most,\n95% confidence", |(_, seen)| {
            Some(text::whole(seen.per_hour_at_most.ceil()))
        })
        .build()
}
