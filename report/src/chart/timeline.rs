//! What happened when: the faults, each client site's operations and each node's role, on one time
//! axis.

use plotters_backend::text_anchor::HPos;
use quorumbox_model::results::{
    ClientTimeline, Condition, FaultSummary, NodeTimeline, Step, Timeline,
};
use quorumbox_node::Role;

use super::axis::{Axis, FittedAxis, Scale};
use super::canvas::{Canvas, MARGIN, Position};
use super::font::Font;
use super::style::*;

const LANE: f64 = 19.0;
const LATENCY_HEIGHT: f64 = 66.0;
const RATE_HEIGHT: f64 = 36.0;
/// Faults beyond this many share a lane and go unnamed.
const MAX_NAMED_FAULTS: usize = 6;
/// Steps are merged until each is at least this many pixels wide.
const MIN_STEP: f64 = 2.0;

pub(crate) struct TimelinePlot {
    pub timeline: Timeline,
    pub duration_ms: f64,
    pub faults: Vec<FaultSummary>,
    /// Where each of the timeline's nodes is.
    pub places: Vec<String>,
}

/// The name, fill colour and text colour of a node's condition.
fn appearance(condition: Condition) -> (&'static str, Colour, Colour) {
    match condition {
        Condition::Up(Role::Leader) => ("leader", BLUE, WHITE),
        Condition::Up(Role::Follower) => ("follower", tint(SKY, 0.35), BLACK),
        Condition::Up(Role::Replica) => ("up", tint(SKY, 0.35), BLACK),
        Condition::Up(Role::PreCandidate) => ("pre-candidate", tint(ORANGE, 0.4), BLACK),
        Condition::Up(Role::Candidate) => ("candidate", ORANGE, BLACK),
        Condition::Up(Role::Learner) => ("learner", tint(GREEN, 0.55), BLACK),
        Condition::Paused => ("paused", PURPLE, BLACK),
        Condition::Down => ("down", MUTED, WHITE),
    }
}

/// The time axis, and the left and right edges of the panels.
struct Frame {
    seconds: FittedAxis,
    left: f64,
    right: f64,
}

impl Frame {
    fn at(&self, ms: f64) -> f64 {
        self.seconds.at(ms / 1e3)
    }
}

impl TimelinePlot {
    pub(super) fn draw(&self, canvas: &mut Canvas) {
        let names = self.timeline.nodes.iter().enumerate().map(|(index, node)| {
            match self.places.get(index) {
                Some(place) if !canvas.is_narrow() => {
                    Font::LABEL.shorten(&format!("{} {place}", node.node), 150.0)
                }
                _ => Font::LABEL.shorten(&node.node, 40.0),
            }
        });
        let names: Vec<_> = names.collect();
        let widest = names.iter().map(|name| Font::LABEL.width(name)).fold(42.0, f64::max);
        let (left, right) = (MARGIN + widest + 6.0, canvas.right() - 4.0);
        let end = self.duration_ms / 1e3;
        let axis = Axis::new("time since recording began (s)", Scale::FromZero);
        let seconds =
            axis.fit([end], ((right - left) / 55.0) as usize).up_to(end).between(left, right);
        let frame = Frame { seconds, left, right };

        self.fault_lanes(canvas, &frame);
        let merged = (self.duration_ms / self.timeline.step_ms * MIN_STEP / (right - left)).ceil();
        for client in &self.timeline.clients {
            self.client(canvas, &frame, client, (merged as usize).max(1));
        }
        canvas.y += 10.0;
        let has_terms = self.conditions().all(|it| it != Condition::Up(Role::Replica));
        let heading = if has_terms { "Nodes: role, and term as a number" } else { "Nodes" };
        canvas.paragraph(heading, Font::HEADING);
        canvas.y += 3.0;
        for (name, node) in names.iter().zip(&self.timeline.nodes) {
            canvas.text((left - 6.0, canvas.y + LANE / 2.0), name, Font::LABEL, HPos::Right);
            self.node(canvas, &frame, node);
        }
        frame.seconds.names_below(canvas);
        frame.seconds.title_below(canvas);
        canvas.y += 4.0;
        canvas.legend(&self.legend());
    }

