//! One host's client of one node: its operations, and what the node says of itself.

use std::cell::Cell;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use quorumbox_model::cell::NodeRole;
use quorumbox_node::client::Answer;
use quorumbox_node::{Key, NodeId, Operation};
use tokio::time::sleep;
use tokio_postgres::types::PgLsn;
use tokio_postgres::{Client, Row, Statement};

use super::cluster::Cluster;
use super::config::SUPERUSER;
use super::connection::{Connection, Route};
use super::patroni::{Patroni, http};
use super::ports::ETCD_CLIENT;
use crate::server::{Failure, NodeClient, Report};

/// A server that is starting forks for each attempt to connect, and Patroni's API is no cheaper.
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

const STATUS: &str = "
    SELECT pg_is_in_recovery() AS is_standby,
        CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn()
            ELSE pg_current_wal_flush_lsn() END AS position,
        (SELECT sender_host || ':' || sender_port FROM pg_stat_wal_receiver
            WHERE status = 'streaming') AS sender";
const DIGEST: &str = "
    SELECT hashtextextended(coalesce(sum(hashtextextended((key, value)::text, 0)), 0)::text, 0)
    FROM kv";

pub(super) struct PostgresClient {
    cluster: Rc<Cluster>,
    route: Route,
    /// The connection for statuses, unless it is in use.
    idle: Cell<Option<(Connection, Statement)>>,
    /// Whether the node has taken its place in the cluster since it started, or last led.
    joined: Cell<bool>,
    waiting_since: Cell<Option<Instant>>,
    is_primary: Cell<bool>,
}

impl PostgresClient {
    pub(super) fn new(cluster: Rc<Cluster>, route: Route) -> Self {
        Self {
            cluster,
            route,
            idle: None.into(),
            joined: false.into(),
            waiting_since: None.into(),
            is_primary: false.into(),
        }
    }

    async fn connect(&self) -> Option<(Connection, Statement)> {
        let mut connection = Connection::open(&self.route, SUPERUSER).await?;
        let status = connection.run(async |client| client.prepare(STATUS).await).await?.ok()?;
        Some((connection, status))
    }

    /// What PostgreSQL says. It has no terms: two standbys can be promoted to the same timeline.
    async fn ask(&self, with_digest: bool) -> Option<Report> {
        let (mut connection, status) = match self.idle.take() {
            Some(idle) => idle,
            None => self.connect().await?,
        };
        let ask = async |client: &Client| {
            let mut report = self.report(&client.query_one(&status, &[]).await?)?;
            if with_digest {
                let digest: i64 = client.query_typed_one(DIGEST, &[]).await?.try_get(0)?;
                report.digest = Some(digest.cast_unsigned());
            }
            Ok(report)
        };
        let report = connection.run(ask).await?.ok()?;
        self.idle.set(Some((connection, status)));
        Some(report)
    }

    fn report(&self, row: &Row) -> Result<Report, tokio_postgres::Error> {
        let sender: Option<&str> = row.try_get("sender")?;
        let sender = sender.and_then(|address| address.parse::<SocketAddr>().ok());
        let leader = match row.try_get("is_standby")? {
            true => sender.and_then(|address| self.route.ports.node_at(address)),
            false => Some(self.route.to),
        };
        let applied = row.try_get::<_, PgLsn>("position")?.into();
        Ok(Report { leader, applied, ..Report::default() })
    }

    /// A standby has not joined while Patroni is short of synchronous standbys. So no trial begins
    /// before there is one to promote, unless Patroni lets a whole `ttl` pass without choosing one.
    async fn has_joined(&self) -> bool {
        let (config, node) = (&*self.cluster.config, self.route.to);
        if !self.joined.get() && !self.cluster.is_busy() {
            let since = self.waiting_since.get().unwrap_or_else(Instant::now);
            self.waiting_since.set(Some(since));
            sleep(RETRY_INTERVAL).await;
            let Some(members) = Patroni(config).members(node).await else { return false };
            let chosen = config.databases().into_iter().filter(|&it| members.is_synchronous(it));
            let is_whole = chosen.count() >= config.postgres.standby_count(&config.cell);
            let gave_up = since.elapsed() > config.postgres.ttl;
            self.joined.set(is_whole || members.is_synchronous(node) || gave_up);
        }
        self.joined.get()
    }

    /// A witness knows nothing of PostgreSQL. It follows the primary once its etcd is in a quorum.
    async fn witness_status(&self) -> Option<Report> {
        if !self.joined.get() {
            http(&self.cluster.config, (self.route.to, ETCD_CLIENT), "GET /health", "").await?;
            self.joined.set(true);
        }
        Some(Report { leader: self.cluster.primary.get(), ..Report::default() })
    }
}

impl NodeClient for PostgresClient {
    async fn execute(&self, key: Key, operation: Operation) -> Result<Answer, Failure> {
        let pool = self.cluster.pools.get(&(self.route.from.0, self.route.to));
        pool.ok_or(Failure::NotSent)?.execute(key, operation).await
    }

    /// As libpq's `target_session_attrs=primary`: only the primary's own word counts.
    async fn find_leader(&self) -> Option<Report> {
        self.ask(false).await.filter(|report| report.leader == Some(self.route.to))
    }

    async fn status(&self, with_digest: bool) -> Option<Report> {
        let (cluster, node) = (&self.cluster, self.route.to);
        cluster.advance();
        if cluster.config.role(node) == NodeRole::Witness {
            return self.witness_status().await;
        }
        if !cluster.started.get() {
            return None;
        }
        let Some(mut report) = self.ask(with_digest).await else {
            sleep(RETRY_INTERVAL).await;
            return None;
        };
        if self.is_primary.get() && cluster.primary.get().is_none() {
            // It has outlasted its successor. One report with no leader makes that a new term.
            report.leader = None;
        }
        let is_primary = report.leader == Some(node);
        if !self.is_primary.replace(is_primary) && is_primary {
            cluster.primary.set(Some(node));
            self.joined.set(false);
            self.waiting_since.set(None);
        } else if !is_primary && cluster.primary.get() == Some(node) {
            cluster.primary.set(None);
        }
        if !is_primary && report.leader.is_some() && !self.has_joined().await {
            report.leader = None;
        }
        Some(report)
    }

    async fn transfer(&self, to: NodeId) {
        self.cluster.begin_switchover(self.route.to, to);
    }
}
