//! The result folder: everything that a run writes and a report reads.

pub mod analysis;
mod capacity;
mod faults;
mod folder;
mod format_1;
mod hlog;
mod latency;
mod measured;
mod run;
mod spreadsheet;
mod summary;
mod timeline;

pub use capacity::{Bottleneck, Capacity};
pub use faults::*;
pub use folder::{Folder, create_new, write_atomically};
pub use hlog::{Distribution, Interval, write_hlog};
use indexmap::IndexMap;
pub use latency::*;
pub use measured::*;
pub use run::Run;
pub use spreadsheet::leaves;
pub use summary::*;
pub use timeline::*;

const SUMMARY_JSON: &str = "summary.json";
const SUMMARY_CSV: &str = "summary.csv";
pub const PROFILE: &str = "profile.yaml";
pub const REPORT_HTML: &str = "report.html";
pub const REPORT_MARKDOWN: &str = "report.md";
pub const PLOTS: &str = "plots";

/// In each cell's folder, tagged `write` and `read`.
pub const LATENCY_HLOG: &str = "latency.hlog";
/// In the folder of a cell with failover trials, tagged `leaderless`, `outage` and `downtime`.
pub const FAILOVER_HLOG: &str = "failover.hlog";
pub const HISTORY: &str = "history.jsonl";
pub const EVENTS: &str = "events.jsonl";
const TIMELINE: &str = "timeline.json";

/// The parts of a cell's folder that a report reads.
#[derive(Debug, Default)]
pub struct CellFiles {
    /// By tag, from both histogram logs.
    pub distributions: IndexMap<String, Distribution>,
    pub timeline: Option<Timeline>,
}