    fn conditions(&self) -> impl Iterator<Item = Condition> {
        self.timeline.nodes.iter().flat_map(|node| &node.states).map(|state| state.condition)
    }

    fn legend(&self) -> Legend {
        let mut legend = vec![(Swatch::Block(GREEN), "succeeded".to_owned())];
        if self.timeline.clients.iter().flat_map(|client| &client.steps).any(|step| step.errors > 0)
        {
            legend.push((Swatch::Block(VERMILION), "failed".to_owned()));
        }
        for (name, fill, _) in self.conditions().map(appearance) {
            if legend.iter().all(|(_, other)| other != name) {
                legend.push((Swatch::Block(fill), name.to_owned()));
            }
        }
        legend
    }

    fn fault_lanes(&self, canvas: &mut Canvas, frame: &Frame) {
        let named = self.faults.len() <= MAX_NAMED_FAULTS;
        for (index, fault) in self.faults.iter().enumerate() {
            let [from, to] = [fault.start_ms, fault.end_ms].map(|ms| frame.at(ms));
            if named || index == 0 {
                let count = || format!("{} faults", self.faults.len());
                let name = if named { fault.what.clone() } else { count() };
                let name = Font::LABEL.shorten(&name, canvas.right() - MARGIN);
                let x = from.min(canvas.right() - Font::LABEL.width(&name));
                canvas.text((x, canvas.y + 8.0), &name, Font::LABEL, HPos::Left);
                canvas.y += 24.0;
            }
            canvas.block((from, canvas.y - 7.0), (to.max(from + 2.0), canvas.y - 2.0), BLACK);
        }
    }

    /// Shades the faults and draws the grid of a panel, and returns its vertical axis.
    fn panel(
        &self,
        canvas: &mut Canvas,
        frame: &Frame,
        axis: FittedAxis,
        height: f64,
    ) -> FittedAxis {
        let (top, bottom) = (canvas.y, canvas.y + height);
        for fault in &self.faults {
            let [from, to] = [fault.start_ms, fault.end_ms].map(|ms| frame.at(ms));
            canvas.block((from, top), (to.max(from + 1.0), bottom), tint(ORANGE, 0.14));
        }
        frame.seconds.vertical_grid(canvas, top, bottom);
        let axis = axis.between(bottom, top);
        axis.horizontal_grid(canvas, frame.left, frame.right);
        canvas.y = bottom + 6.0;
        axis
    }

