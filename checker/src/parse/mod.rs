//! Reads a history in any of the three formats, which its first characters tell apart.

mod edn;
mod jepsen;
mod json;
mod lines;

use std::fmt::Display;
use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use self::lines::Blocks;
use crate::history::History;

/// Why a history could not be read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// The input failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// A line is malformed, or holds an operation that is not a register's.
    #[error("line {line}: {problem}")]
    Line {
        /// Counted from one.
        line: u64,
        /// What is wrong with it.
        problem: String,
    },
    /// There is nothing to check, which must not pass for a good result.
    #[error("the history is empty: it has no operations")]
    Empty,
}

impl ReadError {
    fn at(line: u64, problem: impl Display) -> Self {
        Self::Line { line, problem: problem.to_string() }
    }
}

impl History {
    /// Reads JSON Lines, Jepsen's EDN or Jepsen's log lines. The input is streamed and needs no
    /// buffer. Large JSON inputs are parsed on rayon's current thread pool.
    pub fn read(input: impl Read + Send) -> Result<Self, ReadError> {
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
        let mut blocks = Blocks::new(text);
        let start = blocks.peek()?.trim_start();
        let inside = start.trim_start_matches(|c: char| "[{".contains(c) || c.is_whitespace());
        let history = match start.chars().next() {
            Some('{' | '[') if inside.starts_with('"') => json::read(blocks)?,
            Some('{' | '[' | '(' | ';' | '#') => jepsen::read_edn(blocks)?,
            _ => jepsen::read_log(blocks)?,
        };
        if history.is_empty() { Err(ReadError::Empty) } else { Ok(history) }
    }
}

/// The start of some input, safe to print in a message.
fn excerpt(text: &str) -> String {
    let short: String =
        text.chars().take(60).map(|c| if c.is_control() { ' ' } else { c }).collect();
    format!("`{short}{}`", if text.chars().nth(60).is_some() { "…" } else { "" })
}
