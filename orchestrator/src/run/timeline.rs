//! A recording along its time axis: the steps of the timeline chart, and the figures before,
//! during and after each fault.

use std::ops::Range;
use std::time::Duration;

use quorumbox_node::{Role, Time};

use super::elections::won_in;
use super::tally::{Samples, Tally};
use crate::cell::Cell;
use crate::experiment::Findings;
use crate::results::{
    AroundFault, ClientTimeline, Condition, FaultSummary, Happening, NodeState, NodeTimeline, Step,
    Timeline, end_of_after, millis,
};

const MAX_STEPS: usize = 200;
/// Steps are made long enough for a site to have this many operations in each.
const OPERATIONS_PER_STEP: usize = 4;
/// A period shorter than this is only the slack between two orders.
const SHORTEST_PERIOD: Duration = Duration::from_millis(5);

pub(super) fn timeline(cell: &Cell, findings: &Findings, samples: &Samples) -> Timeline {
    let (window, sites) = (&findings.recording, &cell.topology.clients);
    let count =
        (samples.due_in(window).len() / sites.len() / OPERATIONS_PER_STEP).clamp(1, MAX_STEPS);
    let step_ms = millis(window.end - window.start) / count as f64;
    let mut steps = vec![vec![Step::default(); count]; sites.len()];
    for sample in samples.all().iter().filter(|sample| window.contains(&sample.complete)) {
        let position = (millis(sample.complete - window.start) / step_ms) as usize;
        let step = &mut steps[usize::from(sample.site)][position.min(count - 1)];
        if sample.error.is_some() {
            step.errors += 1;
            continue;
        }
        let (latency_ms, mean_ms) = (millis(sample.latency()), step.mean_ms.unwrap_or_default());
        step.succeeded += 1;
        step.mean_ms = Some(mean_ms + (latency_ms - mean_ms) / step.succeeded as f64);
        step.max_ms = Some(latency_ms.max(step.max_ms.unwrap_or_default()));
    }
    let clients = sites
        .iter()
        .zip(steps)
        .map(|(site, steps)| ClientTimeline { place: site.name.clone(), steps });
    let nodes = cell.topology.node_ids().map(|id| node_timeline(id.to_string(), findings));
    Timeline { step_ms, clients: clients.collect(), nodes: nodes.collect() }
}

fn node_timeline(name: String, findings: &Findings) -> NodeTimeline {
    let mut states = vec![NodeState { from_ms: 0.0, condition: Condition::Down, term: 0 }];
    let (mut last_role, mut last_term) = (Role::default(), 0);
    for (at, happening) in findings.events.iter().filter(|(at, _)| *at < findings.recording.end) {
        let condition = match happening {
            Happening::Role { node, role, term } if *node == name => {
                (last_role, last_term) = (*role, *term);
                Condition::Up(last_role)
            }
            Happening::Resumed { node } if *node == name => Condition::Up(last_role),
            Happening::Paused { node } if *node == name => Condition::Paused,
            Happening::Down { node } if *node == name => Condition::Down,
            _ => continue,
        };
        let from_ms = millis(*at - findings.recording.start);
        states.pop_if(|last| last.from_ms == from_ms);
        states.push(NodeState { from_ms, condition, term: last_term });
    }
    NodeTimeline { node: name, states }
}

pub(super) fn faults(cell: &Cell, findings: &Findings, samples: &Samples) -> Vec<FaultSummary> {
    let window = &findings.recording;
    let periods: Vec<_> = findings
        .faults
        .iter()
        .map(|fault| fault.during.start..fault.during.end.min(window.end))
        .collect();
    let summarize = |(fault, during): (&crate::experiment::Struck, &Range<Time>)| {
        // Faults that start together share their `before`, and those that end together their `after`.
        let earlier = periods.iter().filter(|other| other.start < during.start);
        let previous = earlier
            .map(|other| if other.end <= during.start { other.end } else { other.start })
            .max();
        let next = end_of_after(during.end, periods.iter().cloned());
        let next_start =
            periods.iter().map(|other| other.start).filter(|&start| start > during.start).min();

        let around = |(site, client): (usize, &crate::cell::ClientSite)| {
            let figures = |period: Range<Time>| {
                (period.end - period.start >= SHORTEST_PERIOD)
                    .then(|| Tally::of([(samples, &period)], Some(site)).figures())
            };
            AroundFault {
                place: client.name.clone(),
                before: figures(previous.unwrap_or(window.start)..during.start),
                during: figures(during.clone()),
                after: figures(during.end..next.unwrap_or(window.end)),
            }
        };
        FaultSummary {
            what: fault.what.clone(),
            start_ms: millis(during.start - window.start),
            end_ms: millis(during.end - window.start),
            new_leaders: won_in(findings, &(during.start..next_start.unwrap_or(window.end))),
            clients: cell.topology.clients.iter().enumerate().map(around).collect(),
        }
    };
    findings.faults.iter().zip(&periods).map(summarize).collect()
}
