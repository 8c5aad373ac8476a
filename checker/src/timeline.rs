//! Draws an explanation as a timeline: a row for each operation, and a column for each instant at
//! which one begins or ends. Only order matters, so columns are evenly spaced.

use askama::Template;

use crate::explain::{Explanation, Witness};
use crate::history::Clock;

const COLUMN_CHARS: usize = 3;
const WIDTH: usize = 920;
const LEFT: usize = 160;
const RIGHT: usize = WIDTH - 50;
const ROW_HEIGHT: usize = 44;
const AXIS_HEIGHT: usize = 46;

impl Explanation {
    /// The timeline for a terminal, a line for each operation. The culprit's bar is made of `x`,
    /// and that of an operation of unknown outcome is made of dots.
    pub fn text_timeline(&self) -> String {
        let times = self.instants();
        let column = |time| COLUMN_CHARS * times.partition_point(|&other| other < time);
        let width = COLUMN_CHARS * times.len();
        let lines = self.operations.iter().map(|witness| {
            let Witness { line, client, action, .. } = witness;
            let from = column(witness.invoke);
            let fill = if witness.culprit { "x" } else { "-" };
            let bar = match witness.complete.map(|time| column(time).saturating_sub(from)) {
                None => format!("|{}", ".".repeat(width - from - 1)),
                Some(0) => "|".into(),
                Some(length) => format!("|{}|", fill.repeat(length - 1)),
            };
            let rest = width - from;
            format!("{:from$}{bar:rest$} client {client}, line {line}: {action}\n", "")
        });
        lines.collect()
    }

    /// The times at which the operations begin and end, in order.
    fn instants(&self) -> Vec<u64> {
        let ends = self.operations.iter().flat_map(|it| [Some(it.invoke), it.complete]);
        let mut times: Vec<_> = ends.flatten().collect();
        times.sort_unstable();
        times.dedup();
        times
    }

    /// A `<figure>` with the sentence and an inline SVG, to embed in a page. All text is escaped,
    /// and it needs no style sheet or script: it takes its text colour from the page.
    pub fn html_fragment(&self) -> String {
        Figure::new(self).to_string()
    }

    /// A self-contained HTML page that holds the figure.
    pub fn html_page(&self) -> String {
        Page { figure: Figure::new(self) }.to_string()
    }
}

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    figure: Figure<'a>,
}

#[derive(Template)]
#[template(path = "figure.html")]
struct Figure<'a> {
    sentence: &'a str,
    rows: Vec<Row<'a>>,
    ticks: Vec<Tick>,
    axis_y: usize,
    /// The time of the first column, if times are real.
    origin: Option<u64>,
}

struct Row<'a> {
    witness: &'a Witness,
    y: usize,
    from: usize,
    to: usize,
}

impl Row<'_> {
    /// A label starts where its bar does. On the right half it ends with the bar, so that it fits.
    fn label(&self) -> (usize, &'static str) {
        if self.from > WIDTH / 2 { (self.to, "end") } else { (self.from, "start") }
    }
}

struct Tick {
    x: usize,
    y: usize,
    label: String,
}

impl<'a> Figure<'a> {
    fn new(explanation: &'a Explanation) -> Self {
        let Explanation { sentence, operations, clock, .. } = explanation;
        let times = explanation.instants();
        let open_ended = operations.iter().any(|witness| witness.complete.is_none());
        let gaps = (times.len() + usize::from(open_ended)).saturating_sub(1).max(1);
        let x = |time| LEFT + (RIGHT - LEFT) * times.partition_point(|&other| other < time) / gaps;

        let rows = operations.iter().enumerate().map(|(index, witness)| {
            let (from, to) = (x(witness.invoke), witness.complete.map_or(RIGHT, x));
            Row { witness, y: index * ROW_HEIGHT, from, to: to.max(from + 3) }
        });
        let axis_y = operations.len() * ROW_HEIGHT + 6;
        let origin = times.first().copied().filter(|_| *clock == Clock::Nanoseconds);
        let ticks = times.iter().enumerate().map(|(index, &time)| Tick {
            x: x(time),
            // Crowded labels alternate between two lines.
            y: axis_y + if times.len() > 10 && index % 2 == 1 { 32 } else { 16 },
            label: origin.map(|origin| offset(time - origin)).unwrap_or_default(),
        });
        Self { sentence, rows: rows.collect(), ticks: ticks.collect(), axis_y, origin }
    }
}

fn offset(nanoseconds: u64) -> String {
    let digits = if nanoseconds < 1_000 { 0 } else { 2 };
    format!("+{:.digits$?}", std::time::Duration::from_nanos(nanoseconds))
}
