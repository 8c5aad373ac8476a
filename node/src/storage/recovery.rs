//! Reads a store after a restart, and distinguishes a torn write from damage to durable data.
//!
//! A batch is written only after the one before it is synced. So a bad batch is a torn tail if
//! nothing was written after it, and damage otherwise.

use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::format::{self, BATCH_HEADER_BYTES, BatchHeader, FILE_HEADER_BYTES, Location};
use super::job::{Step, remove_superseded};
use super::journal::{Extent, JournalConfig, checkpoint_piece};
use super::{Durability, FileName, Job, Journal, StorageError, Store};
use crate::ReplayError;

const FIRST_SEGMENT: u64 = 1;
const SCAN_BYTES: u64 = 64 << 10;

impl<R: Serialize + DeserializeOwned> Journal<R> {
    /// Replays every stored record, then cuts off a torn tail. On an error, no file has changed.
    pub(crate) fn recover(
        store: &mut impl Store,
        config: JournalConfig,
        replay: impl FnMut(R) -> Result<(), ReplayError>,
    ) -> Result<Self, StorageError> {
        if matches!(store.list()?[..], [] | [FileName::Draft]) {
            remove_draft(store)?;
            Job::new_segment(FIRST_SEGMENT).apply(store, Durability::Sync)?;
        }
        let extent = scan(store, replay)?;
        // A killed process leaves its last writes in the page cache. They have just been replayed,
        // so the protocol will treat them as durable.
        let tail = FileName::Log(extent.segment);
        store.truncate(tail, extent.offset)?;
        let sealed = FileName::Log(extent.segment - 1);
        if store.list()?.contains(&sealed) {
            store.sync(sealed)?;
        }
        store.sync(tail)?;
        store.sync_folder()?;
        remove_draft(store)?;
        if let Some(checkpoint) = newest_checkpoint(&store.list()?) {
            remove_superseded(store, checkpoint)?;
        }
        Ok(Self::resume(extent, config))
    }
}

/// The records that a stopped node would replay.
pub fn read_records<R: DeserializeOwned>(store: &impl Store) -> Result<Vec<R>, StorageError> {
    let mut records = Vec::new();
    scan(store, |record| {
        records.push(record);
        Ok(())
    })?;
    Ok(records)
}

/// Replaces all of a stopped node's records.
pub fn rewrite_records<R: Serialize>(
    store: &mut impl Store,
    records: impl IntoIterator<Item = R>,
) -> Result<(), StorageError> {
    remove_draft(store)?;
    let number = newest_segment(&store.list()?).map_or(FIRST_SEGMENT, |newest| newest + 1);
    Job::new_segment(number).apply(store, Durability::Sync)?;
    let mut records = records.into_iter();
    let mut at = Location::first_batch(FileName::Checkpoint(number));
    loop {
        let job = checkpoint_piece(&mut records, at, JournalConfig::default().piece_bytes);
        job.apply(store, Durability::Sync)?;
        at.offset += job.size() as u64;
        if job.step == Step::Publish {
            return Ok(());
        }
    }
}

fn remove_draft(store: &mut impl Store) -> Result<(), StorageError> {
    if store.list()?.contains(&FileName::Draft) { store.remove(FileName::Draft) } else { Ok(()) }
}

fn newest_checkpoint(files: &[FileName]) -> Option<u64> {
    files.iter().filter_map(|f| if let FileName::Checkpoint(n) = f { Some(*n) } else { None }).max()
}

fn newest_segment(files: &[FileName]) -> Option<u64> {
    files.iter().filter_map(|f| if let FileName::Log(n) = f { Some(*n) } else { None }).max()
}

/// Replays the newest checkpoint and the segments after it.
fn scan<R: DeserializeOwned>(
    store: &impl Store,
    mut replay: impl FnMut(R) -> Result<(), ReplayError>,
) -> Result<Extent, StorageError> {
    let files = store.list()?;
    if let Some(&file) = files.iter().find(|file| !file.has_possible_number()) {
        let (path, problem) = (store.path(file), "the number in its name is out of range".into());
        return Err(StorageError::Damaged { path, offset: 0, problem });
    }
    let open = |file| {
        if !files.contains(&file) {
            return Err(StorageError::Missing { path: store.path(file) });
        }
        Reader::new(store.read(file)?, file, store.path(file))
    };
    let mut extent = Extent { segment: FIRST_SEGMENT, ..Extent::default() };
    if let Some(number) = newest_checkpoint(&files) {
        let mut reader = open(FileName::Checkpoint(number))?;
        if let Ending::Open { .. } = reader.replay(&mut replay)? {
            return Err(reader.damaged("a batch of the checkpoint is incomplete or corrupt"));
        }
        extent.segment = number;
        extent.checkpoint_bytes = reader.at.offset;
    }
    loop {
        let mut reader = open(FileName::Log(extent.segment))?;
        let ending = reader.replay(&mut replay)?;
        extent.offset = reader.at.offset;
        extent.log_bytes += reader.at.offset;
        let Ending::Open { claimed_end } = ending else {
            extent.segment += 1;
            continue;
        };
        let mut has_later_writes = match claimed_end {
            Some(end) => reader.has_data_from(end)?,
            None => reader.has_later_header()?,
        };
        // The next segment is created in advance, and stays empty until this one is sealed.
        for &file in files.iter().filter(|&&file| file > reader.at.file && file != FileName::Draft)
        {
            has_later_writes |= open(file)?.has_data_from(FILE_HEADER_BYTES as u64)?;
        }
        if has_later_writes {
            return Err(reader.damaged("a batch is incomplete or corrupt, and later writes follow"));
        }
        return Ok(extent);
    }
}

