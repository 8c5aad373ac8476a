//! One client site of a real server. The shared leader client picks the node and keeps the
//! deadlines, so that systems side by side differ in their servers alone.

use std::task::Context;
use std::time::Duration;

use anyhow::Result;
use quorumbox_engine::builtin;
use quorumbox_engine::experiment::Input;
use quorumbox_engine::live::{Environment, Timer};
use quorumbox_node::client::{
    Answer, AttemptId, ClientMessage, ClientRequest, ClientResponse, ClusterInfo, Duplicates,
    LeaderClient,
};
use quorumbox_node::kv::RequestId;
use quorumbox_node::live::Timer as _;
use quorumbox_node::{
    Client, ClientContext, Index, Key, NodeId, OpId, Operation, Request, Term, Time,
};

/// After this many turns in a row, the runtime gets to look at its sockets.
const MAX_TURNS_PER_POLL: usize = 4;

/// Carries a client's requests to the nodes, in the server's own protocol.
pub trait Transport {
    /// It leaves with the next poll.
    fn send(&mut self, now: Time, node: NodeId, request: ServerRequest);

    fn poll(
        &mut self,
        cx: &mut Context<'_>,
        now: Time,
        events: &mut Vec<(NodeId, ServerEvent)>,
    ) -> Result<()>;
}

pub enum ServerRequest {
    Operation(AttemptTag, Key, Operation),
    /// Ask who leads.
    FindLeader,
}

/// Names one attempt at an operation.
#[derive(Clone, Copy)]
pub struct AttemptTag(RequestId, AttemptId);

pub enum ServerEvent {
    Answer(AttemptTag, Answer),
    Leader(Option<NodeId>, Term),
    /// Whatever the node was sent and has not answered may or may not take effect.
    Disconnected,
}

pub(super) struct ServerClient<T> {
    client: LeaderClient,
    cx: ClientContext<ClientMessage>,
    transport: T,
    timer: Timer,
    events: Vec<(NodeId, ServerEvent)>,
    local_reads: bool,
    /// Whether the client has had an input since its last turn.
    has_input: bool,
}

impl<T: Transport> ServerClient<T> {
    pub(super) fn new(
        env: &Environment<'_>,
        number: usize,
        transport: T,
        local_reads: bool,
    ) -> Result<Self> {
        let client: LeaderClient = builtin::client(Duplicates::Applied, env.cell, number, env.seed);
        Ok(Self {
            client,
            cx: ClientContext::new(env.clock.now()),
            transport,
            timer: env.clock.timer(Duration::ZERO)?,
            events: Vec::new(),
            local_reads,
            has_input: false,
        })
    }

    pub(super) fn submit(&mut self, id: OpId, request: Request) {
        self.cx.now = self.timer.now();
        self.client.submit(id, request, &mut self.cx);
        self.has_input = true;
    }

    pub(super) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        inputs: &mut Vec<(Time, Input)>,
    ) -> Result<()> {
        for _ in 0..MAX_TURNS_PER_POLL {
            // Replies are taken before timers run, so that one which came in time is never late.
            self.listen(cx)?;
            let again = self.turn(cx);
            let now = self.cx.now;
            inputs
                .extend(self.cx.outcomes.drain(..).map(|(id, end)| (now, Input::Outcome(id, end))));
            if !again {
                return Ok(());
            }
        }
        cx.waker().wake_by_ref();
        Ok(())
    }

    fn listen(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.transport.poll(cx, self.timer.now(), &mut self.events)?;
        // Read afterwards: an operation must not seem to have ended before its answer came.
        self.cx.now = self.timer.now();
        let info = |leader, term| ClusterInfo {
            term,
            leader,
            last_applied: Index(0),
            local_reads: self.local_reads,
        };
        for (node, events) in self.events.drain(..) {
            self.has_input = true;
            let message = match events {
                ServerEvent::Answer(AttemptTag(request_id, attempt), answer) => {
                    ClientMessage::Response(ClientResponse {
                        request_id,
                        attempt,
                        answer,
                        info: info(None, Term(0)),
                    })
                }
                ServerEvent::Leader(leader, term) => {
                    ClientMessage::FindLeaderResponse(info(leader, term))
                }
                ServerEvent::Disconnected => {
                    self.client.disconnected(node, &mut self.cx);
                    continue;
                }
            };
            self.client.receive(node, message, &mut self.cx);
        }
        Ok(())
    }

    /// Says whether another turn is needed. If not, the timer has the waker.
    fn turn(&mut self, cx: &mut Context<'_>) -> bool {
        let mut sent = false;
        if std::mem::take(&mut self.has_input) || self.client.deadline() <= self.cx.now {
            self.client.advance(&mut self.cx);
            for (node, message) in self.cx.sends.drain(..) {
                let request = match message {
                    ClientMessage::Request(call) => {
                        let ClientRequest { attempt, proposal: op, .. } = *call;
                        ServerRequest::Operation(
                            AttemptTag(op.request_id, attempt),
                            op.key,
                            op.operation,
                        )
                    }
                    ClientMessage::FindLeader => ServerRequest::FindLeader,
                    _ => unreachable!("a client sends nothing else"),
                };
                self.transport.send(self.cx.now, node, request);
                sent = true;
            }
        }
        sent || self.timer.poll_until(cx, self.client.deadline()).is_ready()
    }
}
