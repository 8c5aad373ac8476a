//! How the figures were obtained, as sentences that go wherever the figures go.

use indexmap::IndexMap;
use quorumbox_model::results::{Engine, OldMeaning, RunInfo, Setup, Summary};

use super::entry::Entry;
use super::findings::elections;
use super::study::Study;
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

/// The load, the timeouts, and whatever else the cells say of themselves.
pub(crate) fn all(study: &Study) -> Vec<String> {
    let swept = |key, of: fn(&Setup) -> Option<f64>| {
        let values = study.entries.iter().filter_map(|entry| of(&entry.cell.setup));
        text::extent(values).filter(|_| study.sweeps(key))
    };
    // The tables give each cell's value of a swept setting, so one sentence gives its range.
    let rates = swept("workload.rate", |setup| setup.rate);
    let depths = swept("workload.in_flight", |setup| Some(setup.in_flight? as f64));
    let lengths = swept("workload.duration", |setup| Some(setup.duration_ms));
    let mut lines = shared(study, |entry| {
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
    lines.extend(shared(study, |entry| {
        let rate = entry.cell.setup.rate.filter(|_| entry.cell.setup.rate_lowered)?;
        Some(format!(
            "The rate of {} a second is the default here, since the usual one is more than some \
             cell can carry with room to spare.",
            text::rate(rate)
        ))
    }));
    lines.extend(shared(study, |entry| {
        let note = "An overloaded cell has no steady state: a longer run would show it worse.";
        entry.measured().filter(|_| entry.cell.overloaded).map(|_| note.to_owned())
    }));
    // Timeouts that differ between cells are in the table.
    let tabled = elections::timeouts_vary(study);
    lines.extend(shared(study, |entry| {
        let setup = &entry.cell.setup;
        let (timeout, heartbeat) =
            (setup.election_timeout_ms.filter(|_| !tabled)?, setup.heartbeat_ms?);
        Some(format!(
            "Election timeout {}, heartbeat {}.",
            text::range(timeout, time),
            time(heartbeat)
        ))
    }));
    lines.extend(shared(study, |entry| {
        Some(format!(
            "No failover trials: {}.",
            entry.measured()?.failover_skipped.as_ref()?.trim_end_matches('.')
        ))
    }));
    lines.extend(shared(study, |entry| {
        entry.measured().map(|measured| &measured.remarks).into_iter().flatten().cloned()
    }));
    lines.extend(shared(study, |entry| {
        let not_made = entry.measured().into_iter().flat_map(|it| &it.self_check.not_made);
        not_made.map(|check| format!("Self-check not made: {} ({}).", check.what, check.why))
    }));
    lines.extend(shared(study, |entry| {
        entry.old_meanings().iter().map(|&it| old_meaning(entry, it))
    }));
    lines.extend(shared(study, |entry| {
        let version = entry.measured()?.server.as_ref()?.version.as_ref()?;
        Some(format!("Server version {version}."))
    }));
    lines.extend(shared(study, |entry| {
        let published = entry.measured().and(entry.cell.published.as_ref())?;
        Some(format!("Published figures: {}.", published.source.trim_end_matches('.')))
    }));
    if study.is_prediction() {
        lines.extend(availabilities(study));
    }
    lines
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

/// What the figures for availability rest on.
pub(crate) fn availabilities(study: &Study) -> Vec<String> {
    shared(study, |entry| entry.cell.setup.availabilities.map(text::assumed))
}

/// Each sentence once, naming its cells unless it holds for them all.
fn shared<'a, I: IntoIterator<Item = String>>(
    study: &'a Study,
    sentences: impl Fn(&'a Entry) -> I,
) -> Vec<String> {
    let mut cells = IndexMap::<String, Vec<&Entry>>::new();
    for entry in &study.entries {
        sentences(entry).into_iter().for_each(|text| cells.entry(text).or_default().push(entry));
    }
    let line = |(sentence, cells): (String, Vec<&Entry>)| {
        if cells.len() == study.entries.len() {
            sentence
        } else {
            format!("{}: {sentence}", study.name_of(&cells))
        }
    };
    cells.into_iter().map(line).collect()
}

/// What each case is meant to show, in the profile's words.
pub(crate) fn notes(study: &Study) -> Vec<String> {
    let names = study.entries.iter().map(|entry| &entry.cell.name);
    let notes: IndexMap<_, _> =
        names.filter_map(|name| Some((name.case.as_ref()?, name.note.as_ref()?))).collect();
    notes.into_iter().map(|(case, note)| format!("{case}: {}", note.trim())).collect()
}
