//! The cluster behind `quorumbox up`: an experiment on the live driver that takes control requests
//! from a Unix socket.

mod cluster_dir;
mod socket;

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use anyhow::Result;
use quorumbox_engine::experiment::{CompletedOp, Observer, RequestId, START, Script, Spec};
use quorumbox_engine::live::{Driver, Environment, LiveRuntime};
use quorumbox_model::plan::PlannedCell;
use quorumbox_model::results::ClusterEvent;
use quorumbox_node::Role;
use quorumbox_systems::kind_of;
use quorumbox_systems::server::HostSupport;
use tokio::sync::mpsc;
use tokio::task::coop::unconstrained;

pub use self::cluster_dir::{ClusterDir, ClusterName, DEFAULT_NAME};
use self::socket::{Access, Responder, SocketRequest};
pub use self::socket::{Layout, Remote};
use crate::note;

pub struct Daemon<'a> {
    pub live: &'a LiveRuntime,
    pub planned: &'a PlannedCell,
    pub seed: u64,
    pub load: bool,
    /// Once set, the cluster stops.
    pub stop: &'a AtomicBool,
    /// Printed once the cluster has settled.
    pub ready_message: String,
}

/// Discards the load's operations.
struct NullObserver;

impl Observer for NullObserver {
    fn operation(&mut self, _: CompletedOp) -> Result<()> {
        Ok(())
    }

    fn progress(&mut self, _: f64) -> Result<()> {
        Ok(())
    }
}

struct EventLoop<'a> {
    daemon: &'a Daemon<'a>,
    driver: Driver<'a>,
    requests: mpsc::Receiver<(SocketRequest, Responder)>,
    waiting: BTreeMap<RequestId, Responder>,
    next_request_id: u64,
    announced_ready: bool,
    announced_refusal: bool,
}

impl Daemon<'_> {
    /// Runs the cluster on the calling thread until it is told to stop.
    pub fn run(&self, dir: &ClusterDir) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async {
            let (script, observer) = (Script::Interactive { load: self.load }, &mut NullObserver);
            let PlannedCell { cell, system, .. } = self.planned;
            let spec = Spec { cell, system: &**system, script, seed: self.seed };
            let mut event_loop = EventLoop {
                daemon: self,
                requests: socket::open(dir)?,
                driver: Driver::new(self.live, spec, Duration::ZERO, dir.path(), observer)?,
                waiting: BTreeMap::new(),
                next_request_id: 0,
                announced_ready: false,
                announced_refusal: false,
            };
            unconstrained(poll_fn(|cx| event_loop.poll(cx))).await
        })
    }
}

impl EventLoop<'_> {
    /// The driver's timers wake this often enough to notice the stop flag.
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        while let Poll::Ready(Some((request, responder))) = self.requests.poll_recv(cx) {
            match request {
                SocketRequest::Down => return Poll::Ready(Ok(())),
                // Here and below, a send fails only if the client has disconnected.
                SocketRequest::Layout => _ = responder.send(serde_json::to_vec(&self.layout())?),
                SocketRequest::Adopt { site, pid } => {
                    let Environment { cell, network, .. } = &self.driver.cluster.env;
                    if site < cell.topology.clients.len() {
                        network.adopt(cell.topology.client_host(site), pid);
                        _ = responder.send(serde_json::to_vec(&())?);
                    }
                }
                SocketRequest::Control(request) => {
                    let id = RequestId(self.next_request_id);
                    self.next_request_id += 1;
                    self.waiting.insert(id, responder);
                    self.driver.experiment.request(id, *request);
                }
            }
        }
        if self.daemon.stop.load(Ordering::Relaxed) {
            return Poll::Ready(Ok(()));
        }
        let ended = self.driver.poll(cx);
        for (id, response) in self.driver.experiment.responses() {
            let responder = self.waiting.remove(&id).expect("a request has one response");
            _ = responder.send(serde_json::to_vec(&response)?);
        }
        self.print_events()?;
        ended
    }

    fn print_events(&mut self) -> Result<()> {
        let news = self.driver.experiment.take_updates();
        news.remarks.iter().for_each(|remark| note(remark));
        for (at, event) in news.events {
            let line = match event {
                ClusterEvent::Fault { what } => what,
                ClusterEvent::Healed { what } => format!("healed: {what}"),
                ClusterEvent::Role { node, role: Role::Leader, term } => {
                    format!("{node} leads in term {term}")
                }
                _ => continue,
            };
            note(&format!("{:9.3} s  {line}", (at - START).as_secs_f64()));
        }
        if self.driver.experiment.is_interactive()
            && !std::mem::replace(&mut self.announced_ready, true)
        {
            self.driver.cluster.check_connections()?;
            note(&self.daemon.ready_message);
        }
        if self.driver.cluster.env.network.refused_connections() > 0
            && !std::mem::replace(&mut self.announced_refusal, true)
        {
            note(
                "A process that belongs to no node or site dialled an advertised address, and was \
                 refused. Start clients with `quorumbox exec`.",
            );
        }
        Ok(())
    }

    fn layout(&self) -> Layout {
        let Environment { cell, system, network, .. } = &self.driver.cluster.env;
        let topology = &cell.topology;
        let access = |site| {
            let here = topology.client_host(site);
            let endpoint = |node| network.dial_address(here, topology.node_host(node));
            let endpoints = topology.node_ids().map(endpoint).collect();
            Access { namespaces: network.namespaces(here), endpoints }
        };
        Layout {
            cell: (*cell).clone(),
            system: self.daemon.planned.system.clone(),
            takes_operations: self.daemon.live.factory(*system).has_client(),
            power_loss_refusal: (!kind_of(*system).is_built_in())
                .then(|| HostSupport::get().power_loss_refusal(cell))
                .flatten(),
            access: (0..topology.clients.len()).map(access).collect(),
            processes: self.driver.cluster.processes.ids().collect(),
        }
    }
}
