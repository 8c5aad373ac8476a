//! How long failover takes, and how often leaders change for no reason.

use indexmap::IndexMap;
use quorumbox_model::results::{CellSummary, Measure};

use super::{MAX_GROUPS, numbers};
use crate::conclusion::{Basis, Conclusion, LeftOut, Ranking};
use crate::entry::Entry;
use crate::estimate::Estimate;
use crate::study::Study;

/// Votes that split less often than this are a part of ordinary life.
const MIN_SPLIT_SHARE: f64 = 0.1;
/// Seeing no election in less time than this says nothing worth a conclusion.
const MIN_WATCH_MS: f64 = 10_000.0;

/// Whether the run is one about election timeouts, which also vary when they follow other settings.
pub(crate) fn about_timeouts(study: &Study) -> bool {
    let varies_own_settings = |cell: &CellSummary| {
        let mut keys = cell.name.settings.keys();
        cell.setup.election_timeout_ms.is_some()
            && keys.any(|key| key.starts_with(&cell.about_system.section))
    };
    timeouts_vary(study) && study.entries.iter().any(|entry| varies_own_settings(entry.cell))
}

pub(crate) fn timeouts_vary(study: &Study) -> bool {
    let setups = study.entries.iter().map(|entry| &entry.cell.setup);
    let mut timeouts = setups.filter_map(|it| Some((it.election_timeout_ms?, it.heartbeat_ms)));
    timeouts.next().is_some_and(|first| timeouts.any(|other| other != first))
}

pub(super) fn failover(study: &Study) -> Vec<Conclusion> {
    let trials: Vec<_> = study.trusted().filter_map(|e| Some((e, e.failover()?))).collect();
    let timed: Vec<_> = trials.iter().filter(|(_, it)| it.outage.total() > 0).collect();
    let ranking = Ranking::of(&study.entries, Measure::Outage, |_| None);
    let mut conclusions = Vec::new();
    if ranking.len() > 1 {
        conclusions.push(Conclusion::Ranking(ranking));
    } else {
        let too_few = ranking.left_out.iter().filter(|it| it.1 == LeftOut::TooFewSamples).count();
        let cells = timed.iter().filter(|_| too_few <= MAX_GROUPS);
        conclusions.extend(cells.filter_map(|(entry, _)| outage(entry)));
    }

    let mut cut_off = IndexMap::<_, Vec<_>>::new();
    for (entry, failover) in trials.iter().filter(|(_, it)| !it.cut_off.is_empty()) {
        cut_off.entry(failover.cut_off.clone()).or_default().push(entry.number);
    }
    conclusions
        .extend(cut_off.into_iter().map(|(sites, cells)| Conclusion::CutOff { cells, sites }));

    let splits = trials.iter().map(|(entry, failover)| (entry.number, failover.split_votes));
    let most = splits.max_by(|a, b| a.1.total_cmp(&b.1)).filter(|it| it.1 >= MIN_SPLIT_SHARE);
    conclusions.extend(most.map(|(cell, share)| Conclusion::SplitVotes { cell, share }));

    let stuck = timed.iter().filter(|(_, failover)| failover.outage.errors > 0);
    let trials: Vec<_> =
        stuck.map(|(e, it)| (e.number, it.outage.errors, it.outage.total())).collect();
    conclusions.extend((!trials.is_empty()).then_some(Conclusion::Unrecovered { trials }));
    conclusions
}

fn outage(entry: &Entry) -> Option<Conclusion> {
    let sites = entry.failover()?.clients.iter();
    let mut sites: Vec<_> = sites
        .map(|it| Some((Estimate::median(&it.outage)?, &it.place)))
        .collect::<Option<_>>()
        .unwrap_or_default();
    sites.sort_by(|a, b| b.0.ms.total_cmp(&a.0.ms));
    let slowest_site = match sites[..] {
        [(slowest, place), (next, _), ..] if slowest.differs_from(next) => Some(place.clone()),
        _ => None,
    };
    Some(Conclusion::Failover {
        outage: entry.rated(Measure::Outage, Basis::Median)?,
        slowest_site,
    })
}

pub(super) fn needless(study: &Study) -> Vec<Conclusion> {
    let cells = study.trusted().filter_map(|entry| {
        let measured = entry.measured().filter(|measured| measured.leaders_seen)?;
        Some((entry, measured.needless_elections.as_ref()?))
    });
    let (mut restless, mut calm): (Vec<_>, Vec<_>) =
        cells.filter(|(_, seen)| seen.observed_ms > 0.0).partition(|(_, seen)| seen.count > 0);
    calm.retain(|(_, seen)| seen.observed_ms >= MIN_WATCH_MS);
    restless.sort_by(|a, b| b.1.per_hour.total_cmp(&a.1.per_hour));
    let worst = restless.iter().take(MAX_GROUPS);
    let mut conclusions: Vec<_> = worst
        .map(|&(entry, seen)| Conclusion::Needless { cell: entry.number, seen: seen.clone() })
        .collect();
    let bound = calm.iter().map(|(_, seen)| seen.per_hour_at_most).reduce(f64::max);
    let of_interest = (!restless.is_empty() || about_timeouts(study))
        && study.entries.iter().all(|e| e.faults().is_empty());
    conclusions.extend(bound.filter(|_| of_interest).map(|per_hour_at_most| {
        Conclusion::NoNeedless { cells: numbers(calm.iter().map(|it| it.0)), per_hour_at_most }
    }));
    conclusions
}
