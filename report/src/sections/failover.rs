//! How long the loss of a leader lasts, and how often leaders change with no cause.

use indexmap::IndexSet;
use quorumbox_model::results::{Latency, Measure, Statistic};

use super::colours::{Colours, curve_numbers};
use super::{Block, MAX_ROWS, approximate, chart, headline, left_out, lots, table};
use crate::chart::*;
use crate::entry::{Entry, flagged};
use crate::estimate::Estimate;
use crate::study::Study;
use crate::table::{Builder, Table};
use crate::text::{self, percent, time};

const POINTS_ON_A_CURVE: u64 = 200;

/// One way to say when a failover is over.
struct Clock {
    of: Measure,
    /// As in `every failover`.
    name: &'static str,
    until: &'static str,
}

const OUTAGE: Clock = Clock {
    of: Measure::Outage,
    name: "failover",
    until: "a write sent after it succeeds, at the slowest site",
};
const LEADERLESS: Clock =
    Clock { of: Measure::Leaderless, name: "election", until: "a node wins an election" };
const DOWNTIME: Clock = Clock {
    of: Measure::Downtime,
    name: "downtime",
    until: "every survivor has heard from the new leader",
};

impl Clock {
    fn latency<'a>(&self, entry: &Entry<'a>) -> Option<&'a Latency> {
        entry.latency(self.of)
    }

    fn published(&self, entry: &Entry) -> Option<f64> {
        entry
            .cell
            .published
            .as_ref()?
            .figures
            .get(&format!("failover.{}.p50_ms", self.of.name()))
            .copied()
    }

    fn caption(&self, cells: &[&Entry]) -> String {
        let faults: IndexSet<_> =
            cells.iter().filter_map(|e| Some(format!("“{}”", e.failover()?.fault))).collect();
        let trials = cells.iter().filter_map(|entry| Some(entry.failover()?.trials as f64));
        let trials = text::range(text::extent(trials).unwrap_or_default(), text::whole);
        format!(
            "From the fault until {}. {trials} trials a cell of {}.{}",
            self.until,
            text::list(faults),
            approximate(cells)
        )
    }
}

pub(super) fn blocks(study: &Study) -> Vec<Block> {
    let cells: Vec<_> = study.entries.iter().filter(|entry| entry.failover().is_some()).collect();
    let published = [&DOWNTIME, &LEADERLESS].into_iter();
    let published =
        published.filter(|clock| cells.iter().any(|entry| clock.published(entry).is_some()));
    let clocks: Vec<_> = published.chain([&OUTAGE]).collect();
    let mut blocks = Vec::new();
    for clock in &clocks {
        blocks.extend(lots(&cells, MAX_ROWS).map(|cells| ranges(study, cells, clock)));
    }
    blocks.extend(left_out(cells.len(), MAX_ROWS));
    let trusted: Vec<_> = cells.iter().copied().filter(|entry| entry.trusted()).collect();
    if trusted.len() <= 2 * MAX_SERIES {
        blocks.extend(lots(&trusted, MAX_SERIES).filter_map(|cells| cumulative(cells, clocks[0])));
    }
    blocks.extend(table("Failover, in ms", figures(study, &cells)));
    blocks.extend(table("Failover by client site, in ms", sites(study)));
    blocks.extend(table("Elections while no fault was active", needless(study)));
    blocks
}

