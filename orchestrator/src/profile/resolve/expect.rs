//! A cell's expectations, published figures and availabilities.

use quorumbox_model::cell::Cell;
use quorumbox_model::results::{
    Availabilities, Expectation, Measure, Published, Statistic, millis,
};
use quorumbox_model::settings::{Checked, Problem, ensure};
use quorumbox_model::system::System;

use crate::profile::syntax::{self, Bounds, Expect};

/// Bounds on the trials are left out for a system with no leader, which runs none.
pub(super) fn expectations(
    written: &Expect,
    cell: &Cell,
    system: &dyn System,
) -> Checked<Vec<Expectation>> {
    let workload = &cell.workload;
    let shares = || cell.topology.clients.iter().map(|site| workload.reads_of(site));
    let reads = !workload.read_after_write.is_empty() || shares().any(|share| share > 0.0);
    let writes = shares().any(|share| share < 1.0);
    let trials = cell.failover.is_some() || !system.has_leader();
    let mut all = Vec::new();
    for (key, of, bounds, measured, fix) in [
        ("write", Measure::Write, &written.write, writes, "lower `workload.reads`"),
        ("read", Measure::Read, &written.read, reads, "set `workload.reads`"),
        ("leaderless", Measure::Leaderless, &written.leaderless, trials, "add `failover`"),
        (
            "outage",
            Measure::Outage,
            &written.outage,
            trials,
            "add `failover`, or bound `longest_outage`",
        ),
    ] {
        ensure!(bounds.is_none() || measured, at key, "this run would not measure it; {fix}");
        if system.has_leader() || matches!(of, Measure::Write | Measure::Read) {
            all.extend(bounds.iter().flat_map(|bounds| latencies(of, bounds)));
        }
    }
    all.extend(
        written
            .longest_outage
            .map(|span| Expectation::LongestOutage { at_most_ms: millis(span.0) }),
    );
    all.extend(written.errors.map(|share| Expectation::Errors { at_most: share.0 }));
    all.extend(written.stale_reads.map(|at_most| Expectation::StaleReads { at_most }));
    all.extend(written.new_leaders.map(|at_most| Expectation::NewLeaders { at_most }));
    if let Some(rate) = written.throughput {
        let at_least_per_second =
            rate.0.ok_or_else(|| Problem::at("throughput", "write operations a second"))?;
        all.push(Expectation::Throughput { at_least_per_second });
    }
    if let Some(survives) = &written.survives {
        all.extend(
            survives.nodes.map(|nodes| Expectation::SurvivesNodes { at_least: nodes as usize }),
        );
        all.extend((survives.zone == Some(true)).then_some(Expectation::SurvivesZone));
        all.extend((survives.region == Some(true)).then_some(Expectation::SurvivesRegion));
    }
    all.extend((written.linearizable == Some(true)).then_some(Expectation::Linearizable));
    Ok(all)
}

fn latencies(of: Measure, bounds: &Bounds) -> impl Iterator<Item = Expectation> {
    use Statistic::{Max, Mean, P50, P99, P999};
    let bounds = [
        (Mean, bounds.mean),
        (P50, bounds.p50),
        (P99, bounds.p99),
        (P999, bounds.p999),
        (Max, bounds.max),
    ];
    bounds.into_iter().filter_map(move |(statistic, bound)| {
        Some(Expectation::Latency { of, statistic, at_most_ms: millis(bound?.0) })
    })
}

/// A source with no figures for this cell has nothing to show.
pub(super) fn published(written: &syntax::Published) -> Option<Published> {
    Some(Published { source: written.source.clone(), figures: written.figures.clone()? })
}

/// If a profile gives any availability, those that it omits are 100%.
pub(super) fn availabilities(written: &syntax::Availability) -> Availabilities {
    let [node, zone, region] =
        [written.node, written.zone, written.region].map(|s| s.map_or(1.0, |s| s.0));
    Availabilities { node, zone, region }
}
