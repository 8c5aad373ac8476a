//! Judges whether the instrument kept time well enough for a cluster's figures to be believed.
//!
//! Each tolerance is the larger of a floor, which an ordinary laptop meets, and a share of the
//! figure that the error would distort.

use std::time::Duration;

use quorumbox_netem::PairRtts;

use super::tally::{Count, Samples, Tally};
use crate::cell::{Cell, Load};
use crate::experiment::{Findings, Script};
use crate::live::{Readings, Timings};
use crate::results::{Check, Histogram, millis, percentile_ms};

struct Tolerance {
    quantile: f64,
    floor_ms: f64,
    share: f64,
}

pub const P99_LATENESS_FLOOR_MS: f64 = 1.0;
/// Lateness at a percentile is held against latency at the same percentile.
const LATENESS: [Tolerance; 3] = [
    Tolerance { quantile: 0.5, floor_ms: 0.2, share: 0.01 },
    Tolerance { quantile: 0.99, floor_ms: P99_LATENESS_FLOOR_MS, share: 0.03 },
    Tolerance { quantile: 0.999, floor_ms: 5.0, share: 0.1 },
];
/// In trials it is held against the least election timeout.
const TRIAL_LATENESS: Tolerance = Tolerance { quantile: 0.99, floor_ms: 3.0, share: 0.05 };
/// An operation that outlasts a stall of the host can meet one as it leaves, as it turns round and
/// as it returns, so three times as many operations as packets are late.
const EXPOSURES: f64 = 3.0;
const LONGER_THAN_A_STALL_MS: f64 = 10.0;
const RTT_FLOOR_MS: f64 = 0.25;
const RTT_SHARE: f64 = 0.02;
/// Fewer probes than this say nothing about a link.
const MIN_PROBES: usize = 5;
const MAX_CORE_WAIT_PERCENT: f64 = 20.0;
/// Or else each operation's part of that wait is at most this share of its latency.
const CORE_WAIT_SHARE: f64 = 0.05;
/// A median this many times the ideal may be a queue, which a lack of cores could have caused.
const QUEUEING: f64 = 2.0;
const MAX_FOREIGN_CPU_PERCENT: f64 = 15.0;

pub(super) struct Evidence<'a> {
    pub(super) cell: &'a Cell,
    pub(super) ideal_ms: f64,
    pub(super) script: Script,
    pub(super) findings: &'a Findings,
    pub(super) samples: &'a Samples,
    pub(super) generator_lateness: &'a Timings,
    pub(super) readings: &'a Readings,
}

impl Evidence<'_> {
    pub(super) fn checks(&self) -> Vec<Check> {
        let overflowed = self.readings.switch.overflowed as f64;
        let mut checks = vec![check("packets lost by overflow", overflowed, 0.0, "packets")];
        match (self.script, self.cell.workload.load) {
            (Script::Trials(_), _) => {
                let timeout_ms = millis(self.cell.raft.election_timeout.start);
                checks.extend(self.lateness(&TRIAL_LATENESS, timeout_ms, " during trials"));
            }
            // It fills the cores on purpose, so everything in it waits for them.
            (_, Load::Closed { .. }) => {
                let foreign = self.readings.foreign_cpu.map(|share| share * 100.0);
                checks.extend(foreign.map(|share| {
                    check("CPU taken by other programs", share, MAX_FOREIGN_CPU_PERCENT, "%")
                }));
            }
            (_, Load::Open { per_second, .. }) => checks.extend(self.open_loop_checks(per_second)),
        }
        checks
    }

    fn open_loop_checks(&self, per_second: f64) -> Vec<Check> {
        let tally = Tally::of([(self.samples, &self.findings.recording)], None);
        let mut checks: Vec<_> = self.worst_link().into_iter().collect();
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
                checks.extend(self.lateness(&Tolerance { quantile, ..*tolerance }, figure_ms, ""));
            }
        }
        // A server's threads also wait for each other, so with many of them the sum can be large,
        // and yet little for each operation. A queue must not excuse the wait that made it.
        let is_queueing = typical_ms > QUEUEING * self.ideal_ms;
        let in_flight = if is_queueing { 0.0 } else { per_second * typical_ms / 1e3 };
        let limit = MAX_CORE_WAIT_PERCENT.max(100.0 * CORE_WAIT_SHARE * in_flight);
        let waiting = self.readings.core_wait.map(|share| share * 100.0);
        checks.extend(waiting.map(|share| check("a node's wait for a core", share, limit, "%")));
        // A generator that is left behind has no lateness for the operations that it never reached.
        let unsent = (per_second * self.findings.unreached.as_secs_f64()).ceil();
        checks.push(check("load that was never sent", unsent, 0.0, "operations"));
        checks
    }

    fn lateness(&self, tolerance: &Tolerance, figure_ms: f64, when: &str) -> Vec<Check> {
        let mut disks = Timings::default().0;
        self.readings
            .disks
            .iter()
            .for_each(|disk| disks.add(&disk.lateness.0).expect("the histogram grows as needed"));
        let parts: [(_, &Histogram); 3] = [
            ("switch", &self.readings.switch.lateness),
            ("disk", &disks),
            ("generator", &self.generator_lateness.0),
        ];
        let limit = tolerance.floor_ms.max(tolerance.share * figure_ms);
        let judge = |(part, lateness): (_, &Histogram)| {
            let late_ms = lateness.value_at_quantile(tolerance.quantile) as f64 / 1e6;
            let percentile = (tolerance.quantile * 1e4).round() / 1e2;
            check(&format!("{part} lateness{when}, p{percentile}"), late_ms, limit, "ms")
        };
        parts.into_iter().filter(|(_, lateness)| !lateness.is_empty()).map(judge).collect()
    }

    fn worst_link(&self) -> Option<Check> {
        let topology = &self.cell.topology;
        let judge = |pair: &PairRtts| {
            let configured_ms = millis(topology.rtt(pair.from, pair.to));
            let error_ms = (millis(median(&pair.rtts)?) - configured_ms).abs();
            let limit = RTT_FLOOR_MS.max(RTT_SHARE * configured_ms) + self.sampling_error_ms(pair);
            let what = format!(
                "RTT error between {} and {}",
                topology.host_name(pair.from),
                topology.host_name(pair.to)
            );
            Some(check(&what, error_ms, limit, "ms"))
        };
        let probed = self.readings.links.iter().filter(|pair| pair.rtts.len() >= MIN_PROBES);
        probed.filter_map(judge).max_by(|a, b| (a.value / a.limit).total_cmp(&(b.value / b.limit)))
    }

    /// How far the probes' median may lie from the configured one with the instrument perfect.
    fn sampling_error_ms(&self, pair: &PairRtts) -> f64 {
        /// Four standard errors of a median, in standard deviations of one sample.
        const MARGIN: f64 = 4.0 * 1.25;
        const PACKET_BITS: f64 = 1500.0 * 8.0;
        let links = &self.cell.topology.links;
        let leg = |link: &quorumbox_netem::LinkSpec| {
            let spread_ms = millis(link.delay.quantile(0.84) - link.delay.quantile(0.16));
            // Medians of skewed delays do not add up, and a narrow link queues probes behind the load.
            let queue_ms =
                link.bandwidth.map_or(0.0, |bits| 64.0 * PACKET_BITS / bits as f64 * 1e3);
            MARGIN * (millis(link.jitter) + spread_ms / 2.0) / (pair.rtts.len() as f64).sqrt()
                + spread_ms / 2.0
                + queue_ms
        };
        leg(&links[pair.from.0][pair.to.0]) + leg(&links[pair.to.0][pair.from.0])
    }
}

