//! The cluster behind `quorumbox up`: an ordinary experiment on the live driver, which takes its
//! owner's wishes from a Unix socket.

mod desk;
mod home;

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use anyhow::Result;
use quorumbox_netem::Namespaces;
use quorumbox_node::{NodeId, Role};
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};
use tokio::task::coop::unconstrained;

pub use desk::Remote;
pub use home::{DEFAULT_NAME, Home, Name};

use crate::cell::Cell;
use crate::experiment::{Finished, Granted, Observer, START, Script, Wish, WishId};
use crate::live::{Driver, Site, Stage};
use crate::results::Happening;

#[derive(Serialize, Deserialize)]
enum Query {
    Layout,
    Wish(Box<Wish>),
    Down,
}

#[derive(Serialize, Deserialize)]
enum Reply {
    Layout(Box<Layout>),
    Granted(Granted),
}

/// What another process needs to know of a kept cluster.
#[derive(Serialize, Deserialize)]
pub struct Layout {
    pub cell: Cell,
    /// False for a server with no adapter.
    pub takes_operations: bool,
    /// By client site.
    pub access: Vec<Access>,
    /// The process id of each node that is alive.
    pub processes: Vec<(NodeId, u32)>,
}

#[derive(Serialize, Deserialize)]
pub struct Access {
    pub namespaces: Option<Namespaces>,
    /// By node.
    pub endpoints: Vec<SocketAddr>,
}

pub struct Kept<'a> {
    pub stage: &'a Stage,
    pub cell: &'a Cell,
    pub seed: u64,
    pub load: bool,
    pub takes_operations: bool,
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

struct Keeper<'a> {
    kept: &'a Kept<'a>,
    driver: Driver<'a>,
    visits: mpsc::Receiver<desk::Visit>,
    waiting: BTreeMap<WishId, oneshot::Sender<Reply>>,
    wishes_made: u64,
    greeted: bool,
}

impl Kept<'_> {
    /// Runs the cluster on the calling thread until it is told to stop.
    pub fn run(&self, home: &Home) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async {
            let (script, observer) = (Script::Keep { load: self.load }, &mut Unobserved);
            let Self { stage, cell, seed, .. } = *self;
            let mut keeper = Keeper {
                kept: self,
                visits: desk::open(home)?,
                driver: Driver::new(
                    stage,
                    cell,
                    script,
                    seed,
                    Duration::ZERO,
                    home.path(),
                    observer,
                )?,
                waiting: BTreeMap::new(),
                wishes_made: 0,
                greeted: false,
            };
            unconstrained(poll_fn(|cx| keeper.poll(cx))).await
        })
    }
}

impl Keeper<'_> {
    /// The driver's rounds wake it often enough to notice a signal.
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        while let Poll::Ready(Some((query, reply))) = self.visits.poll_recv(cx) {
            match query {
                Query::Down => return Poll::Ready(Ok(())),
                // Here and below, a visitor who has left needs no reply.
                Query::Layout => _ = reply.send(Reply::Layout(Box::new(self.layout()))),
                Query::Wish(wish) => {
                    let id = WishId(self.wishes_made);
                    self.wishes_made += 1;
                    self.waiting.insert(id, reply);
                    self.driver.experiment.wish(id, *wish);
                }
            }
        }
        if self.kept.stop.load(Ordering::Relaxed) {
            return Poll::Ready(Ok(()));
        }
        let ended = self.driver.poll(cx);
        for (id, granted) in self.driver.experiment.granted() {
            _ = self
                .waiting
                .remove(&id)
                .expect("a wish is granted once")
                .send(Reply::Granted(granted));
        }
        self.tell_news();
        ended
    }

    fn tell_news(&mut self) {
        let (say, news) = (self.kept.say, self.driver.experiment.take_news());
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
        if self.driver.experiment.is_kept() && !std::mem::replace(&mut self.greeted, true) {
            say(&self.kept.greeting);
        }
    }

    fn layout(&self) -> Layout {
        let Site { cell, network, .. } = &self.driver.cluster.site;
        let topology = &cell.topology;
        let access = |site| {
            let here = topology.client_host(site);
            let endpoint = |node| network.dial_address(here, topology.node_host(node));
            let endpoints = topology.node_ids().map(endpoint).collect();
            Access { namespaces: network.namespaces(here), endpoints }
        };
        Layout {
            cell: Cell::clone(cell),
            takes_operations: self.kept.takes_operations,
            access: (0..topology.clients.len()).map(access).collect(),
            processes: self.driver.cluster.processes.ids().collect(),
        }
    }
}
