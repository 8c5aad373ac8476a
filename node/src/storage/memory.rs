//! A store in memory, for the simulator and for tests.

use std::collections::BTreeMap;
use std::io::{Cursor, Read, Seek};
use std::path::PathBuf;

use super::{FileName, StorageError, Store};

/// Whatever is written counts as durable: [`Job::tear`](super::Job::tear) models a crash.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MemoryStore {
    pub files: BTreeMap<FileName, Vec<u8>>,
    /// The buffer of the largest file removed, reused for the next new one to avoid page faults.
    spare: Vec<u8>,
}

impl MemoryStore {
    pub fn new() -> Self {
        Self::default()
    }

    fn missing(&self, file: FileName) -> StorageError {
        StorageError::Missing { path: self.path(file) }
    }
}

impl Store for MemoryStore {
    fn list(&self) -> Result<Vec<FileName>, StorageError> {
        Ok(self.files.keys().copied().collect())
    }

    fn read(&self, file: FileName) -> Result<impl Read + Seek, StorageError> {
        self.files.get(&file).map(Cursor::new).ok_or_else(|| self.missing(file))
    }

    fn write(&mut self, file: FileName, offset: u64, bytes: &[u8]) -> Result<(), StorageError> {
        let held = self.files.entry(file).or_insert_with(|| std::mem::take(&mut self.spare));
        let mut cursor = Cursor::new(held);
        cursor.set_position(offset);
        std::io::Write::write_all(&mut cursor, bytes)
            .map_err(|error| StorageError::Io { path: self.path(file), error })
    }

    fn reserve(&mut self, _: FileName, _: u64) -> Result<(), StorageError> {
        Ok(())
    }

    fn truncate(&mut self, file: FileName, length: u64) -> Result<(), StorageError> {
        self.files.entry(file).or_default().truncate(length as usize);
        Ok(())
    }

    fn rename(&mut self, from: FileName, to: FileName) -> Result<(), StorageError> {
        let bytes = self.files.remove(&from).ok_or_else(|| self.missing(from))?;
        self.files.insert(to, bytes);
        Ok(())
    }

    fn remove(&mut self, file: FileName) -> Result<(), StorageError> {
        let mut bytes = self.files.remove(&file).ok_or_else(|| self.missing(file))?;
        if bytes.capacity() > self.spare.capacity() {
            bytes.clear();
            self.spare = bytes;
        }
        Ok(())
    }

    fn sync(&mut self, _: FileName) -> Result<(), StorageError> {
        Ok(())
    }

    fn sync_folder(&mut self) -> Result<(), StorageError> {
        Ok(())
    }

    fn path(&self, file: FileName) -> PathBuf {
        file.to_string().into()
    }
}
