//! A running cluster: what its clients share, and the steps that bring it to a known state.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;
use std::task::{Context, Waker};
use std::time::Duration;

use anyhow::Result;
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, join_all};
use quorumbox_engine::live::Environment;
use quorumbox_node::NodeId;
use tokio::time::{sleep, timeout};

use super::config::{Config, SUPERUSER};
use super::connection::{Connection, Route};
use super::ideal::{first_primary, nearest_standbys};
use super::patroni::{Patroni, http};
use super::pool::{self, Pool};
use super::ports::ETCD_CLIENT;

const RETRY_INTERVAL: Duration = Duration::from_millis(200);
/// Bounds each step of a switchover, so that a fault in the middle of one leaves no tags behind.
const STEP_TIMEOUT: Duration = Duration::from_secs(45);

/// What a cluster's clients share.
pub(super) struct Cluster {
    pub(super) config: Rc<Config>,
    /// From the host of each client site to each node.
    pub(super) pools: BTreeMap<(usize, NodeId), Rc<Pool>>,
    /// The first start, or a switchover. It outlives the client that began it.
    task: RefCell<Option<LocalBoxFuture<'static, ()>>>,
    /// Whether the first start is complete.
    pub(super) started: Cell<bool>,
    /// The node that last became the primary, unless it has since been seen as a standby.
    pub(super) primary: Cell<Option<NodeId>>,
}

async fn start(config: Rc<Config>, pools: Vec<Rc<Pool>>) {
    let (patroni, primary) = (Patroni(&config), first_primary(&config.cell));
    while start_patroni(&config, primary).await.is_none() {
        sleep(RETRY_INTERVAL).await;
    }
    patroni.wait_for(primary, &[primary]).await;
    while create_schema(&config, primary).await.is_none() {
        sleep(RETRY_INTERVAL).await;
    }
    patroni.choose_nearest(primary).await;
    patroni.wait_for(primary, &config.databases()).await;
    config.remove_base_backup();
    patroni.remove_tags(primary).await;
    join_all(pools.iter().map(|pool| pool.warm_up())).await;
}

/// Patroni exits if it meets a new etcd that has yet to decide its version.
async fn start_patroni(config: &Config, primary: NodeId) -> Option<()> {
    for node in config.etcd_members() {
        let version = http(config, (node, ETCD_CLIENT), "GET /version", "").await?;
        (!version.contains("not_decided")).then_some(())?;
    }
    let standbys = config.postgres.standby_count(&config.cell);
    let far = &nearest_standbys(&config.cell, primary)[standbys..];
    let write = |node| config.write_patroni_file(node, standbys > 0 && far.contains(&node));
    config.databases().into_iter().try_for_each(write).ok()
}

async fn create_schema(config: &Config, primary: NodeId) -> Option<()> {
    let from = config.cell.topology.node_host(primary);
    let route = Route { ports: config.ports.clone(), from, to: primary };
    let mut connection = Connection::open(&route, SUPERUSER).await?;
    connection.run(async |client| client.batch_execute(pool::SCHEMA).await).await?.ok()
}

async fn switch_over(config: Rc<Config>, from: NodeId, to: NodeId) {
    let patroni = Patroni(&config);
    let switched = timeout(STEP_TIMEOUT, patroni.switch_over(from, to)).await == Ok(true);
    if switched {
        let _ = timeout(STEP_TIMEOUT, patroni.choose_nearest(to)).await;
    }
    let _ = timeout(STEP_TIMEOUT, patroni.remove_tags(if switched { to } else { from })).await;
}

impl Cluster {
    pub(super) fn new(env: &Environment<'_>, bin_dir: &Path, folder: &Path) -> Result<Self> {
        let config = Rc::new(Config::new(env, bin_dir, folder)?);
        let (cell, primary) = (env.cell, first_primary(env.cell));
        let (sizes, mut pools) = (pool::sizes(&config.postgres, cell), BTreeMap::new());
        for node in config.databases() {
            for (site, &size) in sizes.iter().enumerate() {
                let (ports, from) = (config.ports.clone(), cell.topology.client_host(site));
                let route = Route { ports, from, to: node };
                let pool = Pool::new(route, size, cell.client.attempt_timeout);
                pools.insert((from.0, node), Rc::new(pool));
            }
        }
        let to_primary = pools.iter().filter(|((_, node), _)| *node == primary);
        let start = start(config.clone(), to_primary.map(|(_, pool)| pool.clone()).collect());
        let task = RefCell::new(Some(start.boxed_local()));
        Ok(Self { config, pools, task, started: false.into(), primary: None.into() })
    }

    /// Every node's status calls this, which is often enough for the task to need no waker.
    pub(super) fn advance(&self) {
        let cx = &mut Context::from_waker(Waker::noop());
        if self.task.borrow_mut().take_if(|task| task.poll_unpin(cx).is_ready()).is_some() {
            self.started.set(true);
        }
    }

    pub(super) fn is_busy(&self) -> bool {
        self.task.borrow().is_some()
    }

    pub(super) fn begin_switchover(&self, from: NodeId, to: NodeId) {
        let begin = || switch_over(self.config.clone(), from, to).boxed_local();
        self.task.borrow_mut().get_or_insert_with(begin);
    }
}
