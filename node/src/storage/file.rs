//! A store in a folder of real files.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::thread;

use super::{FileName, StorageError, Store};

/// Syncing a write that lengthens its file also commits the file system's journal. Padding the file
/// this far ahead saves the following writes that cost.
const PADDING_BYTES: usize = 256 << 10;
const RELEASE_BYTES: u64 = 256 << 10;

/// A clone is another handle on the same folder, for another thread.
#[derive(Debug)]
pub struct FileStore {
    folder: PathBuf,
    /// The file that was written last.
    current: Option<OpenFile>,
}

#[derive(Debug)]
struct OpenFile {
    name: FileName,
    file: File,
    length: u64,
}

impl Clone for FileStore {
    fn clone(&self) -> Self {
        Self { folder: self.folder.clone(), current: None }
    }
}

impl FileStore {
    /// Creates the folder if need be.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, StorageError> {
        let folder = std::path::absolute(&folder).map_err(at(folder.as_ref()))?;
        let new: Vec<&Path> = folder.ancestors().take_while(|path| !path.exists()).collect();
        fs::create_dir_all(&folder).map_err(at(&folder))?;
        new.iter().filter_map(|path| path.parent()).try_for_each(sync_names)?;
        Ok(Self { folder, current: None })
    }

    fn change(
        &mut self,
        name: FileName,
        action: impl FnOnce(&mut OpenFile) -> io::Result<()>,
    ) -> Result<(), StorageError> {
        let mut open = match self.current.take() {
            Some(open) if open.name == name => open,
            _ => {
                let path = self.path(name);
                let file = File::options().write(true).create(true).truncate(false).open(&path);
                let file = file.map_err(at(&path))?;
                let length = file.metadata().map_err(at(&path))?.len();
                OpenFile { name, file, length }
            }
        };
        action(&mut open).map_err(|error| StorageError::Io { path: self.path(name), error })?;
        self.current = Some(open);
        Ok(())
    }
}

impl Store for FileStore {
    fn list(&self) -> Result<Vec<FileName>, StorageError> {
        let mut files = Vec::new();
        for entry in fs::read_dir(&self.folder).map_err(at(&self.folder))? {
            let name = entry.map_err(at(&self.folder))?.file_name();
            files.extend(name.to_str().and_then(FileName::parse));
        }
        files.sort();
        Ok(files)
    }

    fn read(&self, file: FileName) -> Result<impl Read + Seek, StorageError> {
        let path = self.path(file);
        File::open(&path).map_err(at(&path))
    }

    fn write(&mut self, file: FileName, offset: u64, bytes: &[u8]) -> Result<(), StorageError> {
        self.change(file, |open| {
            open.length = open.length.max(offset + bytes.len() as u64);
            open.file.write_all_at(bytes, offset)
        })
    }

    /// Writes real zeros: blocks from `fallocate` still need the journal when first written.
    fn reserve(&mut self, file: FileName, length: u64) -> Result<(), StorageError> {
        self.change(file, |open| {
            if open.length <= length {
                open.file.write_all_at(&vec![0; PADDING_BYTES], length)?;
                open.length = length + PADDING_BYTES as u64;
            }
            Ok(())
        })
    }

    fn truncate(&mut self, file: FileName, length: u64) -> Result<(), StorageError> {
        self.change(file, |open| {
            open.length = length;
            open.file.set_len(length)
        })
    }

    fn rename(&mut self, from: FileName, to: FileName) -> Result<(), StorageError> {
        self.current = None;
        fs::rename(self.path(from), self.path(to)).map_err(at(&self.path(to)))
    }

    fn remove(&mut self, file: FileName) -> Result<(), StorageError> {
        self.current = None;
        let path = self.path(file);
        let held = File::options().write(true).open(&path).map_err(at(&path))?;
        fs::remove_file(&path).map_err(at(&path))?;
        release_gradually(held).map_err(at(&path))
    }

    fn sync(&mut self, file: FileName) -> Result<(), StorageError> {
        self.change(file, |open| open.file.sync_data())
    }

    fn sync_folder(&mut self) -> Result<(), StorageError> {
        sync_names(&self.folder)
    }

    fn path(&self, file: FileName) -> PathBuf {
        self.folder.join(file.to_string())
    }
}

/// Freeing a large file's blocks at once blocks the caller, and every sync on that disk, for
/// milliseconds. So a thread truncates the deleted file in steps.
fn release_gradually(file: File) -> io::Result<()> {
    let metadata = file.metadata()?;
    let steps = metadata.len() / RELEASE_BYTES;
    // A file with another hard link may be a backup, and must stay intact.
    if steps > 1 && metadata.nlink() == 0 {
        let shorten =
            move || (0..steps).rev().try_for_each(|step| file.set_len(step * RELEASE_BYTES));
        thread::Builder::new().name("disk-release".into()).spawn(shorten)?;
    }
    Ok(())
}

fn sync_names(folder: &Path) -> Result<(), StorageError> {
    File::open(folder).and_then(|folder| folder.sync_all()).map_err(at(folder))
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> StorageError {
    |error| StorageError::Io { path: path.to_owned(), error }
}
