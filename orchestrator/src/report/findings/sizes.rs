//! What a cluster's size does to its writes: the cost of an even size, and why sizes tie.

use super::MAX_GROUPS;
use crate::report::entry::Entry;
use crate::report::estimate::Estimate;
use crate::report::study::{Facet, Study};
use crate::report::text::{self, time};
use crate::results::{DurableCopy, Measure};

type Sized<'a> = (&'a Entry<'a>, Estimate);

pub(crate) fn all(study: &Study) -> Vec<String> {
    let groups = study.groups(&Facet::Size);
    let mut sentences = Vec::new();
    for (index, group) in groups.iter().enumerate().filter(|_| groups.len() <= MAX_GROUPS) {
        let cells = group.members.iter().filter(|(_, entry)| !entry.closed_loop());
        let mut cells: Vec<Sized> =
            cells.filter_map(|&(_, entry)| Some((entry, entry.typical(Measure::Write)?))).collect();
        cells.sort_by_key(|(entry, _)| entry.cell.size);
        if cells.len() < 2 {
            continue;
        }
        sentences.push(group.says(&latencies(&cells)));
        // The reasons lie in the geography, which the groups mostly share.
        if index == 0 {
            sentences.extend(even(&cells).into_iter().chain(ties(&cells)).map(|s| group.says(&s)));
        }
    }
    sentences
}

fn latencies(cells: &[Sized]) -> String {
    let each =
        cells.iter().map(|(entry, write)| format!("{} at N={}", time(write.ms), entry.cell.size));
    format!("{} takes {}.", super::choices::subject(cells[0].0, Measure::Write), text::list(each))
}

fn even(cells: &[Sized]) -> Vec<String> {
    let mut sentences = Vec::new();
    for (index, (even, write)) in cells.iter().enumerate() {
        let (size, survives) = (even.cell.size, even.cell.survives.nodes);
        if size % 2 == 1 || even.cell.quorum != size / 2 + 1 {
            continue;
        }
        match cells[..index].last().filter(|(odd, _)| odd.cell.size + 1 == size) {
            Some((odd, odd_write)) if odd.cell.survives.nodes == survives => sentences.push(format!(
                "N={size} tolerates no more failures than N={} ({survives}) and waits for one more \
                 copy, which leaves its writes {} N={0}'s.",
                odd.cell.size,
                write.against(*odd_write),
            )),
            _ if survives == 0 => sentences.push(format!(
                "N={size} tolerates no failure at all: every write needs every node."
            )),
            _ => {}
        }
    }
    sentences.truncate(MAX_GROUPS + 1);
    sentences
}

fn ties(cells: &[Sized]) -> Vec<String> {
    let region = |entry: &Entry| Some(entry.awaited()?.region().to_owned());
    let tied = |(a, a_write): &Sized, (b, b_write): &Sized| {
        region(a) == region(b) && !a_write.differs_from(*b_write)
    };
    let sentence = |run: &[Sized]| {
        let (first, last) = (run[0].0, run[run.len() - 1].0);
        let round_trips = text::extent(run.iter().filter_map(|(e, _)| Some(e.awaited()?.rtt_ms)))?;
        let at_home =
            first.cell.copies.first().map(DurableCopy::region) == region(first).as_deref();
        let awaited = match first.awaited_place() {
            None if at_home => "a nearby copy".to_owned(),
            _ if at_home => format!("a copy in their own region, {}", region(first)?),
            _ => format!("the same region, {}", region(first)?),
        };
        let mut sentence = format!(
            "{} tie because their writes wait for {awaited}, with a round trip of {}.",
            text::list(run.iter().map(|(entry, _)| format!("N={}", entry.cell.size))),
            text::range(round_trips, time),
        );
        let most = last.cell.survives.nodes;
        let (least, _) = run.iter().find(|(entry, _)| entry.cell.survives.nodes == most)?;
        if most > first.cell.survives.nodes {
            let failures = text::count(most as u64, "failure");
            sentence += &format!(" N={} tolerates {failures} at that same speed.", least.cell.size);
        }
        Some(sentence)
    };
    // An even size has had its sentence, and ties with the next size as a matter of course.
    cells
        .chunk_by(tied)
        .filter(|run| run.len() > 1 + usize::from(run[0].0.cell.size.is_multiple_of(2)))
        .filter_map(sentence)
        .take(MAX_GROUPS)
        .collect()
}
