//! Messages that are not a command's answer.

use std::io::{self, Write};

/// Prints a line. A closed standard error is ignored.
pub(crate) fn note(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}
