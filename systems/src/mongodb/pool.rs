//! One host's connections to one node. Each operation in flight needs one of its own.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use bson::Document;
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, ready};
use quorumbox_model::cell::{Cell, Load};
use quorumbox_model::ideal::{Medians, Quantiles};
use quorumbox_netem::HostId;
use quorumbox_node::NodeId;
use tokio::sync::Semaphore;

use super::wire::Connection;
use crate::server::{Failure, Ports};

/// Each is a thread in the server.
pub(super) const MAX_CONNECTIONS: usize = 1000;
/// `maxPoolSize` in MongoDB's drivers. It bounds the burst that follows an outage.
const USUAL_LIMIT: usize = 100;

/// About how many operations a healthy cluster has in flight under the cell's load.
pub(super) fn in_flight(cell: &Cell) -> usize {
    const SERVER_TIME: Duration = Duration::from_millis(5);
    let per_second = match cell.workload.load {
        Load::Closed { in_flight } => return in_flight,
        Load::Open { per_second, .. } => per_second,
    };
    let (topology, medians) = (&cell.topology, Medians::new(cell, &[], &mut Quantiles::default()));
    let primary = cell.leader.unwrap_or(cell.voters[0]);
    let clients = (0..topology.clients.len()).map(|site| topology.client_host(site));
    let to_primary = clients.map(|client| medians.rtt_to(client, primary)).max();
    let copy = |&node: &NodeId| {
        medians.rtt_to(topology.node_host(primary), node) + medians.sync[node.position()]
    };
    let to_copy = cell.voters.iter().map(copy).max();
    let latency = to_primary.unwrap_or_default() + to_copy.unwrap_or_default() + SERVER_TIME;
    (per_second * latency.as_secs_f64()).ceil() as usize
}

type Spare = LocalBoxFuture<'static, io::Result<Connection>>;

pub(super) struct Pool {
    ports: Ports,
    from: HostId,
    to: NodeId,
    /// Open or being opened, with the one used last at the back.
    spares: RefCell<VecDeque<Spare>>,
    limit: usize,
    permits: Semaphore,
}

impl Pool {
    /// `size` is the most that it will be warmed to.
    pub(super) fn new(ports: Ports, from: HostId, to: NodeId, size: usize) -> Self {
        let limit = size.max(USUAL_LIMIT);
        Self { ports, from, to, spares: RefCell::default(), limit, permits: Semaphore::new(limit) }
    }

    /// Starts to open connections until there are `size`, so that no operation waits for one.
    pub(super) fn warm(&self, size: usize) {
        let mut spares = self.spares.borrow_mut();
        let in_use = self.limit - self.permits.available_permits();
        for _ in spares.len() + in_use..size {
            // One poll starts the handshake, and the kernel finishes it.
            let mut opening = self.open();
            let opened = (&mut opening).now_or_never();
            spares.push_front(opened.map_or(opening, |opened| ready(opened).boxed_local()));
        }
    }

    /// As [`Self::call`], but waits while the pool is at its limit.
    pub(super) async fn call_in_turn(&self, command: &Document) -> Result<Document, Failure> {
        let _permit = self.permits.acquire().await.expect("the semaphore is never closed");
        self.call(command).await
    }

    pub(super) async fn call(&self, command: &Document) -> Result<Document, Failure> {
        let mut connection = self.take().await.map_err(|_| Failure::NotSent)?;
        let reply = connection.call(command).await;
        let mut spares = self.spares.borrow_mut();
        match reply {
            Ok(_) => spares.push_back(ready(Ok(connection)).boxed_local()),
            // After a silent death the others look open too, and each would put a write in doubt.
            Err(_) => spares.clear(),
        }
        reply.map_err(|_| Failure::Lost)
    }

    async fn take(&self) -> io::Result<Connection> {
        let next_spare = || self.spares.borrow_mut().pop_back();
        while let Some(spare) = next_spare() {
            if let Some(connection) = spare.await.ok().filter(Connection::is_open) {
                return Ok(connection);
            }
        }
        self.open().await
    }

    fn open(&self) -> Spare {
        let (ports, from, to) = (self.ports.clone(), self.from, self.to);
        Box::pin(async move { ports.connect(from, to, 0).await.map(Connection::new) })
    }
}
