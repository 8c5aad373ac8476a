//! Learners and joint consensus.

use super::setup::*;
use super::snapshots::tiny;

fn reconfigure(voters: &[NodeId], learners: &[NodeId]) -> Command {
    Command::Reconfigure { voters: voters.to_vec(), learners: learners.to_vec() }
}

/// Three voters, and n4 and n5 waiting to be added.
fn with_spares(tweak: impl FnOnce(&mut Config)) -> Cluster {
    let mut cluster = Cluster::led(3, tweak);
    cluster.add_node();
    cluster.add_node();
    cluster
}

#[test]
fn a_learner_gets_the_log_but_counts_in_no_quorum_and_never_stands() {
    let mut cluster = with_spares(tiny);
    cluster.fill(N1, 20);
    cluster.command(N1, reconfigure(&[N1, N2, N3], &[N4, N5]));
    cluster.converge();
    assert_eq!(cluster.status(N4).members.learners, [N4, N5]);
    cluster.partition(&[N1, N4, N5]);
    let write = cluster.offer(N1, put("x", "1"));
    cluster.command(N4, Command::Campaign);
    cluster.run_for(ms(2000));
    assert_eq!(cluster.outcome(write), Some(Outcome::Unknown(Reason::NoLeader)));
    assert_eq!((cluster.status(N4).role, cluster.status(N4).term), (Role::Learner, Term(1)));
}

#[test]
fn growing_passes_through_joint_consensus() {
    let mut cluster = with_spares(|_| ());
    let all = cluster.ids();
    for _ in 0..2 {
        cluster.command(N1, reconfigure(&all, &[]));
    }
    cluster.converge();
    let members = |outgoing: &[NodeId]| {
        Event::Members(Members {
            voters: all.clone(),
            outgoing: outgoing.to_vec(),
            learners: vec![],
        })
    };
    assert_eq!(cluster.node(N1).events[3..], [members(&[N1, N2, N3]), members(&[])]);
    cluster.crash(N1);
    cluster.crash(N2);
    cluster.elect(N5);
    assert_eq!(cluster.ask(N5, put("x", "1")), Outcome::Written);
}

#[test]
fn joint_consensus_needs_a_majority_of_the_old_and_of_the_new() {
    for side in [[N1, N2, N3], [N1, N4, N5]] {
        let mut cluster = with_spares(|_| ());
        cluster.partition(&side);
        cluster.command(N1, reconfigure(&[N1, N4, N5], &[]));
        cluster.command(N1, reconfigure(&[N1], &[]));
        cluster.run_for(ms(100));
        assert_eq!(
            (cluster.status(N1).commit_index, cluster.status(N1).last_index),
            (Index(1), Index(2))
        );
        cluster.heal();
        cluster.converge();
        assert_eq!(cluster.status(N4).members.voters, [N1, N4, N5]);
    }
}

#[test]
fn the_next_leader_finishes_a_change() {
    let mut cluster = with_spares(|_| ());
    cluster.drop_if(|packet| packet.is_to(N1));
    cluster.command(N1, reconfigure(&[N2, N3, N4], &[]));
    cluster.crash(N1);
    cluster.converge();
    assert_eq!(
        cluster.status(N4).members,
        Members { voters: vec![N2, N3, N4], ..Members::default() }
    );
}

#[test]
fn a_leader_that_removes_itself_hands_over_at_once() {
    let mut cluster = Cluster::led(3, |_| ());
    cluster.command(N1, reconfigure(&[N2, N3], &[]));
    assert_eq!(cluster.status(N1).role, Role::Learner);
    let successor = cluster.leader().unwrap();
    cluster.run_for(ms(2000));
    assert_eq!((cluster.leader(), cluster.status(successor).term), (Some(successor), Term(2)));
}

#[test]
fn a_removed_leader_stands_again_while_only_it_can_win() {
    let mut cluster = Cluster::led(2, |_| ());
    cluster.drop_if(
        |p| matches!(p.leader_message(), Some(LeaderMessage::AppendEntries { prev_log, .. }) if prev_log.index.0 == 2),
    );
    cluster.command(N1, reconfigure(&[N2], &[]));
    cluster.restart(N1);
    cluster.heal();
    cluster.run_until(|cluster| cluster.leader() == Some(N2));
}

#[test]
fn a_leader_that_inherits_a_removal_leads_the_node_that_is_leaving() {
    let mut cluster = Cluster::led(3, plain);
    // n2 never gets the entry that ends joint consensus, so n3 remains a voter to it.
    cluster.drop_if(|p| {
        p.is_to(N2)
            && matches!(p.leader_message(), Some(LeaderMessage::AppendEntries { prev_log, .. }) if prev_log.index.0 >= 2)
    });
    cluster.command(N1, reconfigure(&[N1, N2], &[]));
    cluster.restart(N1);
    cluster.elect(N1);
    let term = cluster.status(N1).term;
    cluster.run_for(ms(3000));
    assert_eq!((cluster.status(N3).leader, cluster.status(N1).term), (Some(N1), term));
}

#[test]
fn a_node_that_missed_its_removal_deposes_nobody() {
    let mut cluster = Cluster::led(3, plain);
    cluster.crash(N3);
    cluster.command(N1, reconfigure(&[N1, N2], &[]));
    cluster.restart(N3);
    cluster.run_for(ms(3000));
    assert!(cluster.status(N3).term > Term(5));
    assert_eq!((cluster.leader(), cluster.status(N1).term), (Some(N1), Term(1)));
}

#[test]
pub(super) fn an_uncommitted_membership_goes_with_its_entry() {
    for snapshot_entries in [1000, 2] {
        let mut cluster = with_spares(|config| config.snapshot_entries = snapshot_entries);
        cluster.partition(&[N1]);
        cluster.command(N1, reconfigure(&[N1, N4, N5], &[]));
        cluster.elect(N2);
        cluster.run_for(ms(300));
        cluster.fill(N2, 10);
        cluster.heal();
        cluster.converge();
        cluster.partition(&[N1, N3]);
        cluster.elect(N1);
    }
}

#[test]
fn a_membership_without_voters_is_ignored() {
    let mut cluster = Cluster::led(3, |_| ());
    cluster.command(N1, reconfigure(&[], &[N1]));
    assert_eq!(cluster.status(N1).last_index, Index(1));
}
