//! Starts other programs through a copy of this one, which sets the process up and then execs
//! them. Doing that in a fork of the orchestrator would stall the switch.
//!
//! Each program gets a guard in its process group. The guard waits for a lock that the cluster
//! holds, and then kills the group, so nothing outlives even an orchestrator that was SIGKILLed.

use std::convert::Infallible;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result};
use nix::sys::signal::{SigSet, Signal, killpg};
use nix::unistd::getpgrp;
use quorumbox_engine::live::{set_process_name, this_program};
use quorumbox_netem::SyncInterceptor;

use super::setup::NodeSetup;

const SETUP_VARIABLE: &str = "QUORUMBOX_NODE_FOLDER";
/// No route leads to a proxy, and Go's servers would ask one for their peers.
const PROXY_VARIABLES: [&str; 3] = ["http_proxy", "https_proxy", "all_proxy"];

/// What it has launched dies once every clone is dropped.
#[derive(Clone)]
pub struct Launcher {
    lock_file: PathBuf,
    _held: Arc<File>,
}

impl Launcher {
    pub fn new(folder: &Path) -> io::Result<Self> {
        let lock_file = std::path::absolute(folder.join("cluster.lock"))?;
        let held = File::create(&lock_file)?;
        held.lock()?;
        Ok(Self { lock_file, _held: Arc::new(held) })
    }

    /// Add the program and its arguments, and start it as the leader of a process group. `disk` is
    /// the channel of an emulated one.
    pub fn command(&self, disk: Option<OwnedFd>) -> io::Result<Command> {
        let mut command = this_program()?;
        command.arg("launch").arg(if disk.is_some() { "on-disk" } else { "plain" });
        command.arg(&self.lock_file).arg("--");
        command.stdin(disk.map_or_else(Stdio::null, Stdio::from));
        Self::bypass_proxies(&mut command);
        Ok(command)
    }

    pub(super) fn node(
        &self,
        setup: &NodeSetup,
        folder: &Path,
        disk: Option<OwnedFd>,
    ) -> io::Result<Command> {
        let mut command = self.command(disk)?;
        command.arg(serde_json::to_string(setup)?).env(SETUP_VARIABLE, folder);
        Ok(command)
    }

    pub fn bypass_proxies(command: &mut Command) {
        for name in PROXY_VARIABLES {
            command.env_remove(name).env_remove(name.to_uppercase());
        }
    }
}

/// What a launched copy of this program is to do.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Step {
    Plain,
    /// Standard input is the channel of an emulated disk.
    OnDisk,
    Guard,
}

#[derive(clap::Args)]
pub struct Job {
    step: Step,
    lock_file: PathBuf,
    #[arg(last = true)]
    command: Vec<OsString>,
}

impl Job {
    pub fn carry_out(self) -> Result<Infallible> {
        let leads_group = getpgrp() == nix::unistd::getpid();
        anyhow::ensure!(
            leads_group != (self.step == Step::Guard),
            "servers are launched by `quorumbox run` or `quorumbox up`, not by hand"
        );
        if self.step == Step::Guard {
            return guard(&self.lock_file);
        }
        let (program, arguments) = self.command.split_first().context("no program is named")?;
        // This is what ends a paused server, whose guard is paused with it.
        #[cfg(target_os = "linux")]
        nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
        this_program()?
            .args(["launch", "guard"])
            .arg(&self.lock_file)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let mut command = Command::new(program);
        command.args(arguments);
        if let Some(folder) = std::env::var_os(SETUP_VARIABLE) {
            return supervise(
                &serde_json::from_slice(program.as_encoded_bytes())?,
                folder.as_ref(),
                self.step,
            );
        }
        if self.step == Step::OnDisk {
            SyncInterceptor::attach_through(
                io::stdin().as_fd().try_clone_to_owned()?,
                &mut command,
            );
            command.stdin(Stdio::null());
        }
        Err(command.exec()).with_context(|| format!("cannot run {}", program.display()))
    }
}

fn guard(lock_file: &Path) -> Result<Infallible> {
    set_process_name();
    // The kernel sends SIGHUP and then SIGCONT to a stopped group that loses its parent.
    SigSet::from(Signal::SIGHUP).thread_block()?;
    // It does neither if the stop was still pending, so the server's death must wake the guard too.
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_pdeathsig(Signal::SIGCONT)?;
    // If the lock file cannot be opened, its cluster has already been removed.
    let _ = File::open(lock_file).and_then(|file| file.lock_shared());
    killpg(getpgrp(), Signal::SIGKILL)?;
    unreachable!("the guard is in the group that it kills")
}

fn supervise(setup: &NodeSetup, folder: &Path, step: Step) -> Result<Infallible> {
    std::env::set_current_dir(folder)?;
    let start = |program: &super::setup::Program| -> Result<_> {
        let mut command = program.command();
        if step == Step::OnDisk {
            SyncInterceptor::attach_through(
                io::stdin().as_fd().try_clone_to_owned()?,
                &mut command,
            );
        }
        if setup.refuses_root && nix::unistd::geteuid().is_root() {
            Command::new("chown").args(["-R", "65534:65534", "."]).status()?;
            Command::new("chmod").args(["a+x", "..", "../.."]).status()?;
            command.uid(65534).gid(65534);
        }
        command
            .stdin(Stdio::null())
            .spawn()
            .with_context(|| format!("cannot run {}", program.words[0].display()))
    };
    for (path, text) in setup.files.iter().filter(|(path, _)| !path.exists()) {
        std::fs::create_dir_all(folder.join(path).parent().expect("a file is in a folder"))?;
        std::fs::write(path, text)?;
    }
    let is_new = File::create_new(".started").is_ok();
    for program in setup.before.iter().filter(|_| is_new) {
        anyhow::ensure!(start(program)?.wait()?.success(), "{} failed", program.words[0].display());
    }
    let _running = setup.programs.iter().map(start).collect::<Result<Vec<_>>>()?;
    for program in setup.after.iter().filter(|_| is_new) {
        while !start(program)?.wait()?.success() {
            std::thread::sleep(std::time::Duration::from_millis(200));
        }
    }
    anyhow::bail!("a program ended: {:?}", nix::sys::wait::wait()?)
}
