//! The figures that come from a cell's operations and events: latencies, outages and what each
//! fault did. A run takes them from memory, and a migration from a stored history.

mod attribution;
mod contrast;
mod effects;
mod segments;
mod stalls;
mod tally;

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use quorumbox_node::{Role, Time};

pub use self::attribution::CERTAIN_STOP;
use self::attribution::{MIN_STOP, SIMULTANEOUS, Schedule};
use self::contrast::Noise;
use self::effects::Analysis;
use self::segments::Segments;
use self::stalls::Series;
pub use self::tally::{Count, Sample, Samples, Tally};
use super::{
    AroundFault, CellSummary, ClientSummary, ClusterEvent, Effect, FaultSummary, Impact,
    LIVE_MEDIAN_NOISE_MS, LIVE_TAIL_NOISE_MS, MeasuredClient, Repeat, millis,
};

/// One cluster's operations, and the time in which they were recorded.
pub struct Recording<'a> {
    samples: &'a Samples,
    window: Range<Time>,
    /// When the last recorded operation ended, and with it the load and the faults.
    horizon: Time,
}

impl<'a> Recording<'a> {
    pub fn new(samples: &'a Samples, window: Range<Time>) -> Self {
        let ends = samples.due_in(&window).iter().map(|sample| sample.complete);
        Self { samples, horizon: ends.fold(window.end, Time::max), window }
    }

    /// The middle of the warm-up. Operations from then on show the healthy cluster.
    fn steady_from(&self) -> Time {
        let first = self.samples.all().first().map_or(self.window.start, |sample| sample.intended);
        first + (self.window.start - first) / 2
    }

    /// Each site's writes and then its reads.
    fn series(&self, sites: &[ClientSummary]) -> Vec<Series<'a>> {
        let mut each = vec![Vec::new(); 2 * sites.len()];
        for sample in self.samples.due_in(&(Time::ZERO..self.horizon)) {
            each[2 * usize::from(sample.site) + usize::from(sample.is_read)].push(sample);
        }
        let ideals = sites.iter().flat_map(|site| [site.ideal_ms.map(from_millis); 2]);
        each.into_iter().zip(ideals).map(|(own, ideal)| Series::of(self, own, ideal)).collect()
    }

    fn at(&self, ms: f64) -> Time {
        self.window.start + from_millis(ms)
    }
}

fn from_millis(ms: f64) -> Duration {
    Duration::from_nanos((ms * 1e6).round() as u64)
}

fn within<'a, T>(sorted: &'a [T], period: &Range<Time>, time: impl Fn(&T) -> Time) -> &'a [T] {
    let [start, end] =
        [period.start, period.end].map(|edge| sorted.partition_point(|item| time(item) < edge));
    &sorted[start..end.max(start)]
}

/// How long after a fault starts or heals an election can take to follow.
pub fn settling(greatest_timeout: Duration, slowest_rtt: Duration) -> Duration {
    greatest_timeout * 2 + slowest_rtt * 4
}

/// Fills in the figures of a measured cell. Its faults need only have their names and times. The
/// faults and `events` are those of the first recording.
pub fn analyse(
    cell: &mut CellSummary,
    recordings: &[Recording<'_>],
    events: &[(Time, ClusterEvent)],
    is_live: bool,
) {
    let series: Vec<_> = recordings.iter().map(|it| it.series(&cell.clients)).collect();
    let tally = |recordings: &[Recording<'_>], site| {
        Tally::of(recordings.iter().map(|it| (it.samples, &it.window)), site).latencies()
    };
    for (site, client) in cell.clients.iter_mut().enumerate() {
        let stalls = recordings.iter().zip(&series).flat_map(|(recording, series)| {
            series[2 * site].stalls.iter().map(|stall| (stall, stall.recorded(&recording.window)))
        });
        let longest = stalls.clone().map(|(_, outage)| outage.end - outage.start).max();
        let still_out = stalls.clone().any(|(it, _)| !it.resumed && it.length() >= MIN_STOP);
        let (write, read) = tally(recordings, Some(site));
        let longest_outage_ms = millis(longest.unwrap_or_default());
        client.measured = Some(MeasuredClient { write, read, longest_outage_ms, still_out });
    }
    let first = &recordings[0];
    let events = || events.iter().filter(|(at, _)| *at < first.horizon);
    let (faults, late_elections) = faults(cell, first, &series[0], events(), is_live);

    let outages =
        cell.clients.iter().filter_map(|it| Some(it.measured.as_ref()?.longest_outage_ms));
    let measured = cell.measured.as_mut().expect("only a measured cell is analysed");
    (measured.write, measured.read) = tally(recordings, None);
    measured.longest_outage_ms = outages.fold(0.0, f64::max);
    measured.recorded_ms = millis(first.window.end - first.window.start);
    measured.faults = faults;
    measured.new_leaders += late_elections;
    measured.leaders_seen = events().any(|(_, event)| is_election(event));
    measured.final_leader = final_leader(events().map(|(_, event)| event));
    let repeats = recordings.chunks(1).filter(|_| recordings.len() > 1);
    measured.repeats =
        repeats.map(|one| tally(one, None)).map(|(write, read)| Repeat { write, read }).collect();
}

fn is_election(event: &ClusterEvent) -> bool {
    matches!(event, ClusterEvent::Role { role: Role::Leader, .. })
}

/// The winner of the latest term, if it still runs and leads.
fn final_leader<'a>(events: impl Iterator<Item = &'a ClusterEvent>) -> Option<String> {
    let (mut latest, mut leads, mut paused) = (None, BTreeMap::new(), BTreeMap::new());
    for event in events {
        match event {
            ClusterEvent::Role { node, role, term } => {
                leads.insert(node, *role == Role::Leader);
                latest = latest.max(is_election(event).then_some((term, node)));
            }
            ClusterEvent::Down { node } => {
                leads.insert(node, false);
                paused.insert(node, false);
            }
            ClusterEvent::Paused { node } | ClusterEvent::Resumed { node } => {
                paused.insert(node, matches!(event, ClusterEvent::Paused { .. }));
            }
            _ => {}
        }
    }
    let (_, node) = latest?;
    (leads[node] && paused.get(node) != Some(&true)).then(|| node.clone())
}

