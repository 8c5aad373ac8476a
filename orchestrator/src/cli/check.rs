//! `quorumbox check`: decides whether histories are linearizable.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use bytesize::ByteSize;
use quorumbox_checker::{
    Budget, Exhausted, History, OtherStart, ReadError, ReadOptions, Report, Verdict,
    check_any_start,
};
use quorumbox_model::exit::{Error, Exit};
use rayon::prelude::*;
use serde_json::{Value, json};

use super::{note, print};

const STANDARD_INPUT: &str = "-";
/// Smaller files are checked in parallel. A larger one gets all cores and the whole memory budget.
const SMALL_FILE_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Histories as JSON Lines, Jepsen's EDN or Jepsen's log lines; `-` is standard input
    #[arg(value_name = "FILE", default_value = STANDARD_INPUT)]
    files: Vec<PathBuf>,
    /// What every key holds before the first operation; `nil` is absent
    #[arg(long, value_name = "VALUE", allow_negative_numbers = true)]
    initial: Option<String>,
    /// Take the pairs in a Jepsen history for [key value]
    #[arg(long, conflicts_with = "unkeyed")]
    keyed: bool,
    /// Take them for the values of one register
    #[arg(long)]
    unkeyed: bool,
    /// Print a JSON object with the verdict, one line for each file
    #[arg(long)]
    json: bool,
    /// If the history is not linearizable, draw why in this HTML page
    #[arg(long, value_name = "PAGE")]
    html: Option<PathBuf>,
    /// Answer `unknown` after searching one file for this long
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = humantime::parse_duration)]
    max_time: Duration,
    /// Answer `unknown` rather than search with more memory than this
    #[arg(long, value_name = "SIZE", default_value = "1GiB")]
    max_memory: ByteSize,
}

/// The result of checking one file.
struct FileResult {
    report: Report,
    other_start: Option<OtherStart>,
    /// The history might be linearizable if its pairs were read as `[key value]`.
    in_pairs: bool,
}

pub(super) fn run(args: Args) -> Result<Exit, Error> {
    if let Some(page) = &args.html {
        validate_page(page, &args.files).map_err(Error::bad_input)?;
    }
    let mut exit = Exit::Done;
    for batch in args.files.chunk_by(|a, b| is_small(a) && is_small(b)) {
        let results = match batch {
            [file] => vec![args.check(file, 1)],
            _ => {
                let parallel_checks = rayon::current_num_threads().min(batch.len());
                batch.par_iter().map(|file| args.check(file, parallel_checks)).collect()
            }
        };
        for (file, result) in batch.iter().zip(results) {
            exit = exit.max(match result {
                Ok(result) => args.present(file, &result)?,
                Err(error) => {
                    note(&format!("error: {}: {error}", name(file)));
                    Exit::BadInput
                }
            });
        }
    }
    Ok(exit)
}

/// Fails before the check starts if the page cannot be written or would overwrite the history.
fn validate_page(page: &Path, files: &[PathBuf]) -> anyhow::Result<()> {
    ensure!(files.len() <= 1, "--html draws one history, but {} were given", files.len());
    let is_html = page.extension().is_some_and(|it| it.eq_ignore_ascii_case("html") || it == "htm");
    ensure!(is_html, "--html {}: the page's name must end in .html", page.display());
    let is_history =
        page.canonicalize().is_ok_and(|page| files[0].canonicalize().is_ok_and(|it| it == page));
    ensure!(!is_history, "--html {} would overwrite the history", page.display());
    let folder = std::path::absolute(page)?.with_file_name("");
    tempfile::tempfile_in(folder).with_context(|| format!("cannot write {}", page.display()))?;
    Ok(())
}

fn is_small(file: &Path) -> bool {
    fs::metadata(file).is_ok_and(|it| it.is_file() && it.len() < SMALL_FILE_BYTES)
}

fn name(file: &Path) -> String {
    if file == STANDARD_INPUT { "standard input".into() } else { file.display().to_string() }
}

