//! Messages of three words and perhaps a descriptor, over a Unix socket.

use std::io::IoSliceMut;
use std::mem::offset_of;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixDatagram;

use nix::errno::Errno;
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg};

/// It does not allocate, which nix's `sendmsg` would do, so it is safe between fork and exec.
pub(crate) fn send(
    socket: &UnixDatagram,
    mut words: [u32; 3],
    fd: Option<RawFd>,
) -> nix::Result<()> {
    #[repr(C)]
    struct Rights(libc::cmsghdr, RawFd);
    // SAFETY: both are integers and raw pointers, for which zero is valid.
    let (mut rights, mut message): (Rights, libc::msghdr) = unsafe { std::mem::zeroed() };
    let mut data =
        libc::iovec { iov_base: words.as_mut_ptr().cast(), iov_len: size_of_val(&words) };
    (message.msg_iov, message.msg_iovlen) = (&raw mut data, 1);
    if let Some(fd) = fd {
        rights.0.cmsg_len = (offset_of!(Rights, 1) + size_of::<RawFd>()) as _;
        rights.0.cmsg_level = libc::SOL_SOCKET;
        rights.0.cmsg_type = libc::SCM_RIGHTS;
        rights.1 = fd;
        message.msg_control = (&raw mut rights).cast();
        message.msg_controllen = size_of::<Rights>() as _;
    }
    // SAFETY: the message's pointers and lengths describe `words` and `rights`.
    Errno::result(unsafe { libc::sendmsg(socket.as_raw_fd(), &raw const message, 0) }).map(drop)
}

/// The next message, if one is waiting.
pub(crate) fn receive(socket: &UnixDatagram) -> Option<([u32; 3], Option<OwnedFd>)> {
    let (mut control, mut words) = (nix::cmsg_space!(RawFd), [[0; 4]; 3]);
    let flags = MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_CMSG_CLOEXEC;
    let mut data = [IoSliceMut::new(words.as_flattened_mut())];
    let message = recvmsg::<()>(socket.as_raw_fd(), &mut data, Some(&mut control), flags).ok()?;
    let fd = match message.cmsgs().ok().and_then(|mut all| all.next()) {
        // SAFETY: the kernel has just made this descriptor, so nothing else owns it.
        Some(ControlMessageOwned::ScmRights(fds)) => Some(unsafe { OwnedFd::from_raw_fd(fds[0]) }),
        _ => None,
    };
    Some((words.map(u32::from_ne_bytes), fd))
}
