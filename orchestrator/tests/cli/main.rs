//! The binary, used as a user would.

mod check;
mod effects;
mod format_1;
mod incidents;
mod instrument;
mod lifecycle;
mod live;
mod manual;
mod outcome;
mod overload;
mod plan;
mod predict;
mod profile;
mod report;
mod sandbox;
mod scarcity;
mod set_up;
mod simulated;
mod slow_server;
mod stops;
mod torture;
mod truth;
mod up;

use assert_cmd::Command;

fn quorumbox() -> Command {
    Command::new(env!("CARGO_BIN_EXE_quorumbox"))
}

#[test]
fn completions_name_the_commands() {
    let output = quorumbox().args(["completions", "bash"]).assert().success();
    assert!(String::from_utf8_lossy(&output.get_output().stdout).contains("completions"));
}
