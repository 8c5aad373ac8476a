//! Loopback sockets, and reads that return the kernel's arrival timestamp.

use std::io::{self, IoSliceMut};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, AsRawFd};
use std::time::Duration;

use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg, setsockopt, sockopt};
use socket2::{Domain, Socket, Type};

use crate::time::{from_wall_clock, now};

/// 127.0.0.1 is the only loopback address that macOS configures.
pub(crate) const ANY_PORT: SocketAddr =
    SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

/// Reserves a port, so that no other program takes it while its server is down. Connections are
/// refused meanwhile. The server binds it with `SO_REUSEADDR`.
///
/// What holds the port is the accepted end of a connection. A socket that is only bound will not do
/// on macOS: it shuts out a server without `SO_REUSEPORT`, and handshakes to it go unanswered.
pub(crate) fn reserve_port() -> io::Result<(Socket, SocketAddr)> {
    let listener = Socket::new(Domain::IPV4, Type::STREAM, None)?;
    // With the option set first, the kernel could pick a port that is reserved in the same way.
    listener.bind(&ANY_PORT.into())?;
    listener.set_reuse_address(true)?;
    listener.listen(1)?;
    let address = listener.local_addr()?.as_socket().expect("an IPv4 socket has an IP address");
    let _dialler = TcpStream::connect(address)?;
    Ok((listener.accept()?.0, address))
}

pub(crate) fn listen() -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
    socket.bind(&ANY_PORT.into())?;
    socket.listen(libc::SOMAXCONN)?;
    Ok(socket.into())
}

/// The two ends of a new connection, both non-blocking.
pub(crate) fn connected_pair() -> io::Result<[TcpStream; 2]> {
    let listener = listen()?;
    let ends = [TcpStream::connect(listener.local_addr()?)?, listener.accept()?.0];
    for end in &ends {
        end.set_nodelay(true)?;
        end.set_nonblocking(true)?;
    }
    Ok(ends)
}

/// Asks the kernel for the timestamps that [`read_stamped`] uses.
pub(crate) fn stamp_arrivals(socket: &impl AsFd) -> io::Result<()> {
    Ok(setsockopt(socket, sockopt::ReceiveTimestamp, &true)?)
}

/// Returns the number of bytes read, and when the last of them reached the socket. If the kernel
/// gives no timestamp (TCP on macOS), that is the current time.
pub(crate) fn read_stamped(socket: &impl AsFd, buffer: &mut [u8]) -> io::Result<(usize, Duration)> {
    let mut control = nix::cmsg_space!(libc::timeval);
    let mut parts = [IoSliceMut::new(buffer)];
    let fd = socket.as_fd().as_raw_fd();
    let message = recvmsg::<()>(fd, &mut parts, Some(&mut control), MsgFlags::MSG_DONTWAIT)?;
    let arrived = match message.cmsgs()?.next() {
        Some(ControlMessageOwned::ScmTimestamp(stamp)) => {
            // The stamp is rounded down to a microsecond, and must not be early.
            let micros = Duration::from_micros(stamp.tv_usec() as u64 + 1);
            from_wall_clock(Duration::from_secs(stamp.tv_sec() as u64) + micros)
        }
        _ => now(),
    };
    Ok((message.bytes, arrived))
}