    fn client(&self, canvas: &mut Canvas, frame: &Frame, client: &ClientTimeline, merged: usize) {
        let step_ms = self.timeline.step_ms;
        let steps = client.steps.chunks(merged).enumerate().map(|(index, steps)| {
            let from = (index * merged) as f64 * step_ms;
            ([from, from + steps.len() as f64 * step_ms], merge(steps))
        });
        let steps: Vec<_> = steps.filter(|([from, _], _)| *from < self.duration_ms).collect();
        let subtitle = |canvas: &mut Canvas, words: &str| {
            canvas.text((frame.left, canvas.y + 8.0), words, Font::SMALL, HPos::Left);
            canvas.y += 19.0;
        };
        canvas.y += 8.0;
        canvas.paragraph(&format!("Clients at {}", client.place), Font::HEADING);

        // One scale for all the sites, so that their panels can be compared.
        let everywhere = self.timeline.clients.iter().flat_map(|client| &client.steps);
        let latencies = everywhere.flat_map(|step| step.mean_ms.into_iter().chain(step.max_ms));
        let axis =
            Axis::new("latency (ms), mean and greatest", Scale::FromZeroOrLog).fit(latencies, 3);
        subtitle(canvas, &axis.title);
        let axis = self.panel(canvas, frame, axis, LATENCY_HEIGHT);
        for run in steps.split(|(_, step)| step.mean_ms.is_none()) {
            let mut means: Vec<Position> = Vec::new();
            for (ms, step) in run {
                let [from, to] = ms.map(|ms| frame.at(ms));
                let mean = axis.at(step.mean_ms.unwrap_or(0.0));
                let max = step.max_ms.map_or(mean, |ms| axis.at(ms));
                canvas.block((from, max), (to, mean), tint(BLUE, 0.3));
                canvas.block((from, mean - 1.0), (to, mean + 1.0), BLUE);
                means.push((from, mean));
            }
            for &[(_, before), (x, y)] in means.array_windows() {
                canvas.rule((x, before), (x, y), 1.0, BLUE);
            }
        }

        let rate = |count: u64, [from, to]: [f64; 2]| count as f64 * 1e3 / (to - from);
        let mut rates: Vec<_> =
            steps.iter().map(|(ms, step)| rate(step.succeeded + step.errors, *ms)).collect();
        rates.sort_by(f64::total_cmp);
        // The burst that clears a backlog would flatten everything else.
        let usual = rates.iter().sum::<f64>() / rates.len().max(1) as f64;
        let top = rates.last().copied().unwrap_or(0.0).min(2.0 * usual);
        let axis = Axis::new("", Scale::FromZero).fit([top], 8).ends_only();
        let clipped = rates.last().is_some_and(|&most| most > axis.greatest());
        let caveat = if clipped { ", bursts cut off" } else { "" };
        subtitle(canvas, &format!("operations a second{caveat}"));
        let axis = self.panel(canvas, frame, axis, RATE_HEIGHT);
        for (ms, step) in &steps {
            // Each bar overlaps the next, or a browser would show gaps between them.
            let (from, to) = (frame.at(ms[0]), (frame.at(ms[1]) + 1.0).min(frame.right));
            let [none, failed, all] =
                [0, step.errors, step.succeeded + step.errors].map(|n| axis.at(rate(n, *ms)));
            canvas.block((from, all), (to, failed), GREEN);
            let top = if step.errors > 0 { failed.min(none - 2.0) } else { none };
            canvas.block((from, top), (to, none), VERMILION);
        }
    }

    fn node(&self, canvas: &mut Canvas, frame: &Frame, node: &NodeTimeline) {
        let ends = node.states.iter().skip(1).map(|state| state.from_ms).chain([self.duration_ms]);
        let spans = node.states.iter().zip(ends);
        let spans: Vec<_> = spans.map(|(s, end)| (s, frame.at(s.from_ms), frame.at(end))).collect();
        let (top, bottom) = (canvas.y + 1.0, canvas.y + LANE - 1.0);
        for &(state, from, to) in spans.iter().filter(|(_, from, to)| to - from >= 2.0) {
            let (name, fill, text_colour) = appearance(state.condition);
            canvas.block((from, top), (to - 0.5, bottom), fill);
            let termless =
                matches!(state.condition, Condition::Down | Condition::Up(Role::Replica));
            let term =
                if termless || state.term == 0 { String::new() } else { state.term.to_string() };
            let words = [format!("{name} {term}"), term];
            let font = Font::SMALL.coloured(text_colour);
            if let Some(words) = words.iter().find(|it| font.width(it) + 6.0 <= to - from) {
                canvas.text((from + 3.0, canvas.y + LANE / 2.0), words.trim(), font, HPos::Left);
            }
        }
        // An election can be over in less than a pixel, and must still show.
        for &(state, from, _) in spans.iter().filter(|(_, from, to)| to - from < 2.0) {
            canvas.block((from - 1.0, top), (from + 1.0, bottom), appearance(state.condition).1);
        }
        canvas.y += LANE;
    }
}

fn merge(steps: &[Step]) -> Step {
    let succeeded = steps.iter().map(|step| step.succeeded).sum();
    let total: f64 =
        steps.iter().filter_map(|step| Some(step.mean_ms? * step.succeeded as f64)).sum();
    Step {
        succeeded,
        errors: steps.iter().map(|step| step.errors).sum(),
        mean_ms: (succeeded > 0).then(|| total / succeeded as f64),
        max_ms: steps.iter().filter_map(|step| step.max_ms).reduce(f64::max),
    }
}
