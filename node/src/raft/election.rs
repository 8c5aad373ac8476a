//! Elections (§5.2), with pre-vote (dissertation §9.6) and the refusal to vote while a leader is
//! active (dissertation §4.2.3).

use std::time::Duration;

use rand::RngExt;

use super::entry::Position;
use super::leader::Leader;
use super::message::{Message, VoteKind};
use super::planted::planted;
use super::{Cx, Raft, State};
use crate::{NodeId, ReadMode, Role, Term, Time};

pub(super) struct Candidate {
    /// Whether it is only asking for pre-votes.
    pub(super) pre_vote: bool,
    /// The other nodes that granted their vote.
    pub(super) granted: Vec<NodeId>,
}

impl Raft {
    pub(super) fn reset_election_timer(&mut self, now: Time) {
        let range = &self.replica.config.election_timeout;
        let spread = Time::from(range.end.saturating_sub(range.start)).0;
        let extra = if spread == 0 { 0 } else { self.rng.random_range(0..spread) };
        self.election_deadline = now + range.start + Duration::from_nanos(extra);
    }

    /// Grants no votes for the minimum election timeout. Leases depend on this.
    pub(super) fn suspend_voting(&mut self, now: Time) {
        self.no_votes_until = now + self.replica.config.election_timeout.start;
        self.reset_election_timer(now);
    }

    pub(super) fn election_timeout(&mut self, cx: &mut Cx) {
        // A node whose disk has stalled would collect votes that it cannot use.
        if self.may_campaign() && !self.replica.vote_is_stalled(cx.now) {
            let kind =
                if self.replica.config.pre_vote { VoteKind::PreVote } else { VoteKind::Regular };
            self.start_election(kind, cx);
        } else {
            self.follow(None, cx);
            self.reset_election_timer(cx.now);
        }
    }

    /// Handles `Command::Campaign`. Nodes vote even if they have a leader, unless reads use leases.
    pub(super) fn campaign(&mut self, cx: &mut Cx) {
        if matches!(self.role(), Role::Candidate | Role::Leader) || !self.may_campaign() {
            return;
        }
        if self.replica.config.reads != ReadMode::Lease {
            self.start_election(VoteKind::Transfer, cx);
        } else if cx.now >= self.no_votes_until {
            self.start_election(VoteKind::Regular, cx);
        }
    }

    pub(super) fn may_campaign(&self) -> bool {
        self.replica.membership.may_campaign(self.replica.id, self.replica.commit_index)
    }

    pub(super) fn start_election(&mut self, kind: VoteKind, cx: &mut Cx) {
        let (id, term, pre_vote) =
            (self.replica.id, Term(self.replica.term.0 + 1), kind == VoteKind::PreVote);
        if !pre_vote {
            self.replica.set_vote(term, Some(id), cx);
        }
        self.enter(State::Candidate(Candidate { pre_vote, granted: Vec::new() }), None, cx);
        self.reset_election_timer(cx.now);
        // The requests are sent before the vote is synced, so they advertise only the durable log.
        let last_log = self.replica.log.position(self.replica.durable_index()).unwrap_or_default();
        for voter in self.replica.members().all_voters().filter(|&voter| voter != id) {
            cx.send(voter, Message::RequestVote { term, last_log, kind });
        }
        self.count_votes(cx);
    }

    pub(super) fn on_request_vote(
        &mut self,
        from: NodeId,
        term: Term,
        last_log: Position,
        kind: VoteKind,
        cx: &mut Cx,
    ) {
        let (config, own) = (&self.replica.config, self.replica.log.last());
        let by_length = planted!(config, VoteByLength);
        let up_to_date = if by_length { last_log.index >= own.index } else { last_log >= own };
        let has_leader = cx.now < self.no_votes_until || matches!(self.state, State::Leader(_));
        if kind == VoteKind::PreVote {
            let granted = term > self.replica.term && up_to_date && !has_leader;
            // A refusal carries our term, or the node with the best log might never reach it.
            let term = if granted { term } else { self.replica.term };
            return cx.send(from, Message::PreVoteResponse { term, granted });
        }
        // A node that missed its own removal must not depose leaders that it could never replace.
        let removed = !up_to_date && !self.replica.members().votes(from);
        if removed || (has_leader && config.check_quorum && kind == VoteKind::Regular) {
            return;
        }
        let free = term > self.replica.term
            || (term == self.replica.term && self.replica.voted_for.is_none_or(|id| id == from));
        if !(free && up_to_date) {
            self.observe_term(term, cx);
            let term = self.replica.term;
            return cx.send(from, Message::RequestVoteResponse { term, granted: false });
        }
        if (self.replica.term, self.replica.voted_for) != (term, Some(from)) {
            let newer = term > self.replica.term;
            self.replica.set_vote(term, Some(from), cx);
            if newer || matches!(self.state, State::Candidate(_)) {
                self.follow(None, cx);
            }
        }
        self.reset_election_timer(cx.now);
        if planted!(self.replica.config, VoteBeforeSync) {
            return cx.send(from, Message::RequestVoteResponse { term, granted: true });
        }
        cx.send_when_durable(from, Message::RequestVoteResponse { term, granted: true });
    }

    /// Counts a vote, or with `pre_vote` a pre-vote, that was granted for `term`.
    pub(super) fn on_vote(&mut self, from: NodeId, term: Term, pre_vote: bool, cx: &mut Cx) {
        if let State::Candidate(candidate) = &mut self.state
            && candidate.pre_vote == pre_vote
            && term.0 == self.replica.term.0 + u64::from(pre_vote)
            && !candidate.granted.contains(&from)
        {
            candidate.granted.push(from);
            self.count_votes(cx);
        }
    }

    pub(super) fn count_votes(&mut self, cx: &mut Cx) {
        let State::Candidate(Candidate { pre_vote, granted }) = &mut self.state else { return };
        let id = self.replica.id;
        if !self.replica.membership.quorum.is_met(|voter| voter == id || granted.contains(&voter)) {
            return;
        }
        if *pre_vote {
            self.start_election(VoteKind::Regular, cx);
        } else if self.replica.vote_is_durable() {
            let leader = Leader::new(&self.replica, std::mem::take(granted), cx.now);
            self.enter(State::Leader(Box::new(leader)), Some(id), cx);
        }
    }
}
