//! The system calls that have no safe wrapper. All of the project's `unsafe` is here.

#![allow(unsafe_code)]

mod children;
#[cfg(target_os = "linux")]
pub(crate) mod descriptors;
#[cfg(target_os = "macos")]
pub(crate) mod libproc;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod packet_socket;
#[cfg(target_os = "linux")]
pub(crate) mod seccomp;

use std::io;
use std::net::SocketAddr;

pub use children::{NOBODY, fork, hold_signals, release_signals, run_as_nobody};
use nix::sys::socket::{SockaddrStorage, getpeername};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::time::Alarm;
#[cfg(target_os = "linux")]
pub(crate) use {
    linux::{die_with_parent, disable_offload, nice, prefer_short_slices, with_file_user},
    packet_socket::{Frame, PacketSocket, Segmentation},
};

/// A new alarm, registered with the current tokio runtime.
pub(crate) fn async_alarm() -> io::Result<AsyncFd<Alarm>> {
    // SAFETY: an alarm owns its descriptor, and never closes or replaces it before it is dropped.
    Ok(unsafe { AsyncFd::register_with_interest(Alarm::new()?, Interest::READABLE) }?)
}

/// Whether this process ignores SIGHUP, as it does under `nohup`.
pub fn ignores_sighup() -> bool {
    let mut action = std::mem::MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action, the call only writes the present one. Zeroes are a valid one too.
    unsafe {
        libc::sigaction(libc::SIGHUP, std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

/// Sets `TCP_NODELAY` on each of this process's connections to `peer`, for a library that hides its
/// socket. It fails if there is none.
pub fn set_nodelay_to(peer: SocketAddr) -> io::Result<()> {
    let files = std::fs::read_dir("/dev/fd")?;
    let descriptors = files.filter_map(|file| file.ok()?.file_name().to_str()?.parse().ok());
    let (peer, on, mut found) = (SockaddrStorage::from(peer), 1 as libc::c_int, false);
    for fd in descriptors.filter(|&fd| getpeername(fd) == Ok(peer)) {
        let (value, size) = ((&raw const on).cast(), size_of_val(&on) as libc::socklen_t);
        // SAFETY: the call only reads `on`. If another thread has closed or reused the descriptor,
        // it fails, or sets the option on another connection.
        found |=
            unsafe { libc::setsockopt(fd, libc::IPPROTO_TCP, libc::TCP_NODELAY, value, size) } == 0;
    }
    if found { Ok(()) } else { Err(io::ErrorKind::NotConnected.into()) }
}
