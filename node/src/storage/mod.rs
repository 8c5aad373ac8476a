//! A node's records on disk: log segments and a checkpoint, append-only, checksummed and versioned.
//!
//! A [`Store`] is only a folder of files. The format, the order of writes and recovery are built on
//! top of it, so the simulator runs the same code as a real disk.

mod file;
mod format;
mod job;
mod journal;
mod memory;
mod recovery;

use std::fmt;
use std::io::{self, Read, Seek};
use std::path::PathBuf;

use crate::ids::COUNT_LIMIT;
pub use file::FileStore;
pub use job::{Durability, Job, Lane};
pub(crate) use journal::Journal;
pub use journal::JournalConfig;
pub use memory::MemoryStore;
pub use recovery::{read_records, rewrite_records};

/// The files that a store may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FileName {
    /// Replaces all log segments with a lower number.
    Checkpoint(u64),
    Log(u64),
    /// Every file is created under this name and renamed once durable. Recovery deletes it.
    Draft,
}

impl FileName {
    fn parse(name: &str) -> Option<Self> {
        let file = match name.split_once('-') {
            Some(("checkpoint", number)) => Self::Checkpoint(number.parse().ok()?),
            Some(("log", number)) => Self::Log(number.parse().ok()?),
            _ => Self::Draft,
        };
        (file.to_string() == name).then_some(file)
    }

    fn has_possible_number(self) -> bool {
        !matches!(self, Self::Checkpoint(0 | COUNT_LIMIT..) | Self::Log(0 | COUNT_LIMIT..))
    }

    fn is_superseded_by(self, checkpoint: u64) -> bool {
        matches!(self, Self::Checkpoint(number) | Self::Log(number) if number < checkpoint)
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Checkpoint(number) => write!(f, "checkpoint-{number:08}"),
            Self::Log(number) => write!(f, "log-{number:08}"),
            Self::Draft => f.write_str("draft"),
        }
    }
}

/// A folder of files. Nothing is durable before the matching sync.
pub trait Store {
    fn list(&self) -> Result<Vec<FileName>, StorageError>;

    fn read(&self, file: FileName) -> Result<impl Read + Seek, StorageError>;

    /// Creates the file if need be.
    fn write(&mut self, file: FileName, offset: u64, bytes: &[u8]) -> Result<(), StorageError>;

    /// A hint that the file will soon grow past `length`. A store may pad it with zeros.
    fn reserve(&mut self, file: FileName, length: u64) -> Result<(), StorageError>;

    fn truncate(&mut self, file: FileName, length: u64) -> Result<(), StorageError>;

    /// Replaces `to` atomically.
    fn rename(&mut self, from: FileName, to: FileName) -> Result<(), StorageError>;

    fn remove(&mut self, file: FileName) -> Result<(), StorageError>;

    fn sync(&mut self, file: FileName) -> Result<(), StorageError>;

    /// Makes the files' names durable.
    fn sync_folder(&mut self) -> Result<(), StorageError>;

    /// The file's path, for error messages.
    fn path(&self, file: FileName) -> PathBuf;
}

#[derive(Debug, thiserror::Error)]
pub enum StorageError {
    #[error("{}: {error}", path.display())]
    Io { path: PathBuf, error: io::Error },
    #[error(
        "{} is damaged at byte {offset}: {problem}. Restore the node's folder, or replace the node",
        path.display()
    )]
    Damaged { path: PathBuf, offset: u64, problem: String },
    #[error("{} is missing. Restore the node's folder, or replace the node", path.display())]
    Missing { path: PathBuf },
    #[error(
        "{} has format {found}, and this build reads format {}. Use a newer quorumbox",
        path.display(),
        format::VERSION
    )]
    NewerFormat { path: PathBuf, found: u32 },
}
