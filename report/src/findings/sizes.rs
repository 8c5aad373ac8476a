//! What a cluster's size does to its writes: the cost of an even size, and why sizes tie.

use std::collections::HashMap;

use quorumbox_model::results::{CellSummary, DurableCopy, Measure};
use quorumbox_node::Quorum;

use super::MAX_GROUPS;
use super::choices::relation;
use crate::conclusion::{AnyOrder, Basis, Conclusion, EvenSize, Score};
use crate::dataset::{Dataset, Facet};
use crate::entry::Entry;
use crate::estimate::Estimate;

type SizeScore<'a> = (&'a Entry<'a>, Score);

pub(super) fn all(data: &Dataset) -> Vec<Conclusion> {
    let groups = data.groups(&Facet::Size);
    let mut conclusions = Vec::new();
    for (index, group) in groups.iter().enumerate().filter(|_| groups.len() <= MAX_GROUPS) {
        let cells = group.members.iter().map(|(_, entry)| *entry).filter(|it| !it.closed_loop());
        let basis = Basis::of(cells.clone(), Measure::Write);
        let mut cells: Vec<SizeScore> =
            cells.filter_map(|entry| Some((entry, entry.score(Measure::Write, basis)?))).collect();
        cells.sort_by_key(|(entry, _)| entry.cell.size);
        if cells.len() < 2 || cells.iter().all(|(_, write)| write.time.is_none()) {
            continue;
        }
        let writes = cells.iter().map(|(_, write)| *write).collect();
        conclusions.push(Conclusion::Sizes { group: group.label.clone(), basis, writes });
        // The explanations depend on geography, which the groups mostly share, so give them once.
        if index == 0 {
            conclusions.extend(even(data, &group.label, &cells));
            conclusions.extend(ties(&group.label, &cells));
        }
    }
    conclusions
}

fn even(data: &Dataset, group: &str, cells: &[SizeScore]) -> Vec<Conclusion> {
    // Its places are known by arithmetic, so an untrusted cell can supply them.
    let is_counterpart = |entry: &&Entry| data.differ_only_in(&Facet::Size, entry, cells[0].0);
    let largest = data.entries.iter().filter(is_counterpart).max_by_key(|entry| entry.cell.size);
    let largest = largest
        .map(|entry| entry.cell)
        .filter(|cell| cell.quorums.is_none() && cell.plain_majority);
    let mut conclusions = Vec::new();
    for (index, (even, write)) in cells.iter().enumerate() {
        let (size, group) = (even.cell.size, group.to_owned());
        let Some(tolerated) = even.failures_tolerated() else { continue };
        if size % 2 == 1 || even.cell.quorum != Some(Quorum::majority_size(size)) {
            continue;
        }
        let is_below = |(odd, _): &&SizeScore| {
            (odd.cell.size + 1, odd.cell.quorum, odd.failures_tolerated())
                == (size, Some(size / 2), Some(tolerated))
        };
        if let Some((odd, odd_write)) = cells[..index].last().filter(is_below) {
            let any_order = largest
                .filter(|_| even.cell.plain_majority && odd.cell.plain_majority)
                .and_then(|cell| {
                    let [odd_ms, even_ms] = [size - 1, size].map(|size| mean_commit_ms(cell, size));
                    Some(AnyOrder { places: cell.size, even_ms: even_ms?, odd_ms: odd_ms? })
                });
            let (even, odd, relation) = (even.number, odd.number, relation(write, odd_write));
            let even = EvenSize { group, even, odd, tolerated, relation, any_order };
            conclusions.push(Conclusion::EvenSize(even));
        } else if size == 2 && tolerated == 0 {
            conclusions.push(Conclusion::NoTolerance { group, cell: even.number });
        }
    }
    conclusions.truncate(MAX_GROUPS + 1);
    conclusions
}

/// The ideal commit of a majority of `size` nodes, averaged over every way to pick them and their
/// leader from the nodes of `cell`.
fn mean_commit_ms(cell: &CellSummary, size: usize) -> Option<f64> {
    let both_ways = cell.links.iter().flat_map(|link| {
        [(&link.from, &link.to), (&link.to, &link.from)].map(|ends| (ends, link.configured_rtt_ms))
    });
    let rtts_ms: HashMap<_, _> = both_ways.collect();
    let under = |leader: &DurableCopy| {
        let others = cell.copies.iter().filter(|copy| copy.node != leader.node);
        let arrival =
            |copy: &DurableCopy| Some(rtts_ms.get(&(&leader.node, &copy.node))? + copy.sync_ms);
        let others: Vec<_> = others.map(arrival).collect::<Option<_>>()?;
        let mut times: Vec<_> = others.iter().copied().chain([leader.sync_ms]).collect();
        times.sort_by(f64::total_cmp);
        let (mut mean, mut committed) = (0.0, 0.0);
        for time in times {
            let arrived = others.iter().filter(|&&other| other <= time).count();
            let needed = size / 2 + usize::from(leader.sync_ms > time);
            let chance = at_least(needed, size - 1, arrived, others.len());
            mean += time * (chance - std::mem::replace(&mut committed, chance));
        }
        Some(mean)
    };
    Some(cell.copies.iter().map(under).sum::<Option<f64>>()? / cell.copies.len() as f64)
}

/// The hypergeometric chance that `drawn` of `all` include at least `needed` of the `good`.
fn at_least(needed: usize, drawn: usize, good: usize, all: usize) -> f64 {
    let choose = |n: usize, k: usize| -> f64 {
        (0..k).map(|i| n.saturating_sub(i) as f64 / (i + 1) as f64).product()
    };
    let ways = (needed..=drawn).map(|k| choose(good, k) * choose(all - good, drawn - k));
    ways.sum::<f64>() / choose(all, drawn)
}

fn ties(group: &str, cells: &[SizeScore]) -> Vec<Conclusion> {
    // `Some(None)` is a write that waits for no replica.
    let region = |entry: &Entry| match entry.awaited() {
        _ if entry.eventful() => None,
        _ if entry.awaits_no_replica() => Some(None),
        copy => Some(Some(copy?.region().to_owned())),
    };
    let is_tie = |run: &[SizeScore]| {
        let times: Option<Vec<_>> = run.iter().map(|(_, write)| write.healthy()).collect();
        let first = region(run[0].0);
        first.is_some()
            && run.iter().all(|(entry, _)| region(entry) == first)
            && times.is_some_and(|times| Estimate::are_alike(&times))
    };
    let (mut conclusions, mut rest) = (Vec::new(), cells);
    while !rest.is_empty() && conclusions.len() < MAX_GROUPS {
        let length = (2..=rest.len()).take_while(|&length| is_tie(&rest[..length])).last();
        let run = rest.split_off(..length.unwrap_or(1)).expect("the run is a part of the rest");
        // An even size has its own conclusion, and is expected to tie with the next size.
        if run.len() > 1 + usize::from(run[0].0.cell.size.is_multiple_of(2)) {
            let tolerates = |(entry, _): &&SizeScore| entry.failures_tolerated();
            let most = run.iter().rev().max_by_key(tolerates);
            let most = most.filter(|it| tolerates(it) > tolerates(&&run[0]));
            conclusions.push(Conclusion::Tie {
                group: group.to_owned(),
                cells: run.iter().map(|(entry, _)| entry.number).collect(),
                most_tolerant: most.and_then(|it| Some((it.0.number, tolerates(&it)?))),
            });
        }
    }
    conclusions
}
