//! Standing for election and voting (§5.2), with pre-vote (dissertation §9.6) and the hold-off that
//! protects a live leader (dissertation §4.2.3).

use std::time::Duration;

use rand::RngExt;

use super::config::ReadMode;
use super::entry::Position;
use super::leader::Leader;
use super::message::{Ballot, Message};
use super::mistake::planted;
use super::{Cx, Raft, State};
use crate::{NodeId, Term, Time};

pub(super) struct Candidate {
    /// Whether it is only asking for pre-votes.
    pub(super) trial: bool,
    /// The other nodes that said yes.
    pub(super) granted: Vec<NodeId>,
}

impl Raft {
    pub(super) fn reset_election_timer(&mut self, now: Time) {
        let range = &self.replica.config.election_timeout;
        let spread = Time::from(range.end.saturating_sub(range.start)).0;
        let extra = if spread == 0 { 0 } else { self.rng.random_range(0..spread) };
        self.election_at = now + range.start + Duration::from_nanos(extra);
    }

    /// Promises to help elect nobody for the least election timeout. Leases rest on this.
    pub(super) fn hold_off(&mut self, now: Time) {
        self.held_until = now + self.replica.config.election_timeout.start;
        self.reset_election_timer(now);
    }

    pub(super) fn election_timeout(&mut self, cx: &mut Cx) {
        // A node whose disk has stalled would collect votes that it cannot use.
        if self.may_stand() && !self.replica.vote_is_stalled(cx.now) {
            let kind = if self.replica.config.pre_vote { Ballot::Trial } else { Ballot::Regular };
            self.stand(kind, cx);
        } else {
            self.follow(None, cx);
            self.reset_election_timer(cx.now);
        }
    }

    /// An operator's call to stand. It overrides the hold-off, unless a lease may rest on that.
    pub(super) fn campaign(&mut self, cx: &mut Cx) {
        let idle = matches!(
            self.state,
            State::Follower(_) | State::Candidate(Candidate { trial: true, .. })
        );
        if !idle || !self.may_stand() {
            return;
        }
        if self.replica.config.reads != ReadMode::Lease {
            self.stand(Ballot::Transfer, cx);
        } else if cx.now >= self.held_until {
            self.stand(Ballot::Regular, cx);
        }
    }

    pub(super) fn may_stand(&self) -> bool {
        self.replica.membership.may_stand(self.replica.id, self.replica.commit)
    }

    pub(super) fn stand(&mut self, kind: Ballot, cx: &mut Cx) {
        let (id, term, trial) =
            (self.replica.id, Term(self.replica.term.0 + 1), kind == Ballot::Trial);
        if !trial {
            self.replica.set_vote(term, Some(id), cx);
        }
        self.enter(State::Candidate(Candidate { trial, granted: Vec::new() }), None, cx);
        self.reset_election_timer(cx.now);
        // These leave while the vote is being synced, so they claim only what a crash would leave.
        let last = self.replica.log.position(self.replica.durable()).unwrap_or_default();
        for voter in self.replica.members().all_voters().filter(|&voter| voter != id) {
            cx.send(voter, Message::Canvass { term, last, kind });
        }
        self.tally(cx);
    }

    pub(super) fn canvassed(
        &mut self,
        from: NodeId,
        term: Term,
        last: Position,
        kind: Ballot,
        cx: &mut Cx,
    ) {
        let (config, own) = (&self.replica.config, self.replica.log.last());
        let up_to_date =
            if planted!(config, VoteByLength) { last.index >= own.index } else { last >= own };
        let held = cx.now < self.held_until || matches!(self.state, State::Leader(_));
        if kind == Ballot::Trial {
            let granted = term > self.replica.term && up_to_date && !held;
            // A refusal teaches the term, or the best log could stay behind in term for ever.
            let term = if granted { term } else { self.replica.term };
            return cx.send(from, Message::PreVote { term, granted });
        }
        // A node that missed its own removal must not depose leaders that it could never replace.
        let removed = !up_to_date && !self.replica.members().votes(from);
        if removed || (held && config.check_quorum && kind == Ballot::Regular) {
            return;
        }
        let free = term > self.replica.term
            || (term == self.replica.term && self.replica.vote.is_none_or(|vote| vote == from));
        if !(free && up_to_date) {
            self.observe_term(term, cx);
            return cx.send(from, Message::Vote { term: self.replica.term, granted: false });
        }
        if (self.replica.term, self.replica.vote) != (term, Some(from)) {
            let newer = term > self.replica.term;
            self.replica.set_vote(term, Some(from), cx);
            if newer || matches!(self.state, State::Candidate(_)) {
                self.follow(None, cx);
            }
        }
        self.reset_election_timer(cx.now);
        if planted!(self.replica.config, VoteBeforeSync) {
            return cx.send(from, Message::Vote { term, granted: true });
        }
        cx.send_when_durable(from, Message::Vote { term, granted: true });
    }

    /// Counts a vote, or with `trial` a pre-vote, that was granted for `term`.
    pub(super) fn granted(&mut self, from: NodeId, term: Term, trial: bool, cx: &mut Cx) {
        if let State::Candidate(candidate) = &mut self.state
            && candidate.trial == trial
            && term.0 == self.replica.term.0 + u64::from(trial)
            && !candidate.granted.contains(&from)
        {
            candidate.granted.push(from);
            self.tally(cx);
        }
    }

    pub(super) fn tally(&mut self, cx: &mut Cx) {
        let State::Candidate(Candidate { trial, granted }) = &mut self.state else { return };
        let id = self.replica.id;
        if !self.replica.membership.quorum.is_met(|voter| voter == id || granted.contains(&voter)) {
            return;
        }
        if *trial {
            self.stand(Ballot::Regular, cx);
        } else if self.replica.vote_is_durable() {
            let leader = Leader::new(&self.replica, std::mem::take(granted), cx.now);
            self.enter(State::Leader(Box::new(leader)), Some(id), cx);
        }
    }
}
