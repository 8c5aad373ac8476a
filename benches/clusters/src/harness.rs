//! Runs the binary as a user does, and watches its processes through `/proc`.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

pub struct Quorumbox(pub PathBuf);

pub struct Run {
    pub folder: TempDir,
    pub cells: Vec<Value>,
    pub took: Duration,
    /// The orchestrator's and n1's, when last seen.
    pub own: Usage,
    pub first_node: Usage,
}

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub peak_mb: f64,
    pub cpu: Duration,
}

impl Quorumbox {
    /// `profile` is YAML or a built-in name. `arguments` are split at spaces.
    pub fn run(&self, profile: &str, arguments: &str) -> Result<Run> {
        self.run_with(Command::new(&self.0), profile, arguments)
    }

    pub fn run_on_one_core(&self, profile: &str, arguments: &str) -> Result<Run> {
        self.run_with(self.on_one_core(), profile, arguments)
    }

    pub fn on_one_core(&self) -> Command {
        let mut command = Command::new("taskset");
        command.args(["--cpu-list", "0"]).arg(&self.0);
        command
    }

    fn run_with(&self, mut command: Command, profile: &str, arguments: &str) -> Result<Run> {
        // Under the working folder, because a temporary one may be in memory and sync for free.
        let folder = TempDir::with_prefix_in("bench-", ".")?;
        fs::write(folder.path().join("p.yaml"), profile)?;
        let name = if profile.contains(':') { "p.yaml" } else { profile };
        command
            .current_dir(folder.path())
            .args(["run", name, "--out", "out"])
            .args(arguments.split_whitespace());

        let start = Instant::now();
        let mut child = command.stdout(Stdio::null()).spawn()?;
        let (mut own, mut first_node) = Default::default();
        let status = loop {
            if let Some(status) = child.try_wait()? {
                break status;
            }
            own = usage(child.id()).unwrap_or(own);
            first_node = find_first_node(child.id()).and_then(usage).unwrap_or(first_node);
            std::thread::sleep((start.elapsed() / 50).min(Duration::from_millis(250)));
        };
        let took = start.elapsed();
        let summary: Value =
            serde_json::from_slice(&fs::read(folder.path().join("out/summary.json"))?)?;
        // Status 3 with every cell finished is an untrusted cell, which the tables mark.
        ensure!(
            matches!(status.code(), Some(0 | 3)) && summary["unfinished"][0].is_null(),
            "the run failed: {status}"
        );
        let cells = summary["cells"].as_array().context("a summary has cells")?.clone();
        Ok(Run { folder, cells, took, own, first_node })
    }
}

/// How long a command takes to succeed.
pub fn time(command: &mut Command) -> Result<Duration> {
    let start = Instant::now();
    ensure!(command.stdout(Stdio::null()).status()?.success(), "{command:?} failed");
    Ok(start.elapsed())
}

fn threads(process: u32) -> Option<impl Iterator<Item = PathBuf>> {
    Some(fs::read_dir(format!("/proc/{process}/task")).ok()?.flatten().map(|entry| entry.path()))
}

fn find_first_node(parent: u32) -> Option<u32> {
    let children: String = threads(parent)?
        .filter_map(|thread| fs::read_to_string(thread.join("children")).ok())
        .collect();
    let is_first = |child: &&str| {
        let line = fs::read_to_string(format!("/proc/{child}/cmdline")).unwrap_or_default();
        line.split('\0').any(|argument| argument.ends_with("/n1") || argument == "--name=n1")
    };
    children.split_whitespace().find(is_first)?.parse().ok()
}

fn usage(process: u32) -> Option<Usage> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let peak_kb: f64 = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
    let on_core = |thread: PathBuf| {
        fs::read_to_string(thread.join("schedstat")).ok()?.split(' ').next()?.parse::<u64>().ok()
    };
    Some(Usage {
        peak_mb: peak_kb * 1024.0 / 1e6,
        cpu: Duration::from_nanos(threads(process)?.filter_map(on_core).sum()),
    })
}

/// The number at a dotted path, or NaN if the run did not quote one.
pub fn figure(cell: &Value, path: &str) -> f64 {
    path.split('.').fold(cell, |value, key| &value[key]).as_f64().unwrap_or(f64::NAN)
}

/// What to put after a figure from this cell.
pub fn mark(cell: &Value) -> &'static str {
    if cell["trusted"] == true { "" } else { " (untrusted)" }
}

pub fn table(title: &str, columns: &[&str]) {
    println!("\n### {title}\n\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}
