//! A wrong profile is refused with its line, its key and the fix.

use super::*;

#[track_caller]
pub(super) fn assert_refused(table: &[(&str, &str)]) {
    for (more, words) in table {
        let error = try_plan(more, &Overrides::default()).map(drop).expect_err(more).to_string();
        assert!(error.contains(words), "{more}\ngave: {error}\nnot: {words}");
    }
}

#[test]
fn errors_name_the_line_the_key_and_the_fix() {
    assert_refused(&[
        ("size: [3]", "test.yaml:8: size: unknown key; did you mean `sizes`?"),
        ("raft: {heartbeat: 62,5ms}", "`62,5ms` has a comma"),
        ("workload: {rate: 5000, value_size: 1048576}", "past the limit of 4 GB"),
        ("swep: {}", "test.yaml:8: swep: unknown key; did you mean `sweep`?"),
        (
            "raft:\n  pre_vote: true\n  hartbeat: 5ms",
            ":10: raft.hartbeat: unknown key; did you mean `heartbeat`?",
        ),
        (
            "    - {between: [n1, n2], rtt: 62}",
            ":8: network.links.4.rtt: `62` has no unit; write 62ms",
        ),
        ("    - {between: [n1, n2], loss: 0.1}", "network.links.4.loss: `0.1` has no unit"),
        ("    - {between: [west, east], rtt: 1ms}", ":8: network.links.4: duplicate of link 0"),
        ("    - {between: [eats, n2], rtt: 1ms}", "unknown region `eats`; did you mean `east`?"),
        ("    - {between: [n1, n9], rtt: 1ms}", "there is no n9 among 3 nodes"),
        (
            "    - {between: [n1, west], rtt: 1ms}\n    - {between: [east, n2], rtt: 2ms}",
            "neither is more specific",
        ),
        ("sizes: [3]\nsizes: [5]", ":9: duplicate key `sizes`"),
        ("sizes: [3, 0]", ":8: sizes: a cluster of 0 cannot run"),
        ("sizes: [3, 3]", "sizes.1: duplicate"),
        ("sizes: [3]\nplacements: {a: [east]}", "remove `sizes`"),
        (
            "placements: {a: [east/a, east/z]}",
            "placements.a.1: unknown zone `east/z`; use one of: east/a, east/b",
        ),
        ("clients: {east: 70%, west: 20%}", "the shares add up to 90%"),
        ("disk: {fsync: {p50: 2ms, p99: 1ms}}", "disk.fsync: percentiles must"),
        ("disk: {fsync: {p99: 40ms}}", "disk.fsync: these percentiles do not say how long"),
        ("disk: {fsync: {min: 1ms, p99: 4ms, max: 9ms}}", "give the median too"),
        ("nodes: {n1: {fsync: {sum: [1ms, {max: 9ms}]}}}", "give the median too"),
        ("    - {from: n1, to: n2, delay: {p90: 9ms}}", "give the median too"),
        ("faults: [{disk: {nodes: n1, fsync: {p50: 2ms}}}]", "add `p99`, or write 2ms"),
        ("disk: {fsync: -1ms}", "is negative"),
        ("workload: {rate: .nan}", ":8: workload.rate: write a finite number"),
        ("workload:\n  duration: 1,5s", "has a comma; write a decimal point"),
        (
            "cases:\n  a: {}\n  b:\n    raft.heartbeat: 50",
            ":11: cases.b.raft.heartbeat: `50` has no unit",
        ),
        ("cases: {a: {faults.3.kill: n1}}", "cases.a.faults.3.kill: this list has 0 items"),
        (
            "sweep:\n  workload.reads:\n    - 1%\n    - 101%",
            ":11: sweep.workload.reads.1: `101%` is more than all",
        ),
        (
            "leader: n4\ncases: {big: {sizes: 5}, small: {}}",
            ":8: leader: there is no n4 among 3 nodes; name one up to n3 (in case small)",
        ),
    ]);
}

