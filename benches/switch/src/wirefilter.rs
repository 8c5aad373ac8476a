//! The switch beside vde wirefilter, between the same two namespaces and with the same tools.
//! Needs root, `ip`, and Debian's vde-switch and vde-wirefilter.

use std::io::{IoSliceMut, Read, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::AsRawFd;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg, setsockopt, sockopt};
use quorumbox_netem::{Emulator, HostId, LinkSpec, Network, NetworkSpec, die_with_parent, now};
use socket2::{Domain, Protocol, Socket, Type};

use crate::support::{A, B, connect_at, micros, percentiles, table};

const TAPS: [Ipv4Addr; 2] = [Ipv4Addr::new(10, 78, 0, 1), Ipv4Addr::new(10, 78, 0, 2)];
const PINGING: Duration = Duration::from_millis(1500);
const TRANSFER: Duration = Duration::from_millis(1500);

pub fn compare(emulator: &Emulator) -> Result<()> {
    table("Beside wirefilter", &["RTT", "Measure", "Switch", "wirefilter", "Ratio"]);
    for rtt in [400, 2000, 62_000].map(Duration::from_micros) {
        let network = emulator.network(NetworkSpec::uniform(2, LinkSpec::constant(rtt / 2), 0))?;
        let ours = measure(&network, network.listen_address(B).ip(), rtt)?;
        let _peer = Wirefilter::start(&network, rtt / 2)?;
        let theirs = measure(&network, TAPS[1].into(), rtt)?;
        let names = ["RTT error p50 (µs)", "RTT error p99 (µs)", "TCP (MB/s)"];
        for ((name, ours), theirs) in names.into_iter().zip(ours).zip(theirs) {
            println!("| {rtt:?} | {name} | {ours:.0} | {theirs:.0} | {:.2} |", ours / theirs);
        }
    }
    Ok(())
}

fn measure(network: &Network, target: IpAddr, rtt: Duration) -> Result<[f64; 3]> {
    let errors = ping(network, target)?.into_iter().map(|took| micros(took.abs_diff(rtt)));
    let [p50, p99] = percentiles(errors.collect(), [50.0, 99.0]);
    Ok([p50, p99, throughput(network, target)?])
}

/// ICMP echoes, one at a time, answered by the kernel and stamped by it on arrival.
fn ping(network: &Network, target: IpAddr) -> Result<Vec<Duration>> {
    const ECHO_REQUEST: [u8; 8] = [8, 0, 0xf7, 0xff, 0, 0, 0, 0];
    let socket =
        network.enter(A, || Socket::new(Domain::IPV4, Type::RAW, Some(Protocol::ICMPV4)))??;
    setsockopt(&socket, sockopt::ReceiveTimestampns, &true)?;
    socket.set_read_timeout(Some(Duration::from_secs(5)))?;
    socket.connect(&SocketAddr::new(target, 0).into())?;
    let echo = || {
        let (mut reply, mut control) = ([0; 64], nix::cmsg_space!(nix::libc::timespec));
        let mut reply = [IoSliceMut::new(&mut reply)];
        let sent = SystemTime::UNIX_EPOCH.elapsed()?;
        socket.send(&ECHO_REQUEST)?;
        let reply =
            recvmsg::<()>(socket.as_raw_fd(), &mut reply, Some(&mut control), MsgFlags::empty())?;
        match reply.cmsgs()?.next() {
            Some(ControlMessageOwned::ScmTimestampns(at)) => Ok(Duration::from(at) - sent),
            _ => anyhow::bail!("a reply has no timestamp"),
        }
    };
    // The first may have to wait for ARP.
    echo()?;
    let (end, mut rtts) = (now() + PINGING, Vec::new());
    while now() < end {
        rtts.push(echo()?);
        thread::sleep(Duration::from_millis(2));
    }
    Ok(rtts)
}

/// One cubic connection's MB/s, after a warm-up as long as the measurement.
fn throughput(network: &Network, target: IpAddr) -> Result<f64> {
    let address = SocketAddr::new(target, 9000);
    let [mut sender, mut receiver] = connect_at(network, (A, address), (B, address))?;
    thread::spawn(move || while sender.write_all(&[0; 1 << 17]).is_ok() {});
    let mut buffer = vec![0; 1 << 18];
    let mut rate = || {
        let (start, mut bytes) = (now(), 0);
        while now() - start < TRANSFER {
            bytes += receiver.read(&mut buffer)?;
        }
        Ok(bytes as f64 / micros(now() - start))
    };
    let result = rate().and_then(|_| rate());
    // Resets the sender, and lets what is under way drain before the next measurement.
    socket2::SockRef::from(&receiver).set_linger(Some(Duration::ZERO))?;
    drop(receiver);
    thread::sleep(Duration::from_millis(200));
    result
}

/// A tap on each host, joined by a hub and the filter.
struct Wirefilter(Vec<Child>, tempfile::TempDir);

impl Wirefilter {
    fn start(network: &Network, delay: Duration) -> Result<Self> {
        let mut this = Self(Vec::new(), tempfile::tempdir()?);
        for (host, ip) in [A, B].into_iter().zip(TAPS) {
            for arguments in [
                "tuntap add tap0 mode tap",
                &format!("address add {ip}/32 dev tap0"),
                "link set tap0 up",
                "route add 10.78.0.0/24 dev tap0 congctl cubic",
            ] {
                let run = || Command::new("ip").args(arguments.split(' ')).status();
                ensure!(network.enter(host, run)??.success(), "ip {arguments} failed");
            }
        }
        let hub = this.1.path().join("hub").display().to_string();
        let (plugs, millis) = (format!("{hub}:tap://tap0"), (micros(delay) / 1e3).to_string());
        this.spawn(network, A, "vde_switch", &["--hub", "--tap", "tap0", "--sock", &hub])?;
        this.spawn(network, B, "wirefilter", &["-v", &plugs, "-d", &millis])?;
        Ok(this)
    }

    fn spawn(
        &mut self,
        network: &Network,
        host: HostId,
        program: &str,
        args: &[&str],
    ) -> Result<()> {
        let mut command = Command::new(program);
        die_with_parent(
            command.args(args).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()),
        );
        self.0.push(network.enter(host, || command.spawn())?.context(program.to_owned())?);
        thread::sleep(Duration::from_millis(200));
        Ok(())
    }
}

impl Drop for Wirefilter {
    fn drop(&mut self) {
        for child in self.0.iter_mut().rev() {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}
