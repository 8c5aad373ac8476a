//! Chooses the node that a client sends to, and searches for another when that one fails.
//!
//! A search asks all nodes in parallel who the leader is, and repeats after each backoff. Asking in
//! turn would add up their round trips, and cost an attempt timeout for each silent node.

use std::time::Duration;

use super::ClientPolicy;
use super::message::{AttemptId, ClusterInfo};
use crate::{NodeId, Term, Time};

/// Keeps a search from spinning when the policy has no backoff.
const MIN_BACKOFF: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Target {
    pub(super) node: NodeId,
    /// Whether the node should forward requests to the leader.
    pub(super) forward: bool,
}

#[derive(Default)]
pub(super) struct Route {
    pub(super) target: Option<Target>,
    /// A node that answers reads even without a leader.
    reader: Option<NodeId>,
    /// The latest term known to have a leader. Hints from earlier terms are stale.
    pub(super) term: Term,
    /// The last attempt made before `target` was chosen. Failures up to it do not count against it.
    chosen_after: AttemptId,
    /// When the target last completed an operation.
    served: Option<Time>,
    search: Search,
    asked: Option<Time>,
}

#[derive(Default, PartialEq, Eq)]
enum Search {
    #[default]
    Idle,
    /// A request failed, and the search has not started yet.
    Due,
    /// Continues until an operation succeeds, since the first to answer may be a deposed leader.
    Running,
}

impl Route {
    pub(super) fn new(policy: &ClientPolicy) -> Self {
        let forward = !policy.follow_leader;
        let target = policy.nodes.first().map(|&node| Target { node, forward });
        Self { target, ..Self::default() }
    }

    pub(super) fn for_reads(&self) -> Option<Target> {
        self.target.or(self.reader.map(|node| Target { node, forward: false }))
    }

    /// Updates the target from what `from` reports. `last` is the latest attempt made.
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
            // Go back to a leader that has failed this client only if that leader itself answers.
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

    /// `node` refused `attempt`.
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

    /// When to ask for the leader next, if operations are outstanding.
    pub(super) fn next_search_at(&self, policy: &ClientPolicy) -> Time {
        let pause = match self.target {
            _ if self.search != Search::Idle => policy.backoff,
            None => policy.backoff,
            // A client that had to leave its preferred node checks periodically whether it is back.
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
