//! What arithmetic alone says of a cell. A run starts its summary from this too, so that measured
//! and predicted figures stand beside the same ideal.

use std::time::Duration;

use quorumbox_node::{NodeId, Quorum};
use rayon::prelude::*;

use crate::cell::{Action, Cell, ClientSite, Disk, Legs, Load, NodeRole, Service};
use crate::ideal::{Fit, Ideal, Medians, Quantiles, leader};
use crate::plan::{Plan, PlannedCell};
use crate::results::{
    AboutSystem, Availabilities, CellSummary, ClientSummary, FORMAT, LinkSummary, Measure, Promise,
    Setup, Summary, millis,
};
use crate::system::{About, Guarantee, System};

/// What only a run can know.
#[derive(Clone, Debug, Default)]
pub struct Observed {
    /// At the start of recording. `None` takes the profile's.
    pub leader: Option<NodeId>,
    /// By node, the median sync of a real disk. One that is missing counts as instant.
    pub sync: Vec<Option<Duration>>,
}

pub fn summary(plan: &Plan) -> Summary {
    let cells = plan.cells.par_iter();
    let cells = cells
        .map_init(Quantiles::default, |known, cell| summarize(cell, &Observed::default(), known));
    Summary { cells: cells.collect(), ..outline(plan) }
}

/// A plan's summary with no cells yet.
pub fn outline(plan: &Plan) -> Summary {
    Summary {
        format: FORMAT,
        profile: plan.name.clone(),
        description: plan.description.clone(),
        sources: plan.sources.clone(),
        swept: plan.swept.clone(),
        run: None,
        cells: Vec::new(),
    }
}

pub fn cell(planned: &PlannedCell, observed: &Observed) -> CellSummary {
    summarize(planned, observed, &mut Quantiles::default())
}

fn summarize(planned: &PlannedCell, observed: &Observed, quantiles: &mut Quantiles) -> CellSummary {
    let (cell, system) = (&planned.cell, &*planned.system);
    let About { name, title, section, baseline, .. } = *system.about();
    let medians = Medians::new(cell, &observed.sync, quantiles);
    let leader = observed.leader.or(cell.leader).filter(|_| system.has_leader());
    let ideal = system.ideal(&medians, leader, planned.availabilities);
    let fit =
        cell.workload.rate().and_then(|rate| Fit::of(&system.demands(&medians, leader), rate));
    let known = system.known();
    let clients = clients(cell, known.ideal.then_some(&ideal.write_ms[..]));
    let ideal_ms: Option<f64> =
        clients.iter().map(|site| Some(site.share_of(Measure::Write) * site.ideal_ms?)).sum();
    CellSummary {
        name: cell.name.clone(),
        system: system.alias().unwrap_or(name).to_owned(),
        about_system: AboutSystem {
            title: system.alias().unwrap_or(title).to_owned(),
            section: section.to_owned(),
            baseline,
        },
        size: cell.size(),
        quorum: known.quorum.then_some(ideal.quorum),
        plain_majority: known.ideal
            && system.has_leader()
            && is_plain_majority(&ideal, &medians, leader),
        nodes: cell.topology.nodes[..cell.size()]
            .iter()
            .map(|node| node.place.to_string())
            .collect(),
        leader: leader.map(|leader| leader.to_string()),
        survives: known.survival.then_some(ideal.survives),
        availability: known.survival.then_some(ideal.availability),
        ideal_ms: ideal_ms.map(to_nanosecond),
        copies: if known.ideal { ideal.copies } else { Vec::new() },
        quorums: ideal.quorums,
        overloaded: fit.as_ref().is_some_and(|fit| fit.overloaded),
        capacity: fit.and_then(|fit| fit.capacity),
        setup: setup(cell, system, planned.availabilities),
        clients,
        links: links(&medians),
        expectations: planned.expectations.clone(),
        published: planned.published.clone(),
        measured: None,
    }
}

fn is_plain_majority(ideal: &Ideal, medians: &Medians<'_>, leader: Option<NodeId>) -> bool {
    let cell = medians.cell;
    let majority = Quorum::majority(cell.voters.iter().copied());
    let plain = leader::ideal(medians, &majority, leader, Availabilities::default());
    cell.members(&[NodeRole::Full]) == cell.voters
        && (ideal.quorum, &ideal.copies, &ideal.write_ms)
            == (plain.quorum, &plain.copies, &plain.write_ms)
}

/// Whether the cell can carry its rate. `None` for a closed loop, which takes only what there is.
pub fn fit(
    cell: &Cell,
    system: &dyn System,
    leader: Option<NodeId>,
    quantiles: &mut Quantiles,
) -> Option<Fit> {
    let rate = cell.workload.rate()?;
    Fit::of(&system.demands(&Medians::new(cell, &[], quantiles), leader), rate)
}

