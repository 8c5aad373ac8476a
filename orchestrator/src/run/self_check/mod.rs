//! Checks whether the emulator and the load generator were punctual enough to trust the results.
//!
//! Each tolerance is the larger of a floor, which an ordinary laptop meets, and a share of the
//! figure that the error would distort.

#[cfg(test)]
mod tests;

use std::ops::Range;

use quorumbox_engine::experiment::{Observations, Script};
use quorumbox_engine::live::{Readings, Timings};
use quorumbox_model::cell::{Cell, Disk, Load};
use quorumbox_model::results::analysis::{Count, Samples, Tally};
use quorumbox_model::results::{Check, Histogram, NotMade, median, millis, percentile_ms};
use quorumbox_model::system::System;
use quorumbox_netem::PairRtts;
use quorumbox_node::Time;

struct Tolerance {
    quantile: f64,
    floor_ms: f64,
    share: f64,
}

pub const P99_LATENESS_FLOOR_MS: f64 = 1.0;
/// Lateness at a percentile is compared with latency at the same percentile.
const LATENESS: [Tolerance; 3] = [
    Tolerance { quantile: 0.5, floor_ms: 0.2, share: 0.01 },
    Tolerance { quantile: 0.99, floor_ms: P99_LATENESS_FLOOR_MS, share: 0.03 },
    Tolerance { quantile: 0.999, floor_ms: 5.0, share: 0.1 },
];
/// In trials, lateness is compared with the least election timeout, if that is known.
const TRIAL_LATENESS: Tolerance = Tolerance { quantile: 0.99, floor_ms: 3.0, share: 0.05 };
/// An operation longer than a host stall can meet one when it is sent, served or answered, so three
/// times as many operations as packets are late.
const EXPOSURES: f64 = 3.0;
const LONGER_THAN_A_STALL_MS: f64 = 10.0;
const RTT_FLOOR_MS: f64 = 0.25;
const RTT_SHARE: f64 = 0.02;
/// Fewer probes than this say nothing about a link.
const MIN_PROBES: usize = 5;
const MAX_CORE_WAIT_PERCENT: f64 = 20.0;
/// A longer wait passes if each operation's part of it is at most this share of its latency.
const CORE_WAIT_SHARE: f64 = 0.05;
/// A median this many times the ideal, or the fastest operation if the ideal is unknown, may be a
/// queue, which a lack of cores could have caused.
const QUEUEING: f64 = 2.0;
const MAX_FOREIGN_CPU_PERCENT: f64 = 15.0;
/// A busy host holds a thread up for tens of milliseconds. This much can cause an election.
const MAX_STOP_MS: f64 = 250.0;
const FLOOR_CHECK: &str = "median write below the floor of constant delays";
/// The fewest samples for which a median is reported.
const MIN_WRITES: usize = 20;

/// A check of a part that the cell does not have, such as an emulated disk, is in neither list.
#[derive(Default)]
pub(super) struct Checks {
    pub(super) made: Vec<Check>,
    pub(super) not_made: Vec<NotMade>,
}

impl Checks {
    fn add(&mut self, what: &str, value: f64, limit: f64, unit: &str) {
        self.made.push(check(what, value, limit, unit));
    }

    fn add_share(&mut self, what: &str, reading: Option<f64>, limit_percent: f64) {
        match reading {
            Some(share) => self.add(what, share * 100.0, limit_percent, "%"),
            None => self.skip(what, "the operating system gave no such reading"),
        }
    }

    fn skip(&mut self, what: &str, why: &str) {
        if !self.not_made.iter().any(|skipped| skipped.what == what) {
            self.not_made.push(NotMade { what: what.to_owned(), why: why.to_owned() });
        }
    }
}
pub(super) struct Evidence<'a> {
    pub(super) cell: &'a Cell,
    pub(super) system: &'a dyn System,
    pub(super) ideal_ms: Option<f64>,
    pub(super) script: Script,
    pub(super) observations: &'a Observations,
    pub(super) samples: &'a Samples,
    pub(super) generator_lateness: &'a Timings,
    pub(super) readings: &'a Readings,
}

