//! Each check, on made-up evidence from ten seconds of 200 writes a second.

use std::sync::Arc;
use std::time::Duration;

use quorumbox_engine::experiment::{CompletedOp, Election, InjectedFault, KeyId, Kind, OpResult};
use quorumbox_engine::live::DiskTimes;
use quorumbox_model::cell::Arrivals;
use quorumbox_model::plan::PlannedCell;
use quorumbox_netem::{HostId, LinkSpec};
use quorumbox_node::{NodeId, Term};

use super::*;
use crate::profile::{Overrides, load_text};
use crate::run::attempt::sample;

const SECOND: u64 = 1_000_000_000;
const NONE: [&str; 0] = [];
const FLOOR: &str = "median write below the floor of constant delays, from east";

/// Under n1, a write takes 64 ms. Under n2, it takes 126.
const PROFILE: &str = "
regions: [east, west, north]
network: {same_region: {rtt: 0ms}, other: {rtt: 100ms}, links: [{between: [east, west], rtt: 62ms}]}
disk: {fsync: 2ms}
sizes: [3]
clients: [east]
";

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn cell(more: &str) -> (Cell, Arc<dyn System>) {
    let plan = load_text("test", &format!("{PROFILE}{more}"), &Overrides::default());
    let PlannedCell { mut cell, system, .. } = plan.unwrap().cells.remove(0);
    cell.workload.load = Load::Open { per_second: 200.0, arrivals: Arrivals::Even };
    (cell, system)
}

/// It starts as a run in which every check is made and passes.
struct Case {
    cell: Cell,
    system: Arc<dyn System>,
    script: Script,
    observations: Observations,
    latencies: Vec<Duration>,
    readings: Readings,
}

impl Case {
    fn new() -> Self {
        let (cell, system) = cell("");
        let probes =
            |(from, to)| PairRtts { from, to, rtts: vec![cell.topology.rtt(from, to); MIN_PROBES] };
        let mut readings = Readings {
            links: cell.topology.pairs().map(probes).collect(),
            disks: vec![DiskTimes { lateness: punctual(), real_sync: None }],
            core_wait: Some(0.0),
            foreign_cpu: Some(0.0),
            ..Readings::default()
        };
        readings.switch.lateness.record(10_000).unwrap();
        let observations = Observations {
            recording: Time(0)..Time(10 * SECOND),
            leader: Some(NodeId::at(0)),
            ..Observations::default()
        };
        Self {
            cell,
            system,
            script: Script::Record,
            observations,
            latencies: vec![ms(65); 2000],
            readings,
        }
    }

    fn with(change: impl FnOnce(&mut Self)) -> Checks {
        let mut case = Self::new();
        change(&mut case);
        let write = |(latency, number): (&Duration, u64)| {
            let intended = Time(number * SECOND / 200);
            sample(&CompletedOp {
                site: 0,
                key: KeyId(0),
                kind: Kind::Write(None),
                intended,
                invoke: intended,
                complete: intended + *latency,
                result: OpResult::Written,
            })
        };
        let evidence = Evidence {
            cell: &case.cell,
            system: &*case.system,
            ideal_ms: Some(64.0),
            script: case.script,
            observations: &case.observations,
            samples: &Samples::new(case.latencies.iter().zip(0..).map(write).collect()),
            generator_lateness: &punctual(),
            readings: &case.readings,
        };
        evidence.checks()
    }

    fn close_the_loop(&mut self) {
        self.cell.workload.load = Load::Closed { in_flight: 8 };
    }

    fn inject_at(&mut self, at: Time) {
        self.observations.faults.push(InjectedFault {
            what: "kill n3".to_owned(),
            during: at..at,
            caught_up_after: None,
        });
    }

    fn link(&mut self, from: usize, to: usize) -> &mut LinkSpec {
        &mut self.cell.topology.links[from][to]
    }
}

fn punctual() -> Timings {
    vec![(10_000, 1)].into()
}

fn failed(change: impl FnOnce(&mut Case)) -> Vec<String> {
    let made = Case::with(change).made.into_iter();
    made.filter(|check| !check.passed()).map(|check| check.what).collect()
}

fn not_made(change: impl FnOnce(&mut Case)) -> Vec<String> {
    Case::with(change).not_made.into_iter().map(|check| check.what).collect()
}

#[test]
fn a_stall_that_could_move_the_p99_fails_the_check_and_a_shorter_one_does_not() {
    let with_late_packets = |late| {
        failed(|case| {
            case.readings.switch.lateness.record_n(10_000, 2000 - late).unwrap();
            case.readings.switch.lateness.record_n(15_000_000, late).unwrap();
        })
    };
    assert_eq!(with_late_packets(14), ["switch lateness, p99.67"]);
    assert_eq!(with_late_packets(4), NONE);
}

#[test]
fn a_queue_is_a_result_only_if_the_nodes_had_their_cores() {
    let waiting = |latency, share| {
        failed(|case| {
            case.latencies.fill(ms(latency));
            case.readings.core_wait = Some(share);
        })
    };
    assert_eq!(waiting(900, 0.5), ["a node's wait for a core"]);
    assert_eq!(waiting(900, 0.05), NONE);
    assert_eq!(waiting(65, 0.5), NONE);
}

