//! What the faults did in each cell, from their effects on each site.

use std::collections::{BTreeMap, BTreeSet};

use quorumbox_model::results::{Afterwards, Change, Effect, FaultSummary, Impact, Measure};

use super::{MAX_CELLS, numbers};
use crate::conclusion::{
    CellGroup, Conclusion, EffectKind, FaultOutcome, Incident, Leader, SiteGroup, Trend,
};
use crate::dataset::{Dataset, Facet};
use crate::entry::Entry;
use crate::{group_by, text};

/// More faults than this in a cell are summed up.
const MAX_FAULTS: usize = 4;

pub(super) fn all(data: &Dataset) -> Vec<Conclusion> {
    let cells: Vec<_> = data.trusted().filter(|entry| !entry.faults().is_empty()).collect();
    let mut conclusions = Vec::from_iter(survivors(data, &cells));
    if cells.len() <= MAX_CELLS {
        conclusions.extend(cells.iter().filter_map(|it| incident(it)).map(Conclusion::Incident));
    } else if let Some(outage_ms) = text::extent(cells.iter().filter_map(|it| it.worst_outage_ms()))
    {
        let halted = numbers(cells.iter().copied().filter(|entry| halted(entry)));
        conclusions.push(Conclusion::Incidents { cells: numbers(cells), outage_ms, halted });
    }
    conclusions
}

/// Whether [`all`] describes what happened in this cell.
pub(super) fn has_incident(data: &Dataset, entry: &Entry) -> bool {
    let cells = data.trusted().filter(|entry| !entry.faults().is_empty());
    entry.trusted() && !entry.faults().is_empty() && cells.count() <= MAX_CELLS
}

pub(crate) fn incident(entry: &Entry) -> Option<Incident> {
    let (measured, faults) = (entry.measured()?, entry.faults());
    let worst = |fault: &FaultSummary| fault.clients.iter().map(|site| site.effect).max();
    let with = |effect| faults.iter().filter(|fault| worst(fault) == Some(effect)).count();
    let was_elected = measured.new_leaders > 0 || faults.iter().any(|it| it.new_leaders > 0);
    let leader = match &measured.final_leader {
        _ if !measured.leaders_seen => Leader::Unknown,
        None => Leader::Nobody,
        Some(node) if was_elected || entry.cell.leader.as_ref() != Some(node) => {
            Leader::Elected(node.clone())
        }
        Some(_) => Leader::Unchanged,
    };
    (!faults.is_empty()).then(|| Incident {
        cell: entry.number,
        faults: faults.iter().filter(|_| faults.len() <= MAX_FAULTS).map(outcome).collect(),
        stopping: with(Effect::Stopped),
        slowing: with(Effect::Slowed),
        unknown: with(Effect::Unknown),
        leader,
        lost_writes: Some(measured.lost_writes).filter(|&lost| lost > 0 || measured.read_back),
    })
}

fn impacts(fault: &FaultSummary) -> impl Iterator<Item = (Measure, usize, &Impact)> {
    Measure::OPERATIONS.into_iter().flat_map(move |of| {
        let sites = fault.clients.iter().enumerate();
        sites.filter_map(move |(site, around)| Some((of, site, around.impact(of)?)))
    })
}

fn outcome(fault: &FaultSummary) -> FaultOutcome {
    let effects =
        impacts(fault).map(|(of, site, it)| (seen(fault, it.change), of, site, it.change));
    let afterwards = impacts(fault).filter_map(|(of, site, impact)| {
        let has_recovered = match impact.change {
            Change::Stopped(stop) => stop.resumed,
            Change::Slowed(_) => fault.heals(),
            Change::None { .. } | Change::Unknown => false,
        };
        let (trend, shift) = match impact.afterwards {
            Some(Afterwards::Slower(shift)) => (Trend::Slower, Some(shift)),
            Some(Afterwards::Faster(shift)) => (Trend::Faster, Some(shift)),
            _ if !has_recovered => return None,
            Some(Afterwards::AsBefore) => (Trend::AsBefore, None),
            None => (Trend::Unknown, None),
        };
        Some((trend, of, site, shift))
    });
    let others: BTreeSet<_> = impacts(fault).flat_map(|it| it.2.together_with.clone()).collect();
    // Writes and reads have medians of their own.
    let has_medians = |seen| {
        matches!(seen, EffectKind::SlowerMedian | EffectKind::SlowerTail | EffectKind::Faster)
    };
    FaultOutcome {
        effects: grouped(effects, |seen| !has_medians(seen)),
        together_with: others.into_iter().collect(),
        afterwards: grouped(afterwards, |trend| trend >= Trend::AsBefore),
    }
}

