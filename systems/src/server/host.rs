//! What this host lets a node have. A failed attempt cannot be undone, so a child finds out.

use std::process::Stdio;
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, ensure};
use nix::sys::wait::waitpid;
use quorumbox_engine::live::this_program;
use quorumbox_model::cell::{Cell, Disk};
use quorumbox_netem::DiskChannel;
use serde::{Deserialize, Serialize};

use super::namespaces;

/// Lists, with commas, what to do without even where the host has it.
const WITHOUT_VARIABLE: &str = "QUORUMBOX_WITHOUT";

/// Each error says why not.
#[derive(Serialize, Deserialize)]
pub struct HostSupport {
    pub namespaces: Result<(), String>,
    /// A file system for the node's folder, which sees every kind of sync.
    pub fuse: Result<(), String>,
    /// Interception of `fsync`.
    pub seccomp: Result<(), String>,
}

impl HostSupport {
    pub fn get() -> &'static Self {
        static SUPPORT: LazyLock<HostSupport> = LazyLock::new(|| {
            let ask = |without: &str| -> Result<_> {
                let mut probe = this_program()?;
                probe.args(["launch", "probe"]).env(WITHOUT_VARIABLE, without);
                let probe = probe.stderr(Stdio::inherit()).output()?;
                ensure!(probe.status.success(), "the attempt ended with {}", probe.status);
                Ok(serde_json::from_slice(&probe.stdout)?)
            };
            // A sandbox may kill a process for trying to make a namespace.
            let without_namespaces = |_| ask(&format!("namespaces,{}", without()));
            ask(&without()).or_else(without_namespaces).unwrap_or_else(|error| {
                let why = Err(format!("{error:#}"));
                HostSupport { namespaces: why.clone(), fuse: why.clone(), seccomp: why }
            })
        });
        &SUPPORT
    }

    /// The child's side of [`get`](Self::get).
    pub(super) fn probe() -> Result<()> {
        let mut namespaces = attempt("namespaces", || namespaces::create(false));
        if namespaces.is_ok() {
            if let Some(first) = quorumbox_netem::fork()? {
                return Ok(waitpid(first, None).map(drop)?);
            }
            namespaces = attempt("namespaces", || namespaces::set_up("probe", "", "/".as_ref()));
        }
        let fuse = attempt("fuse", || {
            namespaces.clone().map_err(|why| anyhow!("it needs a mount namespace: {why}"))?;
            DiskChannel::probe_mount("/dev/shm".as_ref()).context("cannot use /dev/fuse")
        });
        let seccomp = attempt("seccomp", || Ok(DiskChannel::probe_interception()?));
        println!("{}", serde_json::to_string(&Self { namespaces, fuse, seccomp })?);
        Ok(())
    }

    /// Refuses a real server's cell whose disks this host cannot provide.
    pub fn admit(&self, cell: &Cell) -> Result<()> {
        if let (Err(fuse), Err(seccomp)) = (&self.fuse, &self.seccomp) {
            ensure!(
                cell.topology.nodes.iter().all(|node| node.disk == Disk::Real),
                "this host cannot emulate a server's disk, with either FUSE ({fuse}) or seccomp \
                 ({seccomp}); use the real disk, with --set disk.fsync=real"
            );
        }
        match self.power_loss_refusal(cell) {
            Some(why) if cell.loses_power() => Err(anyhow!(why)),
            _ => Ok(()),
        }
    }

    /// Why this cell of a real server cannot have a `power_loss`, if it cannot.
    pub fn power_loss_refusal(&self, cell: &Cell) -> Option<String> {
        if cell.topology.nodes.iter().any(|node| node.disk == Disk::Real) {
            let why =
                "`power_loss` needs an emulated disk: set disk.fsync to a time, or use `kill`";
            return Some(why.to_owned());
        }
        let why = self.fuse.as_ref().err()?;
        Some(format!(
            "`power_loss` needs FUSE, which this host refuses ({why}); allow /dev/fuse and user \
             namespaces, or use `kill`, which keeps unsynced writes"
        ))
    }
}

fn without() -> String {
    std::env::var(WITHOUT_VARIABLE).unwrap_or_default()
}

fn attempt(name: &str, work: impl FnOnce() -> Result<()>) -> Result<(), String> {
    if without().split(',').any(|word| word == name) {
        return Err(format!("{WITHOUT_VARIABLE} names {name}"));
    }
    work().map_err(|error| format!("{error:#}"))
}