enum Ending {
    /// With a batch marked as the last.
    Sealed,
    /// With nothing, or with a bad batch. If that has a valid header, its end is known.
    Open { claimed_end: Option<u64> },
}

struct Reader<F> {
    input: io::BufReader<F>,
    /// The start of the first batch that has not been replayed.
    at: Location,
    path: PathBuf,
    bytes: Vec<u8>,
}

impl<F: Read + Seek> Reader<F> {
    fn new(input: F, file: FileName, path: PathBuf) -> Result<Self, StorageError> {
        let at = Location { file, offset: 0 };
        let mut reader = Self { input: io::BufReader::new(input), at, path, bytes: Vec::new() };
        match reader.next(FILE_HEADER_BYTES as u64)?.first_chunk().and_then(format::file_version) {
            Some(format::VERSION) => Ok(Self { at: Location::first_batch(file), ..reader }),
            Some(found) if found > format::VERSION => {
                Err(StorageError::NewerFormat { path: reader.path, found })
            }
            _ => Err(reader.damaged("it does not start with a quorumbox header")),
        }
    }

    fn replay<R: DeserializeOwned>(
        &mut self,
        replay: &mut impl FnMut(R) -> Result<(), ReplayError>,
    ) -> Result<Ending, StorageError> {
        loop {
            let at = self.at;
            let header = self.next(BATCH_HEADER_BYTES as u64)?.first_chunk();
            let Some(header) = header.and_then(|bytes| BatchHeader::decode(bytes, at)) else {
                return Ok(Ending::Open { claimed_end: None });
            };
            let end = at.offset + BATCH_HEADER_BYTES as u64 + u64::from(header.length);
            let records = self.next(header.length.into())?;
            if records.len() < header.length as usize || crc32fast::hash(records) != header.checksum
            {
                return Ok(Ending::Open { claimed_end: Some(end) });
            }
            let mut rest = self.bytes.as_slice();
            while !rest.is_empty() {
                let record;
                (record, rest) = postcard::take_from_bytes(rest).map_err(|error| {
                    self.damaged(format!("a record is not one of this protocol's ({error})"))
                })?;
                replay(record).map_err(|error| self.damaged(error.0))?;
            }
            self.at.offset = end;
            if header.last {
                return Ok(Ending::Sealed);
            }
        }
    }

    /// Whether anything but padding lies at or after `offset`.
    fn has_data_from(&mut self, offset: u64) -> Result<bool, StorageError> {
        self.search(offset, |_, bytes| bytes.iter().any(|&byte| byte != 0))
    }

    /// Tries every offset, since the length in the bad batch's header cannot be trusted.
    fn has_later_header(&mut self) -> Result<bool, StorageError> {
        let file = self.at.file;
        self.search(self.at.offset + 1, |start, bytes| {
            (start..).zip(bytes.array_windows()).any(|(offset, candidate)| {
                BatchHeader::decode(candidate, Location { file, offset }).is_some()
            })
        })
    }

    /// Calls `found` on the rest of the file, in blocks that overlap by the size of a header.
    fn search(
        &mut self,
        mut offset: u64,
        found: impl Fn(u64, &[u8]) -> bool,
    ) -> Result<bool, StorageError> {
        loop {
            self.input.seek(SeekFrom::Start(offset)).map_err(|error| self.failed(error))?;
            match self.next(SCAN_BYTES + BATCH_HEADER_BYTES as u64)? {
                [] => return Ok(false),
                bytes if found(offset, bytes) => return Ok(true),
                _ => offset += SCAN_BYTES,
            }
        }
    }

    /// The next `length` bytes, or as many as the file has.
    fn next(&mut self, length: u64) -> Result<&[u8], StorageError> {
        self.bytes.clear();
        let read = self.input.by_ref().take(length).read_to_end(&mut self.bytes);
        read.map_err(|error| self.failed(error))?;
        Ok(&self.bytes)
    }

    fn failed(&self, error: io::Error) -> StorageError {
        StorageError::Io { path: self.path.clone(), error }
    }

    fn damaged(&self, problem: impl Into<String>) -> StorageError {
        let (path, offset) = (self.path.clone(), self.at.offset);
        StorageError::Damaged { path, offset, problem: problem.into() }
    }
}
