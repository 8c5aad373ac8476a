//! How long failover takes, and how often leaders change for no reason.

use super::{MAX_GROUPS, about, choices};
use crate::report::entry::Entry;
use crate::report::study::Study;
use crate::report::text::{self, percent, time};
use crate::results::Measure;

/// Seeing no election in less time than this says nothing worth a conclusion.
const MIN_WATCH_MS: f64 = 10_000.0;

/// Whether the run is one about election timeouts, which also vary when they follow other settings.
pub(crate) fn about_timeouts(study: &Study) -> bool {
    let mut keys = study.entries.iter().flat_map(|entry| entry.cell.name.settings.keys());
    timeouts_vary(study) && keys.any(|key| key.starts_with("raft"))
}

pub(crate) fn timeouts_vary(study: &Study) -> bool {
    let setups = study.entries.iter().map(|entry| &entry.cell.setup);
    let mut timeouts = setups.filter_map(|it| Some((it.election_timeout_ms?, it.heartbeat_ms)));
    timeouts.next().is_some_and(|first| timeouts.any(|other| other != first))
}

pub(crate) fn failover(study: &Study) -> Vec<String> {
    let trials: Vec<_> = study.trusted().filter_map(|e| Some((e, e.failover()?))).collect();
    let cells: Vec<_> = trials.iter().map(|(entry, _)| *entry).collect();
    let mut sentences = Vec::from_iter(outage(study, &cells));

    let most_split = trials.iter().max_by(|a, b| a.1.split_votes.total_cmp(&b.1.split_votes));
    if let Some((entry, failover)) = most_split.filter(|(_, f)| f.split_votes >= 0.1) {
        let share = percent(failover.split_votes);
        sentences.push(about(study, entry, &format!("Votes split in {share} of the trials.")));
    }
    let stuck = trials.iter().filter(|(_, failover)| failover.outage.errors > 0);
    let stuck = text::list(stuck.map(|(entry, failover)| {
        format!("{} of {} trials with {}", failover.outage.errors, failover.trials, entry.label)
    }));
    if !stuck.is_empty() {
        sentences.push(format!("Writes had not recovered at the end of {stuck}."));
    }
    sentences
}

fn outage(study: &Study, cells: &[&Entry]) -> Option<String> {
    let meaning = "from the fault until a write succeeds";
    let known: Vec<_> =
        cells.iter().filter_map(|e| Some((*e, e.typical(Measure::Outage)?))).collect();
    match known[..] {
        [] => {
            let worst = cells.iter().filter_map(|entry| entry.latency(Measure::Outage)?.max_ms);
            Some(format!(
                "The slowest failover that recovered took {}, {meaning}. Too few trials \
                 recovered to give a median.",
                time(worst.reduce(f64::max)?)
            ))
        }
        [(entry, median)] => {
            let sentence = format!(
                "The median failover takes {}{}, {meaning}.",
                time(median.ms),
                text::interval(median.interval_ms)
            );
            Some(about(study, entry, &sentence))
        }
        _ => Some(choices::ranking(cells, Measure::Outage)?.replacen(
            "failover",
            &format!("failover, {meaning},"),
            1,
        )),
    }
}

pub(crate) fn needless(study: &Study) -> Vec<String> {
    let cells =
        study.trusted().filter_map(|e| Some((e, e.measured()?.needless_elections.as_ref()?)));
    let (mut restless, mut calm): (Vec<_>, Vec<_>) =
        cells.filter(|(_, seen)| seen.observed_ms > 0.0).partition(|(_, seen)| seen.count > 0);
    calm.retain(|(_, seen)| seen.observed_ms >= MIN_WATCH_MS);
    restless.sort_by(|a, b| b.1.per_hour.total_cmp(&a.1.per_hour));
    let mut sentences = Vec::new();
    for (entry, seen) in restless.iter().take(MAX_GROUPS) {
        let sentence = format!(
            "{} in {} while no fault was active: {} an hour, and at most {} with 95% confidence.",
            text::count(seen.count, "needless election"),
            time(seen.observed_ms),
            text::whole(seen.per_hour),
            text::whole(seen.per_hour_at_most.ceil())
        );
        sentences.push(about(study, entry, &sentence));
    }
    let bound = calm.iter().map(|(_, seen)| seen.per_hour_at_most).reduce(f64::max);
    let of_interest = (!restless.is_empty() || about_timeouts(study))
        && study.entries.iter().all(|e| e.faults().is_empty());
    if let Some(bound) = bound.filter(|_| of_interest) {
        let cells: Vec<_> = calm.iter().map(|(entry, _)| *entry).collect();
        sentences.push(format!(
            "No needless election was seen with {}, but a run of this length shows only that there \
             are fewer than {} an hour.",
            if cells.len() == study.entries.len() {
                "any cell".to_owned()
            } else {
                study.name_of(&cells)
            },
            text::whole(bound.ceil())
        ));
    }
    sentences
}