fn seen(fault: &FaultSummary, change: Change) -> EffectKind {
    match change {
        Change::Stopped(stop) if !stop.resumed => EffectKind::StoppedForGood,
        Change::Stopped(stop) if stop.throughout && fault.heals() => EffectKind::StoppedThroughout,
        Change::Stopped(stop)
            if stop.from_ms >= fault.end_ms && fault.heals() && stop.times == 1 =>
        {
            EffectKind::StoppedAfterHealing
        }
        Change::Stopped(_) => EffectKind::Stopped,
        Change::Slowed(slowdown) if slowdown.failed_share > 0.0 => EffectKind::Failing,
        Change::Slowed(slowdown) if slowdown.median.is_some() => EffectKind::SlowerMedian,
        Change::Slowed(_) => EffectKind::SlowerTail,
        Change::Unknown => EffectKind::Unknown,
        Change::None { faster: Some(_), .. } => EffectKind::Faster,
        Change::None { partly: true, .. } => EffectKind::PartlyAsBefore,
        Change::None { .. } => EffectKind::AsBefore,
    }
}

/// Groups the sites by outcome. Groups of writes and of reads with the same sites are then merged
/// if `joins` allows.
fn grouped<K: Copy + Ord, T>(
    all: impl Iterator<Item = (K, Measure, usize, T)>,
    joins: impl Fn(K) -> bool,
) -> Vec<SiteGroup<K, T>> {
    let mut groups = BTreeMap::new();
    for (kind, of, site, figures) in all {
        let new = || SiteGroup { kind, of: vec![of], sites: Vec::new(), figures: Vec::new() };
        let group = groups.entry((kind, of == Measure::Read)).or_insert_with(new);
        group.sites.push(site);
        group.figures.push(figures);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.dedup_by(|reads, writes| {
        let same = reads.kind == writes.kind && reads.sites == writes.sites && joins(reads.kind);
        if same {
            writes.of.append(&mut reads.of);
            writes.figures.append(&mut reads.figures);
        }
        same
    });
    groups
}

/// The most severe effect of any fault on any site.
pub(crate) fn worst(entry: &Entry) -> Option<SiteGroup<EffectKind, Change>> {
    let longest_ms = |group: &SiteGroup<EffectKind, Change>| {
        let stops = group.figures.iter().filter_map(|change| change.stop());
        stops.map(|stop| stop.for_ms).fold(0.0, f64::max)
    };
    let groups = entry.faults().iter().flat_map(|fault| outcome(fault).effects);
    groups.min_by(|a, b| longest_ms(b).total_cmp(&longest_ms(a)).then(a.kind.cmp(&b.kind)))
}

fn writes(fault: &FaultSummary) -> impl Iterator<Item = Change> {
    fault.clients.iter().filter_map(|site| Some(site.writes.as_ref()?.change))
}

/// Whether some fault stopped every site's writes until it ended.
fn halted(entry: &Entry) -> bool {
    let throughout = |change: Change| change.stop().is_some_and(|stop| stop.throughout);
    let halts =
        |fault: &FaultSummary| writes(fault).next().is_some() && writes(fault).all(throughout);
    entry.faults().iter().any(halts)
}

/// Whether some site is known to have written during each fault.
fn kept_writing(entry: &Entry) -> bool {
    entry.faults().iter().all(|fault| {
        writes(fault).any(|change| match change {
            Change::None { .. } => true,
            Change::Unknown => false,
            Change::Slowed(slowdown) => slowdown.failed_share < 1.0,
            Change::Stopped(stop) => {
                stop.resumed && !stop.throughout && stop.from_ms + stop.for_ms < fault.end_ms
            }
        })
    })
}

/// Which placements or sizes kept writing in every case. `None` unless that is known of them all.
fn survivors(data: &Dataset, cells: &[&Entry]) -> Option<Conclusion> {
    let position = data.facets.iter().position(|f| matches!(f, Facet::Placement | Facet::Size))?;
    data.entries.iter().all(Entry::trusted).then_some(())?;
    let facet = &data.facets[position];
    let groups = group_by(cells.iter().map(|&it| (facet.label(&it.values[position]), it)));
    let (mut writing, mut stuck) = (Vec::new(), Vec::new());
    for (name, cells) in groups {
        let side = match cells.iter().any(|entry| halted(entry)) {
            true => &mut stuck,
            false => cells.iter().all(|entry| kept_writing(entry)).then_some(&mut writing)?,
        };
        side.push(CellGroup { name, cells: numbers(cells) });
    }
    (!writing.is_empty() && !stuck.is_empty())
        .then_some(Conclusion::Survivors { writing, halted: stuck })
}
