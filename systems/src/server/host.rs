//! What this host lets a node have. A failed attempt cannot be undone, so a child finds out.

use std::process::Stdio;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use nix::sys::wait::waitpid;
use quorumbox_engine::live::this_program;
use serde::{Deserialize, Serialize};

use super::namespaces;

/// Lists, with commas, what to do without even where the host has it.
const WITHOUT_VARIABLE: &str = "QUORUMBOX_WITHOUT";

/// Each error says why not.
#[derive(Serialize, Deserialize)]
pub struct HostSupport {
    pub namespaces: Result<(), String>,
}

impl HostSupport {
    pub fn get() -> &'static Self {
        static SUPPORT: LazyLock<HostSupport> = LazyLock::new(|| {
            let ask = || -> Result<_> {
                let mut probe = this_program()?;
                let probe = probe.args(["launch", "probe"]).stderr(Stdio::inherit()).output()?;
                ensure!(probe.status.success(), "the attempt ended with {}", probe.status);
                Ok(serde_json::from_slice(&probe.stdout)?)
            };
            ask().unwrap_or_else(|error| HostSupport { namespaces: Err(format!("{error:#}")) })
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
        println!("{}", serde_json::to_string(&Self { namespaces })?);
        Ok(())
    }
}

fn attempt(name: &str, work: impl FnOnce() -> Result<()>) -> Result<(), String> {
    let without = std::env::var(WITHOUT_VARIABLE).unwrap_or_default();
    if without.split(',').any(|word| word == name) {
        return Err(format!("{WITHOUT_VARIABLE} names {name}"));
    }
    work().map_err(|error| format!("{error:#}"))
}
