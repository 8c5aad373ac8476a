//! Sockets on a network's hosts, and waiting for a condition.

use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use quorumbox_netem::{Emulator, HostId, LinkSpec, Network, NetworkSpec, now};
use socket2::{Domain, Socket, Type};

pub(crate) const A: HostId = HostId(0);
pub(crate) const B: HostId = HostId(1);
/// Only a broken test waits this long.
pub(crate) const TEST_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Hosts `A` and `B`, `delay` apart each way.
pub(crate) fn two_hosts(emulator: &Emulator, delay: Duration) -> Network {
    emulator.network(NetworkSpec::uniform(2, LinkSpec::constant(delay), 1)).unwrap()
}

pub(crate) fn listen(network: &Network, host: HostId) -> TcpListener {
    let socket = network.enter(host, || Socket::new(Domain::IPV4, Type::STREAM, None));
    let socket = socket.unwrap().unwrap();
    socket.set_reuse_address(true).unwrap();
    socket.set_read_timeout(Some(TEST_TIMEOUT)).unwrap();
    socket.bind(&network.listen_address(host).into()).unwrap();
    socket.listen(128).unwrap();
    socket.into()
}

pub(crate) fn dial(network: &Network, from: HostId, to: HostId) -> std::io::Result<TcpStream> {
    let address = network.dial_address(from, to);
    let stream = network.enter(from, || TcpStream::connect_timeout(&address, TEST_TIMEOUT))??;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(TEST_TIMEOUT))?;
    Ok(stream)
}

/// The dialler's end and the server's, after one exchange.
pub(crate) fn connect(network: &Network, from: HostId, to: HostId) -> (TcpStream, TcpStream) {
    let listener = listen(network, to);
    let dialler = dial(network, from, to).unwrap();
    let server = listener.accept().unwrap().0;
    server.set_nodelay(true).unwrap();
    pass(&dialler, &server);
    pass(&server, &dialler);
    (dialler, server)
}

/// How long one byte takes.
pub(crate) fn pass(mut from: &TcpStream, mut to: &TcpStream) -> Duration {
    let start = now();
    from.write_all(b"x").unwrap();
    to.read_exact(&mut [0]).unwrap();
    now() - start
}

/// Whether a read would find neither bytes, nor a close, nor a reset.
pub(crate) fn is_quiet(stream: &TcpStream) -> bool {
    stream.set_nonblocking(true).unwrap();
    let result = stream.peek(&mut [0]);
    stream.set_nonblocking(false).unwrap();
    result.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}

pub(crate) fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = now();
    while !condition() {
        assert!(now() - start < TEST_TIMEOUT, "the condition never came true");
        thread::sleep(ms(2));
    }
}

pub(crate) fn await_drops(network: &Network, count: u64) {
    let mut dropped = 0;
    wait_until(|| {
        dropped += network.take_stats().dropped;
        dropped >= count
    });
}
