//! Writes and reads: each cell's median beside its ideal, and throughput.

use indexmap::IndexSet;
use quorumbox_model::results::{Measure, Statistic};

use super::colours::Colours;
use super::{Block, chart, headline, marks, percentiles, row_charts, simulation_caveat, table};
use crate::chart::*;
use crate::conclusion::Basis;
use crate::dataset::{Dataset, Facet};
use crate::entry::Entry;
use crate::overview;
use crate::table::{Builder, PERCENTILES, Table};
use crate::text::{self, percent, time};

pub(super) fn blocks(data: &Dataset) -> Vec<Block> {
    let mut blocks = throughput(data);
    for of in Measure::OPERATIONS {
        let mut cells: Vec<_> = data.entries.iter().filter(|e| e.latency(of).is_some()).collect();
        if data.facets.iter().any(|facet| matches!(facet, Facet::System | Facet::Run)) {
            side_by_side(data, &mut cells);
        }
        blocks.extend(row_charts(&cells, |cells| bars(data, cells, of)));
        blocks.extend(percentiles::blocks(&cells, of));
        let caption = format!("Latency of {}s", of.name());
        blocks.extend(table(&format!("{caption}, in ms"), figures(data, &cells, of)));
        blocks.extend(table(&format!("{caption} by client site, in ms"), sites(data, of)));
    }
    blocks.extend(table("Why operations failed", failures(data)));
    blocks
}

/// Brings together the cells that differ only in system or run.
fn side_by_side(data: &Dataset, cells: &mut [&Entry]) {
    let rest = |entry: &Entry| -> Vec<String> {
        let values = data.facets.iter().zip(&entry.values);
        let others = values.filter(|(facet, _)| !matches!(facet, Facet::System | Facet::Run));
        others.map(|(_, value)| value.clone()).collect()
    };
    let order: IndexSet<_> = cells.iter().map(|entry| rest(entry)).collect();
    cells.sort_by_cached_key(|entry| order.get_index_of(&rest(entry)));
}

fn bars(data: &Dataset, cells: &[&Entry], of: Measure) -> Block {
    let colours = Colours::of(data);
    let sizes_vary = cells.iter().any(|entry| entry.cell.size != cells[0].cell.size);
    let even = |entry: &Entry| sizes_vary && entry.cell.size.is_multiple_of(2);
    let basis = Basis::of(cells.iter().copied().filter(|entry| entry.trusted()), of);
    let row = |entry: &&Entry| bar(entry, of, basis, colours.of_cell(entry), even(entry));
    let rows: Vec<_> = cells.iter().map(row).collect();

    let mut legend = colours.legend(if basis == Basis::Mean { "mean" } else { "median" });
    if basis == Basis::Mean {
        legend.push((Swatch::Symbol(Symbol::Diamond, ORANGE), "a site's median".into()));
    }
    if cells.iter().any(|entry| even(entry)) {
        legend.push((Swatch::Hollow(colours.neutral()), "even size".into()));
    }
    if cells.iter().any(|entry| entry.latency(of).is_some_and(|latency| latency.p99_ms.is_some())) {
        legend.push((Swatch::Symbol(Symbol::Ring, colours.neutral()), "p99".into()));
    }
    let has_ideals = of == Measure::Write && cells.iter().any(|it| it.cell.ideal_ms.is_some());
    legend.extend(has_ideals.then(|| (Swatch::Symbol(Symbol::Tick, BLACK), "ideal".into())));

    let any =
        |test: fn(&Entry) -> bool, words| if cells.iter().any(|e| test(e)) { words } else { "" };
    let failed = cells.iter().any(|entry| entry.failed_share(of).is_some());
    let caption = [
        if has_ideals {
            "The ideal counts only round trips and sync times."
        } else {
            "Failures count as the slowest."
        },
        if failed { "" } else { " None failed." },
        any(|entry| entry.cell.overloaded, " An overloaded cell has no steady latency to draw."),
        any(|entry| entry.closed_loop(), " Closed loop: latency includes queueing."),
        any(|entry| !entry.faults().is_empty(), " The time under faults is included."),
        &marks(rows.iter().map(|row| &row.note)),
    ];
    let axis = Axis::new(format!("{} latency (ms)", of.name()), Scale::FromZeroOrLog);
    let title = headline(data, cells, of);
    let name = if of == Measure::Write { "write-latency" } else { "read-latency" };
    chart(name, cells, title, &caption.concat(), Plot::Rows(Rows { axis, legend, rows }))
}

