//! An emulated disk for an unmodified server: its syncs take a modelled time, and do nothing else.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixDatagram;
use std::process::Command;
use std::time::Duration;

use hdrhistogram::Histogram;
use mio::event::Event;
use mio::{Registry, Token};

use crate::conditions::{lateness_histogram, record_lateness};
use crate::error::During;
use crate::sys::seccomp::{self, Listener, Notification, SyncId};
use crate::worker::{Service, Worker, watch};
use crate::{Delay, Error, Rng, now};

/// One node's disk. It must outlive the node's processes, or their syncs fail.
///
/// Each `fsync` and `fdatasync` waits for its own sample of the delay, and syncs on different
/// threads overlap. The data stays in the page cache, where it survives a kill.
pub struct SyncInterceptor {
    supervisor: Worker<Supervisor>,
    /// The socket through which each child sends its seccomp listener.
    channel: UnixDatagram,
}

impl SyncInterceptor {
    pub fn start(delay: Delay, rng: Rng) -> Result<Self, Error> {
        Self::try_start(delay, rng).during("emulate a server's disk")
    }

    fn try_start(delay: Delay, rng: Rng) -> io::Result<Self> {
        if !seccomp::is_supported() {
            let why = "it needs seccomp on Linux 5.19 or later, x86-64 or ARM64; use the real disk";
            return Err(io::Error::new(io::ErrorKind::Unsupported, why));
        }
        let (theirs, channel) = UnixDatagram::pair()?;
        let supervisor = Worker::spawn("disk", |registry| {
            watch(registry, &channel, token(&channel))?;
            let (listeners, waiting, lateness) = (HashMap::new(), Vec::new(), lateness_histogram());
            Ok(Supervisor { delay, rng, channel, listeners, waiting, lateness })
        })?;
        Ok(Self { supervisor, channel: theirs })
    }

    /// The descriptor for [`attach_through`](Self::attach_through). Attaching makes `spawn` fork,
    /// which stalls every thread of a large process, so pass this to a small helper process.
    pub fn channel(&self) -> io::Result<OwnedFd> {
        Ok(self.channel.try_clone()?.into())
    }

    /// Intercepts the syncs of the process that `command` starts, and of its children. Call it once
    /// for each `Command`.
    pub fn attach_through(channel: OwnedFd, command: &mut Command) {
        seccomp::filter_syncs(command, channel.into());
    }

    /// Changes the sync time. A sync in progress ends no later than a new one would, so that a
    /// stalled disk can recover.
    pub fn set_delay(&self, delay: Delay) {
        self.supervisor.call(move |supervisor, _| {
            for sync in &mut supervisor.waiting {
                sync.due = sync.due.min(now() + delay.sample(&mut supervisor.rng));
            }
            supervisor.delay = delay;
        });
    }

    /// How late, in nanoseconds, each sync since the last call was answered. The kernel does not
    /// say when a sync began, so its time counts from when the supervisor saw it.
    pub fn take_lateness(&self) -> Histogram<u64> {
        let fresh = lateness_histogram();
        self.supervisor.call(|supervisor, _| std::mem::replace(&mut supervisor.lateness, fresh))
    }
}

struct Supervisor {
    delay: Delay,
    rng: Rng,
    channel: UnixDatagram,
    listeners: HashMap<Token, Listener>,
    /// At most one for each of the server's threads.
    waiting: Vec<WaitingSync>,
    lateness: Histogram<u64>,
}

struct WaitingSync {
    listener: Token,
    id: SyncId,
    due: Duration,
}

fn token(fd: &impl AsRawFd) -> Token {
    Token(fd.as_raw_fd() as usize)
}

impl Service for Supervisor {
    fn ready(&mut self, event: &Event, registry: &Registry) {
        let key = event.token();
        if key == token(&self.channel) {
            while let Some(listener) = Listener::receive(&self.channel) {
                watch(registry, &listener, token(&listener)).expect("a listener can be polled");
                self.listeners.insert(token(&listener), listener);
            }
        }
        while let Some(listener) = self.listeners.get(&key) {
            let seen = now();
            match listener.next().expect("a listener can be read") {
                Notification::Sync(id) => {
                    let due = seen + self.delay.sample(&mut self.rng);
                    self.waiting.push(WaitingSync { listener: key, id, due });
                }
                Notification::Nothing => break,
                Notification::Ended => {
                    self.listeners.remove(&key);
                    self.waiting.retain(|sync| sync.listener != key);
                }
            }
        }
    }

    fn tick(&mut self, _: &Registry) -> Option<Duration> {
        for sync in self.waiting.extract_if(.., |sync| sync.due <= now()) {
            // The reply switches this core to the server, so read the time first.
            record_lateness(&mut self.lateness, sync.due, now());
            self.listeners[&sync.listener].complete(sync.id);
        }
        self.waiting.iter().map(|sync| sync.due).min()
    }
}