#[test]
fn settings_that_a_system_cannot_honour_are_refused() {
    assert_refused(&[
        ("raft: {reads: lease, check_quorum: false}", "raft.reads: a lease is safe only"),
        (
            "raft: {election_timeout: 100ms, heartbeat: 100ms}",
            "raft.heartbeat: followers would time out",
        ),
        ("raft: {heartbeat: 0}", "raft.heartbeat: out of range"),
        ("system: leaderless\nworkload: {cas: 1%}", "a cas needs consensus"),
        ("system: leaderless\nleaderless: {w: 4}", "leaderless.w: w must be from 1 to"),
        ("system: leaderless\nleaderless: {abd: true, r: 1}", "leaderless.abd: abd needs"),
        ("system: leaderless\nleaderless: {replicas: 2, w: local_quorum}", "no replica in east"),
        ("system: etcd\nraft: {reads: lease}", "etcd offers no such read"),
        ("system: etcd\nraft: {election_timeout: 150ms..200ms}", "etcd draws from T..2T"),
        ("service: {unanswered: 1%}", "has no per-request delays"),
        ("failover: {lagging: 2}", "write at most 1"),
        ("expect: {read: {p99: 1ms}}", "expect.read: this run would not measure it"),
    ]);
}

#[test]
fn a_wrong_argument_is_blamed() {
    for (set, words) in [
        (
            "raft.hartbeat=5ms",
            "--set raft.hartbeat=5ms: raft.hartbeat: unknown key; did you mean `heartbeat`?",
        ),
        (
            "rafft.heartbeat=5ms",
            "--set rafft.heartbeat=5ms: rafft: unknown key; did you mean `raft`?",
        ),
        ("workload.rate", "write KEY=YAML"),
        (
            "network.links.1={between: [n1, n2], rtt: 1ms}",
            "no link from east to europe; add `- {between: [east, europe]",
        ),
        ("workload.keys=7", "replace this in every cell"),
    ] {
        let error =
            try_plan("cases: {a: {workload.keys: 5}}", &setting(&[set])).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    let typo =
        load_text("test", "cloud: aws\nregions: [us-east-1, eu-west1]", &Overrides::default());
    assert!(typo.unwrap_err().message.contains("did you mean `eu-west-1`?"));
}

#[test]
fn input_past_a_limit_is_refused() {
    let laughs =
        (1..9).map(|n| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(",")));
    let laughs = format!("a0: &a0 [{}]\n{}", "x,".repeat(500), laughs.collect::<String>());
    let eleven = "[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]";
    let keys = |count| (0..count).map(|n| format!("k{n}: 1,")).collect::<String>();
    assert_refused(&[
        (&format!("derived: {{raft-n3: {{{}}}}}", keys(2001)), "the limit of 2000 keys"),
        (&format!("cases: {{a: {{{}}}}}", keys(101)), "`a` is past the limit of 100 keys"),
        (&format!("sweep: {{{}}}", keys(101)), "sweep: past the limit of 100 keys"),
        (&format!("name: {}", "x".repeat(101)), "the limit of 100 characters"),
        (&format!("clients: [{}]", "east,".repeat(33)), "the limit of 32 sites"),
        (&format!("disk: {{fsync: {{sum: [{}]}}}}", "1ms,".repeat(33)), "the limit of 32"),
        ("a: &a [*a]", "recursion limit"),
        ("workload: {keys: 100000001}", "the limit of 100000000"),
        ("failover: {trials: 1000001}", "the limit of 1000000"),
        (&laughs, "past the limit of 100000 values"),
        (&format!("a: {}", "[".repeat(20_000)), "the limit of 10000 brackets"),
        (
            &format!(
                "sweep: {{workload.keys: {eleven}, workload.rate: {eleven}, sizes: {eleven}}}"
            ),
            "1000 cells",
        ),
        ("sizes: [65]", "the limit of 64 nodes"),
        ("workload: {value_size: 2MiB}", "the limit of 1048576"),
        ("workload: {rate: 30000, duration: 1h}", "108000000 operations are past the limit"),
        ("workload: {rate: 1e9}", "the limit of 1000000"),
        ("workload: {duration: 99999999999999999999999s}", "past the limit"),
        ("workload: {duration: 1h}\nfaults: [{every: 2ms, for: 1ms, pause: n1}]", "10000 faults"),
        ("workload: {duration: 1h}\nfaults: [{random: {gap: 1ms}}]", "10000 faults"),
    ]);
}

#[test]
fn other_stands_in_for_a_region_of_ones_own_but_not_for_a_misspelt_one() {
    let with = |region| {
        let yaml = format!(
            "cloud: aws\nregions: [{region}, us-west-2, eu-west-1]\nnetwork: {{other: {{rtt: 9ms}}}}"
        );
        load_text("test", &yaml, &Overrides::default()).map(drop).map_err(|error| error.to_string())
    };
    assert_eq!(with("basement"), Ok(()));
    assert!(with("us-east1").unwrap_err().contains("did you mean `us-east-1`"));
}
