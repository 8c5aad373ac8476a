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

pub use children::{NOBODY, fork, hold_signals, release_signals, run_as_nobody};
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
