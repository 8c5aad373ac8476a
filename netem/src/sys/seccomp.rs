//! Seccomp user notification (seccomp_unotify(2)) for the system calls that sync files.

use std::io;
use std::mem::offset_of;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixDatagram;
use std::os::unix::process::CommandExt;
use std::process::Command;

use libc::c_long;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::descriptors;

/// `AUDIT_ARCH_*` from linux/audit.h: system calls are numbered differently under each.
const ARCHITECTURE: Option<u32> = cfg_select! {
    target_arch = "x86_64" => Some(0xC000_003E),
    target_arch = "aarch64" => Some(0xC000_00B7),
    _ => None,
};

/// Without the second flag, each of the signals that Go's runtime sends would restart a sync.
const FLAGS: libc::c_ulong =
    libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;

const SYNCS: [c_long; 4] = [libc::SYS_fsync, libc::SYS_fdatasync, libc::SYS_sync, libc::SYS_syncfs];

/// The calls that sync if a certain argument has one of certain bits, and what to call them.
/// `O_SYNC` includes the bit of `O_DSYNC`.
const OTHER_SYNCS: &[(c_long, usize, u32, &str)] = &[
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 1, libc::O_DSYNC as u32, "O_DSYNC or O_SYNC"),
    (libc::SYS_openat, 2, libc::O_DSYNC as u32, "O_DSYNC or O_SYNC"),
    (libc::SYS_pwritev2, 5, (libc::RWF_DSYNC | libc::RWF_SYNC) as u32, "RWF_DSYNC or RWF_SYNC"),
    (libc::SYS_msync, 2, libc::MS_SYNC as u32, "msync"),
    (SYNC_FILE_RANGE, 3, libc::SYNC_FILE_RANGE_WAIT_AFTER, "sync_file_range"),
];

/// The libc crate lacks this number for ARM64.
const SYNC_FILE_RANGE: c_long = if cfg!(target_arch = "x86_64") { 277 } else { 84 };

fn filter(with_other_syncs: bool) -> Vec<libc::sock_filter> {
    let step = |code: u32, k, jt, jf| libc::sock_filter { code: code as u16, jt, jf, k };
    let load = |offset| step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset as u32, 0, 0);
    let skip_unless = |test, value, steps| step(libc::BPF_JMP | test, value, 0, steps);
    let allow = step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0);
    let notify = step(libc::BPF_RET, libc::SECCOMP_RET_USER_NOTIF, 0, 0);
    let mut filter = vec![
        load(offset_of!(libc::seccomp_data, arch)),
        step(libc::BPF_JMP | libc::BPF_JEQ, ARCHITECTURE.expect("support was probed"), 1, 0),
        allow,
        load(offset_of!(libc::seccomp_data, nr)),
    ];
    for number in SYNCS {
        filter.extend([skip_unless(libc::BPF_JEQ, number as u32, 1), notify]);
    }
    for &(number, argument, bits, _) in OTHER_SYNCS.iter().filter(|_| with_other_syncs) {
        filter.extend([
            skip_unless(libc::BPF_JEQ, number as u32, 4),
            // Both architectures are little-endian, so this is the argument's low half.
            load(offset_of!(libc::seccomp_data, args) + argument * size_of::<u64>()),
            skip_unless(libc::BPF_JSET, bits, 1),
            notify,
            allow,
        ]);
    }
    filter.push(allow);
    filter
}

/// Returns the filter's listener.
fn install(filter: &mut [libc::sock_filter]) -> nix::Result<RawFd> {
    nix::sys::prctl::set_no_new_privs()?;
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: the kernel only reads `program` and the instructions that it describes.
    let listener = unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, FLAGS, &raw const program)
    };
    Errno::result(listener as RawFd)
}

/// Installs a filter in this process, which must not sync afterwards.
pub(crate) fn probe() -> io::Result<()> {
    let why = match ARCHITECTURE.map(|_| install(&mut filter(false))) {
        Some(Ok(_)) => return Ok(()),
        Some(Err(Errno::EBUSY)) => "another program already listens to system calls, as in WSL2",
        Some(Err(Errno::EINVAL)) | None => "it needs Linux 5.19 or later, on x86-64 or ARM64",
        Some(Err(error)) => return Err(error.into()),
    };
    Err(io::Error::new(io::ErrorKind::Unsupported, why))
}

/// Makes the child filter its syncs, and send the filter's [`Listener`] through `channel` in a
/// message that starts with `tag`.
pub(crate) fn filter_syncs(
    command: &mut Command,
    with_other_syncs: bool,
    channel: UnixDatagram,
    tag: u32,
) {
    let mut filter = filter(with_other_syncs);
    // The child's own copy of the listener closes on exec.
    let hook = move || Ok(descriptors::send(&channel, [tag, 0, 0], Some(install(&mut filter)?))?);
    // SAFETY: the hook makes three system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(hook) };
}

/// Receives the sync notifications of one child, its threads and its descendants.
pub(crate) struct Listener(OwnedFd);

/// Identifies a call that is blocked until the listener replies.
#[derive(Clone, Copy)]
pub(crate) struct CallId(u64);

pub(crate) enum Call {
    /// `fsync` or `fdatasync`, of this descriptor.
    SyncFile(u32),
    /// `sync` or `syncfs`.
    SyncEverything,
    /// One that has more to do than sync, so that only the kernel can carry it out.
    Other(&'static str),
}

pub(crate) enum Notification {
    Call {
        id: CallId,
        thread: u32,
        call: Call,
    },
    Nothing,
    /// Every filtered process has ended.
    Ended,
}

impl Listener {
    pub(crate) fn new(fd: OwnedFd) -> Self {
        /// Switches directly between the child and the listener on one core (Linux 6.6 and later).
        const SYNC_WAKE_UP: libc::c_ulong = 1;
        // SAFETY: this request takes its flags by value. Older kernels refuse it, harmlessly.
        unsafe { libc::ioctl(fd.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
        Self(fd)
    }

    pub(crate) fn next(&self) -> io::Result<Notification> {
        loop {
            // Receiving blocks even on a non-blocking descriptor, so poll first.
            let mut state = [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)];
            let received = poll(&mut state, PollTimeout::ZERO).and_then(|_| {
                match state[0].revents().unwrap_or(PollFlags::empty()) {
                    state if state.contains(PollFlags::POLLIN) => self.take(),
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

    fn take(&self) -> nix::Result<Notification> {
        // SAFETY: it is all integers, and the kernel requires them to be zero.
        let mut notification: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: this request writes one `seccomp_notif`.
        Errno::result(unsafe {
            libc::ioctl(self.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut notification)
        })?;
        let call = match c_long::from(notification.data.nr) {
            libc::SYS_fsync | libc::SYS_fdatasync => {
                Call::SyncFile(notification.data.args[0] as u32)
            }
            number => match OTHER_SYNCS.iter().find(|other| other.0 == number) {
                Some((.., name)) => Call::Other(name),
                None => Call::SyncEverything,
            },
        };
        Ok(Notification::Call { id: CallId(notification.id), thread: notification.pid, call })
    }

    /// Makes the call return 0, unless its caller has been killed.
    pub(crate) fn complete(&self, call: CallId) {
        self.reply(call, 0);
    }

    /// Lets the kernel carry the call out.
    pub(crate) fn pass_on(&self, call: CallId) {
        self.reply(call, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32);
    }

    fn reply(&self, call: CallId, flags: u32) {
        let mut answer = libc::seccomp_notif_resp { id: call.0, val: 0, error: 0, flags };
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
