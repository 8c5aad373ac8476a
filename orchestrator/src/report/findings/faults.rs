//! What each fault did to each client site.

use indexmap::IndexMap;

use super::{MOST_CELLS, about};
use crate::report::entry::Entry;
use crate::report::estimate::Estimate;
use crate::report::study::{Facet, Study};
use crate::report::text::{self, time};
use crate::results::{AroundFault, FaultSummary, Latency, MeasuredClient};

/// A gap between acknowledgements is a stop if it is this long, and well above the usual gap.
const LEAST_STOP_MS: f64 = 100.0;
/// Writes in flight still complete after a fault begins, so a stop can be this much of the fault's
/// length and yet have lasted to its end.
const WHOLE_FAULT: f64 = 0.9;
/// More faults than this in a cell are summed up.
const MOST_FAULTS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Effect {
    StoppedThroughout,
    Stopped { for_ms: f64 },
    Changed { from_ms: f64, to_ms: f64 },
    Failing { share: f64 },
    Unharmed,
}

/// `None` for a site that was not writing.
fn effect(entry: &Entry, fault: &FaultSummary, site: &AroundFault) -> Option<Effect> {
    let during = site.during.as_ref()?;
    let writes = during.write.as_ref()?;
    let length = fault.end_ms - fault.start_ms;
    let spacing = length / (writes.count + writes.errors).max(1) as f64;
    let usual = site.before.as_ref().map_or(0.0, |before| before.longest_outage_ms);
    let least = LEAST_STOP_MS
        .max(3.0 * spacing)
        .max(entry.cell.ideal_ms)
        .max((2.0 * usual).min(length / 2.0));
    let median = |period: &MeasuredClient| Estimate::median(period.write.as_ref()?);
    let stop = during.longest_outage_ms;
    Some(if stop > least && stop >= WHOLE_FAULT * length || writes.count == 0 {
        Effect::StoppedThroughout
    } else if stop > least {
        Effect::Stopped { for_ms: stop }
    } else if writes.errors_hide(0.99) {
        Effect::Failing { share: writes.error_share() }
    } else {
        match (site.before.as_ref().and_then(median), median(during)) {
            (Some(from), Some(to))
                if to.differs_from(from) && (to.ms / from.ms - 1.0).abs() > 0.1 =>
            {
                Effect::Changed { from_ms: from.ms, to_ms: to.ms }
            }
            _ => Effect::Unharmed,
        }
    })
}

fn effects<'a>(entry: &Entry, fault: &'a FaultSummary) -> Vec<(&'a str, Effect)> {
    fault
        .clients
        .iter()
        .filter_map(|s| Some((s.place.as_str(), effect(entry, fault, s)?)))
        .collect()
}

/// What happened in a cell with faults, as one or more sentences.
pub(crate) fn story(entry: &Entry) -> Option<String> {
    let (measured, faults) = (entry.measured()?, entry.faults());
    let mut sentences: Vec<_> = match faults.len() {
        0 => return None,
        1..=MOST_FAULTS => faults.iter().map(|fault| one_fault(entry, fault)).collect(),
        many => vec![format!(
            "Over {many} faults, the longest gap in writes was {}, and {} failed{}.",
            time(measured.longest_outage_ms),
            text::percent(measured.write.as_ref().map_or(0.0, Latency::error_share)),
            elections(entry, measured.new_leaders)
        )],
    };
    if measured.stale_reads > 0 {
        sentences.push(format!("Clients saw {}.", text::count(measured.stale_reads, "stale read")));
    }
    Some(sentences.join(" "))
}

/// The worst that happened to writes, in a few words.
pub(crate) fn outcome(entry: &Entry) -> Option<String> {
    let measured = entry.measured()?;
    let effects = || entry.faults().iter().flat_map(|fault| effects(entry, fault));
    let stopped = |(_, effect): &(_, Effect)| {
        matches!(effect, Effect::Stopped { .. } | Effect::StoppedThroughout)
    };
    let gap = time(measured.longest_outage_ms);
    let what = if entry.faults().is_empty() {
        format!("No fault, and gaps in writes of up to {gap}")
    } else if effects().next().is_some() && effects().all(|site| stopped(&site)) {
        format!("Writes stopped for {gap}")
    } else if let Some((place, _)) = effects().find(stopped) {
        let site = entry.cell.clients.iter().find(|client| client.place == place)?;
        format!(
            "Writes from {place} stopped for {}",
            time(site.measured.as_ref()?.longest_outage_ms)
        )
    } else {
        "Writes did not stop".to_owned()
    };
    Some(format!("{what}{}", elections(entry, measured.new_leaders)))
}

fn one_fault(entry: &Entry, fault: &FaultSummary) -> String {
    let length = time(fault.end_ms - fault.start_ms);
    let mut sites = IndexMap::<String, Vec<&str>>::new();
    for (place, effect) in effects(entry, fault) {
        let what = match effect {
            Effect::StoppedThroughout => format!("stopped for the whole {length}"),
            Effect::Stopped { for_ms } => format!("stopped for {}", time(for_ms)),
            Effect::Failing { share } => format!("went on with {} failing", text::percent(share)),
            Effect::Changed { from_ms, to_ms } => {
                format!("went from {} to {} at the median", time(from_ms), time(to_ms))
            }
            Effect::Unharmed => "went on as before".to_owned(),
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
    format!("On “{}”, {outcome}{}.", fault.what, elections(entry, fault.new_leaders))
}

fn elections(entry: &Entry, won: u64) -> String {
    match won {
        _ if entry.cell.setup.election_timeout_ms.is_none() => String::new(),
        0 => ", with no new leader".to_owned(),
        _ => format!(", with {}", text::count(won, "new leader")),
    }
}

/// Whether some fault stopped every site's writes until it ended.
fn halted(entry: &Entry) -> bool {
    entry.faults().iter().any(|fault| {
        let effects = effects(entry, fault);
        !effects.is_empty() && effects.iter().all(|(_, e)| *e == Effect::StoppedThroughout)
    })
}

pub(crate) fn all(study: &Study) -> Vec<String> {
    let cells: Vec<_> = study.trusted().filter(|entry| !entry.faults().is_empty()).collect();
    let mut sentences = Vec::from_iter(survivors(study, &cells));
    if cells.len() <= MOST_CELLS {
        sentences.extend(cells.iter().filter_map(|e| Some(about(study, e, &story(e)?))));
    } else {
        let outages = cells.iter().filter_map(|entry| Some(entry.measured()?.longest_outage_ms));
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