fn check(what: &str, value: f64, limit: f64, unit: &str) -> Check {
    Check { what: what.to_owned(), value, limit, unit: unit.to_owned() }
}

pub(super) fn median(times: &[Duration]) -> Option<Duration> {
    let mut sorted = times.to_vec();
    sorted.sort_unstable();
    sorted.get(sorted.len() / 2).copied()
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

#[cfg(test)]
mod tests {
    use quorumbox_node::Time;

    use super::*;
    use crate::cell::Arrivals;
    use crate::experiment::{Ending, Finished, KeyId, Kind};
    use crate::profile::{Overrides, load};
    use crate::run::tally::Sample;

    const SECOND: u64 = 1_000_000_000;

    /// The checks that fail in ten seconds of 200 writes a second, whose ideal is 64 ms, if `sent`
    /// of them were sent and each took `latency_ms`.
    fn failures(sent: u64, latency_ms: u64, readings: &Readings) -> Vec<String> {
        let write = |number: u64| {
            let intended = Time(number * SECOND / 200);
            Sample::of(&Finished {
                site: 0,
                key: KeyId(0),
                kind: Kind::Write(None),
                intended,
                invoke: intended,
                complete: intended + Duration::from_millis(latency_ms),
                ending: Ending::Written,
            })
        };
        let mut cell = load("3-regions", &Overrides::default()).unwrap().cells.remove(0).cell;
        cell.workload.load = Load::Open { per_second: 200.0, arrivals: Arrivals::Even };
        let evidence = Evidence {
            cell: &cell,
            ideal_ms: 64.0,
            script: Script::Record,
            findings: &Findings {
                recording: Time(0)..Time(10 * SECOND),
                unreached: Time(10 * SECOND) - Time(sent * SECOND / 200),
                ..Findings::default()
            },
            samples: &Samples::new((0..sent).map(write).collect()),
            generator_lateness: &Timings::default(),
            readings,
        };
        let failed = evidence.checks().into_iter().filter(|check| !check.passed());
        failed.map(|check| check.what).collect()
    }

    #[test]
    fn a_stall_that_could_move_the_p99_fails_the_check_and_a_shorter_one_does_not() {
        let with_late_packets = |late| {
            let mut readings = Readings::default();
            readings.switch.lateness.record_n(10_000, 2000 - late).unwrap();
            readings.switch.lateness.record_n(15_000_000, late).unwrap();
            failures(2000, 65, &readings)
        };
        assert_eq!(with_late_packets(14), ["switch lateness, p99.67"]);
        assert_eq!(with_late_packets(4), [] as [&str; 0]);
    }

    #[test]
    fn a_queue_is_a_result_only_if_the_nodes_had_their_cores() {
        let waiting = |share| Readings { core_wait: Some(share), ..Readings::default() };
        assert_eq!(failures(2000, 900, &waiting(0.5)), ["a node's wait for a core"]);
        assert_eq!(failures(2000, 900, &waiting(0.05)), [] as [&str; 0]);
        assert_eq!(failures(2000, 65, &waiting(0.5)), [] as [&str; 0]);
    }

    #[test]
    fn a_generator_that_never_reached_the_recording_fails_the_check() {
        assert_eq!(failures(0, 65, &Readings::default()), ["load that was never sent"]);
    }
}
