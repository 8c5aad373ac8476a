//! Process, scheduler and interface settings.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::errno::Errno;
use nix::sys::signal::Signal;
use nix::unistd::{getpid, getppid};

pub(crate) fn die_with_parent(command: &mut Command) {
    let parent = getpid();
    let hook = move || {
        nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
        // The parent may have died before the signal was asked for.
        if getppid() == parent { Ok(()) } else { Err(Errno::ESRCH.into()) }
    };
    // SAFETY: the hook makes two system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(hook) };
}

/// Runs `work` with this thread's file-system user and group changed. It keeps its capabilities,
/// since `/proc` hides a process that has one which the reader lacks.
pub(crate) fn with_file_user<T>(uid: u32, gid: u32, work: impl FnOnce() -> T) -> T {
    use nix::unistd::{setfsgid, setfsuid};
    // SAFETY: the call takes no pointer. If it fails, `work` finds that it lacks permission.
    let bits = unsafe { libc::prctl(libc::PR_GET_SECUREBITS) };
    // SAFETY: the same.
    let set_bits = |bits| unsafe { libc::prctl(libc::PR_SET_SECUREBITS, bits as libc::c_ulong) };
    set_bits(bits | libc::SECBIT_NO_SETUID_FIXUP);
    let (gid, uid) = (setfsgid(gid.into()), setfsuid(uid.into()));
    let result = work();
    setfsuid(uid);
    setfsgid(gid);
    set_bits(bits);
    result
}

/// Asks for the shortest time slice, with which a waking thread preempts others at once. It needs
/// no privilege and gives no larger share; kernels before 6.12 ignore it.
pub(crate) fn prefer_short_slices() {
    // SAFETY: the call takes no pointer.
    let nice = unsafe { libc::getpriority(libc::PRIO_PROCESS, 0) };
    let attributes = libc::sched_attr {
        size: size_of::<libc::sched_attr>() as u32,
        sched_policy: libc::SCHED_OTHER as u32,
        // The threads and processes that it starts get the usual slice.
        sched_flags: libc::SCHED_FLAG_RESET_ON_FORK as u64,
        sched_nice: nice,
        sched_priority: 0,
        sched_runtime: 100_000,
        sched_deadline: 0,
        sched_period: 0,
    };
    // SAFETY: the kernel only reads `attributes`, whose size it is told. A failure only adds
    // lateness, which is measured.
    unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0) };
}

/// Makes an interface of `socket`'s namespace compute its checksums. That also turns off
/// segmentation offload, so the switch sees complete packets within the MTU.
pub(crate) fn disable_offload(socket: &impl AsFd, interface: &str) -> io::Result<()> {
    /// From linux/ethtool.h.
    const ETHTOOL_STXCSUM: u32 = 0x17;
    let mut value = [ETHTOOL_STXCSUM, 0];
    let mut request = libc::ifreq {
        ifr_name: [0; libc::IFNAMSIZ],
        ifr_ifru: libc::__c_anonymous_ifr_ifru { ifru_data: value.as_mut_ptr().cast() },
    };
    for (slot, byte) in request.ifr_name[..libc::IFNAMSIZ - 1].iter_mut().zip(interface.bytes()) {
        *slot = byte as libc::c_char;
    }
    let fd = socket.as_fd().as_raw_fd();
    // SAFETY: the name ends in a zero, and `value` is the `ethtool_value` that this command reads.
    Errno::result(unsafe { libc::ioctl(fd, libc::SIOCETHTOOL as _, &raw mut request) })?;
    Ok(())
}

/// On Linux this affects the calling thread alone, and whatever it starts afterwards.
pub(crate) fn nice(steps: i32) {
    // SAFETY: the call takes no pointer, and anybody may lower their own priority.
    unsafe { libc::nice(steps) };
}
