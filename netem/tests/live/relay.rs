//! What the relay does in place of the kernel, which sees only loopback.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::{self, Command};
use std::time::Duration;

use quorumbox_netem::{Emulator, HostId, LinkSpec, Network, NetworkSpec, TcpTimeouts, now};

use crate::Named;
use crate::support::*;

pub(crate) const ON_RELAY: &[Named<fn(Emulator)>] = named![
    a_stuck_connection_is_given_up_with_what_it_holds,
    an_idle_or_moving_connection_is_kept,
    a_backlog_on_a_slow_link_is_not_a_stall,
    a_handshake_is_repeated_and_then_given_up,
    a_dialler_that_dies_in_its_handshake_has_sent_nothing,
    every_connection_over_a_lossy_link_carries_its_bytes,
    a_lossy_link_delivers_a_large_write_segment_by_segment,
    an_advertised_port_applies_the_link_of_whoever_dials,
    a_process_of_no_host_is_refused_and_counted,
    a_descendant_in_another_session_belongs_to_its_host,
    a_connection_straight_to_the_server_is_found,
    our_own_dial_ends_with_the_modelled_handshake,
];

const USER_TIMEOUT: Duration = ms(1000);

fn with_user_timeout(emulator: &Emulator, user_timeout: Duration) -> Network {
    let network = two_hosts(emulator, ms(1));
    network.set_tcp_timeouts(A, TcpTimeouts { syn_interval: ms(20), user_timeout });
    network
}

#[track_caller]
fn await_reset(mut stream: &TcpStream) {
    assert_eq!(stream.read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);
}

fn a_stuck_connection_is_given_up_with_what_it_holds(emulator: Emulator) {
    let network = with_user_timeout(&emulator, USER_TIMEOUT);
    let (mut a, b) = connect(&network, A, B);
    network.set_cut(A, B, true);
    let start = now();
    a.write_all(b"x").unwrap();
    await_reset(&a);
    assert!(now() - start >= USER_TIMEOUT);
    assert!(is_quiet(&b), "the reset must not cross a cut");
    network.set_cut(A, B, false);
    await_reset(&b);
}

fn an_idle_or_moving_connection_is_kept(emulator: Emulator) {
    let network = with_user_timeout(&emulator, USER_TIMEOUT);
    let (idle_a, idle_b) = connect(&network, A, B);
    let (mut a, mut b) = connect(&network, A, B);
    // The link is never empty for the 1.2 s that this takes.
    network.set_link(A, B, LinkSpec { bandwidth: Some(4_000_000), ..LinkSpec::constant(ms(1)) });
    let mut bytes = vec![0; 600_000];
    std::thread::scope(|scope| {
        scope.spawn(|| a.write_all(&vec![1; 600_000]).unwrap());
        b.read_exact(&mut bytes).unwrap();
    });
    pass(&idle_a, &idle_b);
}

fn a_backlog_on_a_slow_link_is_not_a_stall(emulator: Emulator) {
    let network = with_user_timeout(&emulator, USER_TIMEOUT);
    let (mut a, mut b) = connect(&network, A, B);
    // The relay reads these four segments as one message, which takes this link 1.5 s.
    network.set_link(A, B, LinkSpec { bandwidth: Some(32_000), ..LinkSpec::constant(ms(1)) });
    let (start, mut bytes) = (now(), [0; 4 * 1448]);
    a.write_all(&bytes).unwrap();
    b.read_exact(&mut bytes).unwrap();
    assert!(now() - start > USER_TIMEOUT);
    pass(&b, &a);
}

fn a_handshake_is_repeated_and_then_given_up(emulator: Emulator) {
    let network = with_user_timeout(&emulator, USER_TIMEOUT);
    network.set_cut(A, B, true);
    let start = now();
    await_reset(&dial(&network, A, B).unwrap());
    assert!(now() - start >= USER_TIMEOUT);
    assert!(network.take_stats().dropped >= 25);
}

