//! Elections, pre-vote, check-quorum and transfer.

use super::setup::*;

#[test]
fn a_cluster_elects_one_leader_and_keeps_it() {
    for size in 1..=7 {
        let mut cluster = Cluster::new(size, |_| ());
        cluster.run_for(ms(3000));
        let leader = cluster.leader().unwrap();
        for id in cluster.ids() {
            assert_eq!(
                (cluster.status(id).term, cluster.status(id).leader),
                (Term(1), Some(leader))
            );
        }
    }
}

#[test]
fn every_change_of_role_is_reported_with_its_term() {
    let mut cluster = Cluster::led(3, |_| ());
    let role = |role, term| Event::Role { role, term: Term(term) };
    let expected = [role(Role::Follower, 0), role(Role::Candidate, 1), role(Role::Leader, 1)];
    cluster.run_for(ms(200));
    assert_eq!(cluster.node(N1).events, expected);
    let follows = Event::Follows { leader: N1, term: Term(1) };
    assert_eq!(
        cluster.node(N2).events,
        [role(Role::Follower, 0), role(Role::Follower, 1), follows]
    );
}

#[test]
fn a_split_vote_is_settled_by_random_timeouts() {
    let mut cluster = Cluster::new(4, plain);
    cluster.partition(&[N1, N2]);
    cluster.command(N1, Command::Campaign);
    cluster.command(N3, Command::Campaign);
    assert_eq!([N1, N3].map(|id| cluster.status(id).role), [Role::Candidate; 2]);
    cluster.heal();
    cluster.run_until(|cluster| cluster.leader().is_some());
    assert_eq!(cluster.status(cluster.leader().unwrap()).term, Term(2));
}

#[test]
fn without_randomness_votes_split_for_ever() {
    let mut cluster = Cluster::new(3, |config| {
        plain(config);
        config.election_timeout = ms(150)..ms(150);
    });
    cluster.run_for(ms(1500));
    assert_eq!((cluster.leader(), cluster.status(N1).term), (None, Term(10)));
}

#[test]
fn a_request_from_a_stale_term_is_rejected_and_deposes_its_sender() {
    let mut cluster = Cluster::led(3, plain);
    cluster.partition(&[N1]);
    cluster.elect(N2);
    let before = cluster.status(N3);
    cluster.drop_if(|packet| packet.is_from(N2));
    cluster.offer(N1, put("x", "stale"));
    assert_eq!(cluster.status(N3), before);
    assert_eq!((cluster.status(N1).role, cluster.status(N1).term), (Role::Follower, Term(2)));
}

#[test]
pub(super) fn a_vote_is_granted_only_once_it_is_durable() {
    let mut cluster = Cluster::new(3, plain);
    cluster.partition(&[N3]);
    cluster.node(N2).stalled = true;
    cluster.command(N1, Command::Campaign);
    cluster.restart(N2);
    cluster.partition(&[N1]);
    cluster.elect(N3);
    assert_eq!(cluster.status(N1).role, Role::Candidate);
}

#[test]
fn a_vote_survives_a_restart() {
    let mut cluster = Cluster::new(3, plain);
    cluster.drop_if(|packet| packet.is_to(N3) || packet.is_to(N1));
    cluster.command(N1, Command::Campaign);
    cluster.restart(N2);
    cluster.partition(&[N1]);
    cluster.command(N3, Command::Campaign);
    assert_eq!(cluster.leader(), None);
}

#[test]
fn a_candidate_requests_votes_during_its_sync_but_leads_only_after_it() {
    let mut cluster = Cluster::new(3, |_| ());
    cluster.node(N1).stalled = true;
    cluster.command(N1, Command::Campaign);
    assert_eq!(
        cluster.count(|p| matches!(p.message, Message::RequestVoteResponse { granted: true, .. })),
        2
    );
    assert_eq!(cluster.status(N1).role, Role::Candidate);
    cluster.sync(N1);
    assert_eq!(cluster.status(N1).role, Role::Leader);
}

#[test]
fn a_candidate_advertises_only_its_durable_log() {
    let mut cluster = Cluster::led(3, plain);
    cluster.node(N2).stalled = true;
    cluster.fill(N1, 3);
    cluster.command(N2, Command::Campaign);
    let Message::RequestVote { last_log, .. } =
        cluster.sent.iter().rfind(|p| p.is_from(N2)).unwrap().message
    else {
        panic!("it requested no votes")
    };
    assert_eq!((last_log.index, cluster.status(N2).last_index), (Index(1), Index(4)));
}

