//! Stands in for the packet engine on systems without network namespaces: it cannot be started.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;

use crate::conditions::SharedConditions;
use crate::{Error, HostId, Namespaces, Refusal};

pub(crate) enum Hub {}

impl Hub {
    pub(crate) fn start() -> Result<Self, Refusal> {
        Err(Refusal {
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
    pub(crate) fn new(hub: Arc<Hub>, _: usize, _: SharedConditions) -> Result<Self, Error> {
        match *hub {}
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
