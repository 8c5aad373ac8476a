//! Seccomp user notification (seccomp_unotify(2)) for `fsync` and `fdatasync`.

use std::io::{self, IoSliceMut};
use std::mem::offset_of;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixDatagram;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg};

/// `AUDIT_ARCH_*` from linux/audit.h: system calls are numbered differently under each.
const ARCHITECTURE: Option<u32> = cfg_select! {
    target_arch = "x86_64" => Some(0xC000_003E),
    target_arch = "aarch64" => Some(0xC000_00B7),
    _ => None,
};

/// Without the second flag, each of the signals that Go's runtime sends would restart a sync.
const FLAGS: libc::c_ulong =
    libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;

fn set_filter(program: *const libc::sock_fprog) -> nix::Result<libc::c_long> {
    // SAFETY: the kernel only reads through the pointer, and fails with EFAULT if it cannot.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, FLAGS, program)
    })
}

/// The kernel checks the flags before it reads the filter, so a null filter tests for their
/// support.
pub(crate) fn is_supported() -> bool {
    ARCHITECTURE.is_some() && set_filter(ptr::null()) == Err(Errno::EFAULT)
}

/// Makes the child filter its syncs, and send the filter's [`Listener`] through `channel`.
pub(crate) fn filter_syncs(command: &mut Command, channel: UnixDatagram) {
    let step = |code: u32, k, jt, jf| libc::sock_filter { code: code as u16, jt, jf, k };
    let load = |offset| step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset as u32, 0, 0);
    let skip =
        |value, if_equal, if_not| step(libc::BPF_JMP | libc::BPF_JEQ, value, if_equal, if_not);
    let mut filter = [
        load(offset_of!(libc::seccomp_data, arch)),
        skip(ARCHITECTURE.expect("support was checked"), 0, 3),
        load(offset_of!(libc::seccomp_data, nr)),
        skip(libc::SYS_fsync as u32, 2, 0),
        skip(libc::SYS_fdatasync as u32, 1, 0),
        step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0),
        step(libc::BPF_RET, libc::SECCOMP_RET_USER_NOTIF, 0, 0),
    ];
    let hook = move || {
        nix::sys::prctl::set_no_new_privs()?;
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
        // The child's own copy of the listener closes on exec.
        let listener = set_filter(&raw const program)?;
        Ok(send_descriptor(&channel, listener as RawFd)?)
    };
    // SAFETY: the hook makes three system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(hook) };
}

/// Sends `fd` without allocating, which nix's `sendmsg` would do.
fn send_descriptor(channel: &UnixDatagram, fd: RawFd) -> nix::Result<()> {
    #[repr(C)]
    struct Rights(libc::cmsghdr, RawFd);
    // SAFETY: both are integers and raw pointers, for which zero is valid.
    let (mut rights, mut message): (Rights, libc::msghdr) = unsafe { std::mem::zeroed() };
    rights.0.cmsg_len = (offset_of!(Rights, 1) + size_of::<RawFd>()) as _;
    rights.0.cmsg_level = libc::SOL_SOCKET;
    rights.0.cmsg_type = libc::SCM_RIGHTS;
    rights.1 = fd;
    message.msg_control = (&raw mut rights).cast();
    message.msg_controllen = size_of::<Rights>() as _;
    // SAFETY: the message has no data, and its control pointer and length describe `rights`.
    Errno::result(unsafe { libc::sendmsg(channel.as_raw_fd(), &raw const message, 0) }).map(drop)
}

/// Receives the sync notifications of one child, its threads and its descendants.
pub(crate) struct Listener(OwnedFd);

/// Identifies a sync that is blocked until the supervisor replies.
#[derive(Clone, Copy)]
pub(crate) struct SyncId(u64);

pub(crate) enum Notification {
    Sync(SyncId),
    Nothing,
    /// Every filtered process has ended.
    Ended,
}

impl Listener {
    /// The next listener that a child has sent, if any.
    pub(crate) fn receive(channel: &UnixDatagram) -> Option<Self> {
        let mut control = nix::cmsg_space!(RawFd);
        let flags = MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_CMSG_CLOEXEC;
        let mut data = [IoSliceMut::new(&mut [])];
        let message =
            recvmsg::<()>(channel.as_raw_fd(), &mut data, Some(&mut control), flags).ok()?;
        let ControlMessageOwned::ScmRights(fds) = message.cmsgs().ok()?.next()? else {
            return None;
        };
        // SAFETY: the kernel has just made this descriptor, so nothing else owns it.
        let listener = Self(unsafe { OwnedFd::from_raw_fd(*fds.first()?) });
        /// Switches directly between the child and the supervisor on one core (Linux 6.6 and
        /// later).
        const SYNC_WAKE_UP: libc::c_ulong = 1;
        // SAFETY: this request takes its flags by value. Older kernels refuse it, harmlessly.
        unsafe {
            libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP)
        };
        Some(listener)
    }

    pub(crate) fn next(&self) -> io::Result<Notification> {
        loop {
            // Receiving blocks even on a non-blocking descriptor, so poll first.
            let mut state = [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)];
            let received = poll(&mut state, PollTimeout::ZERO).and_then(|_| {
                match state[0].revents().unwrap_or(PollFlags::empty()) {
                    state if state.contains(PollFlags::POLLIN) => {
                        self.take().map(Notification::Sync)
                    }
                    state if state.contains(PollFlags::POLLHUP) => Ok(Notification::Ended),
                    // The kernel reports an error if a signal interrupts its wait for a lock.
                    state if state.contains(PollFlags::POLLERR) => Err(Errno::EINTR),
                    _ => Ok(Notification::Nothing),
                }
            });
            // ENOENT: the caller was interrupted or killed in between.
            if !matches!(received, Err(Errno::EINTR | Errno::ENOENT)) {
                return Ok(received?);
            }
        }
    }

    fn take(&self) -> nix::Result<SyncId> {
        // SAFETY: it is all integers, and the kernel requires them to be zero.
        let mut notification: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: this request writes one `seccomp_notif`.
        Errno::result(unsafe {
            libc::ioctl(self.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut notification)
        })?;
        Ok(SyncId(notification.id))
    }

    /// Makes the sync return 0, unless its caller has been killed.
    pub(crate) fn complete(&self, sync: SyncId) {
        let mut answer = libc::seccomp_notif_resp { id: sync.0, val: 0, error: 0, flags: 0 };
        // SAFETY: this request reads one `seccomp_notif_resp`.
        let mut send = || unsafe {
            libc::ioctl(self.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut answer)
        };
        while Errno::result(send()) == Err(Errno::EINTR) {}
    }
}

impl AsRawFd for Listener {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}
