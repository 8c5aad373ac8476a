//! Proves that each planted bug makes a scripted test fail.

use std::cell::Cell;
use std::panic::catch_unwind;

use super::{client, elections, membership, reads, replication};
use quorumbox_node::raft::PlantedBug;

thread_local! {
    /// The bug to plant in clusters made on this thread.
    pub(super) static PLANTED_BUG: Cell<Option<PlantedBug>> = const { Cell::new(None) };
}

#[test]
fn each_planted_bug_fails_its_script() {
    for planted_bug in PlantedBug::ALL {
        let script: fn() = match planted_bug {
            PlantedBug::CommitOldTerm => {
                replication::figure_8_an_earlier_terms_entry_is_not_committed_by_counting_copies
            }
            PlantedBug::VoteBeforeSync => elections::a_vote_is_granted_only_once_it_is_durable,
            PlantedBug::AckBeforeSync => replication::a_copy_counts_only_once_it_is_durable,
            PlantedBug::VoteByLength => {
                elections::a_longer_log_with_an_earlier_last_term_gets_no_vote
            }
            PlantedBug::TruncateMatching => {
                replication::a_late_append_does_not_truncate_entries_that_match
            }
            PlantedBug::ReadBeforeCommit => {
                reads::a_new_leader_reads_only_after_committing_in_its_term
            }
            PlantedBug::ConfirmWithOldReply => {
                reads::a_reply_to_an_earlier_heartbeat_confirms_no_read
            }
            PlantedBug::KeepLease => {
                reads::a_lease_ends_before_any_node_votes_even_with_clock_drift
            }
            PlantedBug::ApplyTwice => client::a_retried_write_applies_once,
            PlantedBug::FailAppended => {
                client::a_write_that_was_appended_is_never_reported_as_failed
            }
            PlantedBug::KeepMembership => membership::an_uncommitted_membership_goes_with_its_entry,
        };
        PLANTED_BUG.set(Some(planted_bug));
        assert!(catch_unwind(script).is_err(), "{planted_bug:?} went unnoticed");
    }
}
