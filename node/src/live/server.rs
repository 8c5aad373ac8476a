//! A node on the network: feeds a host from its sockets, disk and timer, and carries out its outputs.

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

/// The node cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum ServerError {
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error("cannot accept a connection: {0}")]
    Accept(io::Error),
}

/// A connection that a peer or a client dialled.
struct Caller {
    /// Known once it has said hello.
    sender: Option<Address>,
    connection: Connection,
}

pub struct Server<P: Protocol, D, T> {
    host: Host<P>,
    listener: TcpListener,
    peers: Vec<Peer>,
    /// Oldest first.
    callers: Vec<Caller>,
    disk: D,
    timer: T,
    /// Whether the host has had an input since its last turn ended.
    stirred: bool,
    /// One turn's new senders, jobs and events.
    greeted: Vec<Address>,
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
            callers: Vec::new(),
            disk,
            timer,
            stirred: true,
            greeted: Vec::new(),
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
        self.stirred = true;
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
            let read = self.gather(cx)?;
            let now = self.timer.now();
            let worked = std::mem::take(&mut self.stirred) || self.host.deadline() <= now;
            if worked {
                self.host.advance(now);
                self.route(now);
            }
            self.flush(cx, now);
            self.jobs.drain(..).for_each(|job| self.disk.submit(job));
            // Only a pass that found nothing to do has left a waker with every source.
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

    /// Hands the host its inputs, and says whether any socket had bytes.
    fn gather(&mut self, cx: &mut Context<'_>) -> Result<bool, ServerError> {
        while let Poll::Ready(lane) = self.disk.poll_done(cx)? {
            self.host.disk_done(self.timer.now(), lane);
            self.stirred = true;
        }
        self.accept(cx)?;
        let mut any = false;
        let mut position = 0;
        while position < self.callers.len() {
            match self.read(cx, position) {
                Ok(read) => {
                    any |= read;
                    position += 1;
                }
                Err(reason) => report(self.callers.remove(position).sender, &reason),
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
            if self.callers.len() == MAX_CONNECTIONS {
                let silent = self.callers.iter().position(|caller| caller.sender.is_none());
                let Some(silent) = silent else { continue };
                self.callers.remove(silent);
            }
            match Connection::new(stream, Outbox::default(), CLIENT_STUCK_AFTER) {
                Ok(connection) => self.callers.push(Caller { sender: None, connection }),
                Err(error) => report(None, &error.into()),
            }
        }
        Ok(())
    }

    fn read(&mut self, cx: &mut Context<'_>, position: usize) -> Result<bool, Closed> {
        let Caller { sender, connection } = &mut self.callers[position];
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
                peer.ok_or(Closed::Stranger)?.heard(hello.incarnation, now);
            }
            *sender = Some(hello.sender);
            self.greeted.push(hello.sender);
        }
        if let Some(sender) = *sender {
            while let Some(message) = connection.frames.message()? {
                self.host.receive(now, sender, message);
                self.stirred = true;
            }
        }
        Ok(true)
    }

    /// A sender that dials again has given its older connection up, perhaps without a word.
    fn drop_replaced(&mut self) {
        for sender in self.greeted.drain(..).map(Some) {
            let mut left = self.callers.iter().filter(|caller| caller.sender == sender).count();
            self.callers.retain(|caller| {
                left -= usize::from(caller.sender == sender);
                caller.sender != sender || left == 0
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
                    if let Some(caller) =
                        self.callers.iter_mut().rfind(|c| c.sender == Some(client))
                    {
                        caller.connection.outbox.push(&message);
                    }
                }
                Output::Disk(job) => self.jobs.push(job),
                Output::Event(event) => self.events.push_back((now, event)),
            }
        }
    }

    /// Clients go first: their replies end an operation, while what peers are sent in the same
    /// turn is mostly news of that.
    fn flush(&mut self, cx: &mut Context<'_>, now: Time) {
        self.callers.retain_mut(|Caller { sender, connection }| {
            connection.flush(cx).inspect_err(|reason| report(*sender, reason)).is_ok()
        });
        for peer in &mut self.peers {
            peer.poll(cx, now);
        }
    }
}

fn report(sender: Option<Address>, reason: &Closed) {
    match reason {
        Closed::Ended | Closed::Io(_) => tracing::debug!(?sender, "a connection ended: {reason}"),
        Closed::Wire(_) | Closed::Stranger => {
            tracing::warn!(?sender, "closed a connection: {reason}");
        }
    }
}
