//! A real server with an async client: a [`Driver`] gives its nodes' programs and its clients, and
//! this polls the nodes and carries the load.

use std::path::Path;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use anyhow::Result;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use quorumbox_engine::experiment::Input;
use quorumbox_engine::live::{Backend, Environment};
use quorumbox_model::cell::Cell;
use quorumbox_model::results;
use quorumbox_netem::HostId;
use quorumbox_node::client::Answer;
use quorumbox_node::live::CLIENT_STUCK_AFTER;
use quorumbox_node::{Key, NodeId, Operation, Reason, Time};
use tokio::time::{sleep, timeout};

use super::backend::{Server, backend};
use super::client::{ServerEvent, ServerRequest, Transport};
use super::launch::Launcher;
use super::roles::{POLL_INTERVAL, Report, Roles};
use super::setup::NodeSetup;

/// A status comes from the node's own host, so only a stopped or overloaded node takes this long.
const STATUS_TIMEOUT: Duration = Duration::from_secs(2);
/// Enough to hash all of a node's data, or to hand leadership over.
const SLOW_CALL_TIMEOUT: Duration = Duration::from_secs(30);
/// A node that has lost the lead may not say so, so a client asks the one in use this often.
const FIND_LEADER_INTERVAL: Duration = Duration::from_millis(200);

/// One cluster of a server.
pub trait Driver {
    type Client: NodeClient;

    /// Called before each start of a node. `folder` is absolute.
    fn node(&self, node: NodeId, folder: &Path) -> Result<NodeSetup>;

    /// It connects when it is first used, and again after a connection fails.
    fn client(&self, from: HostId, to: NodeId) -> Self::Client;

    /// Whether any node answers a read from its own state.
    fn reads_locally(&self) -> bool {
        false
    }

    fn describe(&self) -> results::Server;
}

/// One host's client of one node. Its calls overlap, and each is dropped if it takes too long.
#[expect(async_fn_in_trait, reason = "a cluster's futures stay on its thread")]
pub trait NodeClient: 'static {
    /// Makes one attempt, and never sends a write again.
    async fn execute(&self, key: Key, operation: Operation) -> Result<Answer, Failure>;

    /// Who leads, as a client would find out. Only `leader` and `term` are read.
    async fn find_leader(&self) -> Option<Report> {
        self.status(false).await
    }

    /// Asked from the node's own host. `None` until the node is up and can be asked.
    async fn status(&self, with_digest: bool) -> Option<Report>;

    /// Asked of the leader, from its own host, again and again until `to` leads.
    async fn transfer(&self, _to: NodeId) {}
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The request certainly never left.
    NotSent,
    /// The connection ended before the reply came.
    Lost,
}

pub fn driver_backend<'a>(
    driver: impl Driver + 'a,
    env: &Environment<'a>,
    folder: &Path,
) -> Result<Box<dyn Backend + 'a>> {
    let nodes = env.cell.topology.node_ids().map(|_| None).collect();
    let roles = Roles::new(env.cell.topology.nodes.len());
    let cluster = Cluster { driver, env: env.clone(), nodes, roles, comparing: false };
    backend(cluster, env, Launcher::new(folder)?, folder)
}

struct Cluster<'a, D: Driver> {
    driver: D,
    env: Environment<'a>,
    /// For each node's current process.
    nodes: Vec<Option<Poller<D::Client>>>,
    roles: Roles,
    comparing: bool,
}

struct Poller<C> {
    client: Rc<C>,
    /// Also gives whether a digest was asked for.
    status: LocalBoxFuture<'static, (Option<Report>, bool)>,
    transfer: Option<LocalBoxFuture<'static, ()>>,
}

fn next_status<C: NodeClient>(
    client: Rc<C>,
    with_digest: bool,
) -> LocalBoxFuture<'static, (Option<Report>, bool)> {
    Box::pin(async move {
        sleep(POLL_INTERVAL).await;
        let limit = if with_digest { SLOW_CALL_TIMEOUT } else { STATUS_TIMEOUT };
        (timeout(limit, client.status(with_digest)).await.ok().flatten(), with_digest)
    })
}

