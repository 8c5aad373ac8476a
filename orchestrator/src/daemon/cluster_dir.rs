//! Each running cluster has a folder, inside one that only its user can enter.
//!
//! A running cluster holds a lock on its folder. An unlocked folder was left by a killed process,
//! and the next command removes it.

use std::fs::{self, DirBuilder, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fmt, io};

use anyhow::{Context, Result, anyhow, ensure};
use nix::unistd::geteuid;
use quorumbox_model::exit::Error;

pub const DEFAULT_NAME: &str = "default";
/// A socket's whole path must fit in about a hundred bytes.
const MAX_NAME_BYTES: usize = 32;
const SOCKET: &str = "control";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClusterName(String);

impl FromStr for ClusterName {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        ensure!(
            plain && (1..=MAX_NAME_BYTES).contains(&text.len()),
            "write up to {MAX_NAME_BYTES} letters, digits, - and _"
        );
        Ok(Self(text.to_ascii_lowercase()))
    }
}

impl fmt::Display for ClusterName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The user's folder. Its lock keeps others from seeing a cluster's folder before that is locked.
struct Registry {
    path: PathBuf,
    running: Vec<ClusterName>,
    _lock: File,
}

impl Registry {
    fn open() -> Result<Self> {
        let path =
            std::path::absolute(std::env::temp_dir())?.join(format!("quorumbox-{}", geteuid()));
        Self::open_at(&path).with_context(|| format!("cannot keep clusters in {}", path.display()))
    }

    fn open_at(path: &Path) -> Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        let found = fs::symlink_metadata(path)?;
        ensure!(
            found.is_dir() && found.uid() == geteuid().as_raw() && found.mode() & 0o077 == 0,
            "it is not a folder that is yours alone; remove it, or set TMPDIR"
        );
        let lock = File::open(path)?;
        lock.lock()?;
        let mut running = Vec::new();
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            let Ok(name) = entry.file_name().to_string_lossy().parse() else { continue };
            // A folder that cannot be opened belongs to a cluster that has just stopped.
            let Ok(folder) = File::open(entry.path()) else { continue };
            if folder.try_lock_shared().is_err() {
                running.push(name);
            } else {
                // If this fails, the next `up` with that name fails too, and reports why.
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        running.sort();
        Ok(Self { path: path.to_owned(), running, _lock: lock })
    }
}

/// A running cluster's folder, with its socket, logs and data. Dropping it removes them.
pub struct ClusterDir {
    path: PathBuf,
    pub(super) listener: UnixListener,
    _lock: File,
}

impl ClusterDir {
    pub fn create(name: &ClusterName) -> Result<Self, Error> {
        let registry = Registry::open()?;
        if registry.running.contains(name) {
            return Err(Error::bad_input(anyhow!(
                "a cluster named {name} is already up; stop it with `quorumbox down --name {name}`, \
                 or give this one another --name"
            )));
        }
        let path = registry.path.join(&name.0);
        fs::create_dir(&path).with_context(|| format!("cannot make {}", path.display()))?;
        let lock = File::open(&path)?;
        lock.lock()?;
        // Connections that arrive before the cluster has started wait in the socket's backlog.
        let listener = at_socket(&path, UnixListener::bind)
            .with_context(|| format!("cannot make a socket in {}", path.display()))?;
        Ok(Self { path, listener, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for ClusterDir {
    fn drop(&mut self) {
        // If this fails, the next command removes the folder.
        let _ = fs::remove_dir_all(&self.path);
    }
}

/// Runs `work` on a path to the socket in a cluster's folder.
pub(super) fn at_socket<T>(folder: &Path, work: fn(PathBuf) -> io::Result<T>) -> io::Result<T> {
    if cfg!(target_os = "linux") {
        // This path is short enough for a socket, however long TMPDIR is.
        let folder = File::open(folder)?;
        work(format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd()).into())
    } else {
        work(folder.join(SOCKET))
    }
}

/// The folder of the named cluster or, with no name, of the only one or the default.
pub(super) fn find(name: Option<&ClusterName>) -> Result<(ClusterName, PathBuf), Error> {
    let Registry { path, running, .. } = Registry::open()?;
    let wanted = match (name, &running[..]) {
        (Some(name), _) | (None, [name]) => name.clone(),
        (None, _) => ClusterName(DEFAULT_NAME.to_owned()),
    };
    if running.contains(&wanted) {
        let folder = path.join(&wanted.0);
        return Ok((wanted, folder));
    }
    let names = running.iter().map(ClusterName::to_string).collect::<Vec<_>>().join(", ");
    Err(Error::bad_input(match name {
        _ if running.is_empty() => {
            anyhow!("no cluster is up; start one with `quorumbox up PROFILE`")
        }
        Some(name) => anyhow!("no cluster named {name} is up, only {names}"),
        None => anyhow!("several clusters are up; choose one of {names} with --name"),
    }))
}