fn ranges(study: &Study, cells: &[&Entry], clock: &Clock) -> Block {
    let colours = Colours::of(study);
    let row = |entry: &&Entry| {
        let (colour, latency) = (colours.of_cell(entry), clock.latency(entry));
        let mut marks = Vec::new();
        if let Some((samples, latency)) = entry.distribution(clock.of).zip(latency) {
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
        marks.extend(median.map(|ms| Mark::Symbol(ms, Symbol::Tick, INK)));
        marks.extend(clock.published(entry).map(|ms| Mark::Symbol(ms, Symbol::Diamond, ORANGE)));
        let parts = [
            Some(
                latency.and_then(Estimate::median).map_or("no median".to_owned(), |it| time(it.ms)),
            ),
            clock.published(entry).map(|ms| format!("published {}", time(ms))),
            latency
                .filter(|latency| latency.errors > 0)
                .map(|l| format!("{} of {} not recovered", l.errors, l.total())),
        ];
        let note = parts.into_iter().flatten().collect::<Vec<_>>().join(" · ");
        Row { heading: None, name: entry.marked_label(), marks, note }
    };
    let mut legend = colours.legend("middle half");
    legend.push((
        Swatch::Line(Stroke::Solid, None, colours.neutral()),
        "fastest to slowest that recovered".into(),
    ));
    legend.push((Swatch::Symbol(Symbol::Tick, INK), "median".into()));
    if cells.iter().any(|entry| clock.published(entry).is_some()) {
        legend.push((Swatch::Symbol(Symbol::Diamond, ORANGE), "published median".into()));
    }
    let title = headline(study, cells, clock.of);
    let axis = Axis::new("time since the fault (ms)", Scale::FromZeroOrLog);
    let plot = Plot::Rows(Rows { axis, legend, rows: cells.iter().map(row).collect() });
    chart(clock.name, cells, title, &clock.caption(cells), plot)
}

/// A curve stops short of 100% by the share of trials that never recovered.
fn cumulative(cells: &[&Entry], clock: &Clock) -> Option<Block> {
    let (mut series, mut published) = (Vec::new(), Vec::new());
    for (number, entry) in curve_numbers(cells).into_iter().zip(cells) {
        let Some(samples) = entry.distribution(clock.of) else { continue };
        let recovered = 100.0 * (1.0 - clock.latency(entry)?.error_share());
        let steps = samples.count().min(POINTS_ON_A_CURVE);
        let quantiles = (0..=steps).map(|step| step as f64 / steps as f64);
        let points = quantiles
            .map(|quantile| Point::at(samples.quantile_ms(quantile, 0), recovered * quantile));
        series.push(Series::curve(number, &entry.label, points.collect()));
        published.extend(clock.published(entry).map(|ms| Series {
            stroke: None,
            symbol: Some(Symbol::Ring),
            ..Series::curve(number, "", vec![Point::at(ms, 50.0)])
        }));
    }
    let key = (Swatch::Symbol(Symbol::Ring, MUTED), "published median".to_owned());
    let legend = Vec::from_iter((!published.is_empty()).then_some(key));
    series.extend(published);
    let latencies = || cells.iter().filter_map(|entry| clock.latency(entry));
    let recovered = cells.iter().filter_map(|entry| entry.distribution(clock.of));
    let slowest = time(recovered.map(|it| it.quantile_ms(1.0, 0)).reduce(f64::max)?);
    let title = match latencies().map(|latency| latency.errors).sum() {
        0 => format!("Every {} was over within {slowest}", clock.name),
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
    Some(chart("failover-distribution", cells, title, &clock.caption(cells), Plot::Xy(plot)))
}

fn figures(study: &Study, cells: &[&Entry]) -> Table {
    let mut table = Builder::of_cells(study, cells.iter().copied())
        .figure("trials", |entry| Some(text::whole(entry.failover()?.trials as f64)));
    for clock in [LEADERLESS, DOWNTIME, OUTAGE] {
        table = table.figure(&format!("{}\np50", clock.of.name()), |e| {
            flagged(clock.latency(e)?, Statistic::P50)
        });
    }
    table = table.figure("its 95%\ninterval", |e| {
        Some(text::range(Estimate::median(OUTAGE.latency(e)?)?.interval_ms, text::ms))
    });
    for statistic in [Statistic::P99, Statistic::Max] {
        table = table.figure(&format!("outage\n{}", statistic.name()), |e| {
            e.marked_failover(OUTAGE.latency(e)?, statistic)
        });
    }
    table
        .figure("split\nvotes", |entry| Some(percent(entry.failover()?.split_votes)))
        .figure("not\nrecovered", |entry| Some(OUTAGE.latency(entry)?.errors.to_string()))
        .build()
}

fn sites(study: &Study) -> Table {
    let cells = study.entries.iter().filter(|entry| entry.several_sites());
    let rows = cells.flat_map(|entry| {
        entry.failover().into_iter().flat_map(|it| &it.clients).map(move |site| (entry, site))
    });
    let mut table = Builder::of_parts(study, rows)
        .key("clients at", |(_, site)| site.place.clone())
        .figure("trials", |(_, site)| Some(text::whole(site.outage.total() as f64)));
    for statistic in [Statistic::P50, Statistic::P99, Statistic::Max] {
        let heading = format!("outage\n{}", statistic.name());
        table =
            table.figure(&heading, |(entry, site)| entry.marked_failover(&site.outage, statistic));
    }
    table.figure("not\nrecovered", |(_, site)| Some(site.outage.errors.to_string())).build()
}

fn needless(study: &Study) -> Table {
    let rows =
        study.entries.iter().filter_map(|e| Some((e, e.measured()?.needless_elections.as_ref()?)));
    Builder::of_parts(study, rows.filter(|(_, seen)| seen.observed_ms > 0.0))
        .figure("election\ntimeout", |(entry, _)| {
            Some(text::range(entry.cell.setup.election_timeout_ms?, time))
        })
        .figure("watched for", |(_, seen)| Some(time(seen.observed_ms)))
        .figure("elections", |(_, seen)| Some(seen.count.to_string()))
        .figure("an hour", |(_, seen)| Some(text::whole(seen.per_hour)))
        .figure("an hour at most,\n95% confidence", |(_, seen)| {
            Some(text::whole(seen.per_hour_at_most.ceil()))
        })
        .build()
}
