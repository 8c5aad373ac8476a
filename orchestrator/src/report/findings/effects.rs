//! Judges what a fault did to a client site's writes, from the figures before, during and after it.

use quorumbox_node::Role;

use crate::report::entry::Entry;
use crate::report::estimate::Estimate;
use crate::results::{AroundFault, Condition, FaultSummary, MeasuredClient, end_of_after};

/// A gap between acknowledgements is a stop if it is this long, and well above the usual gap.
const MIN_STOP_MS: f64 = 100.0;
/// A longer gap before a fault was itself a stop, and sets no standard.
const MAX_USUAL_GAP_MS: f64 = 500.0;
/// Writes in flight still complete after a fault begins, so a stop can fall short of the fault's
/// length by this share, or by a write's latency, and yet have lasted to its end.
const IN_FLIGHT_SHARE: f64 = 0.05;
/// A median that moves by a smaller share is not worth a mention.
const MIN_CHANGE: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Effect {
    StoppedThroughout,
    Stopped {
        for_ms: f64,
    },
    Changed {
        from_ms: f64,
        to_ms: f64,
    },
    Failing {
        share: f64,
    },
    Unharmed,
    /// They neither stopped nor failed, and were too few to compare with those before.
    WentOn,
}

/// The longest gap in a period's writes, if it stands out from their spacing and from before.
fn stop(entry: &Entry, site: &AroundFault, period: &MeasuredClient, length_ms: f64) -> Option<f64> {
    let writes = period.write.as_ref()?;
    let due = writes.count as f64 + writes.errors as f64;
    let spacing = if writes.count > 0 { length_ms / due } else { 0.0 };
    // Reads fall among the writes at random, which leaves longer gaps.
    let spacings = if period.read.is_some() { 12.0 } else { 3.0 };
    let steady_before = site.before.as_ref().map(|before| before.longest_outage_ms);
    let usual = steady_before.filter(|&gap| gap < MAX_USUAL_GAP_MS).unwrap_or(0.0);
    let least = MIN_STOP_MS.max(spacings * spacing).max(1.5 * entry.cell.ideal_ms).max(1.5 * usual);
    Some(period.longest_outage_ms).filter(|&gap| gap > least)
}

/// The length of the period after a fault.
fn after_ms(entry: &Entry, fault: &FaultSummary) -> f64 {
    let faults = entry.faults().iter().map(|other| other.start_ms..other.end_ms);
    end_of_after(fault.end_ms, faults).unwrap_or(entry.cell.setup.duration_ms) - fault.end_ms
}

/// `None` for a site that was not writing.
fn effect(entry: &Entry, fault: &FaultSummary, site: &AroundFault) -> Option<Effect> {
    // An action that takes no time has its effect afterwards.
    let period = site.during.as_ref().or(site.after.as_ref())?;
    let writes = period.write.as_ref()?;
    let length = site.during.as_ref().map_or(f64::INFINITY, |_| fault.end_ms - fault.start_ms);
    let median = |period: &MeasuredClient| Estimate::median(period.write.as_ref()?);
    let changed = |from: Estimate, to: Estimate| {
        to.differs_from(from) && (to.ms / from.ms - 1.0).abs() > MIN_CHANGE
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
        None => match site.before.as_ref().and_then(median).zip(median(period)) {
            Some((from, to)) if changed(from, to) => {
                Effect::Changed { from_ms: from.ms, to_ms: to.ms }
            }
            Some(_) => Effect::Unharmed,
            None => Effect::WentOn,
        },
    })
}

/// The longest stop at any site once the fault had ended.
pub(super) fn aftermath(entry: &Entry, fault: &FaultSummary) -> Option<f64> {
    let sites = fault.clients.iter().filter(|site| site.during.is_some());
    let length_ms = after_ms(entry, fault);
    sites.filter_map(|site| stop(entry, site, site.after.as_ref()?, length_ms)).reduce(f64::max)
}

/// Whether a fault brought new leaders, but none while it lasted.
pub(super) fn elected_on_healing(entry: &Entry, fault: &FaultSummary) -> bool {
    let Some(timeline) = entry.files.and_then(|files| files.timeline.as_ref()) else {
        return false;
    };
    let states = timeline.nodes.iter().flat_map(|node| &node.states);
    let mut wins = states.filter(|state| state.condition == Condition::Up(Role::Leader));
    fault.new_leaders > 0
        && fault.clients.iter().any(|site| site.during.is_some())
        && !wins.any(|state| (fault.start_ms..fault.end_ms).contains(&state.from_ms))
}

pub(super) fn effects<'a>(entry: &Entry, fault: &'a FaultSummary) -> Vec<(&'a str, Effect)> {
    fault
        .clients
        .iter()
        .filter_map(|s| Some((s.place.as_str(), effect(entry, fault, s)?)))
        .collect()
}

/// Whether some fault stopped every site's writes until it ended.
pub(super) fn halted(entry: &Entry) -> bool {
    entry.faults().iter().any(|fault| {
        let effects = effects(entry, fault);
        !effects.is_empty() && effects.iter().all(|(_, e)| *e == Effect::StoppedThroughout)
    })
}
