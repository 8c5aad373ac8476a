//! A node's own PID, mount, IPC and UTS namespaces. They end with its supervisor, and take its
//! processes, mounts and shared memory with them.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use anyhow::{Context, Result};
use nix::fcntl::{OFlag, open};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::stat::Mode;
use nix::unistd::{getegid, geteuid, sethostname};
use quorumbox_netem::NOBODY;

const SHARED_MEMORY: &str = "/dev/shm";
const HOSTS: &str = "/etc/hosts";
const NONE: Option<&str> = None;

/// Makes the namespaces. This process's next child is the first of the PID namespace.
pub(super) fn create(refuses_root: bool) -> Result<()> {
    let flags = CloneFlags::CLONE_NEWPID
        | CloneFlags::CLONE_NEWNS
        | CloneFlags::CLONE_NEWIPC
        | CloneFlags::CLONE_NEWUTS;
    let (uid, gid) = (geteuid(), getegid());
    // Where root is the only user, it cannot become another, and can only be shown as one.
    let is_only_user = fs::read_to_string("/proc/self/uid_map")
        .is_ok_and(|map| map.split_whitespace().skip(2).eq(["1"]));
    if uid.is_root() && !(refuses_root && is_only_user) && unshare(flags).is_ok() {
        return Ok(());
    }
    unshare(flags | CloneFlags::CLONE_NEWUSER).context("cannot create namespaces")?;
    let (shown_uid, shown_gid) =
        if uid.is_root() && refuses_root { (NOBODY.into(), NOBODY.into()) } else { (uid, gid) };
    fs::write("/proc/self/setgroups", "deny")
        .and_then(|()| fs::write("/proc/self/uid_map", format!("{shown_uid} {uid} 1")))
        .and_then(|()| fs::write("/proc/self/gid_map", format!("{shown_gid} {gid} 1")))
        .context("cannot map the user into a user namespace")
}

/// Run by the first process. `hosts` are lines for `/etc/hosts`, and `keep` is a folder that must
/// stay in view.
pub(super) fn set_up(host_name: &str, hosts: &str, keep: &Path) -> Result<()> {
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)
        .context("cannot make mounts private")?;
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
    mount(Some("proc"), "/proc", Some("proc"), flags | MsFlags::MS_NOEXEC, NONE)
        .context("cannot mount /proc")?;
    sethostname(host_name).context("cannot set the host name")?;

    let (keep, kept) = (keep.canonicalize()?, File::open(keep)?);
    mount(Some("shm"), SHARED_MEMORY, Some("tmpfs"), flags, NONE)
        .context("cannot mount /dev/shm")?;
    if !keep.exists() {
        fs::create_dir_all(&keep)?;
        bind(&kept, &keep)?;
    }

    if let Ok(existing) = fs::read_to_string(HOSTS) {
        let path = Path::new(SHARED_MEMORY).join("hosts");
        fs::write(&path, format!("{hosts}{existing}"))?;
        bind(&File::open(&path)?, HOSTS.as_ref())?;
        fs::remove_file(path)?;
    }
    Ok(())
}

/// Runs `cover`, which mounts over `folder`, and then brings back the named pipes at its top. Seen
/// through another file system, they would not be the ones whose other ends quorumbox holds.
pub(super) fn keeping_pipes(folder: &Path, cover: impl FnOnce() -> Result<()>) -> Result<()> {
    let mut pipes = Vec::new();
    for entry in fs::read_dir(folder)? {
        let (path, kind) = entry.and_then(|entry| Ok((entry.path(), entry.file_type()?)))?;
        if kind.is_fifo() {
            pipes.push((open(&path, OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())?, path));
        }
    }
    cover()?;
    pipes.iter().try_for_each(|(pipe, path)| bind(pipe, path))
}

fn bind(source: &impl AsRawFd, target: &Path) -> Result<()> {
    let source = format!("/proc/self/fd/{}", source.as_raw_fd());
    mount(Some(&*source), target, NONE, MsFlags::MS_BIND, NONE)
        .with_context(|| format!("cannot mount {}", target.display()))
}
