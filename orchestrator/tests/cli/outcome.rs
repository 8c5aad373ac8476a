//! Runs a profile into a temporary folder, and reads what it left there.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::Value;

use crate::sandbox::Sandbox;

/// Both kinds of real network. `auto` is `packet` wherever the host allows it.
pub(crate) const LIVE_ENGINES: [&str; 2] = ["auto", "relay"];

pub(crate) struct Outcome {
    pub(crate) home: Sandbox,
    pub(crate) summary: Value,
    pub(crate) output: Output,
}

/// A folder to run in, with `profile` in a file if it is not a built-in name, and the command that
/// runs it into `out`. A busy test machine disturbs cells, which no test needs to see run again.
pub(crate) fn prepare(profile: &str, arguments: &[&str]) -> (Sandbox, Command) {
    let home = Sandbox::new();
    let name = if profile.contains(':') { "p.yaml" } else { profile };
    home.write("p.yaml", profile);
    let mut command = home.command(&format!("run {name} --out out --attempts 1"));
    command.args(arguments);
    (home, command)
}

/// Runs to the end. It must break no guarantee, though a cell may be untrusted.
pub(crate) fn run(profile: &str, arguments: &[&str]) -> Outcome {
    let (home, mut command) = prepare(profile, arguments);
    Outcome::read(home, command.output().unwrap()).finished()
}

impl Outcome {
    pub(crate) fn read(home: Sandbox, output: Output) -> Self {
        let summary = fs::read(home.path("out/summary.json"));
        let summary = summary.unwrap_or_else(|error| panic!("no summary: {error}\n{output:?}"));
        Self { summary: serde_json::from_slice(&summary).unwrap(), home, output }
    }

    pub(crate) fn finished(self) -> Self {
        let untrusted = self.cells().iter().any(|cell| cell["trusted"] == false);
        let said = [&self.output.stdout, &self.output.stderr]
            .map(|text| String::from_utf8_lossy(text))
            .concat();
        assert_eq!(self.output.status.code(), Some(if untrusted { 3 } else { 0 }), "{said}");
        assert_eq!(self.summary["unfinished"], Value::Array(Vec::new()), "{said}");
        self
    }

    pub(crate) fn cells(&self) -> &[Value] {
        self.summary["cells"].as_array().unwrap()
    }

    pub(crate) fn case(&self, name: &str) -> &Value {
        self.cells().iter().find(|cell| cell["case"] == name).unwrap()
    }

    pub(crate) fn path(&self, cell: &Value, file: &str) -> PathBuf {
        self.home.path("out").join(cell["dir"].as_str().unwrap()).join(file)
    }

    pub(crate) fn lines(&self, cell: &Value, file: &str) -> Vec<Value> {
        let text = fs::read_to_string(self.path(cell, file)).unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub(crate) fn events(&self, cell: &Value, kind: &str) -> Vec<Value> {
        self.lines(cell, "events.jsonl").into_iter().filter(|line| line["event"] == kind).collect()
    }
}

pub(crate) fn number(value: &Value, path: &str) -> f64 {
    let found = value.pointer(&format!("/{}", path.replace('.', "/"))).and_then(Value::as_f64);
    found.unwrap_or_else(|| panic!("no number at {path} in {value:#}"))
}

/// No acknowledged write was lost, no term had two leaders, and the replicas converged.
pub(crate) fn assert_sound(cell: &Value) {
    assert_eq!(cell["verdict"], "linearizable", "{cell:#}");
    assert_eq!(cell["lost_writes"], 0, "{cell:#}");
    for list in ["broken", "unchecked", "remarks"] {
        assert_eq!(cell[list], Value::Array(Vec::new()), "{list} of {}", cell["dir"]);
    }
}
