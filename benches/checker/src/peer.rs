//! porcupine-rs as a command. It has no parser, so it gets a lean one here: input is streamed, and
//! keys and values become integers.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use nix::sys::resource::{UsageWho, getrusage};
use porcupine_rs::{Model, Operation, check_operations};
use serde::Deserialize;

type Value = Option<u32>;

#[derive(Clone, Copy, Debug)]
enum Action {
    Read(Value),
    Write(Value),
    Cas(Value, Value),
    MaybeCas(Value, Value),
}

#[derive(Clone)]
struct Registers;

impl Model for Registers {
    type State = Value;
    type Op = (u32, Action);
    type Metadata = ();

    fn partition_operations(history: &[Operation<Self>]) -> Vec<Vec<Operation<Self>>> {
        let mut keys = HashMap::<_, Vec<_>>::new();
        history.iter().for_each(|it| keys.entry(it.op.0).or_default().push(it.clone()));
        keys.into_values().collect()
    }

    fn init() -> Value {
        None
    }

    fn step(&held: &Value, &(_, action): &Self::Op) -> (bool, Value) {
        match action {
            Action::Read(value) => (value == held, held),
            Action::Write(value) => (true, value),
            Action::Cas(expect, value) => (expect == held, value),
            Action::MaybeCas(expect, value) => (true, if expect == held { value } else { held }),
        }
    }
}

/// Prints a verdict for each file, or stops at the first limit that it passes.
pub fn run(files: &[PathBuf], time: Duration, memory_mb: i64) -> Result<()> {
    let start = Instant::now();
    std::thread::spawn(move || {
        let rss_per_mb = if cfg!(target_os = "macos") { 1_000_000 } else { 1_000 };
        let peak_mb = || getrusage(UsageWho::RUSAGE_SELF).map_or(0, |it| it.max_rss() / rss_per_mb);
        while start.elapsed() < time && peak_mb() < memory_mb {
            std::thread::sleep(Duration::from_millis(20));
        }
        std::process::exit(4);
    });
    for file in files {
        let is_log = file.extension().is_some_and(|extension| extension == "log");
        let history = if is_log { read_log(file)? } else { read_json(file)? };
        let verdict = if check_operations(&history) { "linearizable" } else { "not-linearizable" };
        println!(r#"{{"verdict":"{verdict}"}}"#);
    }
    Ok(())
}

/// An operation without a completion stays open to the end, where it has no effect on the rest.
fn operation(key: u32, action: Action, invoke: i64, complete: Option<i64>) -> Operation<Registers> {
    let action = match (action, complete) {
        (Action::Cas(expect, value), None) => Action::MaybeCas(expect, value),
        _ => action,
    };
    let (call_time, return_time) = (invoke, complete.unwrap_or(i64::MAX));
    Operation { client_id: None, call_time, return_time, op: (key, action), metadata: None }
}

fn read_json(file: &Path) -> Result<Vec<Operation<Registers>>> {
    #[derive(Deserialize)]
    struct Line<'a> {
        op: &'a str,
        key: &'a str,
        value: Option<&'a str>,
        expect: Option<&'a str>,
        saw: Option<&'a str>,
        invoke: i64,
        complete: Option<i64>,
        outcome: &'a str,
    }
    let number = |text: Option<&str>| text.map(str::parse).transpose();
    let (mut input, mut text) = (BufReader::new(File::open(file)?), String::new());
    let mut history = Vec::new();
    while input.read_line(&mut text)? > 0 {
        let line: Line = serde_json::from_str(&text)?;
        let action = match (line.op, line.outcome) {
            ("read", "ok") => Some(Action::Read(number(line.value)?)),
            ("read", _) => None,
            ("write", _) => Some(Action::Write(number(line.value)?)),
            (_, "mismatch") => Some(Action::Read(number(line.saw)?)),
            _ => Some(Action::Cas(number(line.expect)?, number(line.value)?)),
        };
        let key = line.key.parse()?;
        history.extend(action.map(|action| operation(key, action, line.invoke, line.complete)));
        text.clear();
    }
    Ok(history)
}

fn read_log(file: &Path) -> Result<Vec<Operation<Registers>>> {
    let number = |text: &str| text.trim_matches(['[', ']']).parse().ok();
    let mut open = HashMap::new();
    let mut history = Vec::new();
    let text = std::fs::read_to_string(file)?;
    for (now, line) in (0..).zip(text.lines()) {
        let words: Vec<_> = line.split_ascii_whitespace().skip(3).collect();
        let action = match words[..] {
            [_, _, ":read", value] => Action::Read(number(value)),
            [_, _, ":cas", expect, value] => Action::Cas(number(expect), number(value)),
            [_, _, _, value] => Action::Write(number(value)),
            _ => bail!("not an operation: {line}"),
        };
        match words[1] {
            ":invoke" => _ = open.insert(words[0], (now, action)),
            ":ok" => history
                .extend(open.remove(words[0]).map(|it| operation(0, action, it.0, Some(now)))),
            ":fail" => _ = open.remove(words[0]),
            _ => {}
        }
    }
    let unknown = open.into_values().filter(|(_, action)| !matches!(action, Action::Read(_)));
    history.extend(unknown.map(|(invoke, action)| operation(0, action, invoke, None)));
    Ok(history)
}
