//! Reports: pure functions of result folders.

mod answer;
mod conditions;
mod entry;
mod estimate;
mod findings;
mod overview;
mod problems;
mod study;
mod table;
mod terminal;
mod text;

use answer::Answer;
use study::Study;

use crate::exit::Exit;
use crate::results::Summary;

/// The table and conclusions of a run or a prediction, then whatever makes [`exit`] non-zero.
pub fn terminal(summary: &Summary) -> String {
    terminal::render(&Answer::of(summary, &Study::of_summary(summary)))
}

pub fn exit(summary: &Summary) -> Exit {
    let problems = problems::all(&Study::of_summary(summary), &summary.run);
    problems.first().map_or(Exit::Done, |gravest| gravest.exit)
}