/// By client site, how long an operation of either kind may typically take if it meets no queue.
pub fn unqueued_latencies(
    cell: &Cell,
    system: &dyn System,
    leader: Option<NodeId>,
) -> Vec<Duration> {
    let mut quantiles = Quantiles::default();
    let medians = Medians::new(cell, &[], &mut quantiles);
    let service = medians.service.iter().flatten().max().copied().unwrap_or_default();
    let ideals_ms = system.ideal(&medians, leader, Availabilities::default()).write_ms;
    ideals_ms.into_iter().map(|ms| Duration::from_secs_f64(ms / 1e3) + service).collect()
}

fn clients(cell: &Cell, ideals_ms: Option<&[f64]>) -> Vec<ClientSummary> {
    let sites = &cell.topology.clients;
    let (writes, reads) = (cell.write_shares(), cell.read_shares());
    let uneven = sites.iter().any(|site| site.reads != sites[0].reads);
    let client = |(index, site): (usize, &ClientSite)| ClientSummary {
        place: site.name.clone(),
        share: site.share,
        write_share: uneven.then_some(writes[index]),
        read_share: uneven.then_some(reads[index]),
        ideal_ms: ideals_ms.map(|each| to_nanosecond(each[index])),
        measured: None,
    };
    sites.iter().enumerate().map(client).collect()
}

/// Drops the error of a weighted mean, so that equal ideals compare equal.
pub fn to_nanosecond(ms: f64) -> f64 {
    (ms * 1e6).round() / 1e6
}

fn links(medians: &Medians<'_>) -> Vec<LinkSummary> {
    let topology = &medians.cell.topology;
    let link = |(a, b)| LinkSummary {
        from: topology.host_name(a),
        to: topology.host_name(b),
        configured_rtt_ms: millis(medians.rtt(a, b)),
        measured_rtt_ms: None,
    };
    topology.pairs().map(link).collect()
}

fn setup(cell: &Cell, system: &dyn System, availabilities: Availabilities) -> Setup {
    let (elections, known) = (system.timeouts().elections, system.known());
    let guarantee = known.guarantee.then(|| promise(cell, system));
    let links = || cell.topology.links.iter().flatten();
    let actions = || cell.faults.iter().map(|fault| &fault.action);
    let lossy =
        links().any(|link| link.loss > 0.0 || link.burst.is_some()) || actions().any(loses_packets);
    let steady_links = links().all(|link| link.jitter.is_zero() && link.delay.is_constant());
    let steady_nodes = cell.topology.nodes.iter().all(|node| {
        matches!(&node.disk, Disk::Emulated(sync) if sync.is_constant())
            && node.service.iter().all(is_steady)
    });
    let (rate, in_flight) = match cell.workload.load {
        Load::Open { per_second, .. } => (Some(per_second), None),
        Load::Closed { in_flight } => (None, Some(in_flight)),
    };
    Setup {
        election_timeout_ms: elections
            .as_ref()
            .filter(|_| known.election_timeout)
            .map(|it| [it.timeout.start, it.timeout.end].map(millis)),
        election_timeout_unknown: !known.election_timeout,
        heartbeat_ms: elections.filter(|_| known.heartbeat).map(|it| millis(it.heartbeat)),
        rate,
        rate_lowered: cell.workload.rate_lowered,
        in_flight,
        duration_ms: millis(cell.workload.duration),
        constant_delays: !lossy && steady_links && steady_nodes && !actions().any(varies_delays),
        lossy,
        guarantees_linearizability: guarantee == Some(Promise::Linearizable),
        guarantee,
        availabilities: known.survival.then_some(availabilities),
    }
}

fn promise(cell: &Cell, system: &dyn System) -> Promise {
    if cell.wipes_a_disk() {
        Promise::Nothing
    } else if system.guarantees(Guarantee::Linearizable, cell) {
        Promise::Linearizable
    } else if system.guarantees(Guarantee::DurableWrites, cell) {
        Promise::DurableWrites
    } else {
        Promise::Nothing
    }
}

fn loses_packets(action: &Action) -> bool {
    let Action::Link { change, .. } = action else { return false };
    change.loss.is_some_and(|loss| loss > 0.0) || change.burst.is_some()
}

fn varies_delays(action: &Action) -> bool {
    match action {
        Action::Link { change, .. } => {
            change.jitter.is_some_and(|jitter| !jitter.is_zero())
                || change.delay.as_ref().is_some_and(|delay| !delay.is_constant())
        }
        Action::Disk { sync: Some(sync), .. } => !sync.is_constant(),
        Action::Messages { faults, .. } => faults.drop > 0.0 || !faults.delay.is_constant(),
        _ => false,
    }
}

fn is_steady(service: &Service) -> bool {
    service.unanswered == 0.0
        && [&service.write, &service.read].into_iter().all(|legs| match legs {
            Legs::RoundTrip(delay) => delay.is_constant(),
            Legs::Each { request, reply } => request.is_constant() && reply.is_constant(),
        })
}
