//! Behaviour that the packet and relay engines share, tested with real TCP sockets.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::thread;

use quorumbox_netem::{Emulator, Error, HostId, LinkSpec, NetworkSpec, now};
use socket2::SockRef;

use crate::Named;
use crate::support::*;

pub(crate) const ON_BOTH: &[Named<fn(Emulator)>] = named![
    each_direction_has_its_own_changeable_delay,
    dialling_costs_a_round_trip,
    a_refusal_and_a_reset_cross_the_link,
    a_cut_holds_only_connections_dialled_that_way,
    a_close_during_silence_is_seen_only_afterwards,
    bulk_data_survives_loss_and_a_half_close,
    bandwidth_bounds_a_transfer,
    transfers_over_one_line_share_its_bandwidth,
    a_reader_that_stops_holds_the_writer_back,
    probes_are_never_early,
    probes_meet_the_delay_of_a_link_and_not_its_queue_or_loss,
    dropped_networks_leak_no_descriptors,
];

pub(crate) const ON_DIRECT: &[Named<fn(Emulator)>] =
    named![direct_hosts_keep_distinct_ports, an_impossible_network_is_refused];

fn each_direction_has_its_own_changeable_delay(emulator: Emulator) {
    let network = two_hosts(&emulator, ms(3));
    let (a, b) = connect(&network, A, B);
    assert!(pass(&a, &b) >= ms(3));
    network.set_link(B, A, LinkSpec::constant(ms(40)));
    assert!(pass(&b, &a) >= ms(40));
    wait_until(|| pass(&a, &b) < ms(40));
    let stats = network.take_stats();
    assert!(stats.forwarded >= 4 && stats.lateness.len() == stats.forwarded);
    assert_eq!((stats.dropped, stats.overflowed), (0, 0));
}

fn dialling_costs_a_round_trip(emulator: Emulator) {
    let network = two_hosts(&emulator, ms(20));
    let listener = listen(&network, B);
    let start = now();
    let a = dial(&network, A, B).unwrap();
    (&a).write_all(b"x").unwrap();
    listener.accept().unwrap().0.read_exact(&mut [0]).unwrap();
    assert!(now() - start >= ms(60));
}

fn a_refusal_and_a_reset_cross_the_link(emulator: Emulator) {
    let network = two_hosts(&emulator, ms(20));
    let start = now();
    let refusal = dial(&network, A, B).and_then(|mut a| a.read(&mut [0])).unwrap_err().kind();
    assert!(matches!(refusal, ErrorKind::ConnectionRefused | ErrorKind::ConnectionReset));
    assert!(now() - start >= ms(40));

    // Each listener is a restart on the same address.
    let (mut a, b) = connect(&network, A, B);
    SockRef::from(&b).set_linger(Some(ms(0))).unwrap();
    let start = now();
    drop(b);
    assert_eq!(a.read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);
    assert!(now() - start >= ms(20));

    let (mut a, b) = connect(&network, A, B);
    let start = now();
    drop(b);
    assert_eq!(a.read(&mut [0]).unwrap(), 0);
    assert!(now() - start >= ms(20));
    wait_until(|| a.write(b"x").is_err());
}

fn a_cut_holds_only_connections_dialled_that_way(emulator: Emulator) {
    let network = two_hosts(&emulator, ms(1));
    let (mut cut_a, mut cut_b) = connect(&network, A, B);
    let (open_b, open_a) = connect(&network, B, A);
    network.set_cut(A, B, true);
    let start = now();
    cut_a.write_all(b"1").unwrap();
    cut_b.write_all(b"2").unwrap();
    for _ in 0..3 {
        pass(&open_a, &open_b);
        pass(&open_b, &open_a);
    }
    assert!(is_quiet(&cut_a) && is_quiet(&cut_b));
    assert!(network.take_stats().dropped >= 2);
    network.set_cut(A, B, false);
    let mut bytes = [0; 2];
    cut_b.read_exact(&mut bytes[..1]).unwrap();
    cut_a.read_exact(&mut bytes[1..]).unwrap();
    assert_eq!(&bytes, b"12");
    assert!(now() - start >= ms(195), "held bytes wait for a retransmission");
}

fn a_close_during_silence_is_seen_only_afterwards(emulator: Emulator) {
    let network = two_hosts(&emulator, ms(1));
    let (mut a, b) = connect(&network, A, B);
    network.set_silent(B, true);
    drop(b);
    a.write_all(b"x").unwrap();
    await_drops(&network, 4);
    assert!(is_quiet(&a));
    network.set_silent(B, false);
    match a.read(&mut [0]) {
        Ok(count) => assert_eq!(count, 0),
        Err(error) => assert_eq!(error.kind(), ErrorKind::ConnectionReset),
    }
}

fn transfer(mut from: &TcpStream, mut to: &TcpStream, bytes: usize) {
    let data: Vec<u8> = (0..bytes).map(|index| (index % 251) as u8).collect();
    let mut received = Vec::new();
    thread::scope(|scope| {
        scope.spawn(|| {
            from.write_all(&data).unwrap();
            from.shutdown(Shutdown::Write).unwrap();
        });
        to.read_to_end(&mut received).unwrap();
    });
    assert!(received == data);
}

