//! The words for what faults did.

use quorumbox_model::results::{Change, FaultSummary, Measure, Shift, Slowdown};

use super::Wording;
use crate::conclusion::{CellGroup, EffectKind, FaultOutcome, Incident, Leader, SiteGroup, Trend};
use crate::dataset::place_of;
use crate::entry::Entry;
use crate::text::{self, percent, time};

pub(super) fn survivors(writing: &[CellGroup], halted: &[CellGroup]) -> String {
    let [writing, halted] = [writing, halted].map(|all| text::list(all.iter().map(|it| &it.name)));
    format!(
        "Only {writing} could write during every fault. With {halted}, some fault stopped all \
         writes until it ended."
    )
}

pub(super) fn summed(cells: &[usize], outage_ms: [f64; 2], halted: &[usize]) -> String {
    format!(
        "Under the faults, a cell's longest outage was {}. In {} of {} cells a fault stopped all \
         writes until it ended.",
        text::range(outage_ms, outage),
        halted.len(),
        cells.len()
    )
}

fn outage(ms: f64) -> String {
    if ms.is_finite() { time(ms) } else { "one that never ended".to_owned() }
}

fn longest_outage(entry: &Entry) -> String {
    match entry.worst_outage_ms() {
        Some(ms) => format!("The longest outage was {}", outage(ms)),
        None => "No write was due".to_owned(),
    }
}

impl Wording<'_> {
    pub(crate) fn incident(self, incident: &Incident) -> String {
        let entry = self.entry(incident.cell);
        let measured = entry.measured().expect("only a measured cell has faults");
        let described = entry.faults().iter().zip(&incident.faults);
        let mut sentences: Vec<_> =
            described.map(|(fault, outcome)| one(entry, fault, outcome)).collect();
        if sentences.is_empty() {
            sentences.push(summed_up(entry, incident, measured.new_leaders));
        }
        sentences.extend(match &incident.leader {
            Leader::Unknown | Leader::Unchanged => None,
            Leader::Nobody => Some("No node leads at the end of the recording.".to_owned()),
            Leader::Elected(node) => Some(match place_of(entry.cell, node) {
                Some(place) => format!("{node} in {place} leads now."),
                None => format!("{node} leads now."),
            }),
        });
        let failing = Measure::OPERATIONS.into_iter().filter_map(|of| {
            Some(format!("{} of {}s", percent(entry.failed_share(of)?), of.name()))
        });
        let failing = Some(text::list(failing)).filter(|shares| !shares.is_empty());
        sentences.extend(failing.map(|shares| format!("In all, {shares} failed.")));
        let stale = Some(measured.stale_reads).filter(|&stale| stale > 0);
        sentences.extend(stale.map(|it| format!("Clients saw {}.", text::count(it, "stale read"))));
        sentences.push(match incident.lost_writes {
            None => "Whether any acknowledged write was lost is unknown.".to_owned(),
            Some(0) => "The read-back found no acknowledged write lost.".to_owned(),
            Some(lost) => {
                format!("The read-back found {} lost.", text::count(lost, "acknowledged write"))
            }
        });
        sentences.join(" ")
    }

    /// A timeline's title.
    pub(crate) fn worst(
        self,
        cell: usize,
        worst: Option<&SiteGroup<EffectKind, Change>>,
    ) -> String {
        let entry = self.entry(cell);
        let what = match worst {
            Some(group) => text::capitalized(&effect(entry, group)),
            None => longest_outage(entry),
        };
        what + &elections(entry, entry.measured().map_or(0, |measured| measured.new_leaders))
    }
}

fn summed_up(entry: &Entry, incident: &Incident, new_leaders: u64) -> String {
    let (&Incident { stopping, slowing, unknown, .. }, all) = (incident, entry.faults().len());
    let counts = [
        (stopping, "stopped operations"),
        (slowing, "slowed operations"),
        (unknown, "had an unknown effect"),
        (all - stopping - slowing - unknown, "had no effect"),
    ];
    let counts = counts.iter().filter(|it| it.0 > 0).map(|(count, what)| format!("{count} {what}"));
    let longest = longest_outage(entry);
    format!("Of {all} faults, {}. {longest}{}.", text::list(counts), elections(entry, new_leaders))
}

fn one(entry: &Entry, fault: &FaultSummary, outcome: &FaultOutcome) -> String {
    let effects: Vec<_> = outcome.effects.iter().map(|group| effect(entry, group)).collect();
    let effects =
        if effects.is_empty() { "the effect is unknown".to_owned() } else { effects.join("; ") };
    let mut words =
        format!("On “{}”, {effects}{}.", fault.what, elections(entry, fault.new_leaders));
    if !outcome.together_with.is_empty() {
        let others =
            outcome.together_with.iter().map(|&it| format!("“{}”", entry.faults()[it].what));
        words += &format!(" That cannot be told from the effect of {}.", text::list(others));
    }
    if !outcome.afterwards.is_empty() {
        let trends: Vec<_> = outcome.afterwards.iter().map(|group| trend(entry, group)).collect();
        words += &format!(" Afterwards, {}.", trends.join("; "));
    }
    words.extend(fault.caught_up_after_ms.map(|ms| {
        let when = if ms == 0.0 { "at once".to_owned() } else { format!("within {}", time(ms)) };
        let lasted = entry.measured().is_some_and(|it| fault.end_ms >= it.recorded_ms);
        let healed = if lasted { "was healed after the recording" } else { "healed" };
        format!(" When the fault {healed}, the replicas caught up {when}.")
    }));
    words
}

