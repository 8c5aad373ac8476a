//! Cuts input into blocks of whole lines, so that no more than a few are in memory at once.

use std::io::Read;

use super::ReadError;

const BLOCK_BYTES: usize = 64 << 10;
/// Generous because Clojure prints a whole history on one line.
const MAX_LINE_BYTES: usize = 256 << 20;

pub(super) const BARE_CR: &str = "lines end in a bare CR; save the file with LF or CRLF";

pub(super) struct Block {
    pub(super) first_line: u64,
    pub(super) text: String,
}

impl Block {
    /// The lines that are not blank, with their numbers.
    pub(super) fn lines(&self) -> impl Iterator<Item = (u64, &str)> {
        let mut start = 0;
        let ends = memchr::memchr_iter(b'\n', self.text.as_bytes()).chain([self.text.len()]);
        let lines = ends.map(move |end| &self.text[std::mem::replace(&mut start, end + 1)..end]);
        (self.first_line..).zip(lines.map(str::trim_ascii)).filter(|(_, line)| !line.is_empty())
    }
}

pub(super) struct Blocks<R> {
    input: R,
    peeked: Option<Block>,
    /// The incomplete line at the end of the last block, and its number.
    partial: Vec<u8>,
    line: u64,
    ended: bool,
}

impl<R: Read> Blocks<R> {
    pub(super) fn new(input: R) -> Self {
        Self { input, peeked: None, partial: Vec::new(), line: 1, ended: false }
    }

    /// The text of the next block that is not blank.
    pub(super) fn peek(&mut self) -> Result<&str, ReadError> {
        let blank = |block: &Block| block.text.trim_start().is_empty();
        self.peeked = self.find(|block| !block.as_ref().is_ok_and(blank)).transpose()?;
        Ok(self.peeked.as_ref().map_or("", |block| &block.text))
    }

    fn read(&mut self) -> Result<Block, ReadError> {
        let mut bytes = std::mem::take(&mut self.partial);
        loop {
            let searched = bytes.len();
            if searched > MAX_LINE_BYTES {
                return Err(ReadError::at(self.line, "the line is longer than 256 MiB"));
            }
            bytes.reserve(BLOCK_BYTES);
            if self.input.by_ref().take(BLOCK_BYTES as u64).read_to_end(&mut bytes)? < BLOCK_BYTES {
                self.ended = true;
                break;
            }
            if let Some(end) = memchr::memrchr(b'\n', &bytes[searched..]) {
                self.partial = bytes.split_off(searched + end + 1);
                break;
            }
        }
        let first_line = self.line;
        self.line += newlines(&bytes);
        let text = String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            ReadError::at(first_line + newlines(valid), "the text is not UTF-8")
        })?;
        Ok(Block { first_line, text })
    }
}

impl<R: Read> Iterator for Blocks<R> {
    type Item = Result<Block, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.peeked.take().map(Ok).or_else(|| {
            let block = (!self.ended).then(|| self.read())?;
            self.ended |= block.is_err();
            Some(block)
        })
    }
}

pub(super) fn newlines(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}
