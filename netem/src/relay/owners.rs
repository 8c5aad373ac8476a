//! Which host a socket belongs to, when all hosts share loopback. A host is the processes that it
//! has adopted, and their descendants.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};

#[cfg(target_os = "linux")]
use super::procfs as os;
use crate::HostId;
#[cfg(target_os = "macos")]
use crate::sys::libproc as os;

#[derive(Clone, Default)]
pub(super) struct Owners(Arc<Mutex<Vec<Root>>>);

#[derive(Clone, Copy)]
struct Root {
    host: HostId,
    pid: u32,
    /// Tells it from a later process with the same id.
    start_time: u64,
}

impl Root {
    fn exists(&self) -> bool {
        os::start_time(self.pid) == Some(self.start_time)
    }
}

impl Owners {
    pub(super) fn adopt(&self, host: HostId, pid: u32) {
        let mut roots = self.roots();
        roots.retain(|root| root.pid != pid && (root.host != host || root.exists()));
        roots.extend(os::start_time(pid).map(|start_time| Root { host, pid, start_time }));
    }

    /// The host that holds the TCP socket at `local` which is connected to `peer`.
    pub(super) fn host_of(&self, local: SocketAddr, peer: SocketAddr) -> Option<HostId> {
        let socket = os::socket_between(local, peer)?;
        self.find(|host, pid| os::sockets(pid).contains(&socket).then_some(host))
    }

    /// The first answer of `test`, given a host and a port that it is connected to.
    pub(super) fn find_connection<T>(&self, test: impl Fn(HostId, u16) -> Option<T>) -> Option<T> {
        let peer_port = os::peer_ports();
        self.find(|host, pid| {
            os::sockets(pid).into_iter().find_map(|socket| test(host, peer_port(socket)?))
        })
    }

    /// Tests each process, breadth first. Servers are near the roots, and listing the children of
    /// one takes a read for each of its threads.
    fn find<T>(&self, test: impl Fn(HostId, u32) -> Option<T>) -> Option<T> {
        let roots = self.roots().clone();
        let mut level: Vec<_> =
            roots.into_iter().filter(Root::exists).map(|root| (root.host, root.pid)).collect();
        let mut seen: HashSet<_> = level.iter().map(|&(_, pid)| pid).collect();
        while !level.is_empty() {
            if let Some(found) = level.iter().find_map(|&(host, pid)| test(host, pid)) {
                return Some(found);
            }
            let children = |(host, pid)| os::children(pid).into_iter().map(move |it| (host, it));
            level = level.into_iter().flat_map(children).filter(|it| seen.insert(it.1)).collect();
        }
        None
    }

    fn roots(&self) -> MutexGuard<'_, Vec<Root>> {
        self.0.lock().expect("nothing panics under the lock")
    }
}
