//! The table that opens every report, in parts that a narrow page can put one under another.

use quorumbox_checker::Verdict;
use quorumbox_model::results::{ClientSummary, Measure, Statistic, Survives};

use super::entry::{self, Entry, flagged};
use super::findings::elections;
use super::study::{Facet, Study};
use super::table::{Builder, Table, packed};
use super::text;

/// With more, the table by client site is only on the page.
const MAX_SITE_ROWS: usize = 40;

type Cells<'a> = Builder<&'a Entry<'a>>;

/// Tables with the same rows and the same key columns.
pub(crate) fn tables(study: &Study) -> Vec<Table> {
    let start = || Builder::of_cells(study, &study.entries);
    let mut shape = start();
    if !study.facets.is_empty() && !study.facets.contains(&Facet::Size) {
        shape = shape.figure("N", |entry| Some(entry.cell.size.to_string()));
    }
    let sites_differ = study.entries.iter().any(|entry| entry.sites_differ(Measure::Write));
    let ideal = if sites_differ { "ideal\nmean" } else { "ideal\nms" };
    let shape = shape
        .figure("quorum", |entry| Some(quorum(entry)))
        .words("survives\nloss of", |entry| entry.survives().map(survives))
        .figure(ideal, |entry| {
            let writes = entry.measured().is_none_or(|measured| measured.write.is_some());
            writes.then(|| text::ms(entry.cell.ideal_ms))
        });
    let parts = if study.is_prediction() {
        vec![
            arithmetic(shape),
            timeouts(start(), study),
            read_quorums(start()),
            predictions(start()),
        ]
    } else {
        let writes = operations(shape, Measure::Write);
        vec![
            writes,
            staleness(operations(start(), Measure::Read)),
            disruption(timeouts(start(), study)),
        ]
    };
    let mut tables = packed(&parts.into_iter().map(Builder::build).collect::<Vec<_>>());
    let by_site = sites(study);
    tables.extend(if by_site.row_count() <= MAX_SITE_ROWS {
        packed(&[by_site])
    } else {
        Vec::new()
    });
    tables
}

/// A row for each client site of the cells whose sites differ.
pub(crate) fn sites(study: &Study) -> Table {
    let differ = |entry: &&Entry| {
        entry.sites_differ(Measure::Write)
            || entry.sites_differ(Measure::Read)
            || entry.several_sites() && (entry.eventful() || entry.failover().is_some())
    };
    let cells = study.entries.iter().filter(differ);
    let rows = cells.flat_map(|entry| entry.cell.clients.iter().map(move |site| (entry, site)));
    let mut table = Builder::of_parts(study, rows)
        .key("clients at", |(_, site)| site.place.clone())
        .figure("share", |(_, site)| Some(text::percent(site.share)))
        .figure("ideal\nms", |(_, site)| {
            (site.share_of(Measure::Write) > 0.0).then(|| text::ms(site.ideal_ms))
        });
    for of in [Measure::Write, Measure::Read] {
        let of_site =
            |site: &ClientSummary| entry::operations(site.measured.as_ref()?, of).cloned();
        for statistic in [Statistic::P50, Statistic::P99] {
            let heading = format!("{}\n{}", of.name(), statistic.name());
            table =
                table.figure(&heading, |(entry, site)| entry.marked(&of_site(site)?, statistic));
        }
        table = table.figure_if(
            |(_, site)| of_site(site).is_some_and(|latency| latency.errors > 0),
            &format!("{}\nerrors", of.name()),
            |(_, site)| Some(text::percent(of_site(site)?.error_share())),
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
        None => entry.cell.quorum.to_string(),
    }
}

pub(crate) fn survives(survives: &Survives) -> String {
    let nodes = text::count(survives.nodes as u64, "node");
    match survives {
        Survives { region: true, .. } => format!("{nodes} or a region"),
        Survives { zone: true, .. } => format!("{nodes} or a zone"),
        Survives { nodes: 0, .. } => "nothing".to_owned(),
        _ => nodes,
    }
}

/// The places whose loss is fatal, without any that go without saying: a region, if one of its zones
/// is enough.
pub(crate) fn fatal(survives: &Survives) -> impl Iterator<Item = &String> {
    let has_fatal_zone = |region: &str| {
        survives.fatal.iter().any(|zone| zone.split_once('/').is_some_and(|(its, _)| its == region))
    };
    survives.fatal.iter().filter(move |place| !has_fatal_zone(place))
}

pub(crate) fn verdict(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Linearizable => "linearizable",
        Verdict::NotLinearizable => "not linearizable",
        Verdict::Unknown => "unknown",
    }
}

fn arithmetic(table: Cells) -> Cells {
    table
        .words("a write\nwaits for", |entry| entry.awaited_name())
        .figure("available\nfor writes", |entry| Some(text::availability(entry.cell.availability)))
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

fn predictions(mut table: Cells) -> Cells {
    for of in [Measure::Write, Measure::Read] {
        for statistic in [Statistic::P50, Statistic::P99, Statistic::P999] {
            let heading = format!("{}\n{}", of.name(), statistic.name());
            table = table.figure(&heading, |entry| entry.marked(entry.predicted(of)?, statistic));
        }
        table = table.figure(&format!("{}\nerrors", of.name()), |entry| {
            Some(text::percent(entry.predicted(of)?.error_share()))
        });
    }
    table
}

/// The percentiles of writes or reads, and the share that failed.
pub(crate) fn operations(mut table: Cells, of: Measure) -> Cells {
    let name = of.name();
    table = table
        .figure_if(
            |entry| entry.closed_loop(),
            &format!("{name}s\na second"),
            |entry| Some(text::whole(entry.latency(of)?.per_second)),
        )
        .figure_if(
            |entry| entry.sites_differ(of),
            &format!("{name}\nmean"),
            |entry| flagged(entry.latency(of)?, Statistic::Mean),
        );
    for statistic in [Statistic::P50, Statistic::P99, Statistic::P999] {
        let heading = format!("{name}\n{}", statistic.name());
        table = table.figure(&heading, |entry| entry.marked(entry.latency(of)?, statistic));
    }
    table.figure(&format!("{name}\nerrors"), |entry| {
        Some(text::percent(entry.latency(of)?.error_share()))
    })
}

pub(crate) fn staleness(table: Cells) -> Cells {
    table.figure("stale\nreads", |entry| entry.stale_share().map(text::percent)).figure_if(
        |entry| entry.measured().is_some_and(|measured| measured.lost_writes > 0),
        "lost\nwrites",
        |entry| Some(text::whole(entry.measured()?.lost_writes as f64)),
    )
}

fn timeouts<'a>(table: Cells<'a>, study: &Study) -> Cells<'a> {
    if !elections::timeouts_vary(study) {
        return table;
    }
    let plain = |ms| text::trimmed(ms, 1);
    table
        .figure("election\ntimeout", |entry| {
            Some(text::range(entry.cell.setup.election_timeout_ms?, plain))
        })
        .figure("heartbeat", |entry| entry.cell.setup.heartbeat_ms.map(plain))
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
            |entry| {
                entry.latency(Measure::Outage).map(|it| format!("{} of {}", it.errors, it.total()))
            },
        )
        .words("history", |entry| Some(verdict(entry.measured()?.verdict).to_owned()))
}
