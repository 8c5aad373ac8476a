//! Reads a history in any of the three formats, detected from its first characters.

mod edn;
mod jepsen;
mod json;
mod lines;

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use self::edn::Form;
use self::lines::Blocks;
use crate::history::History;

/// Settings that cannot always be inferred from a history.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReadOptions {
    /// Whether the pairs in a Jepsen history are `[key value]` tuples, or else the values of one
    /// register. With `None`, that is inferred from its operations.
    pub keyed: Option<bool>,
    /// The initial value of every key, in the history's syntax. `nil` and `null` are absent.
    pub initial: Option<String>,
}

/// Why a history could not be read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// Reading the input failed.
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
    /// The history has no operations. This is an error, so that it is not reported as linearizable.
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
        Self::read_with(input, &ReadOptions::default())
    }

    /// Like [`read`](Self::read), with options.
    pub fn read_with(input: impl Read + Send, options: &ReadOptions) -> Result<Self, ReadError> {
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
        let mut blocks = Blocks::new(text);
        let start = blocks.peek()?.trim_start();
        let inside = start.trim_start_matches(|c: char| "[{".contains(c) || c.is_whitespace());
        let mut history = match start.chars().next() {
            Some('{' | '[') if inside.starts_with('"') => json::read(blocks)?,
            Some('{' | '[' | '(' | ';' | '#') => jepsen::read_edn(blocks, options.keyed)?,
            _ => jepsen::read_log(blocks, options.keyed)?,
        };
        if let Some(typed) = &options.initial {
            let initial = history.spelling(typed.trim());
            history.set_initial(initial.as_deref());
        }
        if history.is_empty() { Err(ReadError::Empty) } else { Ok(history) }
    }

    /// Matches a value that the user typed to the history's spelling of it. EDN's strings keep
    /// their quotes and JSON's do not, and a shell may have removed them.
    fn spelling(&self, typed: &str) -> Option<String> {
        if matches!(typed, "nil" | "null") {
            return None;
        }
        let canonical = Form(typed).canonical().ok().map(Cow::into_owned);
        let quoted = serde_json::to_string(typed).ok();
        let unquoted = serde_json::from_str(typed).ok();
        let mut spellings =
            [Some(typed.to_owned()), canonical, quoted, unquoted].into_iter().flatten();
        Some(spellings.find(|text| self.mentions(text)).unwrap_or_else(|| typed.to_owned()))
    }
}

/// The start of some input, safe to print in a message.
fn excerpt(text: &str) -> String {
    let short: String =
        text.chars().take(60).map(|c| if c.is_control() { ' ' } else { c }).collect();
    format!("`{short}{}`", if text.chars().nth(60).is_some() { "…" } else { "" })
}