impl Args {
    fn check(&self, file: &Path, parallel_checks: usize) -> Result<FileResult, ReadError> {
        let keyed = (self.keyed || self.unkeyed).then_some(self.keyed);
        let options = ReadOptions { keyed, initial: self.initial.clone() };
        let history = if file == STANDARD_INPUT {
            History::read_with(io::stdin(), &options)?
        } else {
            History::read_with(File::open(file)?, &options)?
        };
        let memory_bytes = usize::try_from(self.max_memory.as_u64()).unwrap_or(usize::MAX);
        let budget =
            Budget { time: Some(self.max_time), memory_bytes: memory_bytes / parallel_checks };
        let (report, other_start) = check_any_start(&history, &budget);
        let in_pairs = history.pairs_are_values() && report.verdict != Verdict::Linearizable;
        Ok(FileResult { report, other_start, in_pairs })
    }

    fn present(&self, file: &Path, result: &FileResult) -> Result<Exit, Error> {
        print(if self.json { self.json(file, result) } else { self.text(file, result) })?;
        let report = &result.report;
        if let Some((page, explanation)) = self.html.as_ref().zip(report.explanation.as_ref()) {
            fs::write(page, explanation.html_page())
                .with_context(|| format!("cannot write {}", page.display()))
                .map_err(Error::bad_input)?;
        }
        Ok(match report.verdict {
            Verdict::Linearizable => Exit::Done,
            Verdict::NotLinearizable => Exit::Broken,
            Verdict::Unknown => Exit::Inconclusive,
        })
    }

    fn json(&self, file: &Path, result: &FileResult) -> String {
        let Report { verdict, operations, keys, reason, explanation } = &result.report;
        let (reason, initial) = match &result.other_start {
            Some(OtherStart::Value(value)) => (json!("initial"), json!(value)),
            Some(OtherStart::Unseen) => (json!("initial"), Value::Null),
            None => (json!(reason), Value::Null),
        };
        let line = json!({
            "file": file.to_string_lossy(),
            "verdict": verdict,
            "operations": operations,
            "keys": keys,
            "reason": reason,
            "initial": initial,
            "advice": self.advice(result),
            "explanation": explanation,
        });
        format!("{line}\n")
    }

    fn text(&self, file: &Path, result: &FileResult) -> String {
        let report = &result.report;
        let count = |count, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        let (operations, keys) =
            (count(report.operations, "operation"), count(report.keys as u64, "key"));
        let mut lines = vec![format!("{}: {} ({operations}, {keys})", name(file), report.verdict)];
        lines.extend(self.advice(result));
        if let Some(explanation) = &report.explanation {
            lines.push(explanation.sentence.clone());
            if self.files.len() == 1 {
                lines.extend(explanation.text_timeline().lines().map(String::from));
                lines.push(match &self.html {
                    Some(page) => format!("The picture is in {}.", page.display()),
                    None => "For a picture, add --html violation.html.".into(),
                });
            }
        }
        lines.join("\n  ") + "\n"
    }

    /// A sentence for each option that could change the verdict.
    fn advice(&self, result: &FileResult) -> Vec<String> {
        let budget = result.report.reason.map(|reason| match reason {
            Exhausted::Time => {
                let limit = humantime::Duration::from(self.max_time);
                format!("No answer in {limit}; raise --max-time.")
            }
            Exhausted::Memory => {
                format!("No answer within {}; raise --max-memory.", self.max_memory)
            }
        });
        let start = result.other_start.as_ref().map(|start| {
            let value = match start {
                OtherStart::Value(value) => shell_word(value),
                OtherStart::Unseen => "VALUE".to_owned(),
            };
            format!(
                "It is linearizable only if every key had a value before it began. If so, add \
                 --initial {value}; if keys start absent, --initial nil shows the violation."
            )
        });
        let pairs = "Its reads name no key, so its pairs are taken for values. If they are \
                     [key value], add --keyed.";
        [budget, start, result.in_pairs.then(|| pairs.to_owned())].into_iter().flatten().collect()
    }
}

/// The value quoted for a shell, or a placeholder if it is too long or unprintable.
fn shell_word(value: &str) -> String {
    const LONGEST: usize = 80;
    let printable = value.len() <= LONGEST && !value.contains(char::is_control);
    // Without quotes, these two mean that the key is absent.
    let value = if matches!(value, "nil" | "null") { &format!("\"{value}\"") } else { value };
    shlex::try_quote(value).ok().filter(|_| printable).map_or("VALUE".to_owned(), String::from)
}
