//! Which placement, leader, case, setting or system is fastest, and by how much.

use quorumbox_model::results::{ClientSummary, Measure};

use super::MAX_GROUPS;
use crate::conclusion::{Basis, Conclusion, LeftOut, Ranking, Rated};
use crate::entry::{Entry, operations};
use crate::estimate::{Estimate, Relation};
use crate::study::{Facet, Study};

pub(super) fn all(study: &Study) -> Vec<Conclusion> {
    let [writes, reads] = [Measure::Write, Measure::Read].map(|of| steady(study, of));
    let told_by_size = study.facets.contains(&Facet::Size)
        && matches!(&study.groups(&Facet::Size)[..], [only] if only.members.len() == writes.len());
    let told_by_system = study.facets.iter().all(|f| matches!(f, Facet::System | Facet::Size));
    let proof = region_proof(study, &writes);
    let mut conclusions = Vec::new();
    match writes.len() {
        1 => conclusions.extend(single(study, &writes)),
        0 => {}
        _ if told_by_size || told_by_system => {}
        _ => conclusions.push(Conclusion::Ranking(writes)),
    }
    match reads.len() {
        1 => conclusions.extend(single(study, &reads)),
        0 => {}
        _ => conclusions.push(Conclusion::Ranking(reads)),
    }
    conclusions.extend(proof.into_iter().chain(systems(study)));
    conclusions
}

/// The open loops without faults.
pub(crate) fn steady(study: &Study, of: Measure) -> Ranking {
    Ranking::of(&study.entries, of, |entry| {
        let faults = (!entry.faults().is_empty()).then_some(LeftOut::Faults);
        entry.closed_loop().then_some(LeftOut::ClosedLoop).or(faults)
    })
}

/// An overloaded cell has a conclusion of its own, and so do a leaderless cell's writes.
fn single(study: &Study, ranking: &Ranking) -> Vec<Conclusion> {
    let only = ranking.sound.iter().chain(&ranking.failing).find(|rated| !rated.is_overloaded());
    let Some(only) = only else { return Vec::new() };
    let (entry, of) = (&study.entries[only.cell], ranking.of);
    let basis = if ranking.basis == Basis::Ideal { Basis::Ideal } else { Basis::Median };
    let rated =
        entry.rated(of, basis).filter(|_| of == Measure::Read || entry.cell.quorums.is_none());
    let waits = of == Measure::Write && entry.cell.leader.is_some() && !entry.eventful();
    let single = rated.map(|rated| Conclusion::Single { basis, of, rated, waits });
    single.into_iter().chain(sites(study, only, of)).collect()
}

fn sites(study: &Study, rated: &Rated, of: Measure) -> Option<Conclusion> {
    let entry = Some(&study.entries[rated.cell]).filter(|entry| entry.sites_differ(of))?;
    let figure = |(position, site): (usize, &ClientSummary)| match &site.measured {
        None => (site.share_of(of) > 0.0).then_some((position, Some(site.ideal_ms))),
        Some(site) => Some((position, Estimate::median(operations(site, of)?).map(|it| it.ms))),
    };
    let sites = entry.cell.clients.iter().enumerate().filter_map(figure).collect();
    let basis = if entry.measured().is_some() { Basis::Median } else { Basis::Ideal };
    Some(Conclusion::Sites { cell: rated.cell, of, basis, sites })
}

/// How one cell's time stands to another's, if both have one and neither is failing.
pub(super) fn relation(own: &Rated, other: &Rated) -> Option<Relation> {
    Some(own.sound()?.against(other.sound()?))
}

/// Worth saying when the fastest cell would not outlive a region, and another would.
fn region_proof(study: &Study, ranking: &Ranking) -> Option<Conclusion> {
    let survives = |rated: &&Rated| study.entries[rated.cell].cell.survives.region;
    let fastest = ranking.sound.first().filter(|fastest| !survives(fastest))?;
    let proof = ranking.sound.iter().find(survives)?;
    let relation = relation(proof, fastest)?;
    Some(Conclusion::RegionProof { cell: proof.cell, fastest: fastest.cell, relation })
}

/// Each other system against the baseline system, or else against the first.
fn systems(study: &Study) -> Vec<Conclusion> {
    let mut conclusions = Vec::new();
    for group in study.groups(&Facet::System).iter().take(MAX_GROUPS) {
        let cells = group.members.iter().map(|(_, entry)| *entry).filter(|it| !it.closed_loop());
        let basis = Basis::of(cells.clone(), Measure::Write);
        let mut writes: Vec<_> = cells.filter_map(|it| it.rated(Measure::Write, basis)).collect();
        writes.sort_by_key(|rated| !study.entries[rated.cell].cell.about_system.baseline);
        let Some((&base, others)) = writes.split_first() else { continue };
        conclusions.extend(others.iter().map(|&own| {
            let (group, relation) = (group.label.clone(), relation(&own, &base));
            Conclusion::System { group, basis, own, base, relation }
        }));
    }
    conclusions
}

/// A closed loop gives one figure a cell and no interval, so this ranks nothing.
pub(crate) fn throughput(study: &Study) -> Vec<Conclusion> {
    let cells = study.trusted().filter(|entry| entry.closed_loop());
    let rate = |entry: &Entry| Some((entry.number, entry.throughput()?));
    let mut per_second: Vec<_> = cells.filter_map(rate).collect();
    per_second.sort_by(|a, b| b.1.total_cmp(&a.1));
    Vec::from_iter((!per_second.is_empty()).then_some(Conclusion::Throughput { per_second }))
}
