//! A cluster in a box.
//!
//! Data flows one way: a profile resolves to cells, each cell is run as experiments by the live
//! driver or the simulator, the results go to a folder, and a report reads that folder.

pub mod cli;
pub mod daemon;
pub mod placement;
pub mod profile;
pub mod run;
#[warn(clippy::disallowed_methods, clippy::iter_over_hash_type)]
pub mod torture;

use std::io::{self, Write};

/// Prints a line on standard error, and ignores a failure to do so.
fn note(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}
