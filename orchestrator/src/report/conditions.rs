//! How the figures were obtained, as sentences that go wherever the figures go.

use indexmap::IndexMap;

use super::entry::Entry;
use super::findings::elections;
use super::study::Study;
use super::text::{self, time};
use crate::results::{Engine, RunInfo, Summary};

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
    let mut lines = shared(study, |entry| {
        let setup = &entry.cell.setup;
        let length = time(setup.duration_ms);
        entry.measured().map(|_| match (setup.rate, setup.in_flight) {
            (Some(rate), _) => {
                format!("Open loop of {} operations a second for {length}.", text::trimmed(rate, 2))
            }
            (None, in_flight) => format!(
                "Closed loop with {} in flight for {length}: it measures throughput, and its \
                 latencies include the queue that it builds.",
                in_flight.unwrap_or(1)
            ),
        })
    });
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
        let version = entry.measured()?.server.as_ref()?.version.as_ref()?;
        Some(format!("Server version {version}."))
    }));
    lines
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
