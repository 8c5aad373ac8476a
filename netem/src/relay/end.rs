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
pub(super) struct End {
    /// `None` before it is connected and after it is reset.
    pub(super) socket: Option<TcpStream>,
    /// Bytes count as sent no earlier than this, when the last hold ended.
    pub(super) released: Duration,
    pub(super) hung_up: bool,
    pub(super) written_to_end: bool,
    /// Whether a read may find something. Events are edge-triggered.
    readable: bool,
    /// Whether its bytes are being left unread on purpose.
    held: bool,
    broken: bool,
    read_to_end: bool,
}

impl End {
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

    pub(super) fn note(&mut self, event: &Event) {
        self.broken |= event.is_error();
        self.hung_up |= event.is_read_closed() || event.is_error();
        self.readable |= event.is_readable() || self.hung_up;
    }

    pub(super) fn has_input(&self) -> bool {
        self.socket.is_some() && if self.read_to_end { self.broken } else { self.readable }
    }

    /// Reads once, and says when the program sent it. With no `room`, the input is held.
    pub(super) fn read(&mut self, now: Duration, room: &mut [u8]) -> Option<(Duration, Segment)> {
        if std::mem::replace(&mut self.held, room.is_empty()) {
            self.released = now;
        }
        let socket = self.socket.as_ref().filter(|_| !self.held)?;
        match read_stamped(socket, room) {
            Ok((0, _)) if !self.broken => {
                self.read_to_end = true;
                Some((now, Segment::Fin))
            }
            Ok((count @ 1.., arrived)) => {
                // A short read has emptied the socket, of all but a close.
                self.readable = count == room.len() || self.hung_up || self.broken;
                Some((arrived.max(self.released), Segment::Data(room[..count].to_vec())))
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

    /// Writes what fits, and returns the rest. A broken socket swallows everything.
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
        // It fails only if the program is gone, and so needs no telling.
        let _ = self.socket.as_ref().map(|socket| socket.shutdown(Shutdown::Write));
        self.written_to_end = true;
    }

    pub(super) fn reset(&mut self) {
        if let Some(socket) = self.socket.take() {
            // With no time to linger, closing sends a reset. It fails only if one has come.
            let _ = SockRef::from(&socket).set_linger(Some(Duration::ZERO));
        }
    }
}
