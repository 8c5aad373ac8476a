//! What each fault did to each client site.

use indexmap::IndexMap;
use quorumbox_node::Role;

use super::{MOST_CELLS, about};
use crate::report::entry::Entry;
use crate::report::estimate::Estimate;
use crate::report::study::{Facet, Study};
use crate::report::text::{self, time};
use crate::results::{AroundFault, Condition, FaultSummary, MeasuredClient};

/// A gap between acknowledgements is a stop if it is this long, and well above the usual gap.
const LEAST_STOP_MS: f64 = 100.0;
/// A longer gap before a fault was itself a stop, and sets no standard.
const MOST_USUAL_GAP_MS: f64 = 500.0;
/// Writes in flight still complete after a fault begins, so a stop can fall short of the fault's
/// length by this share, or by a write's latency, and yet have lasted to its end.
const IN_FLIGHT_SHARE: f64 = 0.05;
/// A median that moves by a smaller share is not worth a mention.
const LEAST_CHANGE: f64 = 0.1;
/// More faults than this in a cell are summed up.
const MOST_FAULTS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Effect {
    StoppedThroughout,
    Stopped { for_ms: f64 },
    Changed { from_ms: f64, to_ms: f64 },
    Failing { share: f64 },
    Unharmed,
}

/// The longest gap in a period's writes, if it stands out from their spacing and from before.
fn stop(entry: &Entry, site: &AroundFault, period: &MeasuredClient, length_ms: f64) -> Option<f64> {
    let writes = period.write.as_ref()?;
    let due = writes.count as f64 + writes.errors as f64;
    let spacing = if writes.count > 0 { length_ms / due } else { 0.0 };
    // Reads fall among the writes at random, which leaves longer gaps.
    let spacings = if period.read.is_some() { 12.0 } else { 3.0 };
    let steady_before = site.before.as_ref().map(|before| before.longest_outage_ms);
    let usual = steady_before.filter(|&gap| gap < MOST_USUAL_GAP_MS).unwrap_or(0.0);
    let least =
        LEAST_STOP_MS.max(spacings * spacing).max(1.5 * entry.cell.ideal_ms).max(1.5 * usual);
    Some(period.longest_outage_ms).filter(|&gap| gap > least)
}

/// The length of the period after a fault, which lasts until another starts or ends.
fn after_ms(entry: &Entry, fault: &FaultSummary) -> f64 {
    let later = entry.faults().iter().filter(|other| other.end_ms > fault.end_ms);
    let changes = later
        .map(|other| if other.start_ms >= fault.end_ms { other.start_ms } else { other.end_ms });
    changes.fold(entry.cell.setup.duration_ms, f64::min) - fault.end_ms
}

/// `None` for a site that was not writing.
fn effect(entry: &Entry, fault: &FaultSummary, site: &AroundFault) -> Option<Effect> {
    // An action that takes no time has its effect afterwards.
    let period = site.during.as_ref().or(site.after.as_ref())?;
    let writes = period.write.as_ref()?;
    let length = site.during.as_ref().map_or(f64::INFINITY, |_| fault.end_ms - fault.start_ms);
    let median = |period: &MeasuredClient| Estimate::median(period.write.as_ref()?);
    let changed = |(from, to): &(Estimate, Estimate)| {
        to.differs_from(*from) && (to.ms / from.ms - 1.0).abs() > LEAST_CHANGE
    };
    let period_ms = if length.is_finite() { length } else { after_ms(entry, fault) };
    Some(match stop(entry, site, period, period_ms) {
        Some(gap)
            if length.is_finite()
                && gap >= length - entry.cell.ideal_ms.max(length * IN_FLIGHT_SHARE) =>
        {
            Effect::StoppedThroughout
        }
        Some(for_ms) => Effect::Stopped { for_ms },
        None if writes.errors_hide(0.99) => Effect::Failing { share: writes.error_share() },
        None => match site.before.as_ref().and_then(median).zip(median(period)).filter(changed) {
            Some((from, to)) => Effect::Changed { from_ms: from.ms, to_ms: to.ms },
            None => Effect::Unharmed,
        },
    })
}

/// The longest stop at any site once the fault had ended.
fn aftermath(entry: &Entry, fault: &FaultSummary) -> Option<f64> {
    let sites = fault.clients.iter().filter(|site| site.during.is_some());
    let length_ms = after_ms(entry, fault);
    sites.filter_map(|site| stop(entry, site, site.after.as_ref()?, length_ms)).reduce(f64::max)
}

/// Whether a fault brought new leaders, but none while it lasted.
fn elected_on_healing(entry: &Entry, fault: &FaultSummary) -> bool {
    let Some(timeline) = entry.files.and_then(|files| files.timeline.as_ref()) else {
        return false;
    };
    let states = timeline.nodes.iter().flat_map(|node| &node.states);
    let mut wins = states.filter(|state| state.condition == Condition::Up(Role::Leader));
    fault.new_leaders > 0
        && fault.clients.iter().any(|site| site.during.is_some())
        && !wins.any(|state| (fault.start_ms..fault.end_ms).contains(&state.from_ms))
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
