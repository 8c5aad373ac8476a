//! Polls one node for its leader, through an adapter on its own host, so that no cut stops
//! it. Changes in the answers become its events.

use std::cell::Cell;
use std::rc::Rc;
use std::task::Context;
use std::time::Duration;

use anyhow::{Result, ensure};
use quorumbox_engine::experiment::Input;
use quorumbox_model::cell::Topology;
use quorumbox_node::{Digest, Event, Index, NodeId, Role, Status, Term, Time};
use xxhash_rust::xxh3::xxh3_64;

use super::process::{Adapter, AdapterCommand};
use super::protocol::{Op, Reply, ReplyKind};

/// A question that goes unanswered for this long is asked again.
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// Terms for an adapter that reports none: each claim to lead gets the next number.
#[derive(Clone)]
pub(super) struct SyntheticTerms(Rc<[Cell<Term>]>);

impl SyntheticTerms {
    pub(super) fn new(size: usize) -> Self {
        Self((0..size).map(|_| Cell::default()).collect())
    }

    fn begin(&self, leader: NodeId) {
        let last = self.0.iter().map(Cell::get).max().unwrap_or_default();
        self.0[leader.position()].set(Term(last.0 + 1));
    }

    pub(super) fn term(&self, status: &Reply, leader: Option<NodeId>) -> Term {
        let synthetic = || leader.map(|leader| self.0[leader.position()].get());
        status.term.map(Term).or_else(synthetic).unwrap_or_default()
    }
}

pub(super) struct StatusPoller {
    adapter: Adapter<Purpose>,
    state: NodeState,
    /// A second transfer could arrive late, and depose the leader that the first one chose.
    transferring_until: Time,
}

enum Purpose {
    Status { asked: Time, with_digest: bool },
    Transfer,
}

struct NodeState {
    node: NodeId,
    /// When the question that is still open was asked.
    asked: Option<Time>,
    /// When the last one to be answered was. Answers to earlier ones are stale.
    answered: Time,
    role: Option<(Role, Term)>,
    led: Term,
    gives_terms: bool,
}

impl StatusPoller {
    pub(super) fn new(
        adapter_command: &Rc<AdapterCommand>,
        topology: &Topology,
        node: NodeId,
    ) -> Self {
        let state = NodeState {
            node,
            asked: None,
            answered: Time::ZERO,
            role: None,
            led: Term(0),
            gives_terms: false,
        };
        Self {
            adapter: Adapter::new(adapter_command, topology.node_host(node)),
            state,
            transferring_until: Time::ZERO,
        }
    }

    pub(super) fn gives_terms(&self) -> bool {
        self.state.gives_terms
    }

    pub(super) fn restart(&mut self) {
        self.state.role = None;
        self.state.answered = self.state.asked.take().unwrap_or(self.state.answered);
    }

    pub(super) fn ask(&mut self, now: Time, with_digest: bool) {
        if self.state.asked.is_none_or(|asked| now - asked > RETRY_AFTER) {
            self.state.asked = Some(now);
            let purpose = Purpose::Status { asked: now, with_digest };
            self.adapter.send(now, self.state.node, Op::Status { digest: with_digest }, purpose);
        }
    }

    pub(super) fn transfer(&mut self, now: Time, successor: NodeId) {
        if self.transferring_until <= now {
            self.transferring_until = now + RETRY_AFTER;
            let op = Op::Transfer { to: successor.to_string() };
            self.adapter.send(now, self.state.node, op, Purpose::Transfer);
        }
    }

    pub(super) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        now: Time,
        terms: &SyntheticTerms,
        comparing: bool,
        inputs: &mut Vec<(Time, Input)>,
    ) -> Result<()> {
        let state = &mut self.state;
        self.adapter.poll(cx, now, |purpose, reply| {
            let supported = reply.outcome != ReplyKind::Unsupported;
            let Purpose::Status { asked, with_digest } = purpose else {
                ensure!(supported, "leadership cannot be moved, so add --set leader=any");
                return Ok(());
            };
            ensure!(supported, "every adapter must answer `status`");
            state.asked.take_if(|open| *open == asked);
            if asked > state.answered && reply.outcome == ReplyKind::Ok {
                state.answered = asked;
                let status = state.status(&reply, terms)?;
                inputs.extend(
                    state.events(&status).map(|event| (now, Input::Event(state.node, event))),
                );
                if with_digest == comparing {
                    inputs.push((now, Input::Status(state.node, status)));
                }
            }
            Ok(())
        })
    }
}

impl NodeState {
    fn status(&mut self, reply: &Reply, terms: &SyntheticTerms) -> Result<Box<Status>> {
        let leader = reply.leader(terms.0.len())?;
        let role = if leader == Some(self.node) { Role::Leader } else { Role::Follower };
        let (was, earlier_term) = self.role.unwrap_or_default();
        if role == Role::Leader && was != Role::Leader {
            terms.begin(self.node);
        }
        self.gives_terms |= reply.term.is_some();
        let applied = Index(reply.applied.unwrap_or(0));
        let digest = |text: &String| Digest { part: 0, hash: xxh3_64(text.as_bytes()) };
        Ok(Box::new(Status {
            role,
            term: terms.term(reply, leader).max(earlier_term),
            leader,
            last_index: applied,
            commit_index: applied,
            last_applied: applied,
            digests: reply.digest.iter().map(digest).collect(),
            ..Status::default()
        }))
    }

    fn events(
        &mut self,
        &Status { role, term, leader, .. }: &Status,
    ) -> impl Iterator<Item = Event> + use<> {
        let changed = self.role.replace((role, term)) != Some((role, term));
        let new_leader = leader.filter(|_| role == Role::Follower && term > self.led);
        self.led = new_leader.map_or(self.led, |_| term);
        let follows = new_leader.map(|leader| Event::Follows { leader, term });
        changed.then_some(Event::Role { role, term }).into_iter().chain(follows)
    }
}
