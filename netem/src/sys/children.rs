//! What a supervisor needs to make children: a fork, and their signals and user.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, sigaction};
use nix::unistd::{ForkResult, Pid};

/// The user and group `nobody`.
pub const NOBODY: u32 = 65534;

/// Returns the child's id in the parent, and `None` in the child. Unlike an exec, it keeps the
/// capabilities that an ordinary user has in a user namespace. The process must have one thread.
pub fn fork() -> io::Result<Option<Pid>> {
    #[cfg(target_os = "linux")]
    assert_eq!(std::fs::read_dir("/proc/self/task")?.count(), 1, "a fork copies only one thread");
    // SAFETY: no other thread exists, so none can hold a lock.
    Ok(match unsafe { nix::unistd::fork() }? {
        ForkResult::Parent { child } => Some(child),
        ForkResult::Child => None,
    })
}

/// Blocks `signals`, so that they can be waited for. Each gets a handler that never runs, since
/// macOS discards a blocked signal whose default is to be ignored.
pub fn hold_signals(signals: &SigSet) -> io::Result<()> {
    extern "C" fn nothing(_: libc::c_int) {}
    signals.thread_block()?;
    let action = SigAction::new(SigHandler::Handler(nothing), SaFlags::SA_NOCLDSTOP, *signals);
    for signal in signals {
        // SAFETY: the handler does nothing.
        unsafe { sigaction(signal, &action) }?;
    }
    Ok(())
}

/// Starts the child with no signal blocked. It would inherit the mask otherwise.
pub fn release_signals(command: &mut Command) {
    // SAFETY: the hook makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(SigSet::empty().thread_set_mask()?)) };
}

/// Makes a child of root run as [`NOBODY`]. On Linux it keeps one capability, with which it can
/// reach its data and its programs inside folders such as `/root`.
pub fn run_as_nobody(command: &mut Command) {
    #[cfg(not(target_os = "linux"))]
    command.uid(NOBODY).gid(NOBODY);
    #[cfg(target_os = "linux")]
    {
        use nix::unistd::{setgid, setgroups, setuid};
        let hook = || {
            keep_access_to_folders();
            setgroups(&[])?;
            setgid(NOBODY.into())?;
            Ok(setuid(NOBODY.into())?)
        };
        // SAFETY: the hook makes only system calls, and neither allocates nor locks.
        unsafe { command.pre_exec(hook) };
    }
}

/// See capabilities(7). If it fails, the child reaches only what every user can.
#[cfg(target_os = "linux")]
fn keep_access_to_folders() {
    use libc::c_ulong;
    const VERSION_3: u32 = 0x2008_0522;
    const DAC_OVERRIDE: c_ulong = 1;
    const DAC_READ_SEARCH: c_ulong = 2;
    let mut header = [VERSION_3, 0];
    // Effective, permitted and inheritable, for the low and then the high capabilities.
    let mut sets = [[0u32; 3]; 2];
    // SAFETY: `header` and `sets` have the layout of version 3, and prctl takes no pointer here.
    unsafe {
        libc::syscall(libc::SYS_capget, &raw mut header, &raw mut sets);
        // Docker withholds the weaker one.
        let has_weaker = sets[0][1] & (1 << DAC_READ_SEARCH) != 0;
        let capability = if has_weaker { DAC_READ_SEARCH } else { DAC_OVERRIDE };
        sets[0][2] = 1 << capability;
        libc::syscall(libc::SYS_capset, &raw mut header, &raw const sets);
        libc::prctl(libc::PR_SET_SECUREBITS, libc::SECBIT_NO_SETUID_FIXUP as c_ulong);
        let (raise, unused) = (libc::PR_CAP_AMBIENT_RAISE as c_ulong, 0 as c_ulong);
        libc::prctl(libc::PR_CAP_AMBIENT, raise, capability, unused, unused);
    }
}
