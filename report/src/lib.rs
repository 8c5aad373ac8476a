//! Reports: pure functions of result folders. A `Dataset` names and groups the cells. From it come
//! the `Answer`, which every form of report opens with, and the sections of charts and tables.

mod answer;
mod chart;
mod compare;
pub mod conclusion;
mod conditions;
mod dataset;
mod document;
mod entry;
mod estimate;
mod expectations;
mod figures;
mod findings;
mod markdown;
mod overview;
mod problems;
mod sections;
mod servers;
pub mod table;
pub mod terminal;
pub mod text;
mod tradeoff;
mod wording;

use std::hash::Hash;
use std::path::Path;

use answer::Answer;
pub use compare::Comparison;
use conclusion::Conclusion;
use dataset::Dataset;
use document::Document;
pub use estimate::{Estimate, Relation};
use indexmap::IndexMap;
use quorumbox_model::exit::{Error, Exit};
use quorumbox_model::results::{Run, Summary};
use sections::{Block, Section};
pub use tradeoff::{Candidate, write_trade_off};

/// The table and conclusions of a run or a prediction, then whatever makes [`exit`] non-zero.
pub fn terminal(summary: &Summary) -> String {
    terminal::render(&Answer::of(summary, &Dataset::of_summary(summary)))
}

/// What a report of this run concludes, before it is put into words.
pub fn conclusions(run: &Run) -> Vec<Conclusion> {
    findings::all(&Dataset::of_runs([("", run)]))
}

pub fn exit(summary: &Summary) -> Exit {
    problems::all(&Dataset::of_summary(summary)).first().map_or(Exit::Done, |worst| worst.exit)
}

/// Reads a result folder, and writes `report.html`, `report.md` and `plots/` in it. Returns the
/// answer for a terminal, with the intervals and timings that only the folder's files can give.
pub fn write(folder: &Path) -> Result<String, Error> {
    write_to(&Run::open(folder)?, folder)
}

/// As [`write()`], into any folder.
pub fn write_to(run: &Run, folder: &Path) -> Result<String, Error> {
    let data = Dataset::of_runs([("", run)]);
    let mut sections = sections::all(&data);
    sections.push(Section { title: "Set-up", blocks: set_up(run) });
    let document = Document { answer: Answer::of(&run.summary, &data), sections };
    document.write(folder)?;
    Ok(terminal::render(&document.answer))
}

fn set_up(run: &Run) -> Vec<Block> {
    let tools = run.summary.run.iter().map(|info| {
        let host = info.host.as_ref().map_or(String::new(), |host| format!(" on {host}"));
        let tcp = info.congestion_control.as_ref().map(|name| format!(", with TCP {name}"));
        Block::Text(format!("Run by quorumbox {}{host}{}.", info.version, tcp.unwrap_or_default()))
    });
    let caption = "The profile, with every value resolved".to_owned();
    tools.chain([Block::Code(caption, run.profile.clone())]).collect()
}

/// Groups values by key, with the keys in order of first appearance.
fn group_by<K: Hash + Eq, V>(pairs: impl IntoIterator<Item = (K, V)>) -> IndexMap<K, Vec<V>> {
    let mut groups = IndexMap::<K, Vec<V>>::new();
    pairs.into_iter().for_each(|(key, value)| groups.entry(key).or_default().push(value));
    groups
}
