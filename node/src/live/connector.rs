//! A client on the network: one connection to each node that it talks to, dialled on demand.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::task::{Context, Poll};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::net::TcpSocket;
use tokio::task::coop::unconstrained;

use super::link::Link;
use super::{CLIENT_STUCK_AFTER, MAX_TURNS_PER_POLL, Timer};
use crate::wire::Hello;
use crate::{Client, ClientContext, ClientId, NodeId, OpId, Outcome, Request, Time};

/// Returns a socket in the client's network namespace, and the node's address.
pub type Dial = Box<dyn FnMut(NodeId) -> io::Result<(TcpSocket, SocketAddr)>>;

pub struct Connector<C: Client, T> {
    hello: Hello,
    client: C,
    cx: ClientContext<C::Message>,
    timer: T,
    dial: Dial,
    links: BTreeMap<NodeId, Link>,
    /// Whether the client has had an input since its last turn ended.
    has_input: bool,
}

impl<C: Client<Message: Serialize + DeserializeOwned>, T: Timer> Connector<C, T> {
    pub fn new(id: ClientId, client: C, timer: T, dial: Dial) -> Self {
        let now = timer.now();
        let hello = Hello { sender: id.into(), incarnation: now.0 };
        let (cx, links) = (ClientContext::new(now), BTreeMap::new());
        Self { hello, client, cx, timer, dial, links, has_input: true }
    }

    /// Dials these nodes with the next poll, so that no operation waits for a handshake.
    pub fn connect(&mut self, nodes: impl IntoIterator<Item = NodeId>) {
        let now = self.timer.now();
        for node in nodes {
            link(&mut self.links, node, self.hello, now);
        }
    }

    /// The request is sent by the next poll.
    pub fn submit(&mut self, id: OpId, request: Request) {
        self.cx.now = self.timer.now();
        self.client.submit(id, request, &mut self.cx);
        self.has_input = true;
    }

    /// Sends, receives and runs timers, then appends the operations that have finished. The task is
    /// woken when there is more to do.
    pub fn poll_outcomes(&mut self, cx: &mut Context<'_>, outcomes: &mut Vec<(OpId, Outcome)>) {
        let turns = poll_fn(|cx| Poll::Ready((0..MAX_TURNS_PER_POLL).all(|_| self.turn(cx))));
        // Work is capped by turns. Tokio's own budget would starve the connections polled last.
        if pin!(unconstrained(turns)).poll(cx) == Poll::Ready(true) {
            cx.waker().wake_by_ref();
        }
        outcomes.append(&mut self.cx.outcomes);
    }

    /// Returns whether another turn is needed. If not, the waker is registered with every source.
    fn turn(&mut self, cx: &mut Context<'_>) -> bool {
        self.cx.now = self.timer.now();
        // Read replies before running timers, so that one which came in time never counts as late.
        self.exchange(cx);
        let worked = std::mem::take(&mut self.has_input) || self.client.deadline() <= self.cx.now;
        if worked {
            self.client.advance(&mut self.cx);
            for (node, message) in self.cx.sends.drain(..) {
                link(&mut self.links, node, self.hello, self.cx.now).send(&message);
            }
            return true;
        }
        let deadlines = self.links.values().map(Link::deadline);
        self.timer.poll_until(cx, deadlines.fold(self.client.deadline(), Time::min)).is_ready()
    }

    /// Writes and reads once on each link, and drops those that have closed.
    fn exchange(&mut self, cx: &mut Context<'_>) {
        self.links.retain(|&node, link| {
            let result = link.poll(cx, self.cx.now, || (self.dial)(node)).and_then(|connection| {
                let Some(connection) = connection else { return Ok(()) };
                connection.flush(cx)?;
                self.has_input |= connection.fill(cx)?;
                while let Some(message) = connection.frames.message()? {
                    self.client.receive(node, message, &mut self.cx);
                }
                Ok(())
            });
            if let Err(reason) = &result {
                tracing::debug!("no connection to {node}: {reason}");
                // The client treats all that it sent to that node as lost, so drop what is unsent.
                self.cx.sends.retain(|&(to, _)| to != node);
                self.client.disconnected(node, &mut self.cx);
                self.has_input = true;
            }
            result.is_ok()
        });
    }
}

fn link(links: &mut BTreeMap<NodeId, Link>, node: NodeId, hello: Hello, now: Time) -> &mut Link {
    links.entry(node).or_insert_with(|| Link::new(hello, now, CLIENT_STUCK_AFTER))
}
