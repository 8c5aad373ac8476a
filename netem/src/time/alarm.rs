//! A descriptor that becomes readable at a set time, with none of the slack that the kernel adds
//! to a poll's timeout. It is for edge-triggered polling, and is never read.

use std::io;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::time::Duration;

#[cfg(not(target_os = "linux"))]
use nix::sys::event::{EvFlags, EventFilter, FilterFlag, KEvent, Kqueue};
#[cfg(target_os = "linux")]
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};

#[derive(Debug)]
pub(crate) struct Alarm {
    #[cfg(target_os = "linux")]
    fd: TimerFd,
    #[cfg(not(target_os = "linux"))]
    fd: Kqueue,
    set_for: Duration,
}

impl Alarm {
    pub(crate) fn new() -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        let fd = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC)?;
        #[cfg(not(target_os = "linux"))]
        let fd = Kqueue::new()?;
        Ok(Self { fd, set_for: Duration::ZERO })
    }

    /// Fires at `at` or before. A pending earlier expiry is left in place, so postponing a deadline
    /// costs no system call.
    pub(crate) fn fire_by(&mut self, now: Duration, at: Duration) {
        if self.set_for <= now || at < self.set_for {
            // The cap keeps "never" within the kernel's range.
            self.set_for = at.min(now + Duration::from_secs(3600));
            self.set().expect("a timer takes any time in range");
        }
    }

    #[cfg(target_os = "linux")]
    fn set(&self) -> nix::Result<()> {
        let at = Expiration::OneShot(self.set_for.into());
        self.fd.set(at, TimerSetTimeFlags::TFD_TIMER_ABSTIME)
    }

    #[cfg(not(target_os = "linux"))]
    fn set(&self) -> nix::Result<()> {
        let left = self.set_for.saturating_sub(super::now()).as_nanos() as isize;
        let once = EvFlags::EV_ADD | EvFlags::EV_ONESHOT;
        // NOTE_CRITICAL opts out of timer coalescing, and nix has no name for it.
        let precise = FilterFlag::from_bits_retain(libc::NOTE_NSECONDS | libc::NOTE_CRITICAL);
        let timer = KEvent::new(0, EventFilter::EVFILT_TIMER, once, precise, left, 0);
        // The previous expiry must be consumed before the next can trigger an edge.
        self.fd.kevent(&[], &mut [timer], Some(libc::timespec { tv_sec: 0, tv_nsec: 0 }))?;
        self.fd.kevent(&[timer], &mut [], None).map(drop)
    }
}

impl AsRawFd for Alarm {
    fn as_raw_fd(&self) -> RawFd {
        self.fd.as_fd().as_raw_fd()
    }
}
