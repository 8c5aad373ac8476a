//! The table that opens every report, in parts that a narrow page can put one under another.

use quorumbox_model::results::{Measure, Statistic};

use super::dataset::{Dataset, Facet};
use super::entry::{Entry, flagged};
use super::table::{Builder, PERCENTILES, Table, packed};
use super::text;

/// With more, the table by client site is only on the page.
const MAX_SITE_ROWS: usize = 40;

type Cells<'a> = Builder<&'a Entry<'a>>;

/// Tables with the same rows and the same key columns.
pub(crate) fn tables(data: &Dataset) -> Vec<Table> {
    let start = || Builder::of_cells(data, &data.entries);
    let mut shape = start();
    if !data.facets.is_empty() && !data.facets.contains(&Facet::Size) {
        shape = shape.figure("N", |entry| Some(entry.cell.size.to_string()));
    }
    let sites_differ = data.entries.iter().any(|entry| entry.sites_differ(Measure::Write));
    let ideal = if sites_differ { "ideal\nmean" } else { "ideal\nms" };
    let shape = shape
        .figure("quorum", |entry| Some(quorum(entry)))
        .words("survives\nloss of", |entry| entry.survival())
        .figure(ideal, |entry| {
            let writes = entry.measured().is_none_or(|measured| measured.write.is_some());
            writes.then(|| text::or_unknown(entry.cell.ideal_ms, text::ms))
        });
    let timeouts = timeouts(start(), data);
    let parts = if data.is_prediction() {
        vec![arithmetic(shape), timeouts, read_quorums(start()), predictions(start())]
    } else {
        let reads = staleness(operations(start(), Measure::Read));
        vec![operations(shape, Measure::Write), reads, disruption(timeouts)]
    };
    let mut tables = packed(parts.into_iter().map(Builder::build));
    tables.extend(packed(Some(sites(data)).filter(|it| it.row_count() <= MAX_SITE_ROWS)));
    tables
}

/// A row for each client site of the cells whose sites differ.
fn sites(data: &Dataset) -> Table {
    let differ = |entry: &&Entry| {
        entry.sites_differ(Measure::Write)
            || entry.sites_differ(Measure::Read)
            || entry.several_sites() && (entry.eventful() || entry.failover().is_some())
    };
    let cells = data.entries.iter().filter(differ);
    let mut table = Builder::of_parts(data, cells, |entry| &entry.cell.clients)
        .key("clients at", |(_, site)| site.place.clone())
        .figure("share", |(_, site)| Some(text::percent(site.share)))
        .figure("ideal\nms", |(_, site)| {
            (site.share_of(Measure::Write) > 0.0).then(|| text::or_unknown(site.ideal_ms, text::ms))
        });
    for of in Measure::OPERATIONS {
        let prefix = format!("{}\n", of.name());
        table = table
            .statistics(&prefix, &PERCENTILES[..2], |(entry, site), statistic| {
                entry.marked(site.latency(of)?, statistic)
            })
            .figure_if(
                |(_, site)| site.latency(of).is_some_and(|latency| latency.errors > 0),
                &format!("{prefix}errors"),
                |(_, site)| Some(text::percent(site.latency(of)?.error_share())),
            );
    }
    table
        .figure_if(
            |(entry, _)| entry.eventful(),
            "longest\noutage",
            |(entry, site)| {
                let site = entry.longest_outage_ms().and(site.measured.as_ref())?;
                let ms = if site.still_out { f64::INFINITY } else { site.longest_outage_ms };
                site.write.as_ref().map(|_| text::ms(ms))
            },
        )
        .figure("failover\np50", |(entry, site)| {
            let own = entry.failover()?.clients.iter().find(|it| it.place == site.place)?;
            flagged(&own.outage, Statistic::P50)
        })
        .build()
}

pub(crate) fn quorum(entry: &Entry) -> String {
    match &entry.cell.quorums {
        Some(quorums) => format!("W={} R={}", quorums.w, quorums.r),
        None => text::or_unknown(entry.cell.quorum, |copies| copies.to_string()),
    }
}

fn arithmetic(table: Cells) -> Cells {
    table
        .words("a write\nwaits for", |entry| entry.awaited_name())
        .figure("available\nfor writes", |entry| Some(entry.availability()))
}

pub(crate) fn read_quorums(table: Cells) -> Cells {
    table
        .figure("overlap", |entry| Some(entry.cell.quorums.as_ref()?.overlap.to_string()))
        .figure("writes\nsurvive", |entry| {
            Some(text::count(entry.cell.quorums.as_ref()?.writes_survive_nodes as u64, "node"))
        })
        .figure("reads\nsurvive", |entry| {
            Some(text::count(entry.cell.quorums.as_ref()?.reads_survive_nodes as u64, "node"))
        })
        .figure("available\nfor reads", |entry| {
            Some(text::availability(entry.cell.quorums.as_ref()?.read_availability))
        })
}

fn predictions(table: Cells) -> Cells {
    Measure::OPERATIONS.into_iter().fold(table, |table, of| {
        table.latency(&format!("{}\n", of.name()), PERCENTILES, |&it| Some((it, it.predicted(of)?)))
    })
}

/// The percentiles of writes or reads, and the share that failed.
pub(crate) fn operations(table: Cells, of: Measure) -> Cells {
    let name = of.name();
    table
        .figure_if(
            |entry| entry.closed_loop(),
            &format!("{name}s\na second"),
            |entry| Some(text::whole(entry.latency(of)?.per_second)),
        )
        .figure_if(
            |entry| entry.sites_differ(of),
            &format!("{name}\nmean"),
            |entry| flagged(entry.latency(of)?, Statistic::Mean),
        )
        .latency(&format!("{name}\n"), PERCENTILES, |&entry| Some((entry, entry.latency(of)?)))
}

pub(crate) fn staleness(table: Cells) -> Cells {
    table.figure("stale\nreads", |entry| entry.stale_share().map(text::percent)).figure_if(
        |entry| entry.measured().is_some_and(|measured| measured.lost_writes > 0),
        "lost\nwrites",
        |entry| Some(text::whole(entry.measured()?.lost_writes as f64)),
    )
}

fn timeouts<'a>(table: Cells<'a>, data: &Dataset) -> Cells<'a> {
    if !data.timeouts_vary() {
        return table;
    }
    let plain = |ms| text::trimmed(ms, 1);
    table.figure("election\ntimeout", |entry| entry.election_timeout(plain)).figure(
        "heartbeat",
        |entry| {
            entry.election_timeout(plain)?;
            Some(text::or_unknown(entry.cell.setup.heartbeat_ms, plain))
        },
    )
}

fn disruption(table: Cells) -> Cells {
    let eventful = |entry: &&Entry| entry.eventful();
    table
        .figure_if(eventful, "longest\noutage", |entry| entry.worst_outage_ms().map(text::ms))
        .figure_if(eventful, "new\nleaders", |entry| {
            Some(entry.measured().filter(|it| it.leaders_seen)?.new_leaders.to_string())
        })
        .figure("failover\np50", |entry| flagged(entry.latency(Measure::Outage)?, Statistic::P50))
        .figure_if(
            |entry| entry.latency(Measure::Outage).is_some_and(|outage| outage.errors > 0),
            "not\nrecovered",
            |entry| entry.latency(Measure::Outage).map(text::errors_of_total),
        )
        .words("history", |entry| Some(text::verdict(entry.measured()?.verdict).to_owned()))
}
