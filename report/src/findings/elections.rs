//! How long failover takes, and how often leaders change for no reason.

use quorumbox_model::results::Measure;

use super::{MAX_GROUPS, numbers};
use crate::conclusion::{Basis, Conclusion, LeftOut, Ranking};
use crate::dataset::Dataset;
use crate::entry::Entry;
use crate::estimate::Estimate;
use crate::group_by;

/// Split votes in a smaller share of trials are normal, and are not reported.
const MIN_SPLIT_SHARE: f64 = 0.1;
/// A shorter time without an election is too little evidence to report.
const MIN_WATCH_MS: f64 = 10_000.0;

pub(super) fn failover(data: &Dataset) -> Vec<Conclusion> {
    let trials: Vec<_> = data.trusted().filter_map(|e| Some((e, e.failover()?))).collect();
    let timed: Vec<_> = trials.iter().filter(|(_, it)| it.outage.total() > 0).collect();
    let ranking = Ranking::of(&data.entries, Measure::Outage, |_| None);
    let mut conclusions = Vec::new();
    if ranking.len() > 1 {
        conclusions.push(Conclusion::Ranking(ranking));
    } else {
        let too_few = ranking.left_out.iter().filter(|it| it.1 == LeftOut::TooFewSamples).count();
        let cells = timed.iter().filter(|_| too_few <= MAX_GROUPS);
        conclusions.extend(cells.filter_map(|(entry, _)| outage(entry)));
    }

    let cut_off = trials.iter().filter(|(_, it)| !it.cut_off.is_empty());
    for (sites, cells) in group_by(cut_off.map(|(entry, it)| (it.cut_off.clone(), entry.number))) {
        conclusions.push(Conclusion::CutOff { cells, sites });
    }

    let splits =
        trials.iter().filter_map(|(entry, failover)| Some((entry.number, failover.split_votes?)));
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
    let outage = entry.score(Measure::Outage, Basis::Median)?;
    Some(Conclusion::Failover { outage, slowest_site })
}

pub(super) fn needless(data: &Dataset) -> Vec<Conclusion> {
    let cells = data.trusted().filter(|entry| entry.measured().is_some_and(|it| it.leaders_seen));
    let cells = cells.filter_map(|entry| Some((entry, entry.needless_elections()?)));
    let (mut with_elections, mut without): (Vec<_>, Vec<_>) =
        cells.partition(|(_, seen)| seen.count > 0);
    without.retain(|(_, seen)| seen.observed_ms >= MIN_WATCH_MS);
    with_elections.sort_by(|a, b| b.1.per_hour.total_cmp(&a.1.per_hour));
    let worst = with_elections.iter().take(MAX_GROUPS);
    let mut conclusions: Vec<_> = worst
        .map(|&(entry, seen)| Conclusion::Needless { cell: entry.number, seen: seen.clone() })
        .collect();
    let bound = without.iter().map(|(_, seen)| seen.per_hour_at_most).reduce(f64::max);
    let of_interest = (!with_elections.is_empty() || data.about_timeouts())
        && data.entries.iter().all(|e| e.faults().is_empty());
    conclusions.extend(bound.filter(|_| of_interest).map(|per_hour_at_most| {
        Conclusion::NoNeedless { cells: numbers(without.iter().map(|it| it.0)), per_hour_at_most }
    }));
    conclusions
}
