//! What a power loss takes back. Writes go straight to the files, so this is an undo log: for each
//! file, its length and its overwritten pages as they were at its last sync.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek, Write};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tempfile::{SpooledTempFile, spooled_tempfile_in};

const PAGE_BYTES: u64 = 4096;
/// A file's undo log moves to the disk when it grows beyond this.
const MAX_MEMORY_BYTES: usize = 256 << 10;

/// Follows a file through renames. An inode's number alone can pass to a new file.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct FileId(u64, Option<SystemTime>);

impl FileId {
    pub(super) fn of(file: &Metadata) -> Self {
        Self(file.ino(), file.created().ok())
    }
}

/// It outlasts the node's processes, as the page cache does.
pub(super) struct Unsynced {
    folder: PathBuf,
    files: HashMap<FileId, Undo>,
}

struct Undo {
    synced_length: u64,
    /// Each page's number, then its bytes.
    log: SpooledTempFile,
    /// A bit for each page in the log, by the page's number divided by 64.
    saved: HashMap<u64, u64>,
}

impl Unsynced {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { folder, files: HashMap::new() }
    }

    /// Call it before the bytes in `range`, or the file's length, change.
    pub(super) fn save(&mut self, id: FileId, file: &File, range: Range<u64>) -> io::Result<()> {
        let undo = match self.files.entry(id) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let metadata = file.metadata()?;
                if metadata.nlink() == 0 {
                    return Ok(());
                }
                let log = spooled_tempfile_in(MAX_MEMORY_BYTES, &self.folder);
                entry.insert(Undo { synced_length: metadata.len(), log, saved: HashMap::new() })
            }
        };
        let end = range.end.min(undo.synced_length);
        if range.start >= end {
            return Ok(());
        }
        for page in range.start / PAGE_BYTES..end.div_ceil(PAGE_BYTES) {
            let bit = 1 << (page % 64);
            if undo.saved.get(&(page / 64)).is_none_or(|bits| bits & bit == 0) {
                let mut bytes = undo.blank(page);
                file.read_exact_at(&mut bytes, page * PAGE_BYTES)?;
                undo.log.write_all(&[&page.to_ne_bytes()[..], &bytes].concat())?;
                *undo.saved.entry(page / 64).or_default() |= bit;
            }
        }
        Ok(())
    }

    /// The file has been synced or removed.
    pub(super) fn forget(&mut self, id: FileId) {
        self.files.remove(&id);
    }

    pub(super) fn forget_all(&mut self) {
        self.files.clear();
    }

    /// Puts every file back as it was at its last sync.
    pub(super) fn roll_back(&mut self) -> io::Result<()> {
        let mut folders = vec![self.folder.clone()];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder)? {
                let (path, metadata) = entry.and_then(|it| Ok((it.path(), it.metadata()?)))?;
                if metadata.is_dir() {
                    folders.push(path);
                } else if let Some(undo) = self.files.remove(&FileId::of(&metadata)) {
                    // The server may have made it read-only since.
                    fs::set_permissions(&path, PermissionsExt::from_mode(0o600))?;
                    undo.apply(&path)?;
                    fs::set_permissions(&path, metadata.permissions())?;
                }
            }
        }
        self.forget_all();
        Ok(())
    }
}

impl Undo {
    /// The last page may be short.
    fn blank(&self, page: u64) -> Vec<u8> {
        vec![0; PAGE_BYTES.min(self.synced_length - page * PAGE_BYTES) as usize]
    }

    fn apply(mut self, path: &Path) -> io::Result<()> {
        let file = File::options().write(true).open(path)?;
        file.set_len(self.synced_length)?;
        self.log.rewind()?;
        for _ in 0..self.saved.values().map(|bits| bits.count_ones()).sum() {
            let mut number = [0; 8];
            self.log.read_exact(&mut number)?;
            let page = u64::from_ne_bytes(number);
            let mut bytes = self.blank(page);
            self.log.read_exact(&mut bytes)?;
            file.write_all_at(&bytes, page * PAGE_BYTES)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        /// The files are large enough for their undo logs to move to the disk.
        #[test]
        fn a_file_returns_to_its_last_sync(
            steps in prop::collection::vec((0..6, 0..400_000u64, 0..300_000u64), 1..12),
        ) {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("file");
            let file = File::create_new(&path).unwrap();
            let id = FileId::of(&file.metadata().unwrap());
            let (mut unsynced, mut synced) = (Unsynced::new(folder.path().to_owned()), Vec::new());
            for ((kind, at, length), byte) in steps.into_iter().zip(1u8..) {
                if kind == 0 {
                    unsynced.forget(id);
                    synced = fs::read(&path).unwrap();
                } else if kind == 1 {
                    unsynced.save(id, &file, at..u64::MAX).unwrap();
                    file.set_len(at).unwrap();
                } else {
                    unsynced.save(id, &file, at..at + length).unwrap();
                    file.write_all_at(&vec![byte; length as usize], at).unwrap();
                }
            }
            unsynced.roll_back().unwrap();
            prop_assert!(fs::read(&path).unwrap() == synced);
        }
    }
}