fn bulk_data_survives_loss_and_a_half_close(emulator: Emulator) {
    let network = two_hosts(&emulator, ms(1));
    let (a, b) = connect(&network, A, B);
    network.set_link(A, B, LinkSpec { loss: 0.01, ..LinkSpec::constant(ms(1)) });
    transfer(&a, &b, 2_000_000);
    transfer(&b, &a, 10_000_000);
    assert!(network.take_stats().dropped > 0);
}

fn bandwidth_bounds_a_transfer(emulator: Emulator) {
    let network = two_hosts(&emulator, ms(1));
    let (a, b) = connect(&network, A, B);
    network.set_link(A, B, LinkSpec { bandwidth: Some(8_000_000), ..LinkSpec::constant(ms(1)) });
    let start = now();
    transfer(&a, &b, 300_000);
    assert!(now() - start >= ms(300));
}

fn transfers_over_one_line_share_its_bandwidth(emulator: Emulator) {
    let line = LinkSpec { bandwidth: Some(8_000_000), line: Some(1), ..LinkSpec::constant(ms(1)) };
    let network = emulator.network(NetworkSpec::uniform(3, LinkSpec::constant(ms(1)), 1)).unwrap();
    let pairs = [B, HostId(2)].map(|to| {
        network.set_link(A, to, line.clone());
        connect(&network, A, to)
    });
    let start = now();
    thread::scope(|scope| {
        for (from, to) in &pairs {
            scope.spawn(|| transfer(from, to, 400_000));
        }
    });
    assert!(now() - start >= ms(800));
}

fn a_reader_that_stops_holds_the_writer_back(emulator: Emulator) {
    let network = two_hosts(&emulator, ms(0));
    let (mut a, mut b) = connect(&network, A, B);
    a.set_write_timeout(Some(ms(100))).unwrap();
    let mut written = 0;
    while let Ok(count) = a.write(&[0; 1 << 16]) {
        written += count as u64;
        assert!(written < 200_000_000, "something buffers without a bound");
    }
    drop(a);
    assert_eq!(std::io::copy(&mut b, &mut std::io::sink()).unwrap(), written);
}

fn probes_are_never_early(emulator: Emulator) {
    let row = |from: u64| (0..3).map(|to| LinkSpec::constant(ms(from + 4 * to))).collect();
    let spec = NetworkSpec { links: (0..3).map(row).collect(), seed: 1 };
    let network = emulator.network(spec).unwrap();
    let probe = network.probe(&[(A, B), (HostId(2), B)], ms(4)).unwrap();
    wait_until(|| probe.samples().iter().all(|pair| pair.rtts.len() >= 20));
    let fastest: Vec<_> =
        probe.finish().into_iter().flat_map(|it| it.rtts.into_iter().min()).collect();
    assert!(fastest[0] >= ms(5) && fastest[1] >= ms(15), "{fastest:?}");
    assert!(network.take_stats().forwarded >= 78);
}

fn probes_meet_the_delay_of_a_link_and_not_its_queue_or_loss(emulator: Emulator) {
    let network = two_hosts(&emulator, ms(5));
    let (mut a, _b) = connect(&network, A, B);
    // At this bandwidth, the write would take longer than the test's timeout.
    network.set_link(A, B, LinkSpec { bandwidth: Some(80), ..LinkSpec::constant(ms(20)) });
    network.set_link(B, A, LinkSpec { loss: 1.0, ..LinkSpec::constant(ms(5)) });
    a.write_all(&[0; 1000]).unwrap();
    let probe = network.probe(&[(A, B)], ms(4)).unwrap();
    wait_until(|| probe.samples()[0].rtts.len() >= 20);
    assert!(probe.finish()[0].rtts.iter().all(|rtt| *rtt >= ms(25)));
}

fn dropped_networks_leak_no_descriptors(emulator: Emulator) {
    let open_files = || std::fs::read_dir("/dev/fd").unwrap().count();
    let lasting = two_hosts(&emulator, ms(1));
    let (a, b) = connect(&lasting, A, B);
    let before = open_files();
    for _ in 0..3 {
        let passing = two_hosts(&emulator, ms(1));
        let _open = connect(&passing, A, B);
        passing.set_silent(A, true);
        pass(&a, &b);
    }
    assert_eq!(open_files(), before);
    assert_eq!(lasting.take_stats().dropped, 0);
}

fn direct_hosts_keep_distinct_ports(emulator: Emulator) {
    let network = two_hosts(&emulator, ms(0));
    let further = network.add_port(B).unwrap();
    assert_ne!(further.listen_address(), network.listen_address(B));
    assert_eq!(further.dial_address(A), further.listen_address());
    connect(&network, A, B);
    assert_eq!(dial(&network, A, B).unwrap_err().kind(), ErrorKind::ConnectionRefused);
}

fn an_impossible_network_is_refused(emulator: Emulator) {
    let jitter_alone = LinkSpec { jitter: ms(1), ..LinkSpec::default() };
    let result = emulator.network(NetworkSpec::uniform(2, jitter_alone, 1));
    assert!(matches!(result, Err(Error::Link { .. })));
    let result = emulator.network(NetworkSpec::uniform(251, LinkSpec::default(), 1));
    assert!(matches!(result, Err(Error::TooManyHosts(251))));
}