#[test]
fn a_generator_that_never_reached_the_recording_fails_the_check() {
    let unsent =
        failed(|case| (case.latencies, case.observations.unreached) = (Vec::new(), ms(10_000)));
    assert_eq!(unsent, ["load that was never sent"]);
}

#[test]
fn a_check_without_a_reading_is_not_made() {
    assert_eq!(not_made(|_| {}), NONE);
    assert_eq!(not_made(|case| case.readings.links[1].rtts.truncate(4)), ["link round trips"]);
    assert_eq!(not_made(|case| case.readings.links.clear()), ["link round trips"]);
    assert_eq!(not_made(|case| case.readings.switch.lateness.reset()), ["switch lateness"]);
    assert_eq!(not_made(|case| case.readings.disks[0].lateness.0.reset()), ["disk lateness"]);
    assert_eq!(not_made(|case| case.readings.core_wait = None), ["a node's wait for a core"]);
    let closed = not_made(|case| {
        case.close_the_loop();
        case.readings.foreign_cpu = None;
    });
    assert_eq!(closed, ["CPU taken by other programs"]);
    let trials = not_made(|case| (case.script, case.readings.disks) = (Script::Trials(5), vec![]));
    assert_eq!(trials, ["disk lateness during trials"]);
}

#[test]
fn a_part_that_the_cell_lacks_needs_no_check() {
    let lacking = not_made(|case| {
        case.cell.topology.direct = true;
        case.cell.topology.nodes.iter_mut().for_each(|node| node.disk = Disk::Real);
        case.readings = Readings { core_wait: Some(0.0), ..Readings::default() };
    });
    assert_eq!(lacking, NONE);
}

#[test]
fn a_wrong_delay_is_caught_on_a_link_with_a_bandwidth() {
    let wrong = failed(|case| {
        case.link(0, 1).bandwidth = Some(1_000_000);
        let pair = &mut case.readings.links[0];
        assert_eq!((pair.from, pair.to), (HostId(0), HostId(1)));
        pair.rtts.fill(ms(64));
    });
    assert_eq!(wrong, ["RTT error between n1 and n2"]);
}

#[test]
fn a_stop_fails_any_kind_of_load() {
    let kinds: [fn(&mut Case); 3] =
        [|_| {}, Case::close_the_loop, |case| case.script = Script::Trials(5)];
    for kind in kinds {
        let stopped_for = |stop| {
            failed(|case| {
                kind(case);
                case.readings.longest_stop = stop;
            })
        };
        assert_eq!(stopped_for(ms(900)), ["longest stop of the run"]);
        assert_eq!(stopped_for(ms(30)), NONE);
    }
}

#[test]
fn a_median_below_the_floor_fails_the_check() {
    assert_eq!(failed(|case| case.latencies.fill(ms(64))), NONE);
    assert_eq!(failed(|case| case.latencies.fill(ms(63))), [FLOOR]);
    let closed = failed(|case| {
        case.close_the_loop();
        case.latencies.fill(ms(63));
    });
    assert_eq!(closed, [FLOOR]);
    assert_eq!(failed(|case| case.observations.leader = Some(NodeId::at(1))), [FLOOR]);
}

#[test]
fn a_delay_that_varies_is_no_part_of_the_floor() {
    let with_jitter = |latency| {
        failed(|case| {
            case.link(0, 1).jitter = ms(5);
            case.latencies.fill(ms(latency));
        })
    };
    assert_eq!(with_jitter(33), NONE);
    assert_eq!(with_jitter(32), [FLOOR]);
}

#[test]
fn the_floor_holds_only_until_a_fault_or_a_new_leader() {
    let faster_after = |event: fn(&mut Case)| {
        failed(|case| {
            case.latencies[400..].fill(ms(10));
            event(case);
        })
    };
    assert_eq!(faster_after(|_| {}), [FLOOR]);
    assert_eq!(faster_after(|case| case.inject_at(Time(2 * SECOND))), NONE);
    let elect = |case: &mut Case| {
        let election = Election { at: Time(2 * SECOND), node: NodeId::at(1), term: Term(2) };
        case.observations.elections.push(election);
    };
    assert_eq!(faster_after(elect), NONE);
    assert_eq!(not_made(|case| case.inject_at(Time(SECOND / 10))), [FLOOR_CHECK]);
}

#[test]
fn a_server_behind_an_adapter_has_no_known_floor() {
    let external = |case: &mut Case| {
        (case.cell, case.system) = cell("system: external");
        case.latencies.fill(ms(1));
    };
    assert_eq!((failed(external), not_made(external)), (vec![], vec![FLOOR_CHECK.to_owned()]));
}

#[test]
fn a_leaderless_store_s_floor_is_that_of_its_nearest_keys() {
    let with = |store: &str, latency| {
        failed(|case| {
            (case.cell, case.system) = cell(&format!("system: leaderless\nleaderless: {store}"));
            case.latencies.fill(ms(latency));
        })
    };
    // Two thirds of these keys are far away, and the ideal is their mean with the rest.
    assert_eq!(with("{replicas: 1, w: 1, r: 1}", 2), NONE);
    assert_eq!(with("{replicas: 1, w: 1, r: 1}", 1), [FLOOR]);
    assert_eq!(with("{w: 2, r: 2}", 64), NONE);
    assert_eq!(with("{w: 2, r: 2}", 63), [FLOOR]);
}
