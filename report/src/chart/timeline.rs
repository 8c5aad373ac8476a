//! What happened when: the faults, each client site's operations and each node's role, on one time
//! axis.

use plotters_backend::text_anchor::HPos;
use quorumbox_model::results::{ClientTimeline, Condition, NodeTimeline, Step, Timeline};
use quorumbox_node::Role;

use super::axis::{Axis, Ruler, Scale};
use super::font::Font;
use super::sheet::{At, MARGIN, Sheet};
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
    pub faults: Vec<FaultSpan>,
    /// Where each of the timeline's nodes is.
    pub places: Vec<String>,
}

pub(crate) struct FaultSpan {
    pub what: String,
    pub ms: [f64; 2],
}

/// The name, fill and ink of a node's condition.
fn look(condition: Condition) -> (&'static str, Colour, Colour) {
    match condition {
        Condition::Up(Role::Leader) => ("leader", BLUE, PAPER),
        Condition::Up(Role::Follower) => ("follower", tint(SKY, 0.35), INK),
        Condition::Up(Role::Replica) => ("up", tint(SKY, 0.35), INK),
        Condition::Up(Role::PreCandidate) => ("pre-candidate", tint(ORANGE, 0.4), INK),
        Condition::Up(Role::Candidate) => ("candidate", ORANGE, INK),
        Condition::Up(Role::Learner) => ("learner", tint(GREEN, 0.55), INK),
        Condition::Paused => ("paused", PURPLE, INK),
        Condition::Down => ("down", MUTED, PAPER),
    }
}

/// The time axis, and where the panels lie across the sheet.
struct Frame {
    seconds: Ruler,
    left: f64,
    right: f64,
}

impl Frame {
    fn at(&self, ms: f64) -> f64 {
        self.seconds.at(ms / 1e3)
    }
}

impl TimelinePlot {
    pub(super) fn draw(&self, sheet: &mut Sheet) {
        let names = self.timeline.nodes.iter().enumerate().map(|(index, node)| {
            match self.places.get(index) {
                Some(place) if !sheet.is_narrow() => {
                    Font::LABEL.shorten(&format!("{} {place}", node.node), 150.0)
                }
                _ => Font::LABEL.shorten(&node.node, 40.0),
            }
        });
        let names: Vec<_> = names.collect();
        let widest = names.iter().map(|name| Font::LABEL.width(name)).fold(42.0, f64::max);
        let (left, right) = (MARGIN + widest + 6.0, sheet.right() - 4.0);
        let end = self.duration_ms / 1e3;
        let axis = Axis::new("time since recording began (s)", Scale::FromZero);
        let seconds =
            axis.fit([end], ((right - left) / 55.0) as usize).up_to(end).between(left, right);
        let frame = Frame { seconds, left, right };

        self.fault_lanes(sheet, &frame);
        let merged = (self.duration_ms / self.timeline.step_ms * MIN_STEP / (right - left)).ceil();
        for client in &self.timeline.clients {
            self.client(sheet, &frame, client, (merged as usize).max(1));
        }
        sheet.y += 10.0;
        let leaderless =
            self.conditions().any(|condition| condition == Condition::Up(Role::Replica));
        sheet.paragraph(
            if leaderless { "Nodes" } else { "Nodes: role, and term as a number" },
            Font::HEADING,
        );
        sheet.y += 3.0;
        for (name, node) in names.iter().zip(&self.timeline.nodes) {
            sheet.text((left - 6.0, sheet.y + LANE / 2.0), name, Font::LABEL, HPos::Right);
            self.node(sheet, &frame, node);
        }
        frame.seconds.names_below(sheet);
        frame.seconds.title_below(sheet);
        sheet.y += 4.0;
        sheet.legend(&self.legend());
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
        for (name, fill, _) in self.conditions().map(look) {
            if legend.iter().all(|(_, other)| other != name) {
                legend.push((Swatch::Block(fill), name.to_owned()));
            }
        }
        legend
    }

    fn fault_lanes(&self, sheet: &mut Sheet, frame: &Frame) {
        let named = self.faults.len() <= MAX_NAMED_FAULTS;
        for (index, fault) in self.faults.iter().enumerate() {
            let [from, to] = fault.ms.map(|ms| frame.at(ms));
            if named || index == 0 {
                let name = if named {
                    fault.what.clone()
                } else {
                    format!("{} faults", self.faults.len())
                };
                let name = Font::LABEL.shorten(&name, sheet.right() - MARGIN);
                let x = from.min(sheet.right() - Font::LABEL.width(&name));
                sheet.text((x, sheet.y + 8.0), &name, Font::LABEL, HPos::Left);
                sheet.y += 24.0;
            }
            sheet.block((from, sheet.y - 7.0), (to.max(from + 2.0), sheet.y - 2.0), INK);
        }
    }

    /// Shades the faults and draws the grid of a panel, and returns its upright axis.
    fn panel(&self, sheet: &mut Sheet, frame: &Frame, ruler: Ruler, height: f64) -> Ruler {
        let (top, bottom) = (sheet.y, sheet.y + height);
        for FaultSpan { ms, .. } in &self.faults {
            let [from, to] = ms.map(|ms| frame.at(ms));
            sheet.block((from, top), (to.max(from + 1.0), bottom), tint(ORANGE, 0.14));
        }
        frame.seconds.uprights(sheet, top, bottom);
        let ruler = ruler.between(bottom, top);
        ruler.levels(sheet, frame.left, frame.right);
        sheet.y = bottom + 6.0;
        ruler
    }

