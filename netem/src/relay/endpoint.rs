//! The relay's socket to one of a connection's two programs.

use std::io::{self, ErrorKind, Write};
use std::net::Shutdown;
use std::time::Duration;

use mio::event::Event;
use mio::net::TcpStream;
use mio::{Interest, Registry, Token};
use socket2::SockRef;

use super::flow::Segment;
use crate::loopback::{read_stamped, stamp_arrivals};

#[derive(Default)]
pub(super) struct Endpoint {
    /// `None` before it is connected and after it is reset.
    pub(super) socket: Option<TcpStream>,
    /// When reading last resumed. Bytes count as sent no earlier than this.
    pub(super) resumed_at: Duration,
    pub(super) hung_up: bool,
    pub(super) write_closed: bool,
    /// Whether a read may find something. Events are edge-triggered.
    readable: bool,
    /// Whether reading is paused, for backpressure or during the handshake.
    paused: bool,
    broken: bool,
    read_closed: bool,
}

impl Endpoint {
    pub(super) fn new(
        mut socket: TcpStream,
        token: Token,
        registry: &Registry,
    ) -> io::Result<Self> {
        // These fail only on a socket that is already reset, which the first read reveals.
        let _ = (socket.set_nodelay(true), stamp_arrivals(&socket));
        registry.register(&mut socket, token, Interest::READABLE | Interest::WRITABLE)?;
        Ok(Self { socket: Some(socket), ..Self::default() })
    }

    pub(super) fn on_event(&mut self, event: &Event) {
        self.broken |= event.is_error();
        self.hung_up |= event.is_read_closed() || event.is_error();
        self.readable |= event.is_readable() || self.hung_up;
    }

    pub(super) fn has_input(&self) -> bool {
        self.socket.is_some() && if self.read_closed { self.broken } else { self.readable }
    }

    /// Reads once, and returns the segment with its send time. An empty `room` pauses reading.
    pub(super) fn read(&mut self, now: Duration, room: &mut [u8]) -> Option<(Duration, Segment)> {
        if std::mem::replace(&mut self.paused, room.is_empty()) {
            self.resumed_at = now;
        }
        let socket = self.socket.as_ref().filter(|_| !self.paused)?;
        match read_stamped(socket, room) {
            Ok((0, _)) if !self.broken => {
                self.read_closed = true;
                Some((now, Segment::Fin))
            }
            Ok((count @ 1.., arrived)) => {
                // A short read has drained the socket, though a close may still be pending.
                self.readable = count == room.len() || self.hung_up || self.broken;
                Some((arrived.max(self.resumed_at), Segment::Data(room[..count].to_vec())))
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                self.readable = false;
                None
            }
            Ok(_) | Err(_) => {
                self.socket = None;
                Some((now, Segment::Reset))
            }
        }
    }

    /// Writes what fits, and returns the rest. On a broken socket, everything is discarded.
    pub(super) fn write(&mut self, mut bytes: Vec<u8>) -> Option<Vec<u8>> {
        while !bytes.is_empty() {
            match self.socket.as_mut()?.write(&bytes) {
                Ok(count) => drop(bytes.drain(..count)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Some(bytes),
                Err(_) => {
                    (self.broken, self.readable) = (true, true);
                    break;
                }
            }
        }
        None
    }

    pub(super) fn finish_writing(&mut self) {
        // This fails only if the program has already closed its socket.
        let _ = self.socket.as_ref().map(|socket| socket.shutdown(Shutdown::Write));
        self.write_closed = true;
    }

    pub(super) fn reset(&mut self) {
        if let Some(socket) = self.socket.take() {
            // With a linger time of zero, closing sends a reset. This fails only if already reset.
            let _ = SockRef::from(&socket).set_linger(Some(Duration::ZERO));
        }
    }
}
