//! Times `quorumbox check` beside porcupine-rs, each as a whole process on the same files, and
//! prints a Markdown table. It fails if either gives a wrong verdict.

mod peer;
#[path = "../../../checker/tests/checker/workload.rs"]
mod workload;

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fmt};

use anyhow::{Result, ensure};
use clap::Parser;
use wait4::Wait4;

use crate::workload::{Shape, add_violation};

const UNIQUE: Shape = Shape { unknown: 0.01, ..Shape::new(100_000, 64) };
const FIVE_VALUES: Shape = Shape { values: Some(5), ..Shape::new(100_000, 8) };
/// Those with one key are also measured with a violation at their end.
const ROWS: [(&str, Shape); 7] = [
    ("1M operations, 1,000 keys, 8 clients", Shape { keys: 1000, ..Shape::new(1_000_000, 8) }),
    ("One key, unique values, 100,000 operations, 64 clients, 1% unknown", UNIQUE),
    ("The same with 20% cas, 32 clients", Shape { cas: 0.2, clients: 32, ..UNIQUE }),
    ("The same with 20% cas, 10% deletes, 64 clients", Shape { cas: 0.2, deletes: 0.1, ..UNIQUE }),
    ("One key, 5 values, 100,000 operations, 8 clients", FIVE_VALUES),
    ("The same with 1% unknown", Shape { unknown: 0.01, ..FIVE_VALUES }),
    ("The same with 1% unknown, 20% cas", Shape { unknown: 0.01, cas: 0.2, ..FIVE_VALUES }),
];

#[derive(Parser)]
enum Cli {
    /// Run the comparison
    Compare(Comparison),
    /// Write the history of a generated row, counted from 0
    Generate {
        row: usize,
        file: PathBuf,
        #[arg(long)]
        spoiled: bool,
    },
    #[command(hide = true)]
    Peer { seconds: u64, memory_mb: i64, files: Vec<PathBuf> },
}

#[derive(clap::Args)]
struct Comparison {
    /// A release build of quorumbox
    quorumbox: PathBuf,
    /// The folder of Porcupine's 102 etcd_*.log histories
    etcd_histories: PathBuf,
    /// Each time is the median of this many runs; a checker that gives no answer gets one
    #[arg(long, default_value_t = 5)]
    runs: usize,
    /// Each checker's limit for one run
    #[arg(long, default_value_t = 20)]
    seconds: u64,
    /// The peer's limit
    #[arg(long, default_value_t = 4000)]
    memory_mb: i64,
    /// Only these generated rows, counted from 0
    #[arg(long, value_delimiter = ',')]
    rows: Option<Vec<usize>>,
}

fn main() -> Result<()> {
    match Cli::parse() {
        Cli::Compare(comparison) => comparison.run(),
        Cli::Generate { row, file, spoiled } => generate(ROWS[row].1, &file, spoiled),
        Cli::Peer { seconds, memory_mb, files } => {
            peer::run(&files, Duration::from_secs(seconds), memory_mb)
        }
    }
}

fn generate(shape: Shape, file: &Path, spoiled: bool) -> Result<()> {
    let names = shape.names();
    let mut records = shape.generate(&names, 1);
    if spoiled {
        add_violation(&mut records);
    }
    let mut out = BufWriter::new(File::create(file)?);
    records.iter().try_for_each(|record| record.write_line(&mut out))?;
    Ok(out.flush()?)
}

impl Comparison {
    fn run(&self) -> Result<()> {
        println!("| History | quorumbox check | porcupine-rs | Faster by |\n|---|---|---|---|");
        let entries = fs::read_dir(&self.etcd_histories)?.map(|entry| Ok(entry?.path()));
        let mut logs = entries.collect::<Result<Vec<_>>>()?;
        logs.retain(|path| path.extension().is_some_and(|extension| extension == "log"));
        self.row(&format!("The {} etcd histories", logs.len()), &logs)?;

        let folder = tempfile::tempdir()?;
        let file = folder.path().join("history.jsonl");
        for (row, (name, shape)) in ROWS.iter().enumerate() {
            let wanted = self.rows.as_ref().is_none_or(|rows| rows.contains(&row));
            for spoiled in [false, true].into_iter().filter(|it| wanted && (!it || shape.keys == 1))
            {
                // Another process does it, since a child's peak memory starts from its parent's.
                let mut generate = Command::new(env::current_exe()?);
                generate.args(["generate", &row.to_string()]).arg(&file);
                ensure!(generate.args(spoiled.then_some("--spoiled")).status()?.success());
                let expected = if spoiled { "not-linearizable" } else { "linearizable" };
                let verdicts =
                    self.row(&format!("{name}: {expected}"), std::slice::from_ref(&file))?;
                ensure!(verdicts.is_none_or(|verdicts| verdicts == [expected]), "wrong verdict");
            }
        }
        Ok(())
    }

    /// Prints a row, and returns the verdicts if either checker reached them.
    fn row(&self, name: &str, files: &[PathBuf]) -> Result<Option<Vec<String>>> {
        let mut ours = Command::new(&self.quorumbox);
        ours.args(["check", "--json", "--max-time", &format!("{}s", self.seconds)]);
        let mut peer = Command::new(env::current_exe()?);
        peer.args(["peer", &self.seconds.to_string(), &self.memory_mb.to_string()]);
        let (ours, peer) = (self.median(ours.args(files))?, self.median(peer.args(files))?);
        let mut ratio = String::new();
        if ours.verdicts.is_some() && peer.verdicts.is_some() {
            ensure!(ours.verdicts == peer.verdicts, "the checkers disagree on {name}");
            ratio = format!("{:.1}×", peer.time.div_duration_f64(ours.time));
        }
        println!("| {name} | {ours} | {peer} | {ratio} |");
        Ok(ours.verdicts.or(peer.verdicts))
    }

    fn median(&self, command: &mut Command) -> Result<Run> {
        let mut runs = vec![Run::of(command)?];
        while runs.len() < self.runs && runs[0].verdicts.is_some() {
            runs.push(Run::of(command)?);
        }
        runs.sort_by_key(|run| run.time);
        Ok(runs.swap_remove(runs.len() / 2))
    }
}

struct Run {
    time: Duration,
    peak_bytes: u64,
    /// `None` if a limit was reached.
    verdicts: Option<Vec<String>>,
}

impl Run {
    fn of(command: &mut Command) -> Result<Self> {
        let start = Instant::now();
        let mut child = command.stdout(Stdio::piped()).spawn()?;
        let output = std::io::read_to_string(child.stdout.take().expect("it is piped"))?;
        let usage = child.wait4()?;
        let time = start.elapsed();
        ensure!(matches!(usage.status.code(), Some(0 | 1 | 4)), "{command:?}: {}", usage.status);
        let mut verdicts = Vec::new();
        for line in output.lines() {
            let report: serde_json::Value = serde_json::from_str(line)?;
            verdicts.extend(report["verdict"].as_str().map(String::from));
        }
        let verdicts = (usage.status.code() != Some(4)).then_some(verdicts);
        Ok(Self { time, peak_bytes: usage.rusage.maxrss, verdicts })
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let prefix = if self.verdicts.is_some() { "" } else { "no answer after " };
        write!(f, "{prefix}{:.3} s, {} MB", self.time.as_secs_f64(), self.peak_bytes / 1_000_000)
    }
}
