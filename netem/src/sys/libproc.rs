//! Processes and their sockets on macOS. A socket is known by its local port and its peer's, and a
//! process that has ended has nothing. libproc's calls return 0 on any error.

use std::net::SocketAddr;

use libc::{c_int, c_void, pid_t, proc_bsdinfo, proc_fdinfo};

/// From sys/proc_info.h, as is the next.
const PROC_PIDFDSOCKETINFO: c_int = 3;
const SOCKINFO_TCP: c_int = 2;
/// A list is asked for with this much room, and again with twice as much for as long as it is full.
const FIRST_CAPACITY: usize = 256;

/// The fields of `socket_fdinfo` that are needed, and room for the others.
#[repr(C, align(8))]
struct SocketInfo {
    _before: [u8; 256],
    soi_kind: c_int,
    _reserved: u32,
    /// The low 16 bits of these two are in network order.
    insi_fport: c_int,
    insi_lport: c_int,
    _after: [u8; 520],
}

const _: () = assert!(size_of::<SocketInfo>() == 792, "PROC_PIDFDSOCKETINFO_SIZE");

pub(crate) fn start_time(pid: u32) -> Option<u64> {
    let size = size_of::<proc_bsdinfo>() as c_int;
    // SAFETY: the struct is all integers, and the call writes at most `size` bytes of it.
    unsafe {
        let mut info: proc_bsdinfo = std::mem::zeroed();
        let buffer = (&raw mut info).cast();
        (libc::proc_pidinfo(pid as pid_t, libc::PROC_PIDTBSDINFO, 0, buffer, size) == size)
            .then_some(info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec)
    }
}

/// With the group that it leads, since macOS gives every orphan to launchd.
pub(crate) fn children(pid: u32) -> Vec<u32> {
    let calls = [libc::proc_listchildpids, libc::proc_listpgrppids];
    let ask = |call: unsafe extern "C" fn(pid_t, *mut c_void, c_int) -> c_int| {
        // SAFETY: each writes at most `bytes` bytes of ids, and returns how many ids.
        list(0, |buffer, bytes| unsafe { call(pid as pid_t, buffer, bytes) }.max(0) as usize)
    };
    calls.into_iter().flat_map(ask).collect()
}

pub(crate) fn sockets(pid: u32) -> Vec<[u16; 2]> {
    let descriptors = list(proc_fdinfo { proc_fd: 0, proc_fdtype: 0 }, |buffer, bytes| {
        // SAFETY: it writes at most `bytes` bytes, and returns how many.
        let bytes =
            unsafe { libc::proc_pidinfo(pid as pid_t, libc::PROC_PIDLISTFDS, 0, buffer, bytes) };
        bytes.max(0) as usize / size_of::<proc_fdinfo>()
    });
    let sockets = descriptors.iter().filter(|it| it.proc_fdtype == libc::PROX_FDTYPE_SOCKET as u32);
    sockets.filter_map(|socket| tcp_ports(pid, socket.proc_fd)).collect()
}

pub(crate) fn socket_between(local: SocketAddr, peer: SocketAddr) -> Option<[u16; 2]> {
    Some([local.port(), peer.port()])
}

pub(crate) fn peer_ports() -> impl Fn([u16; 2]) -> Option<u16> {
    |[_, peer]| Some(peer)
}

fn tcp_ports(pid: u32, fd: c_int) -> Option<[u16; 2]> {
    let size = size_of::<SocketInfo>() as c_int;
    // SAFETY: the struct is all integers, and the call writes at most `size` bytes of it.
    let (written, info) = unsafe {
        let mut info: SocketInfo = std::mem::zeroed();
        let buffer = (&raw mut info).cast();
        (libc::proc_pidfdinfo(pid as pid_t, fd, PROC_PIDFDSOCKETINFO, buffer, size), info)
    };
    (written == size && info.soi_kind == SOCKINFO_TCP)
        .then(|| [info.insi_lport, info.insi_fport].map(|port| u16::from_be(port as u16)))
}

/// `fill` is given a buffer and its size in bytes, and returns how many items it wrote.
fn list<T: Copy>(blank: T, fill: impl Fn(*mut c_void, c_int) -> usize) -> Vec<T> {
    let mut items = vec![blank; FIRST_CAPACITY];
    loop {
        let count = fill(items.as_mut_ptr().cast(), size_of_val(&items[..]) as c_int);
        if count < items.len() {
            items.truncate(count);
            return items;
        }
        items.resize(2 * items.len(), blank);
    }
}
