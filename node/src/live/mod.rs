//! Drives a host or a client with real sockets, disks and time, on a current-thread tokio runtime.
//!
//! Each driver is one future that polls all of its sockets itself. No message crosses a task or a
//! channel, and a turn makes at most one read and one write on each connection.

mod connection;
mod connector;
mod disk;
mod link;
mod peer;
mod server;

use std::io;
use std::net::SocketAddr;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket};

pub use connector::{Connector, Dial};
pub use disk::{Disk, RealDisk};
pub use server::{Server, ServerError};

use crate::Time;

/// A node closes a connection to a peer when data has gone unacknowledged for this long, and dials
/// a new one, rather than wait for TCP's exponential backoff.
pub const PEER_STUCK_AFTER: Duration = Duration::from_secs(3);
/// The same for a client's connection. It is longer, so that the client's own timeouts determine
/// the length of an outage.
pub const CLIENT_STUCK_AFTER: Duration = Duration::from_secs(10);
/// A connection drops messages while this much is unsent.
pub const MAX_UNSENT_BYTES: usize = 16 << 20;
/// While a handshake is unanswered, another is begun this often.
pub const DIAL_INTERVAL: Duration = Duration::from_millis(250);

const LISTEN_BACKLOG: u32 = 1024;
/// After this many turns in a row, a driver yields to the runtime.
const MAX_TURNS_PER_POLL: usize = 4;

pub trait Timer {
    /// Monotonic. The leaderless store compares these times across processes.
    fn now(&self) -> Time;

    /// Ready once `deadline` has come. Only the latest call's deadline and waker count.
    fn poll_until(&mut self, cx: &mut Context<'_>, deadline: Time) -> Poll<()>;
}

/// Binds so that a restarted node gets its port back at once, even if another process holds the
/// port reserved for it. Must be called within a runtime.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = socket_for(address)?;
    socket.set_reuseaddr(true)?;
    socket.set_reuseport(true)?;
    socket.bind(address)?;
    socket.listen(LISTEN_BACKLOG)
}

fn socket_for(address: SocketAddr) -> io::Result<TcpSocket> {
    if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }
}
