//! Jepsen's two formats. Both list invocations and completions in the order that they happened.

mod keys;
mod operation;
mod pairing;

use std::io::Read;

use self::pairing::{Event, Pairing};
use super::edn::{Form, Malformed, Reader, closer};
use super::lines::{BARE_CR, Blocks, newlines};
use super::{ReadError, excerpt};
use crate::history::History;

/// An operation that spans blocks is rescanned for each block, so its size is limited.
const MAX_OPERATION_BYTES: usize = 4 << 20;
const LOG_LEVELS: [&str; 6] = ["TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL"];

/// Reads maps, either bare or inside one vector or list.
pub(super) fn read_edn(
    blocks: Blocks<impl Read>,
    keyed: Option<bool>,
) -> Result<History, ReadError> {
    let mut document =
        Document { pairing: Pairing::new(keyed), line: 0, open: None, closed: false };
    let mut text = String::new();
    for block in blocks {
        let block = block?;
        if text.is_empty() {
            document.line = block.first_line;
        }
        text += &block.text;
        let used = text.len() - document.read(&text)?.len();
        text.drain(..used);
        if text.len() > MAX_OPERATION_BYTES {
            break;
        }
    }
    match document.open {
        _ if !text.is_empty() => Err(ReadError::at(document.line, Malformed::Unfinished)),
        Some((line, _)) => Err(ReadError::at(line, Malformed::Unfinished)),
        None => document.pairing.finish(),
    }
}

struct Document {
    pairing: Pairing,
    line: u64,
    /// The line of the bracket around the operations, and what closes it.
    open: Option<(u64, u8)>,
    closed: bool,
}

impl Document {
    /// Reads the complete operations in `text`, and returns the incomplete rest.
    fn read<'a>(&mut self, text: &'a str) -> Result<&'a str, ReadError> {
        let mut reader = Reader { rest: text };
        let mut counted = text;
        loop {
            let next = reader.peek();
            self.line += newlines(&counted.as_bytes()[..counted.len() - reader.rest.len()]);
            counted = reader.rest;
            let Some(next) = next else { return Ok("") };
            if self.closed {
                return Err(ReadError::at(self.line, "there is more after the closing bracket"));
            }
            match self.open {
                None if matches!(next, b'[' | b'(') => {
                    self.open = closer(next).map(|closer| (self.line, closer));
                }
                Some((_, closer)) if next == closer => (self.open, self.closed) = (None, true),
                _ => {
                    match reader.form() {
                        Ok(Some(form)) => self.pairing.add(self.line, event(form, self.line)?)?,
                        Ok(None) if reader.rest.len() < counted.len() => {}
                        Err(Malformed::Unfinished) => return Ok(counted),
                        _ => return Err(ReadError::at(self.line, Malformed::Unbalanced)),
                    }
                    continue;
                }
            }
            reader.rest = &reader.rest[1..];
        }
    }
}

fn event(form: Form<'_>, line: u64) -> Result<Event<'_>, ReadError> {
    let bad = |problem: &str| ReadError::at(line, format_args!("{problem}: {}", excerpt(form.0)));
    let mut parts = form.parts(&['{']).ok_or_else(|| bad("expected an operation's map"))?;
    let [mut process, mut kind, mut function, mut value, mut key] = [None; 5];
    while let Some(name) = parts.next() {
        let part = parts.next().ok_or_else(|| bad("a key of the map has no value"))?;
        let field = match name.0 {
            ":process" => &mut process,
            ":type" => &mut kind,
            ":f" => &mut function,
            ":value" => &mut value,
            ":key" => &mut key,
            _ => continue,
        };
        if field.replace(part).is_some() {
            return Err(bad("the map has a duplicate key"));
        }
    }
    Ok(Event {
        process: process.ok_or_else(|| bad("missing :process"))?.0,
        kind: kind.ok_or_else(|| bad("missing :type"))?.0,
        function: function.ok_or_else(|| bad("missing :f"))?.0,
        value,
        key,
    })
}

/// Reads lines that end in a process, a type, a function, a value and perhaps an error.
pub(super) fn read_log(
    blocks: Blocks<impl Read>,
    keyed: Option<bool>,
) -> Result<History, ReadError> {
    let mut pairing = Pairing::new(keyed);
    for block in blocks {
        for (line, text) in block?.lines() {
            if text.contains('\r') {
                return Err(ReadError::at(line, BARE_CR));
            }
            match logged_event(text) {
                Some((_, rest)) if logged_event(rest).is_some() => {
                    let problem = "two events are on this line; put each on its own line";
                    return Err(ReadError::at(line, problem));
                }
                Some((event, _)) => pairing.add(line, event)?,
                None if is_other_message(text) => {}
                None => {
                    let expected = "expected JSON Lines, Jepsen's EDN or Jepsen's log lines";
                    return Err(ReadError::at(line, format_args!("{expected}: {}", excerpt(text))));
                }
            }
        }
    }
    pairing.finish()
}

/// The first event in `text`, and all that follows its function.
fn logged_event(text: &str) -> Option<(Event<'_>, &str)> {
    let (mut process, mut rest) = word(text)?;
    let kind = loop {
        let next;
        (next, rest) = word(rest)?;
        let is_process = || process == ":nemesis" || process.parse::<u32>().is_ok();
        if matches!(next, ":invoke" | ":ok" | ":fail" | ":info") && is_process() {
            break next;
        }
        process = next;
    };
    let (function, rest) = word(rest)?;
    // What the nemesis logs is free text.
    let value = if process == ":nemesis" { None } else { Some(Reader { rest }.form().ok()??) };
    Some((Event { process, kind, function, value, key: None }, rest))
}

fn word(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_ascii_start();
    let length = text.bytes().take_while(|byte| !byte.is_ascii_whitespace()).count();
    (length > 0).then(|| text.split_at(length))
}

/// Whether a line is a whole message from a logger other than those that print operations.
fn is_other_message(text: &str) -> bool {
    let words = || text.split_ascii_whitespace();
    words().take(3).any(|word| LOG_LEVELS.contains(&word))
        && words().any(|word| word == "-" || word.ends_with(':'))
        && !["jepsen.util", "jepsen.print", ":invoke"].iter().any(|mark| text.contains(mark))
}
