//! The system calls that have no safe wrapper. All of the project's `unsafe` is here.

#![allow(unsafe_code)]

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod packet_socket;
#[cfg(target_os = "linux")]
pub(crate) mod seccomp;

use std::io;

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::time::Alarm;
#[cfg(target_os = "linux")]
pub(crate) use {
    linux::{be_nicer, die_with_parent, disable_offload, prefer_short_slices},
    packet_socket::{Frame, PacketSocket, Segmentation},
};

/// A new alarm, registered with the current tokio runtime.
pub(crate) fn async_alarm() -> io::Result<AsyncFd<Alarm>> {
    // SAFETY: an alarm owns its descriptor, and never closes or replaces it before it is dropped.
    Ok(unsafe { AsyncFd::register_with_interest(Alarm::new()?, Interest::READABLE) }?)
}
