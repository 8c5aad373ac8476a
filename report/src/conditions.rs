//! Sentences that say how the figures were obtained. Every form of report includes them.

use indexmap::IndexMap;
use quorumbox_model::results::{Engine, OldMeaning, RunInfo, Setup, Summary};

use super::dataset::Dataset;
use super::entry::Entry;
use super::group_by;
use super::text::{self, time};

/// Where the figures come from.
pub(crate) fn origin(summary: &Summary) -> String {
    match &summary.run {
        None => "Predicted by arithmetic: nothing was run.".to_owned(),
        Some(RunInfo { engine: Engine::Sim, seed, .. }) => {
            format!("Simulated in virtual time, not measured on real processes. Seed {seed}.")
        }
        Some(RunInfo { engine, engine_reason, seed, .. }) => format!(
            "Measured on real processes with the {engine} engine ({engine_reason}). Seed {seed}."
        ),
    }
}

/// The load, the timeouts, and each cell's remarks and caveats.
pub(crate) fn all(data: &Dataset) -> Vec<String> {
    let swept = |key, of: fn(&Setup) -> Option<f64>| {
        let values = data.entries.iter().filter_map(|entry| of(&entry.cell.setup));
        text::extent(values).filter(|_| data.sweeps(key))
    };
    // The tables give each cell's value of a swept setting, so one sentence gives its range.
    let rates = swept("workload.rate", |setup| setup.rate);
    let depths = swept("workload.in_flight", |setup| Some(setup.in_flight? as f64));
    let lengths = swept("workload.duration", |setup| Some(setup.duration_ms));
    let mut lines = shared(data, |entry| {
        let setup = &entry.cell.setup;
        let mut length = text::range(lengths.unwrap_or([setup.duration_ms; 2]), time);
        if let Some(measured) =
            entry.measured().filter(|it| it.recorded_ms < setup.duration_ms - 1.0)
        {
            length = format!("{}, when overload ended it", time(measured.recorded_ms));
        }
        entry.measured().map(|_| match (setup.rate, setup.in_flight) {
            (Some(rate), _) => format!(
                "Open loop of {} operations a second for {length}.",
                text::range(rates.unwrap_or([rate; 2]), |rate| text::trimmed(rate, 2))
            ),
            (None, in_flight) => format!(
                "Closed loop with {} in flight for {length}: it measures throughput, and its \
                 latencies include the queue that it builds.",
                text::range(depths.unwrap_or([in_flight.unwrap_or(1) as f64; 2]), text::whole)
            ),
        })
    });
    lines.extend(shared(data, |entry| {
        let rate = entry.cell.setup.rate.filter(|_| entry.cell.setup.rate_lowered)?;
        Some(format!(
            "The rate of {} a second is the default here, since the usual one is more than some \
             cell can carry with room to spare.",
            text::rate(rate)
        ))
    }));
    lines.extend(shared(data, |entry| {
        let note = "An overloaded cell has no steady state: a longer run would show it worse.";
        entry.measured().filter(|_| entry.cell.overloaded).map(|_| note.to_owned())
    }));
    // Timeouts that differ between cells are in the table.
    let tabled = data.timeouts_vary();
    lines.extend(shared(data, |entry| {
        let setup = &entry.cell.setup;
        let timeout = text::range(setup.election_timeout_ms.filter(|_| !tabled)?, time);
        let heartbeat = text::or_unknown(setup.heartbeat_ms, time);
        Some(format!("Election timeout {timeout}, heartbeat {heartbeat}."))
    }));
    lines.extend(shared(data, |entry| {
        Some(format!("Guarantee: {}.", text::or_unknown(entry.guarantee(), text::guarantee)))
    }));
    lines.extend(shared(data, undeclared));
    lines.extend(shared(data, |entry| {
        let why = entry.measured()?.failover_skipped.as_ref()?;
        Some(format!("No failover trials: {}.", why.trim_end_matches('.')))
    }));
    lines.extend(shared(data, |entry| {
        let (ran, spent) = entry.failover().and_then(|it| Some((it.trials, it.budget_spent?)))?;
        Some(format!(
            "{} of {} ran within the budget of {} (failover.budget).",
            text::whole(ran as f64),
            text::count(spent.trials_asked, "failover trial"),
            time(spent.budget_ms)
        ))
    }));
    lines.extend(shared(data, |entry| {
        entry.measured().map(|measured| &measured.remarks).into_iter().flatten().cloned()
    }));
    lines.extend(shared(data, |entry| {
        let not_made = entry.measured().into_iter().flat_map(|it| &it.self_check.not_made);
        not_made.map(|check| format!("Self-check not made: {} ({}).", check.what, check.why))
    }));
    lines.extend(shared(data, |entry| {
        entry.old_meanings().iter().map(|&it| old_meaning(entry, it))
    }));
    lines.extend(shared(data, |entry| {
        let published = entry.measured().and(entry.cell.published.as_ref())?;
        Some(format!("Published figures: {}.", published.source.trim_end_matches('.')))
    }));
    if data.is_prediction() {
        lines.extend(availabilities(data));
    }
    lines
}

fn undeclared(entry: &Entry) -> Option<String> {
    let cell = entry.cell;
    let figures = [
        (cell.quorum.is_none(), "its quorum"),
        (cell.survives.is_none(), "what it survives"),
        (cell.ideal_ms.is_none(), "its ideal"),
        (cell.setup.election_timeout_unknown, "its election timeout"),
    ];
    let unknown = text::list(figures.iter().filter(|(is_unknown, _)| *is_unknown).map(|it| it.1));
    (!unknown.is_empty()).then(|| format!("Unknown until a recipe declares it: {unknown}."))
}

fn old_meaning(entry: &Entry, figure: OldMeaning) -> String {
    let meaning = match figure {
        OldMeaning::LongestOutage => {
            "with no whole history, so what its faults did is unknown, and its longest outage counts quiet time too"
        }
        OldMeaning::FailoverOutage => "whose failover ends with the first site's recovery",
        OldMeaning::Survives => "where `survives` covers writes only",
    };
    let withheld =
        if entry.withheld.contains(&figure) { " That figure is left out here." } else { "" };
    format!("Stored in format 1, {meaning}.{withheld}")
}

/// The assumptions behind the availability figures.
pub(crate) fn availabilities(data: &Dataset) -> Vec<String> {
    shared(data, |entry| entry.cell.setup.availabilities.map(text::assumed))
}

/// Each sentence once, naming its cells unless it holds for them all.
fn shared<'a, I: IntoIterator<Item = String>>(
    data: &'a Dataset,
    sentences: impl Fn(&'a Entry) -> I,
) -> Vec<String> {
    let pairs = data.entries.iter().flat_map(|it| sentences(it).into_iter().map(move |s| (s, it)));
    let line = |(sentence, cells): (String, Vec<&Entry>)| {
        if cells.len() == data.entries.len() {
            sentence
        } else {
            format!("{}: {sentence}", data.name_of(&cells))
        }
    };
    group_by(pairs).into_iter().map(line).collect()
}

/// What each case is meant to show, in the profile's words.
pub(crate) fn notes(data: &Dataset) -> Vec<String> {
    let names = data.entries.iter().map(|entry| &entry.cell.name);
    let notes: IndexMap<_, _> =
        names.filter_map(|name| Some((name.case.as_ref()?, name.note.as_ref()?))).collect();
    notes.into_iter().map(|(case, note)| format!("{case}: {}", note.trim())).collect()
}
