//! Turns what nodes report when they are polled into statuses and events.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use quorumbox_node::{Digest, Event, Index, NodeId, Role, Status, Term};

/// How often each node is asked who leads.
pub const POLL_INTERVAL: Duration = Duration::from_millis(25);

/// What one node says of itself.
#[derive(Clone, Copy, Debug, Default)]
pub struct Report {
    /// Itself only if it takes writes, and another node only if it replicates from that one.
    pub leader: Option<NodeId>,
    /// A number that rises with each new leader, and that its followers report too.
    pub term: Option<u64>,
    /// A position that replicas share, and that stops at the leader's once they have caught up.
    pub applied: u64,
    /// Equal on replicas with the same data.
    pub digest: Option<u64>,
}

/// The roles last reported by a cluster's nodes.
#[derive(Clone)]
pub struct Roles(Rc<RefCell<Vec<NodeRole>>>);

#[derive(Clone, Default)]
struct NodeRole {
    role: Option<(Role, Term)>,
    followed_in: Term,
    /// For a server that reports no terms: each claim to lead gets the next number.
    claim: Term,
    gives_terms: bool,
}

impl Roles {
    pub fn new(nodes: usize) -> Self {
        Self(Rc::new(RefCell::new(vec![NodeRole::default(); nodes])))
    }

    pub fn restarted(&self, node: NodeId) {
        self.0.borrow_mut()[node.position()].role = None;
    }

    pub fn gives_terms(&self) -> bool {
        self.0.borrow().iter().any(|node| node.gives_terms)
    }

    pub fn term(&self, report: &Report) -> Term {
        let claim = || report.leader.map(|leader| self.0.borrow()[leader.position()].claim);
        report.term.map(Term).or_else(claim).unwrap_or_default()
    }

    /// Takes in a node's report, and gives its status and what has changed.
    pub fn update(&self, node: NodeId, report: &Report) -> (Box<Status>, Vec<Event>) {
        let (leader, applied) = (report.leader, Index(report.applied));
        let role = if leader == Some(node) { Role::Leader } else { Role::Follower };
        let (was, earlier_term) = self.0.borrow()[node.position()].role.unwrap_or_default();
        if role == Role::Leader && was != Role::Leader {
            let last = self.0.borrow().iter().map(|node| node.claim).max().unwrap_or_default();
            self.0.borrow_mut()[node.position()].claim = Term(last.0 + 1);
        }
        let term = self.term(report).max(earlier_term);
        let own = &mut self.0.borrow_mut()[node.position()];
        own.gives_terms |= report.term.is_some();
        let mut events = Vec::new();
        if own.role.replace((role, term)) != Some((role, term)) {
            events.push(Event::Role { role, term });
        }
        if let Some(leader) = leader.filter(|_| role == Role::Follower && term > own.followed_in) {
            own.followed_in = term;
            events.push(Event::Follows { leader, term });
        }
        let status = Status {
            role,
            term,
            leader,
            last_index: applied,
            commit_index: applied,
            last_applied: applied,
            digests: report.digest.into_iter().map(|hash| Digest { part: 0, hash }).collect(),
            ..Status::default()
        };
        (Box::new(status), events)
    }

    /// What a reader should know about how elections were seen.
    pub fn remarks(&self, source: &str) -> Vec<String> {
        let polled = format!(
            "{source} is asked who leads every {POLL_INTERVAL:?}, so elections are seen up to that much later."
        );
        let no_terms = format!(
            "{source} gives no terms, so split votes, or two leaders in one term, would go unseen."
        );
        [polled].into_iter().chain((!self.gives_terms()).then_some(no_terms)).collect()
    }
}
