//! The thread of an emulated disk: it serves the file system, and holds each sync until it is due.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use hdrhistogram::Histogram;
use mio::event::Event;
use mio::{Registry, Token};
use nix::errno::Errno;

use super::channel::{FILTERED, MOUNTED};
use super::fuse::{self, Owner, Request};
use super::passthrough::{Passthrough, Served};
use super::unsynced::{FileId, Unsynced};
use crate::conditions::{lateness_histogram, record_lateness};
use crate::sys::descriptors;
use crate::sys::seccomp::{Call, CallId, Listener, Notification};
use crate::worker::{Service, watch};
use crate::{Delay, Rng, now};

/// Linux locks a FUSE file while it is being synced, which would hold up its writes and its other
/// syncs as no real disk does. So a sync waits in seccomp, and goes on to FUSE only this long
/// before it is due.
const HANDOVER: Duration = Duration::from_micros(100);

pub(super) struct DiskService {
    folder: PathBuf,
    delay: Delay,
    rng: Rng,
    channel: UnixDatagram,
    listeners: HashMap<Token, Listener>,
    mount: Option<Mount>,
    /// At most one for each of the server's threads.
    waiting: Vec<(Duration, Waiter)>,
    syncs: Arc<AtomicU64>,
    pub(super) unsynced: Unsynced,
    pub(super) lateness: Histogram<u64>,
    pub(super) escaped: BTreeSet<&'static str>,
    pub(super) has_synced_elsewhere: bool,
}

struct Mount {
    device: File,
    files: Passthrough,
    buffer: Vec<u8>,
    may_have_requests: bool,
    /// When the sync is due that each thread is taking from seccomp to FUSE.
    handed_over: HashMap<u32, Duration>,
    is_killed: bool,
}

enum Waiter {
    /// In seccomp, which will answer it.
    Call {
        listener: Token,
        id: CallId,
        syncs_everything: bool,
    },
    /// In seccomp, on its way to FUSE.
    Handover {
        listener: Token,
        id: CallId,
        thread: u32,
    },
    Fuse {
        id: u64,
        file: Option<FileId>,
    },
}

/// What an intercepted `fsync` is of.
enum Target {
    /// A file or directory of the mount. FUSE will know the caller by this number.
    Mounted {
        thread: u32,
    },
    Elsewhere,
    /// It may be in the mount, so FUSE must be left to time it.
    Unknown,
}

fn token(fd: &impl AsRawFd) -> Token {
    Token(fd.as_raw_fd() as usize)
}

fn wake_time((due, waiter): &(Duration, Waiter)) -> Duration {
    if let Waiter::Handover { .. } = waiter { due.saturating_sub(HANDOVER) } else { *due }
}

impl DiskService {
    pub(super) fn new(
        registry: &Registry,
        channel: UnixDatagram,
        folder: PathBuf,
        delay: Delay,
        rng: Rng,
        syncs: Arc<AtomicU64>,
    ) -> io::Result<Self> {
        watch(registry, &channel, token(&channel))?;
        Ok(Self {
            unsynced: Unsynced::new(folder.clone()),
            folder,
            delay,
            rng,
            channel,
            listeners: HashMap::new(),
            mount: None,
            waiting: Vec::new(),
            syncs,
            lateness: lateness_histogram(),
            escaped: BTreeSet::new(),
            has_synced_elsewhere: false,
        })
    }

    pub(super) fn set_delay(&mut self, delay: Delay) {
        for (due, _) in &mut self.waiting {
            *due = (now() + delay.sample(&mut self.rng)).min(*due);
        }
        self.delay = delay;
    }

    pub(super) fn unmount(&mut self) {
        self.fail_fuse_syncs();
        self.mount = None;
    }

    fn fail_fuse_syncs(&mut self) {
        let Some(mount) = &mut self.mount else { return };
        mount.is_killed = true;
        self.waiting.retain(|(_, waiter)| {
            let Waiter::Fuse { id, .. } = waiter else { return true };
            fuse::reply(&mount.device, *id, Err(Errno::EIO.into()));
            false
        });
    }

    fn read_channel(&mut self, registry: &Registry) {
        while let Some(message) = descriptors::receive(&self.channel) {
            match message {
                ([FILTERED, ..], Some(listener)) => {
                    let listener = Listener::new(listener);
                    watch(registry, &listener, token(&listener)).expect("a listener can be polled");
                    self.listeners.insert(token(&listener), listener);
                }
                ([MOUNTED, user, group], Some(device)) => {
                    self.unmount();
                    watch(registry, &device, token(&device)).expect("a device can be polled");
                    self.mount = Some(Mount {
                        device: device.into(),
                        files: Passthrough::new(self.folder.clone(), Owner(user, group)),
                        buffer: vec![0; fuse::BUFFER_BYTES],
                        may_have_requests: true,
                        handed_over: HashMap::new(),
                        is_killed: false,
                    });
                }
                _ => self.fail_fuse_syncs(),
            }
        }
    }

