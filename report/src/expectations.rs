//! Checks a cell against its profile's expectations.

use quorumbox_checker::Verdict;
use quorumbox_model::results::Expectation::{self, *};
use quorumbox_model::results::{self, Measure, OldMeaning, Statistic, Survives};
use quorumbox_model::settings::Share;

use super::entry::Entry;
use super::text::{self, exact_time, failures};

/// Whether a cell met an expectation, with what was found.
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
        Latency { of, statistic, at_most_ms } => {
            format!("{} {} at most {}", of.name(), statistic.name(), exact_time(at_most_ms))
        }
        LongestOutage { at_most_ms } => {
            format!("no outage over {}", exact_time(at_most_ms))
        }
        Errors { at_most } => format!("at most {} errors", Share(at_most)),
        StaleReads { at_most } => {
            format!("at most {}", text::count(at_most, "stale read"))
        }
        NewLeaders { at_most } => {
            format!("at most {}", text::count(at_most, "new leader"))
        }
        Throughput { at_least_per_second } => {
            format!("at least {} operations a second", text::trimmed(at_least_per_second, 6))
        }
        SurvivesNodes { at_least } => {
            format!("to survive the loss of {}", text::count(at_least as u64, "node"))
        }
        SurvivesZone => "to survive the loss of any zone".to_owned(),
        SurvivesRegion => "to survive the loss of any region".to_owned(),
        Linearizable => "a linearizable history".to_owned(),
    }
}

pub(crate) fn judge(entry: &Entry, expectation: &Expectation) -> Outcome {
    let is_old = |meaning| entry.old_meanings().contains(&meaning);
    // A format 1 figure bounds the current one from one side only.
    match (expectation, judge_figure(entry, expectation)) {
        (LongestOutage { .. }, Outcome::Missed(_)) if is_old(OldMeaning::LongestOutage) => {}
        (Latency { of: Measure::Outage, .. }, Outcome::Met(_))
            if is_old(OldMeaning::FailoverOutage) => {}
        (SurvivesNodes { .. } | SurvivesZone | SurvivesRegion, Outcome::Met(_))
            if is_old(OldMeaning::Survives) => {}
        (_, outcome) => return outcome,
    }
    Outcome::Undecided("format 1 did not keep the figure that would tell".to_owned())
}

fn judge_figure(entry: &Entry, expectation: &Expectation) -> Outcome {
    let survival = |judge: &dyn Fn(&Survives) -> Outcome| {
        let unknown = || Outcome::Undecided("what the server survives is unknown".to_owned());
        Some(entry.cell.survives.as_ref().map_or_else(unknown, judge))
    };
    let outlives = |survives: &Survives, met: bool| {
        let places = text::list(text::fatal(survives));
        let fatal = format!("no quorum after the loss of any one of {places}");
        outcome(met, if met { "that it does".to_owned() } else { fatal })
    };
    let timed = entry.measured().filter(|measured| measured.trusted);
    let capacity = entry.cell.capacity.as_ref().filter(|_| entry.cell.overloaded);
    let overloaded = || Some(Outcome::Missed("that the cell is overloaded".to_owned()));
    let judged = match *expectation {
        Latency { of, .. } if entry.is_overloaded_in(of) => overloaded(),
        // In the long run, what the cell cannot carry fails.
        Errors { at_most } if entry.carried_share().is_some_and(|it| 1.0 - it > at_most) => {
            overloaded()
        }
        Throughput { at_least_per_second: limit }
            if capacity.is_some_and(|it| it.per_second < limit) =>
        {
            overloaded()
        }
        SurvivesNodes { at_least } => {
            survival(&|it| outcome(it.nodes >= at_least, format!("that it survives {}", it.nodes)))
        }
        SurvivesZone => survival(&|it| outlives(it, it.zone)),
        SurvivesRegion => survival(&|it| outlives(it, it.region)),
        Linearizable => entry.measured().map(|measured| match measured.verdict {
            Verdict::Unknown => Outcome::Undecided("the checker could not tell".to_owned()),
            it => outcome(it == Verdict::Linearizable, format!("that it is {}", text::verdict(it))),
        }),
        StaleReads { at_most } => {
            entry.measured().map(|m| outcome(m.stale_reads <= at_most, m.stale_reads.to_string()))
        }
        NewLeaders { at_most } => {
            timed.map(|m| match m.leaders_seen || entry.cell.quorums.is_some() {
                true => outcome(m.new_leaders <= at_most, m.new_leaders.to_string()),
                false => Outcome::Undecided("no node said that it leads".to_owned()),
            })
        }
        LongestOutage { at_most_ms } => timed.map(|_| judge_outage(entry, at_most_ms)),
        Errors { at_most } => timed.map(|measured| {
            let Some(share) = measured.error_share() else {
                return Outcome::Undecided("no operation was due".to_owned());
            };
            let found = text::against_limit(share * 100.0, at_most * 100.0, 2);
            outcome(share <= at_most, format!("{found}%"))
        }),
        Throughput { at_least_per_second: limit } => {
            let rate = timed.and(entry.throughput());
            rate.map(|rate| outcome(rate >= limit, text::against_limit(rate, limit, 0)))
        }
        Latency { of, statistic, at_most_ms } => {
            timed.map(|measured| match (entry.stored_latency(of), of) {
                (Some(latency), _) if latency.total() > 0 => {
                    judge_latency(latency, of, statistic, at_most_ms)
                }
                (Some(_), _) => {
                    Outcome::Undecided("the trials cut off every site that writes".to_owned())
                }
                // No trials run where the loss of the leader would be final.
                (None, Measure::Leaderless | Measure::Downtime | Measure::Outage)
                    if measured.failover_skipped.is_some()
                        && entry.failures_tolerated() == Some(0) =>
                {
                    Outcome::Missed("that the cluster survives no failure".to_owned())
                }
                (None, _) => Outcome::Undecided("the run measured none".to_owned()),
            })
        }
    };
    judged.unwrap_or(Outcome::NotJudged)
}

