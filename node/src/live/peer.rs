//! Keeps a connection to another node open, for sending only.

use std::net::SocketAddr;
use std::task::Context;
use std::time::Duration;

use serde::Serialize;

use super::connection::Closed;
use super::link::Link;
use super::{DIAL_INTERVAL, PEER_STUCK_AFTER, socket_for};
use crate::wire::Hello;
use crate::{NodeId, Time};

const FIRST_BACKOFF: Duration = Duration::from_millis(5);

pub(super) struct Peer {
    pub(super) id: NodeId,
    address: SocketAddr,
    hello: Hello,
    /// Messages are dropped while there is none.
    link: Option<Link>,
    /// When the link was dialled, or the next will be.
    dial_at: Time,
    backoff: Duration,
    /// From the peer's latest hello to us.
    incarnation: Option<u64>,
}

impl Peer {
    pub(super) fn new(id: NodeId, address: SocketAddr, hello: Hello, now: Time) -> Self {
        let link = Some(Link::new(hello, now, PEER_STUCK_AFTER));
        Self { id, address, hello, link, dial_at: now, backoff: FIRST_BACKOFF, incarnation: None }
    }

    pub(super) fn send(&mut self, message: &impl Serialize) {
        if let Some(link) = &mut self.link {
            link.send(message);
        }
    }

    /// The peer has dialled us, so it is up. If it has restarted, our connection to it is dead.
    pub(super) fn on_hello(&mut self, incarnation: u64, now: Time) {
        let restarted = self.incarnation.replace(incarnation).is_some_and(|old| old != incarnation);
        self.backoff = FIRST_BACKOFF;
        match &mut self.link {
            Some(link) if !restarted => link.redial_now(),
            _ => self.dial(now),
        }
    }

    pub(super) fn deadline(&self) -> Time {
        self.link.as_ref().map_or(self.dial_at, Link::deadline)
    }

    /// Dials when it is time, writes what is waiting, and notices a connection that has closed.
    pub(super) fn poll(&mut self, cx: &mut Context<'_>, now: Time) {
        if self.link.is_none() && now >= self.dial_at {
            self.dial(now);
        }
        let Some(link) = &mut self.link else { return };
        let dial = || Ok((socket_for(self.address)?, self.address));
        let result = link.poll(cx, now, dial).and_then(|connection| {
            let Some(connection) = connection else { return Ok(()) };
            connection.flush(cx)?;
            // A node never writes on a connection from a peer, so the other end is not a node.
            if connection.fill(cx)? { Err(Closed::NotAMember) } else { Ok(()) }
        });
        if let Err(error) = result {
            tracing::debug!("no connection to {}: {error}", self.id);
            self.back_off(now);
        }
    }

    fn dial(&mut self, now: Time) {
        self.link = Some(Link::new(self.hello, now, PEER_STUCK_AFTER));
        self.dial_at = now;
    }

    /// The backoff counts from the last dial, so a long-lived connection is replaced immediately.
    fn back_off(&mut self, now: Time) {
        self.link = None;
        self.dial_at = now.max(self.dial_at + self.backoff);
        self.backoff = (2 * self.backoff).min(DIAL_INTERVAL);
    }
}
