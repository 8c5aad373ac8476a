//! The command line. A command that takes more than a few lines has a file of its own.

mod check;
mod doctor;
mod engine;
mod exec;
mod fault;
mod operate;
mod plan;
mod predict;
mod profile_args;
mod profiles;
mod report;
mod run;
mod signals;
mod status;
mod torture;
mod up;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use quorumbox_model::exit::{Error, Exit};

pub use self::fault::entry as fault_entry;
use crate::{note, profile};

/// A cluster in a box: measures real Raft, leaderless and etcd clusters over emulated regions
#[derive(Parser)]
#[command(name = "quorumbox", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Measure every cell of a profile, print the answer and write a report
    Run(run::Args),
    /// Give a run's table by arithmetic, at once, starting nothing
    Predict(predict::Args),
    /// List the built-in profiles, or print one to copy and edit
    Profiles(profiles::Args),
    /// Rebuild a run's report, or compare several runs
    Report(report::Args),
    /// Check histories for linearizability
    Check(check::Args),
    /// Keep a profile's first cell running, to use and break by hand
    Up(up::Args),
    /// Show the roles, terms, indexes, links and faults of a cluster that is up
    Status(status::Args),
    /// Read a key from a cluster that is up
    Get(operate::GetArgs),
    /// Write a key to a cluster that is up
    Put(operate::PutArgs),
    /// Break a cluster that is up
    Fault(fault::Args),
    /// End the faults of a cluster that is up
    Heal(fault::HealArgs),
    /// Run your own client in a node, zone or region of a cluster that is up
    Exec(exec::Args),
    /// Stop a cluster that is up, and remove its data
    Down(up::ClusterArgs),
    /// Search placements for the one that gives your clients the fastest writes
    Plan(plan::Args),
    /// Say which engines and real servers work on this host, and how to get the rest
    Doctor(doctor::Args),
    /// Print the JSON Schema of a profile, for completion in editors
    Schema,
    /// Run seeded random fault schedules in the simulator, and check every guarantee
    Torture(torture::Args),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    #[command(hide = true)]
    Node {
        system: quorumbox_systems::SystemKind,
        /// The node's data folder
        folder: PathBuf,
    },
    #[command(hide = true)]
    Launch(quorumbox_systems::server::Job),
    #[command(hide = true, name = quorumbox_engine::live::PROBE_COMMAND)]
    ProbePacketEngine,
}

pub fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Run(args) => run::run(args),
        Command::Up(args) => up::run(args),
        Command::Status(args) => status::run(args),
        Command::Get(args) => operate::get(args),
        Command::Put(args) => operate::put(args),
        Command::Fault(args) => fault::run(args),
        Command::Heal(args) => fault::heal(args),
        Command::Exec(args) => exec::run(args),
        Command::Down(cluster) => up::down(cluster),
        Command::Doctor(args) => doctor::run(args),
        Command::Node { system, folder } => serve_node(system, &folder),
        Command::Launch(job) => job.carry_out().map(|never| match never {}).map_err(Error::from),
        Command::ProbePacketEngine => probe_packet_engine(),
        Command::Plan(args) => plan::run(args),
        Command::Predict(args) => predict::run(args),
        Command::Profiles(args) => profiles::run(args),
        Command::Schema => finish(format!("{:#}\n", profile::schema())),
        Command::Report(args) => report::run(args),
        Command::Check(args) => check::run(args),
        Command::Torture(args) => torture::run(args),
        Command::Completions { shell } => completions(shell),
    };
    let exit = result.unwrap_or_else(|error| {
        note(&format!("error: {:#}", error.cause));
        error.exit
    });
    exit.status().into()
}

/// Prints to standard output. A closed pipe, as `head` leaves, is not an error.
fn print(text: impl AsRef<[u8]>) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.map_err(|error| {
            io::Error::new(error.kind(), format!("cannot write to standard output: {error}"))
        }),
    }
}

/// Prints the output of a command that has succeeded.
fn finish(text: impl AsRef<[u8]>) -> Result<Exit, Error> {
    print(text)?;
    Ok(Exit::Done)
}

fn completions(shell: clap_complete::Shell) -> Result<Exit, Error> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "quorumbox", &mut script);
    finish(script)
}

/// Runs this process as one of a cluster's nodes.
fn serve_node(system: quorumbox_systems::SystemKind, folder: &Path) -> Result<Exit, Error> {
    let logger = tracing_subscriber::fmt().with_writer(io::stderr);
    logger.without_time().with_target(false).with_level(false).init();
    system.serve(folder)?;
    Ok(Exit::Done)
}

/// Runs in a child process, so that trying the packet engine leaves the parent as it was.
fn probe_packet_engine() -> Result<Exit, Error> {
    finish(quorumbox_engine::live::report_packet_engine()?)
}