fn judge_outage(entry: &Entry, at_most_ms: f64) -> Outcome {
    let Some(measured) = entry.measured().filter(|measured| measured.write.is_some()) else {
        return Outcome::Undecided("the run made no writes".to_owned());
    };
    let (ms, out) = (measured.longest_outage_ms, text::list(entry.sites_still_out()));
    if !out.is_empty() {
        return Outcome::Missed(format!("that writes from {out} never resumed"));
    }
    let mut sites = entry.cell.clients.iter().filter(|_| entry.several_sites() && ms > 0.0);
    let worst =
        sites.find(|site| site.measured.as_ref().is_some_and(|it| it.longest_outage_ms == ms));
    let whose = worst.map_or(String::new(), |site| format!(" at {}", site.place));
    outcome(ms <= at_most_ms, time_against_limit(ms, at_most_ms) + &whose)
}

fn judge_latency(
    latency: &results::Latency,
    of: Measure,
    statistic: Statistic,
    at_most_ms: f64,
) -> Outcome {
    // A failure has no time, so a single one leaves no mean.
    if latency.fails_at(if statistic == Statistic::Mean { 1.0 } else { statistic.quantile() }) {
        return Outcome::Missed(format!("that {}", failures(latency.error_share(), of)));
    }
    if let Some(value) = statistic.of(latency) {
        return outcome(value <= at_most_ms, time_against_limit(value, at_most_ms));
    }
    // With too few samples to quote it, a percentile is still no less than those below it.
    let lower =
        [Statistic::P99, Statistic::P50].into_iter().find_map(|s| Some((s, s.of(latency)?)));
    match lower {
        Some((lower, value)) if value > at_most_ms => {
            let found = time_against_limit(value, at_most_ms);
            Outcome::Missed(format!("{found} already at {}", lower.name()))
        }
        _ => Outcome::Undecided(format!(
            "{} are too few to tell: run for longer, or with more trials",
            text::count(latency.total(), "sample")
        )),
    }
}

/// A time in the unit of its limit, with the digits that it takes to see which is greater.
fn time_against_limit(ms: f64, limit_ms: f64) -> String {
    let (scale, unit) = if limit_ms < 1e3 { (1.0, "ms") } else { (1e3, "s") };
    let decimals = if ms / scale < 10.0 { 2 } else { 1 };
    format!("{} {unit}", text::against_limit(ms / scale, limit_ms / scale, decimals))
}
