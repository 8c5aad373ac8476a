//! An outgoing connection, from its handshake until it closes.

use std::future::pending;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::TryFutureExt;
use serde::Serialize;
use tokio::net::{TcpSocket, TcpStream};

use super::DIAL_INTERVAL;
use super::connection::{Closed, Connection, Outbox};
use crate::Time;
use crate::wire::Hello;

/// Beyond this, the second oldest handshake is dropped. The oldest is kept, for slow links.
const MAX_HANDSHAKES: usize = 4;

type Handshake = Pin<Box<dyn Future<Output = io::Result<TcpStream>>>>;

pub(super) enum Link {
    Dialling(Dialling),
    Open(Connection),
}

/// Several handshakes run in parallel, since the kernel resends a lost SYN only after a second.
pub(super) struct Dialling {
    handshakes: Vec<Handshake>,
    next_handshake: Time,
    give_up: Time,
    stall_timeout: Duration,
    outbox: Outbox,
}

impl Link {
    /// The first handshake begins with the next [`poll`](Self::poll).
    pub(super) fn new(hello: Hello, now: Time, stall_timeout: Duration) -> Self {
        Self::Dialling(Dialling {
            handshakes: Vec::new(),
            next_handshake: now,
            give_up: now + stall_timeout,
            stall_timeout,
            outbox: Outbox::with_hello(hello),
        })
    }

    pub(super) fn send(&mut self, message: &impl Serialize) {
        match self {
            Self::Dialling(dialling) => dialling.outbox.push(message),
            Self::Open(connection) => connection.outbox.push(message),
        }
    }

    /// Starts another handshake now, because the other end is known to be up. An earlier one may
    /// still succeed, but its failure is out of date and must not discard the outbox.
    pub(super) fn redial_now(&mut self) {
        if let Self::Dialling(dialling) = self {
            let ignore_error =
                |earlier: Handshake| -> Handshake { Box::pin(earlier.or_else(|_| pending())) };
            dialling.handshakes = dialling.handshakes.drain(..).map(ignore_error).collect();
            dialling.next_handshake = Time::ZERO;
        }
    }

    pub(super) fn deadline(&self) -> Time {
        match self {
            Self::Dialling(dialling) => dialling.next_handshake.min(dialling.give_up),
            Self::Open(_) => Time::NEVER,
        }
    }

    /// The connection, once there is one.
    pub(super) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        now: Time,
        dial: impl FnOnce() -> io::Result<(TcpSocket, SocketAddr)>,
    ) -> Result<Option<&mut Connection>, Closed> {
        if let Self::Dialling(dialling) = self
            && let Poll::Ready(stream) = dialling.poll(cx, now, dial)?
        {
            let outbox = std::mem::take(&mut dialling.outbox);
            *self = Self::Open(Connection::new(stream, outbox, dialling.stall_timeout)?);
        }
        Ok(if let Self::Open(connection) = self { Some(connection) } else { None })
    }
}

impl Dialling {
    fn poll(
        &mut self,
        cx: &mut Context<'_>,
        now: Time,
        dial: impl FnOnce() -> io::Result<(TcpSocket, SocketAddr)>,
    ) -> Poll<io::Result<TcpStream>> {
        for handshake in &mut self.handshakes {
            if let Poll::Ready(result) = handshake.as_mut().poll(cx) {
                return Poll::Ready(result);
            }
        }
        if now >= self.give_up {
            return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
        }
        if now < self.next_handshake {
            return Poll::Pending;
        }
        self.next_handshake = now + DIAL_INTERVAL;
        if self.handshakes.len() == MAX_HANDSHAKES {
            drop(self.handshakes.remove(1));
        }
        let (socket, address) = dial()?;
        self.handshakes.push_mut(Box::pin(socket.connect(address))).as_mut().poll(cx)
    }
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use super::*;
    use crate::NodeId;

    #[test]
    fn a_refusal_from_before_the_peer_spoke_does_not_end_the_link() {
        let hello = Hello { sender: NodeId(1).into(), incarnation: 0 };
        let refusal = async { Err(io::ErrorKind::ConnectionRefused.into()) };
        let mut link = Link::new(hello, Time::ZERO, Duration::from_secs(1));
        let Link::Dialling(dialling) = &mut link else { unreachable!() };
        dialling.handshakes.push(Box::pin(refusal));
        link.redial_now();
        let dial = || Err(io::Error::other("it dialled again"));
        let closed = link.poll(&mut Context::from_waker(Waker::noop()), Time::ZERO, dial).err();
        assert!(closed.unwrap().to_string().contains("it dialled again"));
    }
}
