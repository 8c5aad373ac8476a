//! The engine of a run: started once, then shared by all of its networks.

use std::fmt;
use std::sync::Arc;

use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};

use crate::error::During;
use crate::packet::PacketEngine;
use crate::relay::Relay;
use crate::worker::Worker;
use crate::{EngineUnavailable, Error};

/// How hosts are connected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    /// A network namespace for each host, and a switch that delays and drops IP packets.
    Packet,
    /// Loopback, with a TCP relay on each link.
    Relay,
    /// Plain loopback: no links, and no network faults.
    Direct,
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A running engine. Its thread ends once every clone and every network is dropped.
#[derive(Clone)]
pub struct Emulator(pub(crate) Backend);

#[derive(Clone)]
pub(crate) enum Backend {
    Packet(Arc<PacketEngine>),
    Relay(Arc<Worker<Relay>>),
    Direct,
}

impl Emulator {
    /// Starts `engine`. Call it once, from the main thread, before any other thread exists.
    ///
    /// The packet engine permanently moves the process into a network namespace that has only its
    /// own loopback. Other processes can then reach it through Unix sockets with a path, but not
    /// through TCP.
    pub fn start(engine: Engine) -> Result<Self, Error> {
        raise_open_file_limit().during("raise the open-file limit")?;
        Ok(Self(match engine {
            Engine::Packet => Backend::Packet(Arc::new(PacketEngine::start()?)),
            Engine::Relay => Backend::Relay(Arc::new(Relay::start().during("start the relay")?)),
            Engine::Direct => Backend::Direct,
        }))
    }

    /// An emulator that uses [`Engine::Direct`], for cells that need no links.
    pub fn direct(&self) -> Self {
        Self(Backend::Direct)
    }

    pub fn engine(&self) -> Engine {
        match self.0 {
            Backend::Packet(_) => Engine::Packet,
            Backend::Relay(_) => Engine::Relay,
            Backend::Direct => Engine::Direct,
        }
    }

    /// The TCP congestion control that is pinned between hosts. Only the packet engine has one: on
    /// the others, the kernel's TCP runs over plain loopback.
    pub fn congestion_control(&self) -> Option<&'static str> {
        match &self.0 {
            Backend::Packet(engine) => Some(engine.congestion_control()),
            Backend::Relay(_) | Backend::Direct => None,
        }
    }
}

/// Finds out whether the packet engine works here, by starting it and making a host. That cannot
/// be undone even if it fails halfway, so call it in a throwaway process with one thread.
pub fn probe_packet_engine() -> Result<(), EngineUnavailable> {
    PacketEngine::start().map(drop)
}

fn raise_open_file_limit() -> nix::Result<()> {
    // macOS refuses more than its OPEN_MAX, whatever the hard limit says.
    const WANTED: u64 = if cfg!(target_os = "macos") { 10_240 } else { 65_536 };
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let limit = WANTED.min(hard);
    setrlimit(Resource::RLIMIT_NOFILE, limit.max(soft), hard)?;
    // Once there are threads, Linux stalls for milliseconds each time that the descriptor table
    // grows. Using the last descriptor grows it now.
    let (any, _) = nix::unistd::pipe()?;
    fcntl(&any, FcntlArg::F_DUPFD_CLOEXEC(limit as i32 - 1)).and_then(nix::unistd::close)
}
