//! What keeps a run from exiting with 0: broken guarantees, missed expectations, and cells that
//! could not be trusted, finished or checked.

use quorumbox_checker::Verdict;
use quorumbox_model::exit::Exit;
use quorumbox_model::results::Measured;

use super::dataset::Dataset;
use super::expectations::{Outcome, describe, judge};
use super::text;

pub(crate) struct Problem {
    pub exit: Exit,
    pub kind: &'static str,
    pub text: String,
}

/// The most severe first.
pub(crate) fn all(data: &Dataset) -> Vec<Problem> {
    let mut problems = Vec::new();
    for entry in &data.entries {
        let mut add = |exit, kind, what: &str| {
            problems.push(Problem { exit, kind, text: format!("{}: {what}", entry.label) });
        };
        if let Some(measured) = entry.measured() {
            measured.broken.iter().for_each(|what| add(Exit::Broken, "Broken", what));
            for what in &measured.unchecked {
                add(Exit::Inconclusive, "Inconclusive", what);
            }
            match measured.verdict {
                Verdict::NotLinearizable if entry.cell.setup.guarantees_linearizability => {
                    add(Exit::Broken, "Broken", &text::violation(measured));
                }
                Verdict::Unknown => add(Exit::Inconclusive, "Inconclusive", UNKNOWN_VERDICT),
                _ => {}
            }
            if !measured.trusted {
                add(Exit::HostUnfit, "Untrusted", &disturbance(measured));
            }
        }
        for expectation in &entry.cell.expectations {
            let wanted = describe(expectation);
            match judge(entry, expectation) {
                Outcome::Missed(found) => {
                    add(Exit::Broken, "Missed", &format!("Expected {wanted}, but found {found}."));
                }
                Outcome::Undecided(why) => {
                    let what = format!("Expected {wanted}, but {why}.");
                    add(Exit::Inconclusive, "Inconclusive", &what);
                }
                Outcome::Met(_) | Outcome::NotJudged => {}
            }
        }
    }
    for run in data.runs.iter().filter(|run| !run.unfinished.is_empty()) {
        let text = format!("The run ended before {}.", text::list(&run.unfinished));
        problems.push(Problem { exit: Exit::HostUnfit, kind: "Unfinished", text });
    }
    problems.sort_by_key(|problem| std::cmp::Reverse(problem.exit));
    problems
}

const UNKNOWN_VERDICT: &str = "The checker ran out of time or memory. More keys or fewer deletes \
    make a history easier, and `quorumbox check` can try it again with a larger budget.";

fn disturbance(measured: &Measured) -> String {
    let failed = measured.self_check.checks.iter().filter(|check| !check.passed()).map(|check| {
        let limit = text::against_limit(check.limit, check.value, 2);
        let value = text::against_limit(check.value, limit.parse().unwrap_or(check.limit), 2);
        format!("{} was {value} {} (limit {limit})", check.what, check.unit)
    });
    let causes = text::list(failed);
    format!(
        "The self-check failed{}{causes}. No conclusion rests on the cell's times. If the host was \
         busy, close other programs, lower workload.rate, or use --engine sim.",
        if causes.is_empty() { "" } else { ": " }
    )
}
