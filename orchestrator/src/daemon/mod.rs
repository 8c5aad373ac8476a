//! The cluster behind `quorumbox up`: an ordinary experiment on the live driver, which takes its
//! owner's wishes from a Unix socket.

mod home;
mod messages;
mod socket;

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use anyhow::Result;
pub use home::{DEFAULT_NAME, Home, Name};
pub use messages::Layout;
use messages::{Access, Query, Reply};
use quorumbox_engine::experiment::{Finished, Observer, RequestId, START, Script, Spec};
use quorumbox_engine::live::{Driver, Environment, LiveRuntime};
use quorumbox_model::plan::PlannedCell;
use quorumbox_model::results::Happening;
use quorumbox_node::Role;
pub use socket::Remote;
use tokio::sync::{mpsc, oneshot};
use tokio::task::coop::unconstrained;

pub struct Daemon<'a> {
    pub live: &'a LiveRuntime,
    pub planned: &'a PlannedCell,
    pub seed: u64,
    pub load: bool,
    /// Once set, the cluster stops.
    pub stop: &'a AtomicBool,
    /// Is told of faults and elections.
    pub say: &'a dyn Fn(&str),
    /// What to say once the cluster has settled.
    pub greeting: String,
}

/// Nothing of the load is recorded.
struct Unobserved;

impl Observer for Unobserved {
    fn operation(&mut self, _: Finished) -> Result<()> {
        Ok(())
    }

    fn progress(&mut self, _: f64) -> Result<()> {
        Ok(())
    }
}

struct Session<'a> {
    daemon: &'a Daemon<'a>,
    driver: Driver<'a>,
    visits: mpsc::Receiver<socket::Visit>,
    waiting: BTreeMap<RequestId, oneshot::Sender<Reply>>,
    wishes_made: u64,
    greeted: bool,
}

impl Daemon<'_> {
    /// Runs the cluster on the calling thread until it is told to stop.
    pub fn run(&self, home: &Home) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async {
            let (script, observer) = (Script::Interactive { load: self.load }, &mut Unobserved);
            let PlannedCell { cell, system, .. } = self.planned;
            let spec = Spec { cell, system: &**system, script, seed: self.seed };
            let mut session = Session {
                daemon: self,
                visits: socket::open(home)?,
                driver: Driver::new(self.live, spec, Duration::ZERO, home.path(), observer)?,
                waiting: BTreeMap::new(),
                wishes_made: 0,
                greeted: false,
            };
            unconstrained(poll_fn(|cx| session.poll(cx))).await
        })
    }
}

impl Session<'_> {
    /// The driver's rounds wake it often enough to notice a signal.
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        while let Poll::Ready(Some((query, reply))) = self.visits.poll_recv(cx) {
            match query {
                Query::Down => return Poll::Ready(Ok(())),
                // Here and below, a visitor who has left needs no reply.
                Query::Layout => _ = reply.send(Reply::Layout(Box::new(self.layout()))),
                Query::ControlRequest(wish) => {
                    let id = RequestId(self.wishes_made);
                    self.wishes_made += 1;
                    self.waiting.insert(id, reply);
                    self.driver.experiment.request(id, *wish);
                }
            }
        }
        if self.daemon.stop.load(Ordering::Relaxed) {
            return Poll::Ready(Ok(()));
        }
        let ended = self.driver.poll(cx);
        for (id, granted) in self.driver.experiment.responses() {
            _ = self
                .waiting
                .remove(&id)
                .expect("a wish is granted once")
                .send(Reply::ControlResponse(granted));
        }
        self.tell_news();
        ended
    }

    fn tell_news(&mut self) {
        let (say, news) = (self.daemon.say, self.driver.experiment.take_news());
        news.remarks.iter().for_each(|remark| say(remark));
        for (at, happening) in news.events {
            let line = match happening {
                Happening::Fault { what } => what,
                Happening::Healed { what } => format!("healed: {what}"),
                Happening::Role { node, role: Role::Leader, term } => {
                    format!("{node} leads in term {term}")
                }
                _ => continue,
            };
            say(&format!("{:9.3} s  {line}", (at - START).as_secs_f64()));
        }
        if self.driver.experiment.is_interactive() && !std::mem::replace(&mut self.greeted, true) {
            say(&self.daemon.greeting);
        }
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
            access: (0..topology.clients.len()).map(access).collect(),
            processes: self.driver.cluster.processes.ids().collect(),
        }
    }
}
