//! What keeps a run from exiting with 0: broken guarantees, missed expectations, and cells that
//! could not be trusted, finished or checked.

use quorumbox_checker::Verdict;

use super::entry::Entry;
use super::overview;
use super::study::Study;
use super::text::{self, percent, time};
use crate::exit::Exit;
use crate::results::{Expectation, Latency, Measure, Measured, RunInfo, Statistic};

pub(crate) struct Problem {
    pub exit: Exit,
    pub kind: &'static str,
    pub text: String,
}

/// The gravest first.
pub(crate) fn all<'a>(study: &Study, runs: impl IntoIterator<Item = &'a RunInfo>) -> Vec<Problem> {
    let mut problems = Vec::new();
    for entry in &study.entries {
        let mut add = |exit, kind, what: &str| {
            problems.push(Problem { exit, kind, text: format!("{}: {what}", entry.label) });
        };
        if let Some(measured) = entry.measured() {
            measured.broken.iter().for_each(|what| add(Exit::Broken, "Broken", what));
            measured
                .unchecked
                .iter()
                .for_each(|what| add(Exit::Inconclusive, "Inconclusive", what));
            match measured.verdict {
                Verdict::NotLinearizable if entry.cell.setup.guarantees_linearizability => {
                    add(Exit::Broken, "Broken", &violation(measured));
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
    for run in runs.into_iter().filter(|run| !run.unfinished.is_empty()) {
        let text = format!("The run ended before {}.", text::list(&run.unfinished));
        problems.push(Problem { exit: Exit::HostUnfit, kind: "Unfinished", text });
    }
    problems.sort_by_key(|problem| std::cmp::Reverse(problem.exit));
    problems
}

const UNKNOWN_VERDICT: &str = "The checker ran out of time or memory. More keys or fewer deletes \
    make a history easier, and `quorumbox check` can try it again with a larger budget.";

pub(crate) fn violation(measured: &Measured) -> String {
    let why = measured.violation.as_ref().map_or(String::new(), |why| format!(" {}", why.sentence));
    format!("The history is not linearizable.{why}")
}

fn disturbance(measured: &Measured) -> String {
    let failed = measured.self_check.checks.iter().filter(|check| !check.passed()).map(|check| {
        let [value, limit] = [check.value, check.limit].map(|figure| text::trimmed(figure, 2));
        format!("{} was {value} {} (limit {limit})", check.what, check.unit)
    });
    let causes = text::list(failed);
    format!(
        "The host did not keep time{}{causes}. The cell is left out of the conclusions. Close \
         other programs, lower workload.rate, or use --engine sim.",
        if causes.is_empty() { "" } else { ": " }
    )
}

/// How a cell stands against an expectation, with what was found.
#[derive(Debug, PartialEq)]
pub(crate) enum Outcome {
    Met(String),
    Missed(String),
    Undecided(String),
    /// It is about a measurement, and this is a prediction or a cell whose times are untrusted.
    NotJudged,
}

fn outcome(met: bool, found: String) -> Outcome {
    if met { Outcome::Met(found) } else { Outcome::Missed(found) }
}

pub(crate) fn describe(expectation: &Expectation) -> String {
    match *expectation {
        Expectation::Latency { of, statistic, at_most_ms } => {
            format!("{} {} at most {}", of.name(), statistic.name(), time(at_most_ms))
        }
        Expectation::LongestOutage { at_most_ms } => format!("no outage over {}", time(at_most_ms)),
        Expectation::Errors { at_most } => format!("at most {} errors", percent(at_most)),
        Expectation::StaleReads { at_most } => {
            format!("at most {}", text::count(at_most, "stale read"))
        }
        Expectation::NewLeaders { at_most } => {
            format!("at most {}", text::count(at_most, "new leader"))
        }
        Expectation::Throughput { at_least_per_second } => {
            format!("at least {} operations a second", text::whole(at_least_per_second))
        }
        Expectation::SurvivesNodes { at_least } => {
            format!("to survive the loss of {}", text::count(at_least as u64, "node"))
        }
        Expectation::SurvivesZone => "to survive the loss of any zone".to_owned(),
        Expectation::SurvivesRegion => "to survive the loss of any region".to_owned(),
        Expectation::Linearizable => "a linearizable history".to_owned(),
    }
}

pub(crate) fn judge(entry: &Entry, expectation: &Expectation) -> Outcome {
    let survives = &entry.cell.survives;
    let outlives = |met: bool| {
        let fatal = format!(
            "no quorum after the loss of any one of {}",
            text::list(overview::fatal(survives))
        );
        outcome(met, if met { "that it does".to_owned() } else { fatal })
    };
    let timed = entry.measured().filter(|measured| measured.trusted);
    let judged = match *expectation {
        Expectation::SurvivesNodes { at_least } => {
            let found = format!("that it survives {}", survives.nodes);
            Some(outcome(survives.nodes >= at_least, found))
        }
        Expectation::SurvivesZone => Some(outlives(survives.zone)),
        Expectation::SurvivesRegion => Some(outlives(survives.region)),
        Expectation::Linearizable => entry.measured().map(|measured| match measured.verdict {
            Verdict::Unknown => Outcome::Undecided("the checker could not tell".to_owned()),
            verdict => outcome(
                verdict == Verdict::Linearizable,
                format!("that it is {}", overview::verdict(verdict)),
            ),
        }),
        Expectation::StaleReads { at_most } => {
            entry.measured().map(|m| outcome(m.stale_reads <= at_most, m.stale_reads.to_string()))
        }
        Expectation::NewLeaders { at_most } => {
            timed.map(|m| outcome(m.new_leaders <= at_most, m.new_leaders.to_string()))
        }
        Expectation::LongestOutage { at_most_ms } => {
            timed.map(|_| match entry.longest_outage_ms() {
                Some(ms) => outcome(ms <= at_most_ms, time(ms)),
                None => Outcome::Undecided("the run made no writes".to_owned()),
            })
        }
        Expectation::Errors { at_most } => timed.map(|measured| {
            let both = || measured.write.iter().chain(&measured.read);
            let errors: f64 = both().map(|latency| latency.errors as f64).sum();
            let successes: f64 = both().map(|latency| latency.count as f64).sum();
            let share = errors / (errors + successes).max(1.0);
            outcome(share <= at_most, percent(share))
        }),
        Expectation::Throughput { at_least_per_second } => {
            let rate = timed.and(entry.throughput());
            rate.map(|rate| outcome(rate >= at_least_per_second, text::whole(rate)))
        }
        Expectation::Latency { of, statistic, at_most_ms } => {
            timed.map(|measured| match (entry.latency(of), of) {
                (Some(latency), _) => judge_latency(latency, statistic, at_most_ms),
                // No trials run where the loss of the leader would be final.
                (None, Measure::Leaderless | Measure::Outage)
                    if measured.failover_skipped.is_some() && survives.nodes == 0 =>
                {
                    Outcome::Missed("that the cluster survives no failure".to_owned())
                }
                (None, _) => Outcome::Undecided("the run measured none".to_owned()),
            })
        }
    };
    judged.unwrap_or(Outcome::NotJudged)
}

fn judge_latency(latency: &Latency, statistic: Statistic, at_most_ms: f64) -> Outcome {
    if latency.errors_hide(statistic.quantile()) {
        return Outcome::Missed(format!("that {} failed", percent(latency.error_share())));
    }
    if let Some(value) = statistic.of(latency) {
        return outcome(value <= at_most_ms, time(value));
    }
    // With too few samples to quote it, a percentile is still no less than those below it.
    let lower =
        [Statistic::P99, Statistic::P50].into_iter().find_map(|s| Some((s, s.of(latency)?)));
    match lower {
        Some((lower, value)) if value > at_most_ms => {
            Outcome::Missed(format!("{} already at {}", time(value), lower.name()))
        }
        _ => Outcome::Undecided(format!(
            "{} are too few to tell: run for longer, or with more trials",
            text::count(latency.count, "sample")
        )),
    }
}