    fn client(&self, sheet: &mut Sheet, frame: &Frame, client: &ClientTimeline, merged: usize) {
        let step_ms = self.timeline.step_ms;
        let steps = client.steps.chunks(merged).enumerate().map(|(index, steps)| {
            let from = (index * merged) as f64 * step_ms;
            ([from, from + steps.len() as f64 * step_ms], merge(steps))
        });
        let steps: Vec<_> = steps.filter(|([from, _], _)| *from < self.duration_ms).collect();
        let subtitle = |sheet: &mut Sheet, words: &str| {
            sheet.text((frame.left, sheet.y + 8.0), words, Font::SMALL, HPos::Left);
            sheet.y += 19.0;
        };
        sheet.y += 8.0;
        sheet.paragraph(&format!("Clients at {}", client.place), Font::HEADING);

        // One scale for all the sites, so that their panels can be compared.
        let everywhere = self.timeline.clients.iter().flat_map(|client| &client.steps);
        let latencies = everywhere.flat_map(|step| step.mean_ms.into_iter().chain(step.max_ms));
        let ruler =
            Axis::new("latency (ms), mean and greatest", Scale::FromZeroOrLog).fit(latencies, 3);
        subtitle(sheet, &ruler.title);
        let ruler = self.panel(sheet, frame, ruler, LATENCY_HEIGHT);
        for run in steps.split(|(_, step)| step.mean_ms.is_none()) {
            let mut means: Vec<At> = Vec::new();
            for (ms, step) in run {
                let ([from, to], mean) =
                    (ms.map(|ms| frame.at(ms)), ruler.at(step.mean_ms.unwrap_or(0.0)));
                sheet.block(
                    (from, step.max_ms.map_or(mean, |ms| ruler.at(ms))),
                    (to, mean),
                    tint(BLUE, 0.3),
                );
                sheet.block((from, mean - 1.0), (to, mean + 1.0), BLUE);
                means.push((from, mean));
            }
            means
                .windows(2)
                .for_each(|pair| sheet.rule((pair[1].0, pair[0].1), pair[1], 1.0, BLUE));
        }

        let rate = |count: u64, [from, to]: [f64; 2]| count as f64 * 1e3 / (to - from);
        let mut rates: Vec<_> =
            steps.iter().map(|(ms, step)| rate(step.succeeded + step.errors, *ms)).collect();
        rates.sort_by(f64::total_cmp);
        // The burst that clears a backlog would flatten everything else.
        let usual = rates.iter().sum::<f64>() / rates.len().max(1) as f64;
        let top = rates.last().copied().unwrap_or(0.0).min(2.0 * usual);
        let ruler = Axis::new("", Scale::FromZero).fit([top], 8).ends_only();
        let clipped = rates.last().is_some_and(|&most| most > ruler.greatest());
        subtitle(
            sheet,
            if clipped { "operations a second, bursts cut off" } else { "operations a second" },
        );
        let ruler = self.panel(sheet, frame, ruler, RATE_HEIGHT);
        for (ms, step) in &steps {
            // Each bar runs under the next, or a browser would show seams between them.
            let (from, to) = (frame.at(ms[0]), (frame.at(ms[1]) + 1.0).min(frame.right));
            let [none, failed, all] =
                [0, step.errors, step.succeeded + step.errors].map(|n| ruler.at(rate(n, *ms)));
            sheet.block((from, all), (to, failed), GREEN);
            sheet.block(
                (from, if step.errors > 0 { failed.min(none - 2.0) } else { none }),
                (to, none),
                VERMILION,
            );
        }
    }

    fn node(&self, sheet: &mut Sheet, frame: &Frame, node: &NodeTimeline) {
        let ends = node.states.iter().skip(1).map(|state| state.from_ms).chain([self.duration_ms]);
        let spans: Vec<_> = node
            .states
            .iter()
            .zip(ends)
            .map(|(s, end)| (s, frame.at(s.from_ms), frame.at(end)))
            .collect();
        let (top, bottom) = (sheet.y + 1.0, sheet.y + LANE - 1.0);
        for &(state, from, to) in spans.iter().filter(|(_, from, to)| to - from >= 2.0) {
            let (name, fill, ink) = look(state.condition);
            sheet.block((from, top), (to - 0.5, bottom), fill);
            let termless =
                matches!(state.condition, Condition::Down | Condition::Up(Role::Replica));
            let term =
                if termless || state.term == 0 { String::new() } else { state.term.to_string() };
            let words = [format!("{name} {term}"), term];
            if let Some(words) =
                words.iter().find(|words| Font::SMALL.width(words) + 6.0 <= to - from)
            {
                sheet.text(
                    (from + 3.0, sheet.y + LANE / 2.0),
                    words.trim(),
                    Font::SMALL.coloured(ink),
                    HPos::Left,
                );
            }
        }
        // An election can be over in less than a pixel, and must still show.
        for &(state, from, _) in spans.iter().filter(|(_, from, to)| to - from < 2.0) {
            sheet.block((from - 1.0, top), (from + 1.0, bottom), look(state.condition).1);
        }
        sheet.y += LANE;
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
