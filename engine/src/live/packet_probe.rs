//! Tests whether this host can run the packet engine.

use std::process::Stdio;

use anyhow::{Context, Result};
use quorumbox_netem::EngineUnavailable;

use super::processes::this_program;

/// The hidden subcommand that runs [`report_packet_engine`].
pub const PROBE_COMMAND: &str = "probe-packet-engine";

/// Why the packet engine cannot run here, if it cannot. The test runs in a child process, because
/// entering a namespace cannot be undone.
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

/// Runs the test in the child, and returns the JSON for it to print.
pub fn report_packet_engine() -> Result<String> {
    Ok(serde_json::to_string(&quorumbox_netem::probe_packet_engine().err())?)
}
