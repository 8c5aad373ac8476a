//! What only the packet engine does.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream, UdpSocket};
use std::process::Stdio;
use std::{fs, io};

use quorumbox_netem::{Emulator, Engine, Namespaces};
use socket2::SockRef;

use crate::support::*;
use crate::{Named, rerun};

pub(crate) const ON_PACKET: &[Named<fn(Emulator)>] = named![
    both_ends_use_the_pinned_congestion_control,
    a_host_has_one_route_and_it_leads_to_its_peers,
    a_cut_blocks_datagrams_one_way
];

fn both_ends_use_the_pinned_congestion_control(emulator: Emulator) {
    let network = two_hosts(&emulator, ms(0));
    let (a, b) = connect(&network, A, B);
    for end in [a, b] {
        let name = SockRef::from(&end).tcp_congestion().unwrap();
        assert!(name.starts_with(emulator.congestion_control().unwrap().as_bytes()));
        assert_eq!(SockRef::from(&end).tcp_mss().unwrap(), 1448);
    }
}

fn a_host_has_one_route_and_it_leads_to_its_peers(emulator: Emulator) {
    let network = two_hosts(&emulator, ms(0));
    let routes = || fs::read_to_string("/proc/thread-self/net/route").unwrap();
    let on_host = network.enter(A, routes).unwrap();
    let on_host: Vec<_> = on_host.lines().skip(1).collect();
    assert!(matches!(on_host[..], [only] if only.starts_with("eth0\t00004D0A")), "{on_host:?}");
    assert!(routes().lines().count() <= 1, "the thread has come back");
}

fn a_cut_blocks_datagrams_one_way(emulator: Emulator) {
    let network = two_hosts(&emulator, ms(1));
    let [a, b] = [A, B].map(|host| {
        let socket = network.enter(host, || UdpSocket::bind(network.listen_address(host)));
        socket.unwrap().unwrap()
    });
    let next = |socket: &UdpSocket| {
        socket.set_read_timeout(Some(TEST_TIMEOUT)).unwrap();
        socket.recv(&mut [0; 4000]).unwrap()
    };
    network.set_cut(A, B, true);
    a.send_to(&[0; 1], network.dial_address(A, B)).unwrap();
    b.send_to(&[0; 2], network.dial_address(B, A)).unwrap();
    assert_eq!(next(&a), 2);
    network.set_cut(A, B, false);
    a.send_to(&[0; 3000], network.dial_address(A, B)).unwrap();
    assert_eq!(next(&b), 3000);
}

pub(crate) fn another_process_joins_a_host_by_path() {
    // Spawned before the emulator starts, the joiner is outside the run's user namespace.
    let mut joiner = rerun("joiner").stdin(Stdio::piped()).spawn().unwrap();
    let network = two_hosts(&Emulator::start(Engine::Packet).unwrap(), ms(1));
    let listener = listen(&network, B);
    let target = (network.namespaces(A).unwrap(), network.dial_address(A, B));
    serde_json::to_writer(joiner.stdin.take().unwrap(), &target).unwrap();
    let (mut stream, peer) = listener.accept().unwrap();
    assert_eq!(peer.ip(), network.listen_address(A).ip());
    stream.read_exact(&mut [0; 6]).unwrap();
    assert!(joiner.wait().unwrap().success());
}

pub(crate) fn joiner() {
    let (host, server): (Namespaces, SocketAddr) = serde_json::from_reader(io::stdin()).unwrap();
    host.join().unwrap();
    TcpStream::connect(server).unwrap().write_all(b"joined").unwrap();
}