fn bar(entry: &Entry, of: Measure, basis: Basis, colour: Colour, is_hollow: bool) -> Row {
    let latency = entry.latency(of).expect("the cells were chosen for having it");
    let score = entry.score(of, basis).expect("the cells were chosen for having it");
    let typical = score.time.map(|time| time.ms);
    let mut marks = Vec::new();
    if let Some(ms) = score.drawn(basis).map(|time| time.ms) {
        marks.push(if is_hollow { Mark::HollowBar } else { Mark::Bar }([0.0, ms], colour));
        marks.extend(latency.p99_ms.into_iter().flat_map(|p99| {
            [Mark::Whisker([ms, p99.max(ms)], colour), Mark::Symbol(p99, Symbol::Ring, colour)]
        }));
        let sites = entry.cell.clients.iter().filter(|_| basis == Basis::Mean);
        let medians = sites.filter_map(|site| site.latency(of)?.p50_ms);
        marks.extend(medians.map(|ms| Mark::Symbol(ms, Symbol::Diamond, ORANGE)));
    }
    let ideal_ms = entry.cell.ideal_ms.filter(|_| of == Measure::Write);
    marks.extend(ideal_ms.map(|ms| Mark::Symbol(ms, Symbol::Tick, BLACK)));
    let is_steady = !entry.cell.overloaded;
    let typical = typical.map_or("too few samples".to_owned(), time);
    let parts = [
        Some(if is_steady { typical } else { "no steady state".to_owned() }),
        entry.marked(latency, Statistic::P99).filter(|_| is_steady).map(|p99| format!("p99 {p99}")),
        (latency.errors > 0).then(|| format!("{} failed", percent(latency.error_share()))),
    ];
    let note = parts.into_iter().flatten().collect::<Vec<_>>().join(" · ");
    Row { heading: None, name: entry.marked_label(), marks, note }
}

fn throughput(data: &Dataset) -> Vec<Block> {
    let cells: Vec<_> = data.entries.iter().filter(|entry| entry.closed_loop()).collect();
    let colours = Colours::of(data);
    let draw = |cells: &[&Entry]| {
        let row = |entry: &&Entry| {
            let rate = entry.throughput().unwrap_or(0.0);
            let marks = vec![Mark::Bar([0.0, rate], colours.of_cell(entry))];
            let in_flight = entry.cell.setup.in_flight.unwrap_or(1);
            let note = format!("{} · {in_flight} in flight", text::whole(rate));
            Row { heading: None, name: entry.marked_label(), marks, note }
        };
        let rates =
            cells.iter().filter(|entry| entry.trusted()).filter_map(|entry| entry.throughput());
        let title =
            text::extent(rates).map_or("Throughput, from untrusted cells".to_owned(), |span| {
                format!("The cluster serves {} operations a second", text::range(span, text::whole))
            });
        let axis = Axis::new("successful operations a second", Scale::FromZero);
        let plot =
            Plot::Rows(Rows { axis, legend: Vec::new(), rows: cells.iter().map(row).collect() });
        let caption = format!(
            "Closed loop: a new operation starts when one ends.{}",
            simulation_caveat(cells)
        );
        chart("throughput", cells, title, &caption, plot)
    };
    row_charts(&cells, draw)
}

fn figures(data: &Dataset, cells: &[&Entry], of: Measure) -> Table {
    let ideal = |entry: &Entry| (of == Measure::Write).then_some(entry.cell.ideal_ms);
    let basis = Basis::of(cells.iter().copied(), of);
    let name = if basis == Basis::Mean { "mean" } else { "p50" };
    let typical = |entry: &Entry| entry.score(of, basis)?.time.filter(|time| time.ms.is_finite());
    let table = Builder::of_cells(data, cells.iter().copied())
        .figure("succeeded", |entry| Some(text::whole(entry.latency(of)?.count as f64)))
        .figure("ideal", |entry| ideal(entry).map(|ms| text::or_unknown(ms, text::ms)))
        .figure(&format!("{name}\nover ideal"), |entry| {
            Some(text::signed(text::ms(typical(entry)?.ms - ideal(entry)??)))
        })
        .figure(&format!("{name}, 95%\ninterval"), |entry| {
            Some(text::range(typical(entry)?.interval_ms, text::ms))
        })
        .figure("p50 of\nrepeats", |entry| Some(text::range(entry.repeats(of)?, text::ms)));
    overview::operations(table, of)
        .figure(&format!("{}\nmax", of.name()), |entry| {
            entry.marked(entry.latency(of)?, Statistic::Max)
        })
        .build()
}

fn sites(data: &Dataset, of: Measure) -> Table {
    let cells = data.entries.iter().filter(|entry| entry.several_sites());
    Builder::of_parts(data, cells, |entry| {
        entry.cell.clients.iter().filter_map(move |site| Some((site, site.latency(of)?)))
    })
    .key("clients at", |(_, (client, _))| client.place.clone())
    .figure("share", |(_, (client, _))| Some(percent(client.share_of(of))))
    .figure("ideal", |(_, (client, _))| {
        (of == Measure::Write).then(|| text::or_unknown(client.ideal_ms, text::ms))
    })
    .latency("", PERCENTILES, |&(entry, (_, latency))| Some((entry, latency)))
    .build()
}

fn failures(data: &Dataset) -> Table {
    Builder::of_parts(data, &data.entries, |it| {
        it.measured().into_iter().flat_map(|m| &m.error_reasons)
    })
    .words("reason", |(_, (reason, _))| Some((*reason).clone()))
    .figure("operations", |(_, (_, count))| Some(text::whole(**count as f64)))
    .build()
}
