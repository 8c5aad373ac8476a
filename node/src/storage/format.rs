//! The bytes of a file: a header, then batches of records. `docs/storage.md` has the layout.

use serde::Serialize;

use super::FileName;

pub(super) const VERSION: u32 = 1;
const MAGIC: &[u8; 8] = b"quorumbx";
pub(super) const FILE_HEADER_BYTES: usize = 16;
pub(super) const BATCH_HEADER_BYTES: usize = 16;

/// How a batch starts. Neither tag is zeros, so padding is never taken for a batch.
const TAG_MORE: [u8; 4] = *b"more";
const TAG_LAST: [u8; 4] = *b"last";

pub(super) fn file_header(version: u32) -> [u8; FILE_HEADER_BYTES] {
    let mut header = [0; FILE_HEADER_BYTES];
    header[..8].copy_from_slice(MAGIC);
    header[8..12].copy_from_slice(&version.to_le_bytes());
    let checksum = crc32fast::hash(&header[..12]);
    header[12..].copy_from_slice(&checksum.to_le_bytes());
    header
}

/// The format version, if this is a file header.
pub(super) fn file_version(header: &[u8; FILE_HEADER_BYTES]) -> Option<u32> {
    let version = word(header, 8);
    (*header == file_header(version)).then_some(version)
}

/// A place in a file.
#[derive(Clone, Copy, Debug)]
pub(super) struct Location {
    pub(super) file: FileName,
    pub(super) offset: u64,
}

impl Location {
    pub(super) fn first_batch(file: FileName) -> Self {
        Self { file, offset: FILE_HEADER_BYTES as u64 }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct BatchHeader {
    /// Whether this batch ends its file.
    pub(super) last: bool,
    pub(super) length: u32,
    pub(super) checksum: u32,
}

impl BatchHeader {
    /// The header's own checksum also covers its location, so a copy of a header elsewhere, such as
    /// in a user's value or a reused disk block, is not valid.
    fn encode(self, at: Location) -> [u8; BATCH_HEADER_BYTES] {
        let number = match at.file {
            FileName::Log(number) => number,
            FileName::Checkpoint(number) => !number,
            FileName::Draft => unreachable!("a draft is checksummed under its final name"),
        };
        let mut header = [0; BATCH_HEADER_BYTES];
        header[..4].copy_from_slice(if self.last { &TAG_LAST } else { &TAG_MORE });
        header[4..8].copy_from_slice(&self.length.to_le_bytes());
        header[8..12].copy_from_slice(&self.checksum.to_le_bytes());
        let seed = number.rotate_left(40) ^ at.offset;
        let own = xxhash_rust::xxh3::xxh3_64_with_seed(&header[..12], seed) as u32;
        header[12..].copy_from_slice(&own.to_le_bytes());
        header
    }

    pub(super) fn decode(bytes: &[u8; BATCH_HEADER_BYTES], at: Location) -> Option<Self> {
        let last = bytes.starts_with(&TAG_LAST);
        let header = Self { last, length: word(bytes, 4), checksum: word(bytes, 8) };
        ((last || bytes.starts_with(&TAG_MORE)) && header.encode(at) == *bytes).then_some(header)
    }
}

fn word(bytes: &[u8; 16], at: usize) -> u32 {
    u32::from_le_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]])
}

/// The records of one write, after room for their header.
#[derive(Debug)]
pub(super) struct Batch(Vec<u8>);

impl Batch {
    pub(super) fn new() -> Self {
        Self(vec![0; BATCH_HEADER_BYTES])
    }

    pub(super) fn push(&mut self, record: &impl Serialize) {
        postcard::to_io(record, &mut self.0).expect("a record can be encoded");
    }

    pub(super) fn record_bytes(&self) -> usize {
        self.0.len() - BATCH_HEADER_BYTES
    }

    /// Swaps the finished batch into `bytes`, and reuses the old buffer of `bytes` for the next.
    pub(super) fn finish(&mut self, at: Location, last: bool, bytes: &mut Vec<u8>) {
        let (header, records) = self.0.split_at_mut(BATCH_HEADER_BYTES);
        let length = u32::try_from(records.len()).expect("the host bounds unsynced bytes");
        let checksum = crc32fast::hash(records);
        header.copy_from_slice(&BatchHeader { last, length, checksum }.encode(at));
        std::mem::swap(&mut self.0, bytes);
        self.0.resize(BATCH_HEADER_BYTES, 0);
    }
}
