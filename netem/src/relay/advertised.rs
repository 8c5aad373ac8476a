//! Ports that every host may dial, for servers that tell all their peers one address. The dialler
//! is the host whose process holds the connection's other end. Finding it takes many system calls,
//! so it has a thread of its own, which then hands the connection to the relay.

use std::io::{self, ErrorKind, Read};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use mio::event::Event;
use mio::net::{TcpListener, TcpStream};
use mio::{Registry, Token};
use socket2::SockRef;

use super::Relay;
use super::connection::{Connection, Path};
use super::owners::Owners;
use crate::conditions::SharedConditions;
use crate::worker::{Service, Worker, watch};
use crate::{HostId, now};

/// A look-up can miss a process that is only just adopted, or that forks or exits meanwhile.
const RETRY_INTERVAL: Duration = Duration::from_millis(20);
const ATTEMPTS: u32 = 25;
/// More than a socket's buffers hold, so whoever has sent this much is still sending.
const MAX_DISCARDED_BYTES: u64 = 16 << 20;

pub(super) struct Advertised {
    relay: Arc<Worker<Relay>>,
    conditions: SharedConditions,
    owners: Owners,
    refused: Arc<AtomicU64>,
    /// Indexed by token.
    listeners: Vec<(TcpListener, Target)>,
    waiting: Vec<Accepted>,
}

#[derive(Clone, Copy)]
pub(super) struct Target {
    pub(super) host: HostId,
    pub(super) server: SocketAddr,
}

/// A connection whose dialler is not known yet. Nothing is read from it.
struct Accepted {
    socket: TcpStream,
    target: Target,
    attempts: u32,
    next_attempt: Duration,
}

impl Advertised {
    pub(super) fn new(
        relay: Arc<Worker<Relay>>,
        conditions: SharedConditions,
        owners: Owners,
        refused: Arc<AtomicU64>,
    ) -> Self {
        Self { relay, conditions, owners, refused, listeners: Vec::new(), waiting: Vec::new() }
    }

    pub(super) fn add(
        &mut self,
        socket: TcpListener,
        target: Target,
        registry: &Registry,
    ) -> io::Result<()> {
        watch(registry, &socket, Token(self.listeners.len()))?;
        self.listeners.push((socket, target));
        Ok(())
    }

    fn identify(&mut self, mut accepted: Accepted) {
        let Ok(dialler) = accepted.socket.peer_addr() else { return };
        let Ok(port) = accepted.socket.local_addr() else { return };
        accepted.attempts += 1;
        match self.owners.host_of(dialler, port) {
            Some(from) => self.hand_over(accepted, from),
            None if accepted.attempts == ATTEMPTS => self.refuse(&accepted.socket),
            None => {
                self.waiting.push(Accepted { next_attempt: now() + RETRY_INTERVAL, ..accepted })
            }
        }
    }

    fn hand_over(&self, Accepted { socket, target, .. }: Accepted, from: HostId) {
        let path = Path { conditions: self.conditions.clone(), hosts: [from, target.host] };
        let added = self.relay.call(move |relay, registry| {
            relay.add_connection(|id| Connection::dial(id, path, socket, target.server, registry))
        });
        self.conditions.lock().stats.overflowed += u64::from(added.is_err());
    }

    /// A dialler that has closed, as a killed node has, no longer has an owner, and is not counted.
    fn refuse(&self, socket: &TcpStream) {
        let is_open = match io::copy(&mut socket.take(MAX_DISCARDED_BYTES), &mut io::sink()) {
            Ok(bytes) => bytes == MAX_DISCARDED_BYTES,
            Err(error) => error.kind() == ErrorKind::WouldBlock,
        };
        self.refused.fetch_add(is_open.into(), Ordering::Relaxed);
        // With a linger time of zero, closing sends a reset. This fails only if already reset.
        let _ = SockRef::from(socket).set_linger(Some(Duration::ZERO));
    }
}

impl Service for Advertised {
    fn ready(&mut self, event: &Event, _: &Registry) {
        let (listener, target) = &self.listeners[event.token().0];
        loop {
            match listener.accept().map_err(|error| error.kind()) {
                Ok((socket, _)) => {
                    let (target, next_attempt) = (*target, Duration::ZERO);
                    self.waiting.push(Accepted { socket, target, attempts: 0, next_attempt });
                }
                Err(ErrorKind::ConnectionAborted | ErrorKind::Interrupted) => {}
                Err(ErrorKind::WouldBlock) => return,
                Err(_) => return self.conditions.lock().stats.overflowed += 1,
            }
        }
    }

    fn tick(&mut self, _: &Registry) -> Option<Duration> {
        let now = now();
        let due: Vec<_> = self.waiting.extract_if(.., |it| it.next_attempt <= now).collect();
        due.into_iter().for_each(|accepted| self.identify(accepted));
        self.waiting.iter().map(|accepted| accepted.next_attempt).min()
    }
}
