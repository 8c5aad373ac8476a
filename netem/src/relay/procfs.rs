//! Processes and their sockets on Linux, from `/proc` and sock_diag(7). A socket is known by its
//! inode, and a process that has ended has nothing.

use std::collections::HashMap;
use std::fs;
use std::io::{self, ErrorKind, Read};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::MetadataExt;

use nix::unistd::geteuid;
use socket2::{Domain, Socket, Type};

pub(super) fn start_time(pid: u32) -> Option<u64> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // It is the 22nd field. The second is a name in brackets, which may hold anything.
    String::from_utf8_lossy(&stat).rsplit_once(") ")?.1.split(' ').nth(19)?.parse().ok()
}

pub(super) fn children(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists: String =
        threads.flat_map(|thread| fs::read_to_string(thread.path().join("children"))).collect();
    lists.split_whitespace().flat_map(str::parse).collect()
}

pub(super) fn sockets(pid: u32) -> Vec<u64> {
    let folder = format!("/proc/{pid}/fd");
    let sockets = read_sockets(&folder).or_else(|error| {
        if error.kind() != ErrorKind::PermissionDenied || !geteuid().is_root() {
            return Err(error);
        }
        // Root in a container lacks CAP_SYS_PTRACE, and sees another user's descriptors only as
        // that user.
        let owner = fs::metadata(&folder)?;
        crate::sys::with_file_user(owner.uid(), owner.gid(), || read_sockets(&folder))
    });
    sockets.unwrap_or_default()
}

fn read_sockets(folder: &str) -> io::Result<Vec<u64>> {
    let mut sockets = Vec::new();
    for descriptor in fs::read_dir(folder)? {
        let target = match fs::read_link(descriptor?.path()) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            target => target?,
        };
        let inode = target.to_str().and_then(|it| it.strip_prefix("socket:[")?.strip_suffix(']'));
        sockets.extend(inode.and_then(|inode| inode.parse::<u64>().ok()));
    }
    Ok(sockets)
}

/// Both addresses are on 127.0.0.1. The socket may be an IPv6 one, as Java's are.
pub(super) fn socket_between(local: SocketAddr, peer: SocketAddr) -> Option<u64> {
    let ports = [local.port(), peer.port()];
    // A kernel may lack sock_diag. The tables take milliseconds to read.
    let in_tables = |_| tables().find(|(_, found)| *found == ports).map(|(inode, _)| inode);
    ask_sock_diag(ports).map_or_else(in_tables, Some).filter(|&inode| inode != 0)
}

pub(super) fn peer_ports() -> impl Fn(u64) -> Option<u16> {
    let ports: HashMap<_, _> = tables().collect();
    move |inode| ports.get(&inode).map(|&[_, peer]| peer)
}

/// The inode, local port and peer's port of each TCP socket that is open and connected to
/// 127.0.0.1.
fn tables() -> impl Iterator<Item = (u64, [u16; 2])> {
    let loopback = format!("{:08X}", u32::from_ne_bytes(Ipv4Addr::LOCALHOST.octets()));
    let row = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let (local, peer) = (fields.get(1)?.split_once(':')?, fields.get(2)?.split_once(':')?);
        let port = |hex| u16::from_str_radix(hex, 16).ok();
        let inode = fields.get(9)?.parse().ok().filter(|&inode| inode != 0)?;
        peer.0.ends_with(&loopback).then_some((inode, [port(local.1)?, port(peer.1)?]))
    };
    let text: String =
        ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().flat_map(fs::read_to_string).collect();
    Vec::from_iter(text.lines().filter_map(row)).into_iter()
}

/// The layouts are those of linux/netlink.h and linux/inet_diag.h. A closed socket has inode 0.
fn ask_sock_diag([local, peer]: [u16; 2]) -> io::Result<u64> {
    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    const REQUEST_BYTES: u32 = 72;
    /// Of `idiag_inode`, counting the header.
    const INODE_OFFSET: usize = 84;
    let address = [Ipv4Addr::LOCALHOST.octets(), [0; 4], [0; 4], [0; 4]].concat();
    let request = [
        // nlmsghdr: length, type, flags, sequence number and port.
        &REQUEST_BYTES.to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &(libc::NLM_F_REQUEST as u16).to_ne_bytes(),
        &[0; 8],
        // inet_diag_req_v2: family, protocol, no extensions, and every state.
        &[libc::AF_INET as u8, libc::IPPROTO_TCP as u8, 0, 0],
        &[0xff; 4],
        // inet_diag_sockid: ports, addresses, any interface, and no cookie.
        &local.to_be_bytes(),
        &peer.to_be_bytes(),
        &address,
        &address,
        &[0; 4],
        &[0xff; 8],
    ];
    let protocol = Some(libc::NETLINK_SOCK_DIAG.into());
    let mut netlink = Socket::new(Domain::from(libc::AF_NETLINK), Type::RAW, protocol)?;
    netlink.send(&request.concat())?;
    let mut reply = [0; 512];
    let length = netlink.read(&mut reply)?;
    match reply[..length].get(INODE_OFFSET..).and_then(<[u8]>::first_chunk) {
        Some(inode) if reply[4..6] == SOCK_DIAG_BY_FAMILY.to_ne_bytes() => {
            Ok(u32::from_ne_bytes(*inode).into())
        }
        _ => Err(ErrorKind::NotFound.into()),
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpStream;
    use std::os::fd::AsRawFd;

    use super::*;

    #[test]
    fn sock_diag_and_the_tables_find_the_same_socket() {
        let port = crate::loopback::listen().unwrap();
        let peer = port.local_addr().unwrap();
        let mapped = (Ipv4Addr::LOCALHOST.to_ipv6_mapped(), peer.port());
        // The second fails on a host without IPv6.
        for stream in [TcpStream::connect(peer), TcpStream::connect(mapped)].iter().flatten() {
            let inode =
                fs::metadata(format!("/proc/self/fd/{}", stream.as_raw_fd())).unwrap().ino();
            let local = stream.local_addr().unwrap();
            assert_eq!(socket_between(local, peer), Some(inode));
            assert_eq!(ask_sock_diag([local.port(), peer.port()]).unwrap(), inode);
            assert_eq!(peer_ports()(inode), Some(peer.port()));
            assert!(sockets(std::process::id()).contains(&inode));
        }
    }
}