fn a_dialler_that_dies_in_its_handshake_has_sent_nothing(emulator: Emulator) {
    let network = with_user_timeout(&emulator, TEST_TIMEOUT);
    let listener = listen(&network, B);
    network.set_link(A, B, LinkSpec { loss: 1.0, ..LinkSpec::constant(ms(1)) });
    dial(&network, A, B).unwrap().write_all(b"dead").unwrap();
    let mut successor = dial(&network, A, B).unwrap();
    successor.write_all(b"live").unwrap();
    await_drops(&network, 10);
    // A handshake now outlasts `syn_interval`, so both would arrive before either finished.
    network.set_link(A, B, LinkSpec::constant(ms(30)));
    let mut greeting = [0; 4];
    listener.accept().unwrap().0.read_exact(&mut greeting).unwrap();
    assert_eq!(&greeting, b"live");
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

fn every_connection_over_a_lossy_link_carries_its_bytes(emulator: Emulator) {
    let network = with_user_timeout(&emulator, TEST_TIMEOUT);
    let listener = listen(&network, B);
    for (from, to) in [(A, B), (B, A)] {
        network.set_link(from, to, LinkSpec { loss: 0.1, ..LinkSpec::constant(ms(1)) });
    }
    let greet = |number| {
        let mut stream = dial(&network, A, B).unwrap();
        stream.write_all(&[number]).unwrap();
        stream
    };
    let _diallers: Vec<_> = (0..100).map(greet).collect();
    let servers: Vec<_> = (0..100).map(|_| listener.accept().unwrap().0).collect();
    let receive = |mut server: &TcpStream| {
        let mut number = [0];
        server.read_exact(&mut number).unwrap();
        number[0]
    };
    let mut received: Vec<_> = servers.iter().map(receive).collect();
    received.sort_unstable();
    assert!(received.into_iter().eq(0..100));
}

fn a_lossy_link_delivers_a_large_write_segment_by_segment(emulator: Emulator) {
    let network = two_hosts(&emulator, ms(1));
    let (mut a, mut b) = connect(&network, A, B);
    network.set_link(A, B, LinkSpec { loss: 0.01, ..LinkSpec::constant(ms(1)) });
    network.take_stats();
    let mut bytes = [0; 20 * 1448];
    a.write_all(&bytes).unwrap();
    b.read_exact(&mut bytes).unwrap();
    assert!(network.take_stats().forwarded >= 20);
}

fn advertise(network: &Network, host: HostId) -> SocketAddr {
    network.advertise(network.port(host)).unwrap()
}

fn an_advertised_port_applies_the_link_of_whoever_dials(emulator: Emulator) {
    const C: HostId = HostId(2);
    // A delay of an hour on a host's link to itself would time the test out.
    let spec = NetworkSpec::uniform(3, LinkSpec::constant(Duration::from_secs(3600)), 1);
    let network = emulator.network(spec).unwrap();
    for (host, delay) in [(A, ms(10)), (C, ms(50))] {
        network.set_link(host, B, LinkSpec::constant(delay));
        network.set_link(B, host, LinkSpec::constant(delay));
    }
    let (listener, address) = (listen(&network, B), advertise(&network, B));
    let connect_as = |host| {
        network.adopt(host, process::id());
        (TcpStream::connect(address).unwrap(), listener.accept().unwrap().0)
    };
    let [a, b, c] = [A, B, C].map(connect_as);
    assert!(pass(&a.1, &a.0) >= ms(10) && pass(&c.1, &c.0) >= ms(50));

    network.set_cut(A, B, true);
    (&a.0).write_all(b"x").unwrap();
    pass(&c.0, &c.1);
    assert!(is_quiet(&a.1));
    network.set_silent(B, true);
    pass(&b.0, &b.1);
    assert_eq!(network.refused_connections(), 0);
}

fn a_process_of_no_host_is_refused_and_counted(emulator: Emulator) {
    let network = two_hosts(&emulator, ms(1));
    let (listener, address) = (listen(&network, B), advertise(&network, B));
    drop(TcpStream::connect(address).unwrap());
    let mut stranger = TcpStream::connect(address).unwrap();
    stranger.write_all(b"x").unwrap();
    await_reset(&stranger);
    assert_eq!(network.refused_connections(), 1, "the one that closed does not count");
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

fn a_descendant_in_another_session_belongs_to_its_host(emulator: Emulator) {
    const DIAL: &str = "use POSIX; use IO::Socket::INET; if (fork) { wait; exit } setsid; \
                        IO::Socket::INET->new($ARGV[0])->getline";
    let network = two_hosts(&emulator, ms(20));
    let (listener, address) = (listen(&network, B), advertise(&network, B));
    // The second is the host after a restart.
    for _ in 0..2 {
        let start = now();
        let mut root =
            Command::new("perl").args(["-e", DIAL, &address.to_string()]).spawn().unwrap();
        network.adopt(A, root.id());
        drop(listener.accept().unwrap());
        root.wait().unwrap();
        assert!(now() - start >= ms(40));
    }
    assert_eq!(network.refused_connections(), 0);
}

fn a_connection_straight_to_the_server_is_found(emulator: Emulator) {
    let network = two_hosts(&emulator, ms(1));
    let _listener = listen(&network, B);
    advertise(&network, B);
    let _straight = TcpStream::connect(network.listen_address(B)).unwrap();
    network.adopt(B, process::id());
    assert_eq!(network.find_bypass(), None);
    network.adopt(A, process::id());
    assert_eq!(network.find_bypass(), Some([A, B]));
}

fn our_own_dial_ends_with_the_modelled_handshake(emulator: Emulator) {
    let network = two_hosts(&emulator, ms(20));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let dial = || {
        let start = now();
        let stream = runtime.block_on(async { network.dial(A, network.port(B))?.await });
        assert!(now() - start >= ms(40));
        stream
    };
    assert_eq!(dial().unwrap_err().kind(), ErrorKind::ConnectionRefused);
    let _listener = listen(&network, B);
    dial().unwrap();
}
