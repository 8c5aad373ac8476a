//! A stub of the packet engine for systems without network namespaces. Starting it always fails.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;

use crate::conditions::SharedConditions;
use crate::{EngineUnavailable, Error, HostId, Namespaces};

pub(crate) enum PacketEngine {}

impl PacketEngine {
    pub(crate) fn start() -> Result<Self, EngineUnavailable> {
        Err(EngineUnavailable {
            reason: "network namespaces exist only on Linux".into(),
            remedy: "use the relay engine, or run in a Linux virtual machine".into(),
        })
    }

    pub(crate) fn congestion_control(&self) -> &'static str {
        match *self {}
    }
}

pub(crate) enum Subnet {}

impl Subnet {
    pub(crate) fn new(engine: Arc<PacketEngine>, _: SharedConditions) -> Result<Self, Error> {
        match *engine {}
    }

    pub(crate) fn address(&self, _: HostId) -> Ipv4Addr {
        match *self {}
    }

    pub(crate) fn enter<T>(&self, _: HostId, _: impl FnOnce() -> T) -> io::Result<T> {
        match *self {}
    }

    pub(crate) fn namespaces(&self, _: HostId) -> Namespaces {
        match *self {}
    }
}
