//! The report's sections of charts and tables. A section with nothing to show is left out.

mod checks;
mod colours;
mod failover;
mod geography;
mod incidents;
mod latency;
mod percentiles;
mod quorums;
mod sweep;

use quorumbox_checker::Explanation;
use quorumbox_model::results::Measure;

use super::chart::{Chart, Plot};
use super::conclusion::Ranking;
use super::dataset::Dataset;
use super::entry::Entry;
use super::table::Table;
use super::wording::Wording;

/// A chart with a row for each cell is split after this many.
const MAX_ROWS: usize = 48;
/// A kind of chart is drawn at most this many times. The tables still have every cell.
const MAX_CHARTS: usize = 6;

pub(crate) struct Section {
    pub title: &'static str,
    pub blocks: Vec<Block>,
}

pub(crate) enum Block {
    Heading(String),
    Text(String),
    /// With its file's name, before any number that makes it unique.
    Chart(&'static str, Chart),
    /// With a caption.
    Table(String, Table),
    /// With a caption.
    Code(String, String),
    Violation(Explanation),
}

pub(crate) fn all(data: &Dataset) -> Vec<Section> {
    let section = |title, blocks| Section { title, blocks };
    let mut sections = vec![
        section("What the faults did", incidents::blocks(data)),
        section("The sweep", sweep::blocks(data)),
        section("Latency", latency::blocks(data)),
        section("Quorums and staleness", quorums::blocks(data)),
        section("What a write waits for", geography::blocks(data)),
        section("Failover and elections", failover::blocks(data)),
        section("Published figures", checks::published(data)),
        section("Checks", checks::blocks(data)),
    ];
    if data.about_timeouts() {
        sections[2..7].rotate_right(2);
    }
    sections.retain(|section| !section.blocks.is_empty());
    sections
}

/// A chart of these cells. Its caption says whether they were simulated.
fn chart(name: &'static str, cells: &[&Entry], title: String, caption: &str, plot: Plot) -> Block {
    let simulated = cells.iter().filter(|entry| entry.simulated()).count();
    let caption = match simulated {
        0 => caption.to_owned(),
        all if all == cells.len() => format!("Simulated. {caption}"),
        _ => format!("Partly simulated. {caption}"),
    };
    Block::Chart(name, Chart { title, caption, plot })
}

/// The caveat for a chart of these cells' throughput.
fn simulation_caveat(cells: &[&Entry]) -> &'static str {
    if cells.iter().any(|entry| entry.simulated()) {
        " A simulated node computes in no time, so this throughput says nothing of a real one."
    } else {
        ""
    }
}

/// A table, unless it has no rows.
pub(crate) fn table(caption: &str, table: Table) -> Option<Block> {
    (!table.columns.is_empty()).then(|| Block::Table(caption.to_owned(), table))
}

/// Splits items into at most [`MAX_CHARTS`] batches of at most `most`, as evenly as possible.
fn batches<T>(items: &[T], most: usize) -> impl Iterator<Item = &[T]> {
    let count = items.len().div_ceil(most).max(1);
    items.chunks(items.len().div_ceil(count).max(1)).take(MAX_CHARTS)
}

/// A chart for each batch of at most [`MAX_ROWS`], and a note if some rows are left out.
fn row_charts<T>(rows: &[T], draw: impl Fn(&[T]) -> Block) -> Vec<Block> {
    batches(rows, MAX_ROWS).map(draw).chain(left_out(rows.len(), MAX_ROWS)).collect()
}

/// A note, if [`batches`] leaves some items out.
fn left_out(count: usize, most: usize) -> Option<Block> {
    let sentence = format!("The charts show only the first of {count}; the tables have them all.");
    (count > most * MAX_CHARTS).then_some(Block::Text(sentence))
}

/// The caveat for a chart of these cells' tails.
fn approximate(cells: &[&Entry]) -> &'static str {
    if cells.iter().any(|entry| entry.approximate_tails()) {
        " Tails under packet loss are approximate on this engine."
    } else {
        ""
    }
}

/// A title that states the range of a figure over the trusted cells, and the worst failing one.
fn headline(data: &Dataset, cells: &[&Entry], of: Measure) -> String {
    Wording(data).headline(&Ranking::of(cells.iter().copied(), of, |_| None))
}

/// The marks' meanings, for a caption.
fn marks(notes: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let notes: String = notes.into_iter().map(|note| note.as_ref().to_owned()).collect();
    super::table::meanings(&notes).map(|meaning| format!(" {meaning}")).collect()
}
