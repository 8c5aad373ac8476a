//! Real traffic and real logs, damaged. Neither protocol guarantees correct answers on corrupt
//! input, but no node or client may panic, hang or flood the network.

mod script;

use proptest::prelude::*;

const WAIT: [u8; 5] = [7, 7, 255, 0, 0];
const ISOLATE_OR_HEAL: [u8; 5] = [7, 0, 0, 0, 0];

/// Isolates n1 for long enough to need a snapshot, then damages a frame and a file.
#[test]
fn scripts_reach_snapshots_damaged_messages_and_refused_stores() {
    let (frame, file) = ([7, 9, 0, 2, 1], [7, 6, 0, 9, 1]);
    let script = [WAIT, ISOLATE_OR_HEAL, WAIT, WAIT, ISOLATE_OR_HEAL, WAIT, frame, file];
    let raft = script::raft(0, script.as_flattened());
    assert!(raft.writes > 10 && raft.snapshots > 0, "{raft:?}");
    assert_eq!((raft.damaged_messages, raft.refused_stores), (1, 1));
    let leaderless = script::leaderless(0, script.as_flattened());
    assert!(leaderless.writes > 10 && leaderless.refused_stores == 1, "{leaderless:?}");
}

#[test]
fn no_number_in_a_snapshot_takes_a_follower_back_or_overflows() {
    let (zero, highest) = (0, 16);
    for (at, how) in (0..100).flat_map(|at| [(at, zero), (at, highest)]) {
        let script = [WAIT, ISOLATE_OR_HEAL, WAIT, ISOLATE_OR_HEAL, [2, 13, 3, at, how]];
        script::raft(32, script.as_flattened());
    }
}

#[test]
fn a_stored_session_may_claim_to_be_from_the_future() {
    let script = [
        [3, 33, 0, 0, 0],
        [4, 0, 0, 0, 0],
        [5, 10, 95, 163, 74],
        [7, 22, 183, 70, 143],
        [6, 36, 134, 119, 219],
    ];
    script::raft(116, script.as_flattened());
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn raft_survives(settings: u8, script in prop::collection::vec(any::<[u8; 5]>(), 1..40)) {
        script::raft(settings, script.as_flattened());
    }

    #[test]
    fn the_leaderless_store_survives(
        settings: u8, script in prop::collection::vec(any::<[u8; 5]>(), 1..40),
    ) {
        script::leaderless(settings, script.as_flattened());
    }
}