impl Evidence<'_> {
    pub(super) fn checks(&self) -> Checks {
        let (mut checks, readings) = (Checks::default(), self.readings);
        checks.add("packets lost by overflow", readings.switch.overflowed as f64, 0.0, "packets");
        if let refused @ 1.. = readings.refused_connections {
            checks.add(
                "connections refused for an unknown dialler",
                refused as f64,
                0.0,
                "connections",
            );
        }
        checks.add("longest stop of the run", millis(readings.longest_stop), MAX_STOP_MS, "ms");
        match (self.script, self.cell.workload.load) {
            (Script::Trials(_), _) => {
                let is_known = self.system.known().election_timeout;
                let timeout_ms = if is_known { millis(self.system.timeouts().stall) } else { 0.0 };
                self.check_lateness(&TRIAL_LATENESS, timeout_ms, " during trials", &mut checks);
            }
            // A closed loop saturates the cores on purpose, so lateness is not checked.
            (_, Load::Closed { .. }) => {
                let what = "CPU taken by other programs";
                checks.add_share(what, readings.foreign_cpu, MAX_FOREIGN_CPU_PERCENT);
                self.check_floor(&mut checks);
            }
            (_, Load::Open { per_second, .. }) => {
                self.check_links(&mut checks);
                self.check_open_loop(per_second, &mut checks);
                self.check_floor(&mut checks);
            }
        }
        checks
    }

    fn check_open_loop(&self, per_second: f64, checks: &mut Checks) {
        let tally = Tally::of([(self.samples, &self.observations.recording)], None);
        let slower_ms = |quantile| {
            let of = |count: &Count| count.successes.value_at_quantile(quantile);
            of(&tally.writes).max(of(&tally.reads)) as f64 / 1e6
        };
        let typical_ms = slower_ms(0.5);
        let exposures = if typical_ms > LONGER_THAN_A_STALL_MS { EXPOSURES } else { 1.0 };
        for tolerance in &LATENESS {
            let quoted = [&tally.writes, &tally.reads]
                .map(|count| percentile_ms(&count.successes, tolerance.quantile));
            // A run too short to quote its p99 still quotes its mean and maximum.
            let unquoted = (tolerance.quantile <= 0.99).then(|| slower_ms(tolerance.quantile));
            if let Some(figure_ms) = quoted.into_iter().flatten().reduce(f64::min).or(unquoted) {
                let quantile = 1.0 - (1.0 - tolerance.quantile) / exposures;
                self.check_lateness(&Tolerance { quantile, ..*tolerance }, figure_ms, "", checks);
            }
        }
        // A server's threads also wait for each other, so with many of them the sum can be large,
        // and yet little for each operation. A queue must not excuse the wait that made it.
        let is_queueing = typical_ms > QUEUEING * self.ideal_ms.unwrap_or_else(|| slower_ms(0.0));
        let in_flight = if is_queueing { 0.0 } else { per_second * typical_ms / 1e3 };
        let limit = MAX_CORE_WAIT_PERCENT.max(100.0 * CORE_WAIT_SHARE * in_flight);
        checks.add_share("a node's wait for a core", self.readings.core_wait, limit);
        // A generator that is left behind has no lateness for the operations that it never reached.
        let unsent = (per_second * self.observations.unreached.as_secs_f64()).ceil();
        checks.add("load that was never sent", unsent, 0.0, "operations");
    }

    fn check_lateness(
        &self,
        tolerance: &Tolerance,
        figure_ms: f64,
        when: &str,
        checks: &mut Checks,
    ) {
        let mut disks = Timings::default().0;
        for disk in &self.readings.disks {
            disks.add(&disk.lateness.0).expect("the histogram grows as needed");
        }
        let topology = &self.cell.topology;
        let emulates_disks = topology.nodes.iter().any(|node| node.disk != Disk::Real);
        let parts: [Option<(_, &Histogram, _)>; 3] = [
            (!topology.direct).then_some(("switch", &self.readings.switch.lateness, "packets")),
            emulates_disks.then_some(("disk", &disks, "syncs")),
            Some(("generator", &self.generator_lateness.0, "operations")),
        ];
        let limit = tolerance.floor_ms.max(tolerance.share * figure_ms);
        let percentile = (tolerance.quantile * 1e4).round() / 1e2;
        for (part, lateness, timed) in parts.into_iter().flatten() {
            let what = format!("{part} lateness{when}");
            if lateness.is_empty() {
                checks.skip(&what, &format!("no {timed} were seen"));
            } else {
                let late_ms = lateness.value_at_quantile(tolerance.quantile) as f64 / 1e6;
                checks.add(&format!("{what}, p{percentile}"), late_ms, limit, "ms");
            }
        }
    }

    /// Keeps the link that did worst.
    fn check_links(&self, checks: &mut Checks) {
        let topology = &self.cell.topology;
        if topology.direct {
            return;
        }
        let check_pair = |pair: &PairRtts| {
            let configured_ms = millis(topology.rtt(pair.from, pair.to));
            let error_ms = (millis(median(&pair.rtts)?) - configured_ms).abs();
            let limit = RTT_FLOOR_MS.max(RTT_SHARE * configured_ms) + self.sampling_error_ms(pair);
            let [from, to] = [pair.from, pair.to].map(|host| topology.host_name(host));
            let what = format!("RTT error between {from} and {to}");
            Some(check(&what, error_ms, limit, "ms"))
        };
        let probed = self.readings.links.iter().filter(|pair| pair.rtts.len() >= MIN_PROBES);
        let checked: Vec<_> = probed.filter_map(check_pair).collect();
        let links = topology.pairs().count();
        if checked.len() < links {
            let when =
                if self.observations.faults.is_empty() { "" } else { " before the first fault" };
            let unchecked = links - checked.len();
            let why = format!(
                "on {unchecked} of {links} links, fewer than {MIN_PROBES} probes were answered{when}"
            );
            checks.skip("link round trips", &why);
        }
        let share = |check: &Check| check.value / check.limit;
        checks.made.extend(checked.into_iter().max_by(|a, b| share(a).total_cmp(&share(b))));
    }

    /// Compares each site's median write with its floor, and keeps the site with the least margin.
    fn check_floor(&self, checks: &mut Checks) {
        let (cell, period) = (self.cell, self.undisturbed());
        let writes = |site: &usize| cell.workload.reads_of(&cell.topology.clients[*site]) < 1.0;
        let mut margins = Vec::new();
        for site in cell.writing_sites().into_iter().filter(writes) {
            let floor = match self.system.floor(cell, site, self.observations.leader) {
                Ok(floor) => floor,
                Err(why) => return checks.skip(FLOOR_CHECK, why),
            };
            let latencies: Vec<_> = (self.samples.due_in(&period).iter())
                .filter(|sample| usize::from(sample.site) == site && !sample.is_read)
                .filter(|sample| sample.error.is_none() && sample.complete < period.end)
                .map(|sample| sample.latency())
                .collect();
            let name = &cell.topology.clients[site].name;
            match median(&latencies).filter(|_| latencies.len() >= MIN_WRITES) {
                Some(median) => margins.push((millis(floor) - millis(median), name)),
                None => {
                    let why = format!(
                        "fewer than {MIN_WRITES} writes from {name} succeeded before any fault or \
                         change of leader"
                    );
                    checks.skip(FLOOR_CHECK, &why);
                }
            }
        }
        if let Some((below_ms, name)) = margins.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)) {
            checks.add(&format!("{FLOOR_CHECK}, from {name}"), below_ms.max(0.0), 0.0, "ms");
        }
    }

    /// The time around the start of recording with one leader and no fault yet. It includes the
    /// warm-up, so that there are writes to check even after an early fault.
    fn undisturbed(&self) -> Range<Time> {
        let Observations { recording, elections, faults, .. } = self.observations;
        let (before, after): (Vec<_>, Vec<_>) =
            elections.iter().map(|election| election.at).partition(|at| *at <= recording.start);
        let changes = faults.iter().map(|fault| fault.during.start).chain(after);
        before.into_iter().fold(Time::ZERO, Time::max)..changes.fold(Time::NEVER, Time::min)
    }

    /// How far sampling alone may move the probes' median from the configured round trip.
    fn sampling_error_ms(&self, pair: &PairRtts) -> f64 {
        /// Four standard errors of a median, in standard deviations of one sample.
        const MARGIN: f64 = 4.0 * 1.25;
        let links = &self.cell.topology.links;
        let leg = |link: &quorumbox_netem::LinkSpec| {
            let spread_ms = millis(link.delay.quantile(0.84) - link.delay.quantile(0.16));
            // Medians of skewed delays do not add up.
            MARGIN * (millis(link.jitter) + spread_ms / 2.0) / (pair.rtts.len() as f64).sqrt()
                + spread_ms / 2.0
        };
        leg(&links[pair.from.0][pair.to.0]) + leg(&links[pair.to.0][pair.from.0])
    }
}

fn check(what: &str, value: f64, limit: f64, unit: &str) -> Check {
    Check { what: what.to_owned(), value, limit, unit: unit.to_owned() }
}

/// Of each kind of check, the one that came nearest to its limit or went furthest past it.
pub(super) fn worst<'a>(checks: impl IntoIterator<Item = &'a Check>) -> Vec<Check> {
    let mut worst = indexmap::IndexMap::<&str, &Check>::new();
    for check in checks {
        let kept = worst.entry(&check.what).or_insert(check);
        if check.value - check.limit > kept.value - kept.limit {
            *kept = check;
        }
    }
    worst.into_values().cloned().collect()
}
