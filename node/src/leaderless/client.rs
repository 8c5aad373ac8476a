//! The leaderless store's client. It coordinates requests itself, or has a node do it.
//!
//! A write is sent to at most one coordinator, since a second one would give it a second version.

use std::collections::{BTreeMap, VecDeque};

use rand::RngExt;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::coordinator::{Action, Clocks, Coordinator};
use super::message::Message;
use super::router::Router;
use super::version_vector::{VersionVector, Writer};
use super::{ClientConfig, CoordinatorKind, Versions};
use crate::{
    Client, ClientContext, ClientId, ClientPolicy, Key, NodeId, OpId, Operation, Outcome, Reason,
    Request, Rng, Time,
};

/// With this many in flight, an operation is refused.
const MAX_OPERATIONS: usize = 1 << 18;

type Cx = ClientContext<Message>;

struct Pending {
    id: OpId,
    request: Request,
    /// The context of the client's last read of the key, when the operation was submitted.
    context: VersionVector,
    deadline: Time,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Queued,
    Sent(NodeId, Time),
    Coordinating,
}

enum Mode {
    Direct(Box<Coordinator<u64>>),
    Routed(Router),
}

pub struct LeaderlessClient {
    policy: ClientPolicy,
    mode: Mode,
    last_serial: u64,
    /// By serial number, and so by deadline.
    pending: BTreeMap<u64, Pending>,
    /// Operations waiting for a node, and attempts, oldest first. Both may include finished ones.
    queue: VecDeque<u64>,
    attempts: VecDeque<(u64, NodeId, Time)>,
    /// Kept only under version vectors.
    contexts: Option<FxHashMap<Key, VersionVector>>,
}

impl Client for LeaderlessClient {
    type Config = ClientConfig;
    type Message = Message;

    fn new(id: ClientId, config: ClientConfig, policy: ClientPolicy, mut rng: Rng) -> Self {
        let ClientConfig { store, region } = config;
        let contexts = (store.versions == Versions::Vectors).then(FxHashMap::default);
        let mode = match store.coordinator {
            CoordinatorKind::Node => Mode::Routed(Router::new(&policy)),
            CoordinatorKind::Client => {
                let writer = Writer(xxh3_64_with_seed(&id.0.to_le_bytes(), rng.random()));
                Mode::Direct(Box::new(Coordinator::new(store, writer, region, None)))
            }
        };
        let (pending, queue, attempts) = Default::default();
        Self { policy, mode, last_serial: 0, pending, queue, attempts, contexts }
    }

    fn submit(&mut self, id: OpId, request: Request, cx: &mut Cx) {
        if matches!(request.operation, Operation::Cas { .. }) {
            return cx.outcomes.push((id, Outcome::Failed(Reason::NeedsConsensus)));
        }
        if self.pending.len() >= MAX_OPERATIONS {
            return cx.outcomes.push((id, Outcome::Failed(Reason::Overloaded)));
        }
        self.last_serial += 1;
        let contexts = self.contexts.as_ref().filter(|_| request.operation != Operation::Get);
        let context = contexts.and_then(|all| all.get(&request.key)).cloned().unwrap_or_default();
        let stage = if let Mode::Direct(coordinator) = &mut self.mode {
            coordinator.begin(self.last_serial, request.clone(), &context, clocks(cx));
            Stage::Coordinating
        } else {
            self.queue.push_back(self.last_serial);
            Stage::Queued
        };
        let deadline = cx.now + self.policy.deadline;
        self.pending.insert(self.last_serial, Pending { id, request, context, deadline, stage });
        self.apply_actions(cx);
    }

    fn receive(&mut self, from: NodeId, message: Message, cx: &mut Cx) {
        match (&mut self.mode, message) {
            (Mode::Direct(coordinator), Message::Reply(round_id, reply)) => {
                coordinator.receive(from, round_id, reply, clocks(cx));
                self.apply_actions(cx);
            }
            (Mode::Routed(router), Message::Pong(epoch)) => router.heard(from, Some(epoch), cx.now),
            (Mode::Routed(router), Message::Response { serial, outcome, context }) => {
                router.heard(from, None, cx.now);
                self.finish(serial, outcome, context, cx);
            }
            _ => {}
        }
    }

    fn disconnected(&mut self, node: NodeId, cx: &mut Cx) {
        match &mut self.mode {
            Mode::Direct(coordinator) => {
                coordinator.unreachable(node, cx.now + self.policy.backoff, clocks(cx));
                self.apply_actions(cx);
            }
            Mode::Routed(router) => {
                router.suspect(node, Time::NEVER);
                let (lost, others): (VecDeque<_>, _) =
                    self.attempts.drain(..).partition(|&(_, asked, _)| asked == node);
                self.attempts = others;
                lost.into_iter()
                    .for_each(|attempt| self.abandon(attempt, Reason::Disconnected, cx));
            }
        }
    }

