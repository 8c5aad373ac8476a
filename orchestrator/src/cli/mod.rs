//! The command line. Each command has a file with its arguments and a `run` function.

mod predict;
mod profile_args;
mod profiles;
mod report;
mod schema;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::profile_args::ProfileArgs;
use crate::exit::{Error, Exit};

/// A cluster in a box: measures real Raft, leaderless and etcd clusters over emulated regions
#[derive(Parser)]
#[command(name = "quorumbox", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Give a run's table by arithmetic, at once, starting nothing
    Predict(predict::Args),
    /// List the built-in profiles, or print one to copy and edit
    Profiles(profiles::Args),
    /// Rebuild a run's report, or compare several runs
    Report(report::Args),
    /// Print the JSON Schema of a profile, for completion in editors
    Schema,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Predict(args) => predict::run(args),
        Command::Profiles(args) => profiles::run(args),
        Command::Schema => schema::run(),
        Command::Report(args) => report::run(args),
        Command::Completions { shell } => completions(shell),
    };
    let exit = result.unwrap_or_else(|error| {
        // With standard error closed, the status is all that is left to say it with.
        let _ = writeln!(io::stderr(), "error: {:#}", error.cause);
        error.exit
    });
    exit.into()
}

/// Prints a command's answer. A reader that has left, as `head` does, is no error.
fn print(text: impl AsRef<[u8]>) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

fn completions(shell: clap_complete::Shell) -> Result<Exit, Error> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "quorumbox", &mut script);
    print(script)?;
    Ok(Exit::Done)
}
