//! A linearizability checker for histories of registers, by key, with read, write, delete and
//! compare-and-set.
//!
//! Build a [`History`] from [`Record`]s or [read](History::read) one (JSON Lines, Jepsen's EDN or
//! Jepsen's log lines), then [`check()`] it. Keys whose written values are unique are decided in
//! O(n log n), whatever their concurrency; the rest are searched within a [`Budget`]. A violation
//! comes with an [`Explanation`], which renders as text or HTML. [`freshness()`] finds stale reads
//! and lost writes, for stores that do not guarantee linearizability. [`check_any_start`] is for
//! histories whose keys may have had a value before they began.
//!
//! ```
//! use quorumbox_checker::{Budget, History, Op, Record, Verdict, check};
//!
//! let mut history = History::new();
//! history.push(&Record::ok(1, "x", Op::Write(Some("old")), 0, 10))?;
//! history.push(&Record::ok(1, "x", Op::Write(Some("new")), 20, 30))?;
//! history.push(&Record::ok(2, "x", Op::Read(Some("old")), 40, 50))?;
//!
//! let report = check(&history, &Budget::default());
//! assert_eq!(report.verdict, Verdict::NotLinearizable);
//! assert_eq!(report.explanation.unwrap().operations.len(), 3);
//! # Ok::<(), quorumbox_checker::InvalidRecord>(())
//! ```

#![warn(missing_docs)]

mod budget;
mod check;
mod decide;
mod explain;
mod freshness;
mod history;
mod initial;
mod parse;
mod record;
mod register;
mod timeline;

pub use budget::{Budget, Exhausted};
pub use check::{Report, Verdict, check};
pub use explain::{Explanation, Witness};
pub use freshness::{Freshness, ReadFreshness, freshness, freshness_with_read_back};
pub use history::{Clock, History, InvalidRecord};
pub use initial::{OtherStart, check_any_start};
pub use parse::{ReadError, ReadOptions};
pub use record::{Op, Outcome, Record, Value};
