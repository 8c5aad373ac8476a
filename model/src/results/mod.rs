//! The result folder: all that a run leaves behind, and all that a report reads.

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
pub use latency::{
    Histogram, LIVE_MEDIAN_NOISE_MS, LIVE_TAIL_NOISE_MS, Latency, SAMPLES_BEYOND, can_quote,
    histogram, median, millis, percentile_ms,
};
pub use measured::*;
pub use run::{CellFiles, Run};
pub use spreadsheet::leaves;
pub use summary::*;
pub use timeline::*;

pub const SUMMARY_JSON: &str = "summary.json";
pub const SUMMARY_CSV: &str = "summary.csv";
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
pub const TIMELINE: &str = "timeline.json";
