//! Decides when a node that has been started counts as up.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use quorumbox_engine::live::{Environment, Process, log_name, tail};
use quorumbox_node::{NodeId, Time};

use crate::server::{Launcher, Program};

const RETRY_INTERVAL: Duration = Duration::from_millis(200);
/// What all of a cluster's `ready` commands print.
const READY_LOG: &str = "ready.log";

/// What a node's start is waiting for, in this order.
pub(super) struct Readiness {
    node: NodeId,
    folder: PathBuf,
    /// It exists once the steps that run once for the cluster have succeeded.
    marker: Option<PathBuf>,
    command: Option<Program>,
    running: Option<Process>,
    next_try: Time,
    /// Only a first start has one, since a fault may hold up any other.
    deadline: Time,
}

impl Readiness {
    pub(super) fn new(
        node: NodeId,
        folder: &Path,
        marker: Option<PathBuf>,
        command: Option<Program>,
        deadline: Time,
    ) -> Self {
        let folder = folder.to_owned();
        Self { node, folder, marker, command, running: None, next_try: Time::ZERO, deadline }
    }

    pub(super) fn is_ready(&mut self, env: &Environment<'_>, launcher: &Launcher) -> Result<bool> {
        let now = env.clock.now();
        self.marker.take_if(|marker| marker.exists());
        if let Some(status) = self.running.as_mut().map(Process::try_wait).transpose()?.flatten() {
            (self.running, self.next_try) = (None, now + RETRY_INTERVAL);
            self.command.take_if(|_| status.success());
        }
        let (step, log) = match (&self.marker, &self.command) {
            (None, None) => return Ok(true),
            (Some(_), _) => ("once", self.folder.with_file_name(log_name(self.node))),
            (None, Some(_)) => ("ready", self.folder.with_file_name(READY_LOG)),
        };
        if now > self.deadline {
            bail!(
                "`{step}` has not succeeded on {}; if the server needs longer, raise the recipe's \
                 `start_timeout`. The end of its log:\n{}",
                self.node,
                tail(&log).unwrap_or_default()
            );
        }
        if let (None, Some(program), None) = (&self.marker, &self.command, &self.running)
            && self.next_try <= now
        {
            let (mut command, log) =
                (launcher.command(None)?, File::options().create(true).append(true).open(log)?);
            command
                .args(&program.words)
                .current_dir(&self.folder)
                .stdout(log.try_clone()?)
                .stderr(log);
            command
                .envs(program.env.iter().filter_map(|(name, value)| Some((name, value.as_ref()?))));
            let host = env.cell.topology.node_host(self.node);
            self.running = Some(env.network.enter(host, || Process::spawn(&mut command))??);
        }
        Ok(false)
    }
}
