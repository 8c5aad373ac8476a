//! A node on the network: feeds a host from its sockets, disk and timer, and executes its outputs.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::task::{Context, Poll};

use tokio::net::TcpListener;
use tokio::task::coop::unconstrained;

use super::connection::{Closed, Connection, Outbox};
use super::peer::Peer;
use super::{CLIENT_STUCK_AFTER, Disk, MAX_TURNS_PER_POLL, Timer};
use crate::host::{Host, Output};
use crate::storage::{Job, StorageError};
use crate::wire::Hello;
use crate::{Address, Event, NodeId, Protocol, Time};

/// At this many, a new connection displaces the oldest that has not said hello, or is refused.
const MAX_CONNECTIONS: usize = 1024;

/// An error that stops the node.
#[derive(Debug, thiserror::Error)]
pub enum ServerError {
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error("cannot accept a connection: {0}")]
    Accept(io::Error),
}

/// A connection that a peer or a client dialled.
struct Inbound {
    /// Known once it has said hello.
    sender: Option<Address>,
    connection: Connection,
}

pub struct Server<P: Protocol, D, T> {
    host: Host<P>,
    listener: TcpListener,
    peers: Vec<Peer>,
    /// Oldest first.
    inbound: Vec<Inbound>,
    disk: D,
    timer: T,
    /// Whether the host has had an input since its last turn ended.
    has_input: bool,
    /// One turn's new senders, jobs and events.
    new_senders: Vec<Address>,
    jobs: Vec<Job>,
    events: VecDeque<(Time, Event)>,
}

impl<P: Protocol, D: Disk, T: Timer> Server<P, D, T> {
    /// `peers` may include the node itself.
    pub fn new(
        host: Host<P>,
        listener: TcpListener,
        peers: Vec<(NodeId, SocketAddr)>,
        disk: D,
        timer: T,
    ) -> Self {
        let now = timer.now();
        let hello = Hello { sender: host.id().into(), incarnation: now.0 };
        let others = peers.into_iter().filter(|&(id, _)| id != host.id());
        Self {
            peers: others.map(|(id, address)| Peer::new(id, address, hello, now)).collect(),
            host,
            listener,
            inbound: Vec::new(),
            disk,
            timer,
            has_input: true,
            new_senders: Vec::new(),
            jobs: Vec::new(),
            events: VecDeque::new(),
        }
    }

    /// Runs the node until it has an event to report. Dropping the future loses nothing.
    pub async fn next_event(&mut self) -> Result<(Time, Event), ServerError> {
        // Work is capped by turns. Tokio's own budget would starve the connections polled last.
        unconstrained(std::future::poll_fn(|cx| self.poll_event(cx))).await
    }

    pub fn now(&self) -> Time {
        self.timer.now()
    }

    pub fn host(&self) -> &Host<P> {
        &self.host
    }

    /// The next call of [`next_event`](Self::next_event) ends the turn of any input given here.
    pub fn host_mut(&mut self) -> &mut Host<P> {
        self.has_input = true;
        &mut self.host
    }

    pub fn disk_mut(&mut self) -> &mut D {
        &mut self.disk
    }

    fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<Result<(Time, Event), ServerError>> {
        for _ in 0..MAX_TURNS_PER_POLL {
            if let Some(event) = self.events.pop_front() {
                return Poll::Ready(Ok(event));
            }
            let read = self.read_inputs(cx)?;
            let now = self.timer.now();
            let worked = std::mem::take(&mut self.has_input) || self.host.deadline() <= now;
            if worked {
                self.host.advance(now);
                self.route(now);
            }
            self.flush(cx, now);
            self.jobs.drain(..).for_each(|job| self.disk.submit(job));
            // The waker is registered with every source only after a pass that found no work.
            if !worked && !read {
                let deadline =
                    self.peers.iter().map(Peer::deadline).fold(self.host.deadline(), Time::min);
                if self.timer.poll_until(cx, deadline).is_pending() {
                    return Poll::Pending;
                }
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    /// Passes inputs to the host, and returns whether any socket had bytes.
    fn read_inputs(&mut self, cx: &mut Context<'_>) -> Result<bool, ServerError> {
        while let Poll::Ready(lane) = self.disk.poll_done(cx)? {
            self.host.disk_done(self.timer.now(), lane);
            self.has_input = true;
        }
        self.accept(cx)?;
        let mut any = false;
        let mut position = 0;
        while position < self.inbound.len() {
            match self.read(cx, position) {
                Ok(read) => {
                    any |= read;
                    position += 1;
                }
                Err(reason) => log_closed(self.inbound.remove(position).sender, &reason),
            }
        }
        self.drop_replaced();
        Ok(any)
    }

    fn accept(&mut self, cx: &mut Context<'_>) -> Result<(), ServerError> {
        while let Poll::Ready(accepted) = self.listener.poll_accept(cx) {
            let stream = match accepted {
                Ok((stream, _)) => stream,
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => continue,
                Err(error) => return Err(ServerError::Accept(error)),
            };
            if self.inbound.len() == MAX_CONNECTIONS {
                let silent = self.inbound.iter().position(|inbound| inbound.sender.is_none());
                let Some(silent) = silent else { continue };
                self.inbound.remove(silent);
            }
            match Connection::new(stream, Outbox::default(), CLIENT_STUCK_AFTER) {
                Ok(connection) => self.inbound.push(Inbound { sender: None, connection }),
                Err(error) => log_closed(None, &error.into()),
            }
        }
        Ok(())
    }

    fn read(&mut self, cx: &mut Context<'_>, position: usize) -> Result<bool, Closed> {
        let Inbound { sender, connection } = &mut self.inbound[position];
        if !connection.fill(cx)? {
            return Ok(false);
        }
        // Taken after the read: with an earlier time, a paused node could trust an expired lease.
        let now = self.timer.now();
        if sender.is_none()
            && let Some(hello) = connection.frames.hello()?
        {
            if let Address::Node(id) = hello.sender {
                let peer = self.peers.iter_mut().find(|peer| peer.id == id);
                peer.ok_or(Closed::NotAMember)?.on_hello(hello.incarnation, now);
            }
            *sender = Some(hello.sender);
            self.new_senders.push(hello.sender);
        }
        if let Some(sender) = *sender {
            while let Some(message) = connection.frames.message()? {
                self.host.receive(now, sender, message);
                self.has_input = true;
            }
        }
        Ok(true)
    }

    /// Closes a sender's older connections once it has dialled a new one. They may be half-open.
    fn drop_replaced(&mut self) {
        for sender in self.new_senders.drain(..).map(Some) {
            let mut left = self.inbound.iter().filter(|c| c.sender == sender).count();
            self.inbound.retain(|inbound| {
                left -= usize::from(inbound.sender == sender);
                inbound.sender != sender || left == 0
            });
        }
    }

    fn route(&mut self, now: Time) {
        for output in self.host.outputs() {
            match output {
                Output::Send(Address::Node(id), message) => {
                    if let Some(peer) = self.peers.iter_mut().find(|peer| peer.id == id) {
                        peer.send(&message);
                    }
                }
                Output::Send(client, message) => {
                    if let Some(to) = self.inbound.iter_mut().rfind(|c| c.sender == Some(client)) {
                        to.connection.outbox.push(&message);
                    }
                }
                Output::Disk(job) => self.jobs.push(job),
                Output::Event(event) => self.events.push_back((now, event)),
            }
        }
    }

    /// Clients go first: their replies end an operation, while messages to peers in the same turn
    /// mostly just report that.
    fn flush(&mut self, cx: &mut Context<'_>, now: Time) {
        self.inbound.retain_mut(|Inbound { sender, connection }| {
            connection.flush(cx).inspect_err(|reason| log_closed(*sender, reason)).is_ok()
        });
        for peer in &mut self.peers {
            peer.poll(cx, now);
        }
    }
}

fn log_closed(sender: Option<Address>, reason: &Closed) {
    match reason {
        Closed::Ended | Closed::Io(_) => tracing::debug!(?sender, "a connection ended: {reason}"),
        Closed::Wire(_) | Closed::NotAMember => {
            tracing::warn!(?sender, "closed a connection: {reason}");
        }
    }
}
