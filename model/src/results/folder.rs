//! Claiming a result folder, and writing its files so that a reader never sees half of one.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, anyhow};
use tempfile::TempDir;

use super::{PROFILE, SUMMARY_CSV, SUMMARY_JSON, Summary, TIMELINE, Timeline, spreadsheet};
use crate::cell::CellName;
use crate::exit::Error;

/// Where folders go that the user did not name.
const DEFAULT_PARENT: &str = "results";
const SCRATCH: &str = ".scratch";
const MAX_STEM_CHARS: usize = 48;

/// A folder that belongs to this process alone.
#[derive(Clone, Debug)]
pub struct Folder {
    path: PathBuf,
    /// Whether this process created the directory.
    is_new: bool,
}

impl Folder {
    /// Claims `out`, which must be new or empty, or else a new `results/<name>-<UTC time>`.
    pub fn create(out: Option<&Path>, name: &str) -> Result<Self, Error> {
        Self::create_with(PROFILE, out, name)
    }

    /// Claims the folder by creating `first_file`, which only one of two racing processes can do.
    pub fn create_with(first_file: &str, out: Option<&Path>, name: &str) -> Result<Self, Error> {
        let is_new = !out.is_some_and(Path::exists);
        let path = match out {
            Some(out) => out.to_owned(),
            None => fresh(Path::new(DEFAULT_PARENT), name, SystemTime::now())
                .map_err(|cause| unwritable(Path::new(DEFAULT_PARENT), cause))?,
        };
        let claim = || {
            fs::create_dir_all(&path)?;
            if fs::read_dir(&path)?.next().is_some() {
                return Err(io::ErrorKind::AlreadyExists.into());
            }
            File::create_new(path.join(first_file))
        };
        match claim() {
            Ok(_) => Ok(Self { path, is_new }),
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {
                Err(Error::bad_input(anyhow!(
                    "{} is already in use, and results are never overwritten: \
                     give --out a new or empty folder",
                    path.display()
                )))
            }
            Err(cause) => Err(unwritable(&path, cause)),
        }
    }

    /// Undoes [`create`](Self::create) for a run that cannot start, so that it can be tried again.
    pub fn release(&self) {
        // Errors are ignored, so that the user sees why the run could not start.
        let _ = fs::remove_file(self.path.join(PROFILE));
        if self.is_new {
            let _ = fs::remove_dir(&self.path);
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where a run's clusters keep their data. It is inside the folder, so that `fsync: real` uses
    /// the disk that the user chose.
    pub fn scratch_path(&self) -> PathBuf {
        self.path.join(SCRATCH)
    }

    /// Creates the scratch folder, which is removed when the result is dropped.
    pub fn scratch(&self) -> Result<TempDir, Error> {
        let made = tempfile::Builder::new().prefix(SCRATCH).rand_bytes(0).tempdir_in(&self.path);
        made.map_err(|cause| unwritable(&self.path, cause))
    }

    /// The cell's folder, which this creates.
    pub fn cell_dir(&self, cell: &CellName) -> Result<PathBuf, Error> {
        let dir = self.path.join(&cell.dir);
        fs::create_dir_all(&dir).with_context(|| format!("cannot create {}", dir.display()))?;
        Ok(dir)
    }

    pub fn write_profile(&self, resolved_yaml: &str) -> Result<(), Error> {
        write_atomically(&self.path.join(PROFILE), resolved_yaml.as_bytes())
    }

    /// Replaces `summary.json` and `summary.csv`. Readers rely on the JSON, so it is written last
    /// and is left unchanged if the CSV cannot be written.
    pub fn write_summary(&self, summary: &Summary) -> Result<(), Error> {
        write_atomically(&self.path.join(SUMMARY_CSV), &spreadsheet::csv(summary))?;
        write_atomically(&self.path.join(SUMMARY_JSON), summary.to_json().as_bytes())
    }

    pub fn write_timeline(&self, cell: &CellName, timeline: &Timeline) -> Result<(), Error> {
        write_atomically(&self.cell_dir(cell)?.join(TIMELINE), &serde_json::to_vec(timeline)?)
    }
}

fn fresh(parent: &Path, name: &str, now: SystemTime) -> io::Result<PathBuf> {
    let time = humantime::format_rfc3339_seconds(now).to_string().replace(['-', ':'], "");
    let stem = format!("{}-{time}", file_stem(name));
    create_new(parent, &stem, "", |path| fs::create_dir(path)).map(|(path, ())| path)
}

/// Creates something in `parent`, with a number after its stem if the plain name is taken.
pub fn create_new<T>(
    parent: &Path,
    stem: &str,
    suffix: &str,
    create: impl Fn(&Path) -> io::Result<T>,
) -> io::Result<(PathBuf, T)> {
    fs::create_dir_all(parent)?;
    let (mut path, mut number) = (parent.join(format!("{stem}{suffix}")), 1);
    loop {
        match create(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => number += 1,
            result => return result.map(|created| (path, created)),
        }
        path = parent.join(format!("{stem}-{number}{suffix}"));
    }
}

/// The letters and digits of a name, with a hyphen for each run of other characters.
fn file_stem(name: &str) -> String {
    let words: Vec<_> =
        name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    if words.is_empty() {
        return "run".to_owned();
    }
    words.join("-").to_lowercase().chars().take(MAX_STEM_CHARS).collect()
}

fn unwritable(path: &Path, cause: io::Error) -> Error {
    let message =
        format!("cannot write results to {} (choose a folder with --out)", path.display());
    anyhow::Error::new(cause).context(message).into()
}

/// Replaces whatever is at `path`, a link included, with the whole of `contents` or not at all.
pub fn write_atomically(path: &Path, contents: &[u8]) -> Result<(), Error> {
    let write = || -> io::Result<()> {
        let mut file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(path.parent().expect("a file in a result folder has a parent"))?;
        file.as_file_mut().write_all(contents)?;
        file.persist(path)?;
        Ok(())
    };
    Ok(write().with_context(|| format!("cannot write {}", path.display()))?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::exit::Exit;

    #[test]
    fn runs_in_the_same_second_get_folders_of_their_own() {
        let parent = tempfile::tempdir().unwrap();
        let claim = || fresh(parent.path(), "../3 Regions", SystemTime::UNIX_EPOCH).unwrap();
        assert_eq!(claim(), parent.path().join("3-regions-19700101T000000Z"));
        assert_eq!(claim(), parent.path().join("3-regions-19700101T000000Z-2"));
    }

    #[test]
    fn an_empty_folder_is_claimed_once() {
        let out = tempfile::tempdir().unwrap();
        Folder::create(Some(out.path()), "first").unwrap();
        assert_eq!(Folder::create(Some(out.path()), "second").unwrap_err().exit, Exit::BadInput);
    }

    #[test]
    fn a_folder_or_file_in_use_is_left_alone() {
        let out = tempfile::tempdir().unwrap();
        let notes = out.path().join("notes");
        fs::write(&notes, "mine").unwrap();
        for taken in [out.path(), &notes] {
            assert_eq!(Folder::create(Some(taken), "run").unwrap_err().exit, Exit::BadInput);
        }
        assert_eq!(fs::read_dir(out.path()).unwrap().count(), 1);
        assert_eq!(fs::read_to_string(notes).unwrap(), "mine");
    }
}
