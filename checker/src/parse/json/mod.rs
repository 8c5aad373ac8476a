//! The JSON Lines format. Each thread makes a history of the blocks that it takes, and these are
//! joined at the end.

mod line;
mod plain;

use std::io::Read;
use std::sync::atomic::{AtomicBool, Ordering};

use rayon::prelude::*;
use serde::Deserialize;

use self::line::Line;
use super::ReadError;
use super::lines::{BARE_CR, Block, Blocks};
use crate::history::History;

/// Inputs of up to this many blocks are parsed on the caller's thread.
const SERIAL_BLOCKS: usize = 8;

pub(super) fn read(mut blocks: Blocks<impl Read + Send>) -> Result<History, ReadError> {
    let mut history = History::new();
    if is_from_a_run(blocks.peek()?) {
        history.set_initial(None);
    }
    history = blocks.by_ref().take(SERIAL_BLOCKS).try_fold(history, add_block)?;
    let Some(next) = blocks.next() else { return Ok(history) };

    // Blocks are taken in order and finished once taken, so the first error is among those found.
    let failed = AtomicBool::new(false);
    let rest = [next].into_iter().chain(blocks).take_while(|_| !failed.load(Ordering::Relaxed));
    let parts = rest.par_bridge().try_fold(History::new, |part, block| {
        add_block(part, block).inspect_err(|_| failed.store(true, Ordering::Relaxed))
    });
    let mut parts: Vec<_> = parts.collect();
    parts.sort_by_key(|part| match part {
        Err(ReadError::Line { line, .. }) => *line,
        _ => u64::MAX,
    });
    let parts = parts.into_iter().collect::<Result<Vec<_>, _>>()?;
    let last_line = parts.iter().map(History::len).sum::<u64>() + history.len();
    history.merge(parts).map_err(|error| ReadError::at(last_line, error))?;
    Ok(history)
}

/// A quorumbox run starts from an empty store. Its histories are recognized by `intended`.
fn is_from_a_run(text: &str) -> bool {
    #[derive(Deserialize)]
    struct Marked {
        intended: Option<u64>,
    }
    let first = text.trim_start().lines().next().unwrap_or_default();
    serde_json::from_str(first).is_ok_and(|line: Marked| line.intended.is_some())
}

fn add_block(mut history: History, block: Result<Block, ReadError>) -> Result<History, ReadError> {
    for (number, text) in block?.lines() {
        match &plain::scan(text) {
            Some(line) => line.add_to(&mut history, number)?,
            None => parse(text, number)?.add_to(&mut history, number)?,
        }
    }
    Ok(history)
}

fn parse(text: &str, number: u64) -> Result<Line<'_>, ReadError> {
    if !text.starts_with('{') {
        return Err(ReadError::at(number, "expected one JSON object on each line"));
    }
    serde_json::from_str(text).map_err(|error| {
        if text.contains('\r') {
            return ReadError::at(number, BARE_CR);
        }
        let message = error.to_string().replace(" at line 1 column ", " at column ");
        ReadError::at(number, message.replace(char::is_control, " "))
    })
}
