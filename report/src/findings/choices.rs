//! Which placement, leader, case, setting or system is fastest, and by how much.

use quorumbox_model::results::{ClientSummary, Measure};

use super::MAX_GROUPS;
use crate::conclusion::{Basis, Conclusion, LeftOut, Ranking, Score};
use crate::dataset::{Dataset, Facet};
use crate::entry::Entry;
use crate::estimate::{Estimate, Relation};

pub(super) fn all(data: &Dataset) -> Vec<Conclusion> {
    let [writes, reads] = Measure::OPERATIONS.map(|of| steady(data, of));
    let covered_by_sizes = data.facets.contains(&Facet::Size)
        && matches!(&data.groups(&Facet::Size)[..], [only] if only.members.len() == writes.len());
    let covered_by_systems = data.facets.iter().all(|f| matches!(f, Facet::System | Facet::Size));
    let survivor = region_tolerant(data, &writes);
    let mut conclusions = Vec::new();
    match writes.len() {
        1 => conclusions.extend(single(data, &writes)),
        0 => {}
        _ if covered_by_sizes || covered_by_systems => {}
        _ => conclusions.push(Conclusion::Ranking(writes)),
    }
    match reads.len() {
        1 => conclusions.extend(single(data, &reads)),
        0 => {}
        _ => conclusions.push(Conclusion::Ranking(reads)),
    }
    conclusions.extend(survivor.into_iter().chain(systems(data)));
    conclusions
}

/// Ranks the open-loop cells without faults.
fn steady(data: &Dataset, of: Measure) -> Ranking {
    Ranking::of(&data.entries, of, |entry| {
        let faults = (!entry.faults().is_empty()).then_some(LeftOut::Faults);
        entry.closed_loop().then_some(LeftOut::ClosedLoop).or(faults)
    })
}

/// Skips an overloaded cell, and the writes of a cell with W and R, which have their own
/// conclusions.
fn single(data: &Dataset, ranking: &Ranking) -> Vec<Conclusion> {
    let only = ranking.healthy.iter().chain(&ranking.failing).find(|score| !score.is_overloaded());
    let Some(only) = only else { return Vec::new() };
    let (entry, of) = (&data.entries[only.cell], ranking.of);
    let basis = if ranking.basis == Basis::Ideal { Basis::Ideal } else { Basis::Median };
    let score =
        entry.score(of, basis).filter(|_| of == Measure::Read || entry.cell.quorums.is_none());
    let waits = of == Measure::Write && entry.cell.leader.is_some() && !entry.eventful();
    let single = score.map(|score| Conclusion::Single { basis, of, score, waits });
    single.into_iter().chain(sites(data, only, of)).collect()
}

fn sites(data: &Dataset, score: &Score, of: Measure) -> Option<Conclusion> {
    let entry = Some(&data.entries[score.cell]).filter(|entry| entry.sites_differ(of))?;
    let figure = |(position, site): (usize, &ClientSummary)| match &site.measured {
        None => (site.share_of(of) > 0.0).then_some((position, site.ideal_ms)),
        Some(site) => Some((position, Estimate::median(site.latency(of)?).map(|it| it.ms))),
    };
    let sites = entry.cell.clients.iter().enumerate().filter_map(figure).collect();
    let basis = if entry.measured().is_some() { Basis::Median } else { Basis::Ideal };
    Some(Conclusion::Sites { cell: score.cell, of, basis, sites })
}

/// How one cell's time compares with another's, if both have one and neither is failing.
pub(super) fn relation(own: &Score, other: &Score) -> Option<Relation> {
    Some(own.healthy()?.against(other.healthy()?))
}

/// Reported when the fastest cell would not survive the loss of a region, and another would.
fn region_tolerant(data: &Dataset, ranking: &Ranking) -> Option<Conclusion> {
    let survives = |it: &Score| Some(data.entries[it.cell].cell.survives.as_ref()?.region);
    let fastest = ranking.healthy.first().filter(|fastest| survives(fastest) == Some(false))?;
    // A faster cell of which that is unknown might be the answer.
    let survivor = ranking.healthy.iter().find(|it| survives(it) != Some(false))?;
    survives(survivor)?;
    let relation = relation(survivor, fastest)?;
    Some(Conclusion::RegionTolerant { cell: survivor.cell, fastest: fastest.cell, relation })
}

/// Each other system against the baseline system, or else against the first.
fn systems(data: &Dataset) -> Vec<Conclusion> {
    let mut conclusions = Vec::new();
    for group in data.groups(&Facet::System).iter().take(MAX_GROUPS) {
        let cells = group.members.iter().map(|(_, entry)| *entry).filter(|it| !it.closed_loop());
        let basis = Basis::of(cells.clone(), Measure::Write);
        let mut writes: Vec<_> = cells.filter_map(|it| it.score(Measure::Write, basis)).collect();
        writes.sort_by_key(|score| !data.entries[score.cell].cell.about_system.baseline);
        let Some((&base, others)) = writes.split_first() else { continue };
        conclusions.extend(others.iter().map(|&own| {
            let (group, relation) = (group.label.clone(), relation(&own, &base));
            Conclusion::System { group, basis, own, base, relation }
        }));
    }
    conclusions
}

/// A closed loop gives one figure a cell and no interval, so this ranks nothing.
pub(crate) fn throughput(data: &Dataset) -> Vec<Conclusion> {
    let cells = data.trusted().filter(|entry| entry.closed_loop());
    let rate = |entry: &Entry| Some((entry.number, entry.throughput()?));
    let mut per_second: Vec<_> = cells.filter_map(rate).collect();
    per_second.sort_by(|a, b| b.1.total_cmp(&a.1));
    Vec::from_iter((!per_second.is_empty()).then_some(Conclusion::Throughput { per_second }))
}
