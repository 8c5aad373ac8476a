//! Which node a client asks, and how it finds another when that one fails it.
//!
//! A search asks every node at once who leads, and again after each backoff. Going round them in
//! turn would add up their round trips, and spend a whole attempt timeout on each silent one.

use std::time::Duration;

use super::ClientPolicy;
use super::message::{AttemptId, ClusterInfo};
use crate::{NodeId, Term, Time};

/// Keeps a search from spinning when the policy has no backoff.
const MIN_BACKOFF: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Target {
    pub(super) node: NodeId,
    /// Whether it is asked to go through the leader on the client's behalf.
    pub(super) forward: bool,
}

pub(super) struct Route {
    target: Option<Target>,
    /// A node that answers reads even without a leader.
    reader: Option<NodeId>,
    /// The latest term known to have a leader. Hints from earlier terms are stale.
    term: Term,
    /// The last attempt made before `target` was chosen. What befalls those says nothing about it.
    chosen_after: AttemptId,
    /// When the target last completed an operation.
    served: Option<Time>,
    search: Search,
    asked: Option<Time>,
}

#[derive(PartialEq, Eq)]
enum Search {
    Idle,
    /// Something went wrong, and nobody has been asked since.
    Due,
    /// Goes on until an operation succeeds: the first to answer may be a deposed leader.
    Running,
}

impl Route {
    pub(super) fn new(policy: &ClientPolicy) -> Self {
        let forward = !policy.follow_leader;
        Self {
            target: policy.nodes.first().map(|&node| Target { node, forward }),
            reader: None,
            term: Term(0),
            chosen_after: AttemptId::default(),
            served: None,
            search: Search::Idle,
            asked: None,
        }
    }

    pub(super) fn term(&self) -> Term {
        self.term
    }

    pub(super) fn for_writes(&self) -> Option<Target> {
        self.target
    }

    pub(super) fn for_reads(&self) -> Option<Target> {
        self.target.or(self.reader.map(|node| Target { node, forward: false }))
    }

    /// Takes in what `from` says of the cluster. `last` is the latest attempt made.
    pub(super) fn learn(
        &mut self,
        policy: &ClientPolicy,
        from: NodeId,
        info: ClusterInfo,
        last: AttemptId,
    ) {
        if info.local_reads {
            self.reader.get_or_insert(from);
        }
        let Some(leader) = info.leader.filter(|_| info.term >= self.term) else { return };
        let newer = std::mem::replace(&mut self.term, info.term) < info.term;
        if !newer && self.target.is_some_and(|target| target.node == from) {
            return;
        }
        let better = if policy.follow_leader && policy.nodes.contains(&leader) {
            // A leader that has failed this client is trusted again only on its own word.
            (newer || from == leader).then_some(Target { node: leader, forward: false })
        } else {
            let rank = |node| policy.nodes.iter().position(|&listed| listed == node);
            let preferred = self.target.is_none_or(|target| rank(from) < rank(target.node));
            (newer || preferred).then_some(Target { node: from, forward: true })
        };
        if better.is_some() && better != self.target {
            (self.target, self.chosen_after, self.served) = (better, last, None);
        } else if newer {
            self.chosen_after = last;
        }
    }

    pub(super) fn served(&mut self, by: NodeId, now: Time) {
        if self.target.is_some_and(|target| target.node == by) {
            self.served = Some(now);
            if self.search == Search::Running {
                self.search = Search::Idle;
            }
        }
    }

    /// `node` turned `attempt` away.
    pub(super) fn refused(&mut self, node: NodeId, attempt: AttemptId) {
        if attempt > self.chosen_after && self.target.take_if(|t| t.node == node).is_some() {
            self.search = Search::Due;
        }
    }

    /// `node` has not answered `attempt`. If it has served others since, only a message was lost.
    pub(super) fn timed_out(&mut self, node: NodeId, attempt: AttemptId, sent: Time, now: Time) {
        self.search = Search::Due;
        self.reader.take_if(|reader| *reader == node);
        let halfway = sent + (now - sent) / 2;
        if self.served.is_none_or(|served| served <= halfway) {
            self.refused(node, attempt);
        }
    }

    pub(super) fn missed_deadline(&mut self) {
        self.search = Search::Due;
    }

    pub(super) fn disconnected(&mut self, node: NodeId) {
        self.reader.take_if(|reader| *reader == node);
        self.refused(node, AttemptId(u64::MAX));
    }

    /// When to ask who leads, given that operations are outstanding.
    pub(super) fn next_search_at(&self, policy: &ClientPolicy) -> Time {
        let pause = match self.target {
            _ if self.search != Search::Idle => policy.backoff,
            None => policy.backoff,
            // A client that had to leave its first choice looks now and then for a way back.
            Some(Target { node, forward: true }) if policy.nodes.first() != Some(&node) => {
                policy.attempt_timeout
            }
            Some(_) => return Time::NEVER,
        };
        self.asked.map_or(Time::ZERO, |asked| asked + pause.max(MIN_BACKOFF))
    }

    pub(super) fn asked(&mut self, now: Time) {
        self.asked = Some(now);
        if self.search == Search::Due {
            self.search = Search::Running;
        }
    }
}
