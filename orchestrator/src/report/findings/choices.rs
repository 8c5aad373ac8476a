//! Which placement, leader, case, setting or system is fastest, and by how much.

use super::{MAX_GROUPS, about};
use crate::report::entry::Entry;
use crate::report::estimate::Estimate;
use crate::report::study::{Facet, Study};
use crate::report::text::{self, time};
use crate::results::Measure;

pub(crate) fn all(study: &Study) -> Vec<String> {
    let open_loop = || study.trusted().filter(|entry| !entry.closed_loop());
    // Under faults, a median over the whole recording mixes periods that have their own figures.
    let steady: Vec<_> = open_loop().filter(|entry| entry.faults().is_empty()).collect();
    let told_by_size = study.facets.contains(&Facet::Size) && study.groups(&Facet::Size).len() == 1;
    let told_by_system = study.facets.iter().all(|f| matches!(f, Facet::System | Facet::Size));
    let mut sentences = Vec::new();
    match steady[..] {
        // A leaderless cell has a sentence of its own, and no one copy that it waits for.
        [only] if only.cell.leaderless.is_some() => {}
        [only] => sentences.extend(single(only).map(|sentence| about(study, only, &sentence))),
        _ if told_by_size || told_by_system => {}
        _ => sentences.extend(ranking(&steady, Measure::Write)),
    }
    sentences.extend(ranking(&steady, Measure::Read));
    sentences.extend(region_proof(&steady));
    sentences.extend(systems(study));
    sentences
}

/// `The median write`, in words that say what the figure is.
pub(crate) fn subject(entry: &Entry, of: Measure) -> String {
    let sites = if entry.several_sites() { ", averaged over the client sites," } else { "" };
    match of {
        _ if entry.measured().is_none() => format!("The ideal write{sites}"),
        Measure::Write | Measure::Read => format!("The median {}{sites}", of.name()),
        Measure::Leaderless => "The median election".to_owned(),
        Measure::Outage => "The median failover".to_owned(),
    }
}

fn single(entry: &Entry) -> Option<String> {
    let (write, copy) = (entry.typical(Measure::Write)?, entry.awaited()?);
    Some(format!(
        "{} takes {}. It waits for the copy on {}{}: a round trip of {} and a sync of {}.",
        subject(entry, Measure::Write),
        time(write.ms),
        copy.node,
        entry.awaited_place().map_or(String::new(), |_| format!(" in {}", copy.place)),
        time(copy.rtt_ms),
        time(copy.sync_ms)
    ))
}

/// Fastest first.
fn ranked<'a>(cells: &[&'a Entry<'a>], of: Measure) -> Vec<(&'a Entry<'a>, Estimate)> {
    let mut ranked: Vec<_> = cells.iter().filter_map(|&e| Some((e, e.typical(of)?))).collect();
    ranked.sort_by(|a, b| a.1.ms.total_cmp(&b.1.ms));
    ranked
}

/// The fastest and the slowest of these cells, each with those that cannot be told from it.
pub(crate) fn ranking(cells: &[&Entry], of: Measure) -> Option<String> {
    let ranked = ranked(cells, of);
    let [(first, best), .., (_, worst)] = ranked[..] else { return None };
    let subject = subject(first, of);
    if ranked.iter().all(|(_, other)| !other.differs_from(best)) {
        let span = text::range([best.ms, worst.ms], time);
        let all: Vec<_> = ranked.iter().map(|(_, estimate)| *estimate).collect();
        let alike = if Estimate::any_differ(&all) {
            ""
        } else {
            ", with no clear difference between cells"
        };
        return Some(format!("{subject} takes {span}{alike}."));
    }
    let (fast, rest): (Vec<&(&Entry, Estimate)>, Vec<_>) =
        ranked.iter().partition(|(_, e)| !e.differs_from(best));
    let slowest = rest.last()?.1;
    let slow: Vec<_> = rest.into_iter().filter(|(_, e)| !e.differs_from(slowest)).collect();
    let describe = |cells: &[&(&Entry, Estimate)]| {
        let span = text::range([cells[0].1.ms, cells[cells.len() - 1].1.ms], time);
        match cells.len() {
            ..=4 => format!("{} ({span})", text::list(cells.iter().map(|(entry, _)| &entry.label))),
            many => format!("{} and {} others ({span})", cells[0].0.label, many - 1),
        }
    };
    Some(format!(
        "{subject} is fastest with {}, and slowest with {}.",
        describe(&fast),
        describe(&slow)
    ))
}

/// Worth saying when the fastest cell would not outlive a region, and another would.
fn region_proof(cells: &[&Entry]) -> Option<String> {
    let ranked = ranked(cells, Measure::Write);
    let (fastest, best) = *ranked.first()?;
    let (proof, write) = *ranked.iter().find(|(entry, _)| entry.cell.survives.region)?;
    (!fastest.cell.survives.region).then(|| {
        format!(
            "The fastest that survives the loss of any region is {}, which is {} {}.",
            proof.label,
            write.against(best),
            fastest.label
        )
    })
}

/// Each other system against the built-in Raft, and a server against the ideal too.
fn systems(study: &Study) -> Vec<String> {
    let groups = study.groups(&Facet::System);
    let mut sentences = Vec::new();
    for group in groups.iter().take(MAX_GROUPS) {
        let write = |entry: &Entry| entry.typical(Measure::Write).filter(|_| !entry.closed_loop());
        let raft = group.members.iter().find(|(system, _)| *system == "raft");
        let (base_name, base) = raft.unwrap_or(&group.members[0]);
        let base_name = if raft.is_some() { "the built-in Raft" } else { base_name };
        for (system, entry) in group.members.iter().filter(|(_, e)| !std::ptr::eq(*e, *base)) {
            let (Some(own), Some(other)) = (write(entry), write(base)) else { continue };
            let mut sentence = format!(
                "{} takes {} on {system}, {} on {base_name}.",
                subject(entry, Measure::Write),
                time(own.ms),
                own.against(other)
            );
            let is_server = entry.measured().is_some_and(|measured| measured.server.is_some());
            if is_server && entry.faults().is_empty() && own.ms > entry.cell.ideal_ms {
                let (ideal, excess) = (entry.cell.ideal_ms, own.ms - entry.cell.ideal_ms);
                sentence += &format!(
                    " Distance and disks explain {}; it is {} above that ideal.",
                    time(ideal),
                    time(excess)
                );
            }
            sentences.push(group.says(&sentence));
        }
    }
    sentences
}

/// A closed loop gives one figure a cell and no interval, so this ranks nothing.
pub(crate) fn throughput(study: &Study) -> Vec<String> {
    let cells = study.trusted().filter(|entry| entry.closed_loop());
    let mut rates: Vec<_> = cells.filter_map(|entry| Some((entry, entry.throughput()?))).collect();
    rates.sort_by(|a, b| b.1.total_cmp(&a.1));
    let each =
        rates.iter().map(|(entry, rate)| format!("{} with {}", text::whole(*rate), entry.label));
    let sentence = format!("Operations a second in the closed loop: {}.", text::list(each));
    if rates.is_empty() { Vec::new() } else { vec![sentence] }
}
