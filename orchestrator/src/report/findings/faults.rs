//! What each fault did to each client site, in sentences.

use indexmap::IndexMap;

use super::effects::{Effect, aftermath, effects, elected_on_healing, halted};
use super::{MAX_CELLS, about};
use crate::report::entry::Entry;
use crate::report::study::{Facet, Study};
use crate::report::text::{self, time};
use crate::results::FaultSummary;

/// More faults than this in a cell are summed up.
const MAX_FAULTS: usize = 4;

/// What happened in a cell with faults, as one or more sentences.
pub(crate) fn story(entry: &Entry) -> Option<String> {
    let (measured, faults) = (entry.measured()?, entry.faults());
    let mut sentences: Vec<_> = match faults.len() {
        0 => return None,
        1..=MAX_FAULTS => faults.iter().map(|fault| one_fault(entry, fault)).collect(),
        many => vec![format!(
            "Over {many} faults, {}{}.",
            entry.longest_outage_ms().map_or("no write was due".to_owned(), |ms| {
                format!("the longest gap in writes was {}", time(ms))
            }),
            elections(entry, measured.new_leaders)
        )],
    };
    let failing = [("writes", &measured.write), ("reads", &measured.read)].into_iter().filter_map(
        |(name, latency)| {
            let latency = latency.as_ref().filter(|latency| latency.errors > 0)?;
            Some(format!("{} of {name}", text::percent(latency.error_share())))
        },
    );
    let failing = text::list(failing);
    if !failing.is_empty() {
        sentences.push(format!("In all, {failing} failed."));
    }
    if measured.stale_reads > 0 {
        sentences.push(format!("Clients saw {}.", text::count(measured.stale_reads, "stale read")));
    }
    Some(sentences.join(" "))
}

/// The worst that happened to writes, in a few words.
pub(crate) fn outcome(entry: &Entry) -> Option<String> {
    let measured = entry.measured()?;
    let (mut stops, mut sites) = (Vec::new(), 0);
    for fault in &measured.faults {
        for (place, effect) in effects(entry, fault) {
            sites += 1;
            match effect {
                Effect::Stopped { for_ms } => stops.push((place, for_ms)),
                Effect::StoppedThroughout => stops.push((place, fault.end_ms - fault.start_ms)),
                _ => {}
            }
        }
    }
    let longest = stops.iter().max_by(|a, b| a.1.total_cmp(&b.1));
    let later = measured.faults.iter().filter_map(|fault| aftermath(entry, fault)).reduce(f64::max);
    let gap = time(measured.longest_outage_ms);
    let what = match (longest, later) {
        _ if measured.write.is_none() => "No write was due".to_owned(),
        _ if measured.faults.is_empty() => format!("No fault, and gaps in writes of up to {gap}"),
        (Some(_), _) if halted(entry) => format!("All writes stopped for {gap}"),
        (Some((_, ms)), _) if stops.len() == sites => {
            format!("Writes stopped for up to {}", time(*ms))
        }
        (Some((place, ms)), _) => format!("Writes from {place} stopped for {}", time(*ms)),
        (None, Some(ms)) => format!("Writes stalled for {} after the fault ended", time(ms)),
        (None, None) if sites == 0 => "No write was due during a fault".to_owned(),
        (None, None) => "Writes did not stop".to_owned(),
    };
    Some(format!("{what}{}", elections(entry, measured.new_leaders)))
}

fn one_fault(entry: &Entry, fault: &FaultSummary) -> String {
    let length = time(fault.end_ms - fault.start_ms);
    let mut sites = IndexMap::<String, Vec<&str>>::new();
    let effects = effects(entry, fault);
    let stops = effects.iter().filter_map(|(_, effect)| match effect {
        Effect::Stopped { for_ms } => Some(*for_ms),
        _ => None,
    });
    let stops = match text::extent(stops).unwrap_or_default().map(time) {
        [least, greatest] if least == greatest => least,
        [least, greatest] => format!("{least} to {greatest}, depending on the client site"),
    };
    for (place, effect) in effects {
        let what = match effect {
            Effect::StoppedThroughout => format!("stopped for the whole {length}"),
            Effect::Stopped { .. } => format!("stopped for {stops}"),
            Effect::Failing { share } => format!("went on with {} failing", text::percent(share)),
            Effect::Changed { from_ms, to_ms } => {
                format!("went from {} to {} at the median", time(from_ms), time(to_ms))
            }
            Effect::Unharmed => "went on as before".to_owned(),
            Effect::WentOn => "went on".to_owned(),
        };
        sites.entry(what).or_default().push(place);
    }
    let outcome = match sites.first() {
        None => "no write was due".to_owned(),
        Some((what, places)) if places.len() == fault.clients.len() => format!("writes {what}"),
        Some(_) => {
            let each =
                sites.iter().map(|(what, places)| format!("from {} {what}", text::list(places)));
            format!("writes {}", each.collect::<Vec<_>>().join("; "))
        }
    };
    let (what, stall) = (&fault.what, aftermath(entry, fault).map(time));
    let leaders = elections(entry, fault.new_leaders);
    if elected_on_healing(entry, fault) {
        let cost = stall.map_or(String::new(), |gap| format!(" and stalled writes for {gap}"));
        return format!(
            "On “{what}”, {outcome}. An election came after the fault healed{cost}{leaders}."
        );
    }
    let later =
        stall.map_or(String::new(), |gap| format!(", and stalled for {gap} after it ended"));
    format!("On “{what}”, {outcome}{later}{leaders}.")
}

fn elections(entry: &Entry, won: u64) -> String {
    match won {
        _ if entry.cell.setup.election_timeout_ms.is_none() => String::new(),
        0 => ", with no new leader".to_owned(),
        _ => format!(", with {}", text::count(won, "new leader")),
    }
}

pub(crate) fn all(study: &Study) -> Vec<String> {
    let cells: Vec<_> = study.trusted().filter(|entry| !entry.faults().is_empty()).collect();
    let mut sentences = Vec::from_iter(survivors(study, &cells));
    if cells.len() <= MAX_CELLS {
        sentences.extend(cells.iter().filter_map(|e| Some(about(study, e, &story(e)?))));
    } else {
        let outages = cells.iter().filter_map(|entry| entry.longest_outage_ms());
        sentences.extend(text::extent(outages).map(|span| {
            format!(
                "Under the faults, a cell's longest gap in writes was {}. In {} of {} cells they \
                 stopped until a fault ended.",
                text::range(span, time),
                cells.iter().filter(|entry| halted(entry)).count(),
                cells.len()
            )
        }));
    }
    sentences
}

/// Which placements or sizes came through every case.
fn survivors(study: &Study, cells: &[&Entry]) -> Option<String> {
    let position = study.facets.iter().position(|f| matches!(f, Facet::Placement | Facet::Size))?;
    if study.entries.iter().any(|entry| !entry.trusted()) {
        return None;
    }
    let mut halts = IndexMap::<_, bool>::new();
    for entry in cells {
        *halts.entry(study.facets[position].label(&entry.values[position])).or_default() |=
            halted(entry);
    }
    let names =
        |halt: bool| text::list(halts.iter().filter(|(_, h)| **h == halt).map(|(name, _)| name));
    let (alive, stuck) = (names(false), names(true));
    (!alive.is_empty() && !stuck.is_empty()).then(|| {
        format!("Only {alive} could write during every fault. With {stuck}, some fault stopped all writes until it ended.")
    })
}