/// Such as `writes and reads from east`. Sites are not named if no other site sends those
/// operations.
fn whose<K, T>(entry: &Entry, group: &SiteGroup<K, T>) -> String {
    let sites = &entry.cell.clients;
    let sends = |site: usize| group.of.iter().any(|&of| sites[site].latency(of).is_some());
    let kinds = text::list(group.of.iter().map(|of| format!("{}s", of.name())));
    if (0..sites.len()).all(|site| group.sites.contains(&site) || !sends(site)) {
        return kinds;
    }
    format!("{kinds} from {}", text::list(group.sites.iter().map(|&site| &sites[site].place)))
}

/// The range of a figure over a group's sites, as one term: `1 s`, or `1 s–3 s`.
fn over<T>(figures: &[T], of: impl Fn(&T) -> Option<f64>, show: fn(f64) -> String) -> String {
    let [least, greatest] =
        text::extent(figures.iter().filter_map(of)).unwrap_or_default().map(show);
    if least == greatest { least } else { format!("{least}–{greatest}") }
}

/// A group's operations, a verb, and how each site's median moved.
fn moved<K, T>(
    entry: &Entry,
    group: &SiteGroup<K, T>,
    verb: &str,
    of: fn(&T) -> Option<Shift>,
) -> String {
    let shifts = group.figures.iter().filter_map(of).map(|it| [it.from_ms, it.to_ms].map(time));
    let shifts: Vec<_> = shifts.collect();
    match &shifts[..] {
        [first @ [from, to], rest @ ..] if rest.iter().all(|other| other == first) => {
            format!("{} {verb}: {to} at the median, against {from} before", whose(entry, group))
        }
        _ => {
            let place = |site: &usize| &entry.cell.clients[*site].place;
            let each = group.sites.iter().zip(&shifts);
            let each =
                each.map(|(site, [from, to])| format!("{to} from {} ({from} before)", place(site)));
            format!("{}s {verb}: at the median, {}", group.of[0].name(), text::list(each))
        }
    }
}

fn effect(entry: &Entry, group: &SiteGroup<EffectKind, Change>) -> String {
    let (whose, figures) = (whose(entry, group), &group.figures[..]);
    let length = over(figures, |change| Some(change.stop()?.for_ms), time);
    let times = over(figures, |change| Some(change.stop()?.times as f64), text::whole);
    let slowed = |of: fn(&Slowdown) -> f64, show| over(figures, |it| it.slowdown().map(of), show);
    let median = |change: &Change| match change {
        Change::None { faster, .. } => *faster,
        _ => change.slowdown()?.median,
    };
    let what = match group.kind {
        EffectKind::StoppedForGood => {
            format!("stopped, and had not resumed {length} later, when the recording ended")
        }
        EffectKind::StoppedThroughout => format!("stopped for the whole fault, {length} in all"),
        EffectKind::Stopped if times == "1" => format!("stopped for {length}"),
        EffectKind::Stopped => format!("stopped {times} times, the longest for {length}"),
        EffectKind::StoppedAfterHealing => format!("stopped for {length} after it had healed"),
        EffectKind::Failing => {
            format!("slowed, and {} failed", slowed(|it| it.failed_share, percent))
        }
        EffectKind::SlowerMedian => return moved(entry, group, "slowed", median),
        EffectKind::SlowerTail => format!(
            "slowed: {} took over {}",
            slowed(|it| it.slow_share, percent),
            slowed(|it| it.slow_over_ms, time)
        ),
        EffectKind::Unknown => return format!("the run does not show what it did to {whose}"),
        EffectKind::Faster => return moved(entry, group, "got faster", median),
        EffectKind::PartlyAsBefore => {
            "went on as before, as far as other faults let it be seen".to_owned()
        }
        EffectKind::AsBefore => "went on as before".to_owned(),
    };
    format!("{whose} {what}")
}

fn trend(entry: &Entry, group: &SiteGroup<Trend, Option<Shift>>) -> String {
    match group.kind {
        Trend::Slower => moved(entry, group, "stayed slower", |shift| *shift),
        Trend::Faster => moved(entry, group, "were faster", |shift| *shift),
        Trend::AsBefore => format!("{} were back at their earlier median", whose(entry, group)),
        Trend::Unknown => {
            format!("the run does not show whether {} stay slower", whose(entry, group))
        }
    }
}

fn elections(entry: &Entry, won: u64) -> String {
    match won {
        _ if !entry.measured().is_some_and(|measured| measured.leaders_seen) => String::new(),
        0 => ", with no new leader".to_owned(),
        _ => format!(", with {}", text::count(won, "new leader")),
    }
}