impl<D: Driver> Server for Cluster<'_, D> {
    type Transport = Clients<D::Client>;

    fn transport(&self, site: usize) -> Result<Self::Transport> {
        let Cell { topology, client: policy, .. } = self.env.cell;
        let client = |node| Rc::new(self.driver.client(topology.client_host(site), node));
        Ok(Clients {
            clients: topology.node_ids().map(client).collect(),
            roles: self.roles.clone(),
            deadline: policy.deadline,
            calls: FuturesUnordered::new(),
            finding_leader: vec![false; topology.nodes.len()],
            next_find_leader: Time::ZERO,
        })
    }

    fn reads_locally(&self) -> bool {
        self.driver.reads_locally()
    }

    fn prepare(&mut self, node: NodeId, folder: &Path) -> Result<NodeSetup> {
        let client = Rc::new(self.driver.client(self.env.cell.topology.node_host(node), node));
        let status = next_status(client.clone(), self.comparing);
        self.nodes[node.position()] = Some(Poller { client, status, transfer: None });
        self.roles.restarted(node);
        self.driver.node(node, folder)
    }

    /// A second transfer could arrive late, and depose the leader that the first one chose.
    fn transfer(&mut self, leader: NodeId, to: NodeId) {
        if let Some(Poller { client, transfer: transfer @ None, .. }) =
            &mut self.nodes[leader.position()]
        {
            let client = client.clone();
            *transfer =
                Some(Box::pin(
                    async move { _ = timeout(SLOW_CALL_TIMEOUT, client.transfer(to)).await },
                ));
        }
    }

    /// Every node is asked all the time.
    fn ask_status(&mut self, _: NodeId) {}

    fn poll(&mut self, cx: &mut Context<'_>, inputs: &mut Vec<(Time, Input)>) -> Result<()> {
        for (position, poller) in self.nodes.iter_mut().enumerate() {
            let (Some(poller), node) = (poller, NodeId::at(position)) else { continue };
            poller.transfer.take_if(|transfer| transfer.poll_unpin(cx).is_ready());
            while let Poll::Ready((report, with_digest)) = poller.status.poll_unpin(cx) {
                poller.status = next_status(poller.client.clone(), self.comparing);
                let Some(report) = report else { continue };
                let (now, (status, events)) =
                    (self.env.clock.now(), self.roles.update(node, &report));
                inputs.extend(events.into_iter().map(|event| (now, Input::Event(node, event))));
                inputs.extend(
                    (with_digest == self.comparing).then_some((now, Input::Status(node, status))),
                );
            }
        }
        Ok(())
    }

    fn start_comparing(&mut self) {
        self.comparing = true;
    }

    fn lacks_terms(&self) -> bool {
        !self.roles.gives_terms()
    }

    fn remarks(&self) -> Vec<String> {
        self.roles.remarks("The server")
    }

    fn describe(&self) -> results::Server {
        self.driver.describe()
    }
}

/// One client site's clients, by node.
struct Clients<C> {
    clients: Vec<Rc<C>>,
    roles: Roles,
    deadline: Duration,
    calls: FuturesUnordered<LocalBoxFuture<'static, (NodeId, Ended)>>,
    finding_leader: Vec<bool>,
    next_find_leader: Time,
}

enum Ended {
    Operation(ServerEvent),
    FindLeader(Option<Report>),
}

impl<C: NodeClient> Transport for Clients<C> {
    fn send(&mut self, now: Time, node: NodeId, request: ServerRequest) {
        if let ServerRequest::Operation(tag, key, operation) = request {
            let (client, deadline) = (self.clients[node.position()].clone(), self.deadline);
            self.calls.push(Box::pin(async move {
                let answer = match timeout(deadline, client.execute(key, operation)).await {
                    Ok(Ok(answer)) => answer,
                    Ok(Err(Failure::NotSent)) => Answer::Refused(Reason::NoLeader),
                    Ok(Err(Failure::Lost)) => Answer::Abandoned(Reason::Disconnected),
                    Err(_) => Answer::Abandoned(Reason::Deadline),
                };
                (node, Ended::Operation(ServerEvent::Answer(tag, answer)))
            }));
            if now < self.next_find_leader {
                return;
            }
        }
        if !std::mem::replace(&mut self.finding_leader[node.position()], true) {
            self.next_find_leader = now + FIND_LEADER_INTERVAL;
            let client = self.clients[node.position()].clone();
            self.calls.push(Box::pin(async move {
                let report = timeout(CLIENT_STUCK_AFTER, client.find_leader()).await;
                (node, Ended::FindLeader(report.ok().flatten()))
            }));
        }
    }

    fn poll(
        &mut self,
        cx: &mut Context<'_>,
        _: Time,
        events: &mut Vec<(NodeId, ServerEvent)>,
    ) -> Result<()> {
        while let Poll::Ready(Some((node, ended))) = self.calls.poll_next_unpin(cx) {
            match ended {
                Ended::Operation(event) => events.push((node, event)),
                Ended::FindLeader(report) => {
                    self.finding_leader[node.position()] = false;
                    let leader = |report: Report| {
                        ServerEvent::Leader(report.leader, self.roles.term(&report))
                    };
                    events.extend(report.map(|report| (node, leader(report))));
                }
            }
        }
        Ok(())
    }
}