#[test]
pub(super) fn a_longer_log_with_an_earlier_last_term_gets_no_vote() {
    let mut cluster = Cluster::led(3, plain);
    cluster.partition(&[N1]);
    for _ in 0..5 {
        cluster.offer(N1, put("x", "lost"));
    }
    cluster.elect(N2);
    cluster.crash(N2);
    cluster.heal();
    for _ in 0..2 {
        cluster.restart(N1);
        cluster.command(N1, Command::Campaign);
    }
    assert_eq!((cluster.leader(), cluster.status(N3).term), (None, Term(3)));
}

#[test]
fn a_refused_vote_does_not_reset_the_election_timer() {
    let mut cluster = Cluster::led(3, plain);
    cluster.partition(&[N3]);
    cluster.fill(N1, 1);
    cluster.crash(N1);
    cluster.heal();
    let deadline = cluster.protocol(N2).deadline();
    cluster.run_for(ms(100));
    cluster.command(N3, Command::Campaign);
    assert_eq!((cluster.status(N2).term, cluster.protocol(N2).deadline()), (Term(2), deadline));
}

#[test]
fn the_longest_log_learns_a_higher_term_from_a_refused_pre_vote() {
    let mut cluster = Cluster::led(3, |_| ());
    cluster.partition(&[N3]);
    cluster.fill(N1, 1);
    cluster.crash(N1);
    for _ in 0..4 {
        cluster.restart(N3);
        cluster.command(N3, Command::Campaign);
    }
    assert_eq!([N2, N3].map(|id| cluster.status(id).term), [Term(1), Term(5)]);
    cluster.heal();
    cluster.run_until(|cluster| cluster.leader() == Some(N2));
}

#[test]
fn a_returning_follower_deposes_the_leader_unless_pre_vote_is_on() {
    for pre_vote in [false, true] {
        let mut cluster = Cluster::led(3, |config| config.pre_vote = pre_vote);
        cluster.partition(&[N3]);
        cluster.run_for(ms(1000));
        cluster.heal();
        cluster.converge();
        cluster.run_for(ms(1000));
        assert_eq!(cluster.status(N1).term == Term(1), pre_vote);
    }
}

#[test]
fn a_partial_partition_causes_elections_only_in_plain_raft() {
    for guarded in [false, true] {
        let mut cluster = Cluster::led(3, |c| (c.pre_vote, c.check_quorum) = (guarded, guarded));
        cluster.drop_if(|p| (p.is_from(N1) && p.is_to(N3)) || (p.is_from(N3) && p.is_to(N1)));
        cluster.run_for(ms(2000));
        assert_eq!(cluster.status(N2).term == Term(1), guarded);
    }
}

#[test]
fn a_leader_that_hears_nothing_steps_down_only_with_check_quorum() {
    for check_quorum in [false, true] {
        let mut cluster = Cluster::led(3, |config| config.check_quorum = check_quorum);
        cluster.drop_if(|packet| packet.is_to(N1));
        cluster.run_for(ms(2000));
        assert_eq!(cluster.leader().unwrap() == N1, !check_quorum);
        assert_eq!(cluster.status(N1).role == Role::Leader, !check_quorum);
    }
}

#[test]
fn a_restarted_node_holds_its_vote_for_the_least_timeout() {
    let mut cluster = Cluster::led(3, |_| ());
    cluster.partition(&[N2]);
    cluster.run_for(ms(1000));
    cluster.restart(N2);
    let last_log = Position { term: Term(1), index: cluster.status(N2).last_index };
    let message = Message::RequestVote { term: Term(2), last_log, kind: VoteKind::Regular };
    for (wait, term) in [(149, 1), (1, 2)] {
        cluster.run_for(ms(wait));
        cluster.deliver(vec![Packet { from: N3.into(), to: N2.into(), message: message.clone() }]);
        assert_eq!(cluster.status(N2).term, Term(term));
    }
}

#[test]
fn a_transfer_waits_for_the_successor_to_catch_up_and_is_not_refused_votes() {
    let mut cluster = Cluster::led(3, |_| ());
    cluster.partition(&[N3]);
    cluster.fill(N1, 5);
    cluster.heal();
    cluster.command(N1, Command::Transfer(N3));
    assert_eq!(cluster.leader(), Some(N1));
    cluster.run_for(ms(50));
    assert_eq!((cluster.leader(), cluster.status(N3).term), (Some(N3), Term(2)));
}

#[test]
fn an_interrupted_transfer_blocks_neither_its_term_nor_the_next() {
    let mut cluster = Cluster::led(3, |_| ());
    cluster.crash(N3);
    cluster.command(N1, Command::Transfer(N3));
    assert_eq!(cluster.ask(N1, put("x", "1")), Outcome::Written);
    assert!(cluster.now >= Time::from(ms(300)));

    cluster.command(N1, Command::Transfer(N3));
    cluster.elect(N2);
    cluster.elect(N1);
    let write = cluster.offer(N1, put("x", "2"));
    assert_eq!(cluster.outcome(write), Some(Outcome::Written));
}
