//! Starts other programs through a copy of this one, which sets the process up. Doing that in a
//! fork of the orchestrator would stall the switch.
//!
//! A node gets a supervisor, and any other program a guard in its process group. Both wait for a
//! lock that the cluster holds, so nothing outlives even an orchestrator that was SIGKILLed.

use std::convert::Infallible;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{getpgrp, getpid};
use quorumbox_engine::live::{set_process_name, this_program};

use super::host::HostSupport;
use super::supervisor::{self, NodeLaunch};

/// No route leads to a proxy, and Go's servers would ask one for their peers.
const PROXY_VARIABLES: [&str; 3] = ["http_proxy", "https_proxy", "all_proxy"];
const NOT_BY_HAND: &str = "servers are launched by `quorumbox run` or `quorumbox up`, not by hand";

/// What it has launched dies once every clone is dropped.
#[derive(Clone)]
pub struct Launcher {
    pub(super) lock_file: PathBuf,
    _held: Arc<File>,
}

impl Launcher {
    pub fn new(folder: &Path) -> io::Result<Self> {
        let lock_file = std::path::absolute(folder.join("cluster.lock"))?;
        let held = File::create(&lock_file)?;
        held.lock()?;
        Ok(Self { lock_file, _held: Arc::new(held) })
    }

    /// For a program that is not a node. Add it and its arguments, and start it as the leader of a
    /// process group.
    pub fn command(&self, stdin: Option<OwnedFd>) -> io::Result<Command> {
        let mut command = launch("program", stdin)?;
        command.arg(&self.lock_file).arg("--");
        Ok(command)
    }

    /// `disk` is the channel of an emulated one.
    pub(super) fn node(node: &NodeLaunch, disk: Option<OwnedFd>) -> io::Result<Command> {
        // Configuration files can be too long for an argument.
        let file = node.folder.with_extension("launch");
        fs::write(&file, serde_json::to_vec(node)?)?;
        let mut command = launch("node", disk)?;
        command.arg(file);
        Ok(command)
    }

    pub fn bypass_proxies(command: &mut Command) {
        for name in PROXY_VARIABLES {
            command.env_remove(name).env_remove(name.to_uppercase());
        }
    }
}

fn launch(step: &str, stdin: Option<OwnedFd>) -> io::Result<Command> {
    let mut command = this_program()?;
    command.args(["launch", step]).stdin(stdin.map_or_else(Stdio::null, Stdio::from));
    Launcher::bypass_proxies(&mut command);
    Ok(command)
}

/// What a launched copy of this program is to do.
#[derive(clap::Args)]
pub struct Job {
    #[command(subcommand)]
    step: Step,
}

#[derive(clap::Subcommand)]
enum Step {
    Node {
        file: PathBuf,
    },
    Program {
        lock_file: PathBuf,
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
    Guard {
        lock_file: PathBuf,
    },
    Probe,
}

impl Job {
    pub fn carry_out(self) -> Result<Infallible> {
        set_process_name();
        let leads_group = getpgrp() == getpid();
        let status = match self.step {
            Step::Node { file } => {
                supervisor::run(&serde_json::from_slice(&fs::read(file).context(NOT_BY_HAND)?)?)?
            }
            Step::Program { lock_file, command } => {
                ensure!(leads_group, NOT_BY_HAND);
                launch("guard", None)?
                    .arg(lock_file)
                    .stdout(Stdio::null())
                    .stderr(Stdio::null())
                    .spawn()?;
                let error = Command::new(&command[0]).args(&command[1..]).exec();
                return Err(error).with_context(|| format!("cannot run {}", command[0].display()));
            }
            Step::Guard { lock_file } => {
                ensure!(!leads_group, NOT_BY_HAND);
                // If the lock file cannot be opened, its cluster has already been removed.
                let _ = File::open(lock_file).and_then(|file| file.lock_shared());
                killpg(getpgrp(), Signal::SIGKILL)?;
                unreachable!("the guard is in the group that it kills")
            }
            Step::Probe => HostSupport::probe().map(|()| 0)?,
        };
        std::process::exit(status)
    }
}