    fn intercept(&mut self, listener: Token, id: CallId, thread: u32, call: Call) {
        let seen = now();
        let waiter = match call {
            Call::SyncEverything => Waiter::Call { listener, id, syncs_everything: true },
            Call::SyncFile(fd) => match self.target(thread, fd) {
                Target::Mounted { thread } => Waiter::Handover { listener, id, thread },
                Target::Elsewhere => Waiter::Call { listener, id, syncs_everything: false },
                Target::Unknown => return self.listeners[&listener].pass_on(id),
            },
            Call::Other(kind) => {
                self.escaped.insert(kind);
                return self.listeners[&listener].pass_on(id);
            }
        };
        self.waiting.push((seen + self.delay.sample(&mut self.rng), waiter));
    }

    fn target(&mut self, thread: u32, fd: u32) -> Target {
        if self.mount.is_none() {
            return Target::Elsewhere;
        }
        let Ok(path) = fs::read_link(format!("/proc/{thread}/fd/{fd}")) else {
            return Target::Unknown;
        };
        // Outside the node, this path leads to the file under the mount.
        let kind = path.metadata().map(|file| file.file_type());
        if !path.starts_with(&self.folder) {
            let is_output = fd <= 2;
            self.has_synced_elsewhere |= !is_output && kind.is_ok_and(|kind| kind.is_file());
            return Target::Elsewhere;
        }
        match number_in_node(thread) {
            Some(thread) if kind.is_ok_and(|it| it.is_file() || it.is_dir()) => {
                Target::Mounted { thread }
            }
            _ => Target::Unknown,
        }
    }

    fn serve_one_request(&mut self) {
        let Some(mount) = self.mount.as_mut().filter(|it| it.may_have_requests) else { return };
        let Some(mut request) = Request::read(&mount.device, &mut mount.buffer) else {
            mount.may_have_requests = false;
            return;
        };
        let id = request.id;
        match mount.files.serve(&mut request, &mut self.unsynced) {
            Served::NoReply => {}
            Served::Reply(result) => fuse::reply(&mount.device, id, result),
            Served::Sync(_) if mount.is_killed => {
                fuse::reply(&mount.device, id, Err(Errno::EIO.into()));
            }
            Served::Sync(file) => {
                let due = mount.handed_over.remove(&request.thread);
                let due = due.unwrap_or_else(|| now() + self.delay.sample(&mut self.rng));
                self.waiting.push((due, Waiter::Fuse { id, file }));
            }
        }
    }

    fn wake(&mut self, due: Duration, waiter: Waiter) {
        // A reply switches this core to the server, so it comes last.
        if !matches!(waiter, Waiter::Handover { .. }) {
            record_lateness(&mut self.lateness, due, now());
            self.syncs.fetch_add(1, Ordering::SeqCst);
        }
        match waiter {
            Waiter::Call { listener, id, syncs_everything } => {
                if syncs_everything {
                    self.unsynced.forget_all();
                }
                self.listeners[&listener].complete(id);
            }
            Waiter::Handover { listener, id, thread } => {
                if let Some(mount) = &mut self.mount {
                    mount.handed_over.insert(thread, due);
                }
                self.listeners[&listener].pass_on(id);
            }
            Waiter::Fuse { id, file } => {
                file.into_iter().for_each(|file| self.unsynced.forget(file));
                let mount = self.mount.as_ref().expect("its syncs end with a mount");
                fuse::reply(&mount.device, id, Ok(Vec::new()));
            }
        }
    }
}

/// A thread's id in its own PID namespace.
fn number_in_node(thread: u32) -> Option<u32> {
    let status = fs::read_to_string(format!("/proc/{thread}/status")).ok()?;
    let ids = status.lines().find_map(|line| line.strip_prefix("NSpid:"))?;
    ids.split_whitespace().last()?.parse().ok()
}

impl Service for DiskService {
    fn ready(&mut self, event: &Event, registry: &Registry) {
        let key = event.token();
        if key == token(&self.channel) {
            self.read_channel(registry);
        }
        if let Some(mount) = &mut self.mount {
            mount.may_have_requests |= key == token(&mount.device);
        }
        while let Some(listener) = self.listeners.get(&key) {
            match listener.next().expect("a listener can be read") {
                Notification::Call { id, thread, call } => self.intercept(key, id, thread, call),
                Notification::Nothing => break,
                Notification::Ended => {
                    self.listeners.remove(&key);
                    self.waiting.retain(|(_, waiter)| match waiter {
                        Waiter::Call { listener, .. } | Waiter::Handover { listener, .. } => {
                            *listener != key
                        }
                        Waiter::Fuse { .. } => true,
                    });
                }
            }
        }
    }

    fn tick(&mut self, _: &Registry) -> Option<Duration> {
        self.serve_one_request();
        while let Some(next) = self.waiting.iter().position(|sync| wake_time(sync) <= now()) {
            let (due, waiter) = self.waiting.swap_remove(next);
            self.wake(due, waiter);
        }
        if self.mount.as_ref().is_some_and(|mount| mount.may_have_requests) {
            return Some(Duration::ZERO);
        }
        self.waiting.iter().map(wake_time).min()
    }
}
