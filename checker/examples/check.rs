//! Checks the history on standard input: `cargo run --example check < history.jsonl`.

use quorumbox_checker::{Budget, History, ReadError, check, freshness};

fn main() -> Result<(), ReadError> {
    let history = History::read(std::io::stdin())?;
    let report = check(&history, &Budget::default());
    println!("{} operations: {}", report.operations, report.verdict);
    if let Some(explanation) = report.explanation {
        println!("{}", explanation.sentence);
        println!("{} reads were stale.", freshness(&history).stale_reads());
    }
    Ok(())
}
