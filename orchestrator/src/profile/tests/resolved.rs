//! A resolved profile repeats its run.

use super::*;
use crate::profile::{BUILT_INS, load};

#[track_caller]
pub(super) fn assert_repeats(plan: &Plan) {
    let again = load_text("profile", &plan.resolved_yaml, &Overrides::default());
    let again = again.unwrap_or_else(|error| panic!("{error}\n{}", plan.resolved_yaml));
    assert_eq!(format!("{again:?}"), format!("{plan:?}"));
}

#[test]
fn every_built_in_repeats() {
    for built_in in BUILT_INS {
        assert_repeats(&load(built_in.name, &Overrides::default()).unwrap());
    }
}

#[test]
fn values_that_differ_by_cell_are_kept_by_cell() {
    let more = "failover: {}\nsweep: {network.links.0.rtt: [62ms, 400ms]}\nfaults: [{random: {}}]";
    let systems = vec!["raft".parse().unwrap(), "leaderless".parse().unwrap()];
    let plan =
        try_plan(more, &Overrides { seed: Some(7), systems, ..Overrides::default() }).unwrap();
    assert_repeats(&plan);
    let edited = plan
        .resolved_yaml
        .replace("raft.election_timeout: 2s..4s", "raft.election_timeout: 3s..4s");
    let cells = load_text("profile", &edited, &Overrides::default()).unwrap().cells;
    assert_eq!([0, 2].map(|at| elections(&cells[at]).timeout.start), [ms(600), ms(3000)]);
}

#[test]
fn defaults_do_not_leak_into_cases_that_set_their_own() {
    let more = "sizes: [5]\nnodes: {n5: {fsync: real}}
cases:
  plain: {}
  inside: {availability.node: 99%, clients.west: 100%, disk.fsync.exponential: 2ms, workload.key_choice: single}
  whole: {raft: {heartbeat: 1s}, workload: {rate: max}, network: none, failover.trials: 3}";
    assert_repeats(&try_plan(more, &Overrides::default()).unwrap());
    assert_repeats(&try_plan(more, &Overrides { sizes: vec![3], ..Overrides::default() }).unwrap());
}
