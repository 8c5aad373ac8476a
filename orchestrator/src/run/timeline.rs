//! A recording along its time axis: the steps of the timeline chart.

use quorumbox_engine::experiment::Observations;
use quorumbox_model::cell::Cell;
use quorumbox_model::results::analysis::Samples;
use quorumbox_model::results::{
    ClientTimeline, ClusterEvent, Condition, NodeSpan, NodeTimeline, Step, Timeline, millis,
};
use quorumbox_node::Role;

const MAX_STEPS: usize = 200;
/// Steps are made long enough for a site to have this many operations in each.
const OPERATIONS_PER_STEP: usize = 4;

pub(super) fn timeline(cell: &Cell, observations: &Observations, samples: &Samples) -> Timeline {
    let (window, sites) = (&observations.recording, &cell.topology.clients);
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
    let nodes = cell.topology.node_ids().map(|id| node_timeline(id.to_string(), observations));
    Timeline { step_ms, clients: clients.collect(), nodes: nodes.collect() }
}

fn node_timeline(name: String, observations: &Observations) -> NodeTimeline {
    let mut states = vec![NodeSpan { from_ms: 0.0, condition: Condition::Down, term: 0 }];
    let (mut last_role, mut last_term) = (Role::default(), 0);
    for (at, event) in observations.events.iter().filter(|(at, _)| *at < observations.recording.end)
    {
        let condition = match event {
            ClusterEvent::Role { node, role, term } if *node == name => {
                (last_role, last_term) = (*role, *term);
                Condition::Up(last_role)
            }
            ClusterEvent::Resumed { node } if *node == name => Condition::Up(last_role),
            ClusterEvent::Paused { node } if *node == name => Condition::Paused,
            ClusterEvent::Down { node } if *node == name => Condition::Down,
            _ => continue,
        };
        let from_ms = millis(*at - observations.recording.start);
        states.pop_if(|last| last.from_ms == from_ms);
        states.push(NodeSpan { from_ms, condition, term: last_term });
    }
    NodeTimeline { node: name, states }
}
