//! The table that opens every report, in parts that a narrow page can put one under another.

use quorumbox_checker::Verdict;

use super::entry::{Entry, flagged};
use super::findings::elections;
use super::study::{Facet, Study};
use super::table::{Builder, Table, packed};
use super::text;
use crate::results::{Measure, Statistic, Survives};

type Cells<'a> = Builder<&'a Entry<'a>>;

/// Tables with the same rows and the same key columns.
pub(crate) fn tables(study: &Study) -> Vec<Table> {
    let start = || Builder::of_cells(study, &study.entries);
    let mut shape = start();
    if !study.facets.is_empty() && !study.facets.contains(&Facet::Size) {
        shape = shape.figure("N", |entry| Some(entry.cell.size.to_string()));
    }
    let shape = shape
        .figure("quorum", |entry| Some(quorum(entry)))
        .words("survives\nloss of", |entry| Some(survives(&entry.cell.survives)))
        .figure("ideal\nms", |entry| Some(text::ms(entry.cell.ideal_ms)));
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
    packed(&parts.into_iter().map(Builder::build).collect::<Vec<_>>())
}

pub(crate) fn quorum(entry: &Entry) -> String {
    match &entry.cell.leaderless {
        Some(quorums) => format!("W={} R={}", quorums.w, quorums.r),
        None => entry.cell.quorum.to_string(),
    }
}

pub(crate) fn survives(survives: &Survives) -> String {
    let nodes = text::count(survives.nodes as u64, "node");
    match survives {
        Survives { region: true, .. } => format!("{nodes}, region"),
        Survives { zone: true, .. } => format!("{nodes}, zone"),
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
        .figure("overlap", |entry| Some(entry.cell.leaderless.as_ref()?.overlap.to_string()))
        .figure("reads\nsurvive", |entry| {
            Some(text::count(entry.cell.leaderless.as_ref()?.reads_survive_nodes as u64, "node"))
        })
        .figure("available\nfor reads", |entry| {
            Some(text::availability(entry.cell.leaderless.as_ref()?.read_availability))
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
            |entry| entry.several_sites(),
            &format!("{name}\nmean"),
            |entry| flagged(entry.latency(of)?, Statistic::Mean),
        )
        .figure(&format!("{name}\np50"), |entry| entry.marked_median(of));
    for statistic in [Statistic::P99, Statistic::P999] {
        let heading = format!("{name}\n{}", statistic.name());
        table = table.figure(&heading, |entry| entry.marked(entry.latency(of)?, statistic));
    }
    table.figure(&format!("{name}\nerrors"), |entry| {
        Some(text::percent(entry.latency(of)?.error_share()))
    })
}

pub(crate) fn stale_share(entry: &Entry) -> Option<f64> {
    let reads = entry.latency(Measure::Read)?.count;
    Some(entry.measured()?.stale_reads as f64 / reads.max(1) as f64)
}

pub(crate) fn staleness(table: Cells) -> Cells {
    table.figure("stale\nreads", |entry| stale_share(entry).map(text::percent)).figure_if(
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
        .figure_if(eventful, "longest\noutage", |entry| entry.longest_outage_ms().map(text::ms))
        .figure_if(eventful, "new\nleaders", |entry| {
            entry.cell.setup.election_timeout_ms?;
            Some(entry.measured()?.new_leaders.to_string())
        })
        .figure("failover\np50", |entry| flagged(&entry.failover()?.outage, Statistic::P50))
        .figure_if(
            |entry| entry.failover().is_some_and(|failover| failover.outage.errors > 0),
            "not\nrecovered",
            |entry| entry.failover().map(|f| format!("{} of {}", f.outage.errors, f.trials)),
        )
        .words("history", |entry| Some(verdict(entry.measured()?.verdict).to_owned()))
}