    fn advance(&mut self, cx: &mut Cx) {
        if let Mode::Direct(coordinator) = &mut self.mode {
            coordinator.advance(clocks(cx));
            self.apply_actions(cx);
        }
        while let Some(&attempt @ (_, node, sent)) = self.attempts.front() {
            if self.is_open(attempt) {
                // An operation's own deadline ends its attempt too.
                let deadline = self.pending[&attempt.0].deadline;
                if cx.now < deadline.min(sent + self.policy.attempt_timeout) {
                    break;
                }
                if let Mode::Routed(router) = &mut self.mode {
                    router.suspect(node, sent);
                }
                self.abandon(attempt, Reason::Deadline, cx);
            }
            self.attempts.pop_front();
        }
        while let Some(first) = self.pending.first_entry().filter(|e| e.get().deadline <= cx.now) {
            cx.outcomes.push(first.remove().given_up(Reason::Deadline));
        }
        self.route(cx);
    }

    fn deadline(&self) -> Time {
        let operation = self.pending.first_key_value().map_or(Time::NEVER, |(_, op)| op.deadline);
        let attempt = self.attempts.front().map(|&(.., sent)| sent + self.policy.attempt_timeout);
        operation.min(attempt.unwrap_or(Time::NEVER)).min(match &self.mode {
            Mode::Direct(coordinator) => coordinator.deadline(),
            Mode::Routed(router) => router.deadline(),
        })
    }
}

/// A client has one clock.
fn clocks(cx: &Cx) -> Clocks {
    Clocks { now: cx.now, wall: cx.now }
}

impl Pending {
    fn given_up(self, reason: Reason) -> (OpId, Outcome) {
        let no_effect = self.request.operation == Operation::Get || self.stage == Stage::Queued;
        (self.id, if no_effect { Outcome::Failed(reason) } else { Outcome::Unknown(reason) })
    }
}

impl LeaderlessClient {
    fn apply_actions(&mut self, cx: &mut Cx) {
        let Mode::Direct(coordinator) = &mut self.mode else { return };
        let mut actions = std::mem::take(&mut coordinator.actions);
        for action in actions.drain(..) {
            match action {
                Action::Send(node, message) => cx.sends.push((node, message)),
                Action::Finish(serial, outcome, context) => {
                    self.finish(serial, outcome, context, cx)
                }
            }
        }
        if let Mode::Direct(coordinator) = &mut self.mode {
            coordinator.actions = actions;
        }
    }

    fn route(&mut self, cx: &mut Cx) {
        let Mode::Routed(router) = &mut self.mode else { return };
        router.advance(cx);
        let choice = router.choice();
        while let Some(&serial) = self.queue.front() {
            if let Some(pending) = self.pending.get_mut(&serial) {
                let Some((node, epoch)) = choice else { return };
                pending.stage = Stage::Sent(node, cx.now);
                self.attempts.push_back((serial, node, cx.now));
                let (request, context) = (pending.request.clone(), pending.context.clone());
                cx.sends.push((node, Message::Request { serial, epoch, request, context }));
            }
            self.queue.pop_front();
        }
    }

    fn is_open(&self, (serial, node, sent): (u64, NodeId, Time)) -> bool {
        self.pending.get(&serial).is_some_and(|pending| pending.stage == Stage::Sent(node, sent))
    }

    /// Abandons an attempt. Only a read may be retried.
    fn abandon(&mut self, attempt: (u64, NodeId, Time), reason: Reason, cx: &mut Cx) {
        if !self.is_open(attempt) {
            return;
        }
        let serial = attempt.0;
        let mut pending = self.pending.remove(&serial).expect("the attempt is open");
        if self.policy.retry && pending.request.operation == Operation::Get {
            pending.stage = Stage::Queued;
            self.pending.insert(serial, pending);
            self.queue.push_back(serial);
        } else {
            cx.outcomes.push(pending.given_up(reason));
        }
    }

    fn finish(&mut self, serial: u64, outcome: Outcome, context: VersionVector, cx: &mut Cx) {
        let Some(pending) = self.pending.remove(&serial) else { return };
        let is_read = matches!(outcome, Outcome::Read(_) | Outcome::Siblings(_));
        if is_read && let Some(contexts) = &mut self.contexts {
            contexts.insert(pending.request.key, context);
        }
        cx.outcomes.push((pending.id, outcome));
    }
}