/// Summarizes each fault. Also counts the elections in the cool-down that are attributed to a
/// fault.
fn faults<'a>(
    cell: &CellSummary,
    recording: &Recording<'_>,
    series: &[Series<'_>],
    events: impl Iterator<Item = &'a (Time, ClusterEvent)>,
    is_live: bool,
) -> (Vec<FaultSummary>, u64) {
    let faults = cell.measured.as_ref().map_or(&[][..], |measured| &measured.faults);
    let periods: Vec<_> =
        faults.iter().map(|it| recording.at(it.start_ms)..recording.at(it.end_ms)).collect();
    let schedule = schedule(cell, &periods, events, recording.window.end);
    let instrument = |ms| from_millis(if is_live { 2.0 * ms } else { 0.0 });
    let noise = Noise {
        median: instrument(LIVE_MEDIAN_NOISE_MS),
        tail: instrument(LIVE_TAIL_NOISE_MS),
        comes_in_runs: is_live || !cell.setup.constant_delays,
    };
    let attribution = schedule.attribute(series);
    let (schedule, overloaded) = (&schedule, cell.overloaded);
    let segments = &Segments::new(schedule, recording);
    let analysis = Analysis {
        recording,
        schedule,
        segments,
        attribution: &attribution,
        series,
        noise,
        overloaded,
    };
    let impacts = analysis.impacts();

    let summarize = |(position, impacts): (usize, Vec<Option<Impact>>)| {
        let [before, during, after] = around(&periods[position], &periods, &recording.window);
        let site = |(site, impacts): (usize, &[Option<Impact>])| {
            let figures = |period: &Range<Time>| {
                (period.end - period.start >= SIMULTANEOUS).then(|| {
                    let (write, read) =
                        Tally::of([(recording.samples, period)], Some(site)).latencies();
                    let longest_outage_ms = millis(series[2 * site].longest_stall_in(period));
                    MeasuredClient { write, read, longest_outage_ms, still_out: false }
                })
            };
            let effects = impacts.iter().flatten().map(|impact| impact.change.effect());
            AroundFault {
                place: cell.clients[site].place.clone(),
                effect: effects.max().unwrap_or(Effect::Unknown),
                writes: impacts[0].clone(),
                reads: impacts[1].clone(),
                before: figures(&before),
                during: figures(&during),
                after: figures(&after),
            }
        };
        FaultSummary {
            new_leaders: attribution.elections.iter().filter(|it| it.contains(&position)).count()
                as u64,
            clients: impacts.chunks(2).enumerate().map(site).collect(),
            ..faults[position].clone()
        }
    };
    let elections = schedule.elections.iter().zip(&attribution.elections);
    let late = elections.filter(|(won, by)| **won >= recording.window.end && !by.is_empty());
    (impacts.into_iter().enumerate().map(summarize).collect(), late.count() as u64)
}

fn schedule<'a>(
    cell: &CellSummary,
    periods: &[Range<Time>],
    events: impl Iterator<Item = &'a (Time, ClusterEvent)>,
    end: Time,
) -> Schedule {
    let in_force = |period: &Range<Time>| {
        let changes = periods.iter().flat_map(|other| [other.start, other.end]);
        let later = changes.filter(|&at| at >= period.start + SIMULTANEOUS);
        period.start..if period.is_empty() { later.fold(end, Time::min) } else { period.end }
    };
    let mut elections: Vec<_> = events.filter(|it| is_election(&it.1)).map(|it| it.0).collect();
    elections.sort_unstable();
    let timeout_ms = cell.setup.election_timeout_ms.map_or(0.0, |[_, greatest]| greatest);
    let rtt_ms = cell.links.iter().map(|link| link.configured_rtt_ms).fold(0.0, f64::max);
    Schedule {
        faults: periods.iter().map(in_force).collect(),
        heals: periods.iter().map(|period| !period.is_empty()).collect(),
        elections,
        settling: settling(from_millis(timeout_ms), from_millis(rtt_ms)).max(MIN_STOP),
    }
}

/// The periods before, during and after a fault, each reaching to where another starts or ends.
/// Faults that start together share their `before`, and those that end together their `after`.
fn around(fault: &Range<Time>, all: &[Range<Time>], window: &Range<Time>) -> [Range<Time>; 3] {
    let earlier = all.iter().filter(|other| other.start < fault.start);
    let previous =
        earlier.map(|other| if other.end <= fault.start { other.end } else { other.start });
    let later = all.iter().filter(|other| other.end > fault.end);
    let next = later.map(|other| if other.start >= fault.end { other.start } else { other.end });
    [
        previous.fold(window.start, Time::max)..fault.start,
        fault.clone(),
        fault.end..next.fold(window.end, Time::min),
    ]
}
