//! The arguments that name the programs of systems that are not built in.

use std::path::PathBuf;

use anyhow::anyhow;

use super::ProfileArgs;
use crate::cell::{Cell, System};
use crate::etcd::Etcd;
use crate::exit::{Error, Exit};
use crate::external::External;
use crate::foreign::{Job, Programs};
use crate::profile::SystemName;

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Real servers")]
pub(super) struct ProgramArgs {
    /// The etcd to run [default: the one on PATH]
    #[arg(long, value_name = "PATH")]
    etcd: Option<PathBuf>,
    /// Pass a flag on to etcd, as in --etcd-flag=--snapshot-count=10000 (repeatable)
    #[arg(long = "etcd-flag", value_name = "FLAG", allow_hyphen_values = true)]
    etcd_flags: Vec<String>,
    /// The adapter that speaks to COMMAND's servers, as in "python3 adapter.py"
    #[arg(long, value_name = "ADAPTER", requires = "command")]
    client: Option<String>,
    /// Any server to run as the nodes, with placeholders such as {name}, {address}, {peers}, {data}
    #[arg(last = true)]
    command: Vec<String>,
}

impl ProgramArgs {
    /// A command runs in place of the profile's systems, and beside those of `--system`.
    pub(super) fn add_system(&self, profile: &mut ProfileArgs) {
        if !self.command.is_empty() && !profile.systems.contains(&SystemName::External) {
            profile.systems.push(SystemName::External);
        }
    }

    pub(super) fn lacks_adapter(&self) -> bool {
        !self.command.is_empty() && self.client.is_none()
    }

    /// The programs that these cells need.
    pub(super) fn find<'a>(
        &self,
        cells: impl Iterator<Item = &'a Cell> + Clone,
    ) -> Result<Programs, Error> {
        let refuse = |why: &str| Err(Error::bad_input(anyhow!("{why}")));
        let mut programs = Programs::default();
        if cells.clone().any(|cell| matches!(cell.system, System::External)) {
            if self.command.is_empty() {
                return refuse("a profile cannot name its server; give the command after `--`");
            }
            let external = External::new(&self.command, self.client.as_deref());
            programs.external = Some(external.map_err(Error::bad_input)?);
        } else if !self.command.is_empty() {
            return refuse("the command after `--` would not run; leave out --system");
        }
        if cells.clone().any(|cell| matches!(cell.system, System::Etcd)) {
            programs.etcd = Some(Etcd::find(self.etcd.as_deref(), &self.etcd_flags)?);
        } else if self.etcd.is_some() || !self.etcd_flags.is_empty() {
            return refuse("--etcd and --etcd-flag would do nothing here; add --system etcd");
        }
        Ok(programs)
    }
}

/// The copy of this program that becomes one of them.
pub(super) fn launch(job: Job) -> Result<Exit, Error> {
    match job.carry_out()? {}
}
