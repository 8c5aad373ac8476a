//! Finds out which engine this host can run.

use std::process::Stdio;

use anyhow::{Context, Result};
use quorumbox_netem::EngineUnavailable;

use super::processes::this_program;

/// The hidden subcommand that runs [`report_packet_engine`].
pub const PROBE_COMMAND: &str = "probe-packet-engine";

/// Why the packet engine cannot run here, if it cannot. Trying is not something that a process can
/// undo, so a child does it.
pub fn packet_engine_refusal() -> Result<Option<EngineUnavailable>> {
    let ask = || -> Result<_> {
        let child = this_program()?.arg(PROBE_COMMAND).stderr(Stdio::inherit()).output()?;
        if child.status.code().is_none() {
            let reason = format!("the attempt to make a namespace ended with {}", child.status);
            let remedy = "run outside the sandbox, or use the relay engine".to_owned();
            return Ok(Some(EngineUnavailable { reason, remedy }));
        }
        Ok(serde_json::from_slice(&child.stdout)?)
    };
    ask().context("cannot find out whether the packet engine works")
}

/// The child's answer.
pub fn report_packet_engine() -> Result<String> {
    Ok(serde_json::to_string(&quorumbox_netem::probe_packet_engine().err())?)
}
