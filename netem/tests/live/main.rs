//! The engines against real sockets and processes. Each test runs in its own process, never as
//! root.

/// Functions with their names.
macro_rules! named {
    ($($function:ident),* $(,)?) => { &[$((stringify!($function), $function)),*] };
}

mod engines;
#[cfg(target_os = "linux")]
mod namespaces;
#[cfg(target_os = "linux")]
mod processes;
mod relay;
mod support;
mod timer;

use std::env;
use std::os::unix::process::CommandExt;
use std::process::Command;

use libtest_mimic::{Arguments, Failed, Trial};
use quorumbox_netem::{Emulator, Engine, probe_packet_engine};

type Named<F> = (&'static str, F);
type Test = (String, Box<dyn Fn()>);

/// Tells a child process what to run.
const ROLE: &str = "NETEM_TEST_ROLE";
const NOBODY: u32 = 65534;

fn tests() -> Vec<Test> {
    let mut tests = Vec::<Test>::new();
    for (engine, group) in [
        (Engine::Packet, engines::ON_BOTH),
        (Engine::Relay, engines::ON_BOTH),
        (Engine::Relay, relay::ON_RELAY),
        (Engine::Direct, engines::ON_DIRECT),
        #[cfg(target_os = "linux")]
        (Engine::Packet, namespaces::ON_PACKET),
    ] {
        for &(name, test) in group {
            let run = move || test(Emulator::start(engine).unwrap());
            tests.push((format!("{engine}::{name}"), Box::new(run)));
        }
    }
    let mut add = |name: &str, test: fn()| tests.push((name.into(), Box::new(test)));
    add("deadlines_are_met_wherever_they_move", timer::deadlines_are_met_wherever_they_move);
    #[cfg(target_os = "linux")]
    {
        add("packet::joining_by_path", namespaces::another_process_joins_a_host_by_path);
        processes::TESTS.iter().for_each(|&(name, test)| add(name, test));
    }
    tests
}

fn rerun(role: &str) -> Command {
    // The first path works even for a user who may not enter the build folder.
    let linux = cfg!(target_os = "linux");
    let program = if linux { "/proc/self/exe".into() } else { env::current_exe().unwrap() };
    let mut command = Command::new(program);
    command.env(ROLE, role);
    if nix::unistd::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY).current_dir("/");
    }
    command
}

fn run_alone(role: &str) -> Result<(), Failed> {
    let output = rerun(role).output()?;
    if output.status.success() {
        Ok(())
    } else {
        Err(String::from_utf8_lossy(&output.stderr).into())
    }
}

fn main() {
    match env::var(ROLE).as_deref() {
        Ok("probe") => probe_packet_engine().unwrap(),
        #[cfg(target_os = "linux")]
        Ok("joiner") => namespaces::joiner(),
        Ok(role) => tests().iter().find(|(name, _)| name == role).unwrap().1(),
        Err(_) => {
            // Where namespaces are refused, their tests show as ignored, except in CI.
            let refused = env::var_os("CI").is_none() && run_alone("probe").is_err();
            let trials = tests().into_iter().map(|(name, _)| {
                let ignored = refused && name.starts_with("packet::");
                Trial::test(name.clone(), move || run_alone(&name)).with_ignored_flag(ignored)
            });
            libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit();
        }
    }
}
