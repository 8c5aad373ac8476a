//! One connection to PostgreSQL. It has no task of its own, so dropping it closes its socket.

use futures_util::FutureExt;
use quorumbox_netem::HostId;
use quorumbox_node::NodeId;
use tokio::net::TcpStream;
use tokio_postgres::tls::NoTlsStream;
use tokio_postgres::{Client, Error, NoTls};

use super::ports::SQL;
use crate::server::Ports;

/// The way from one host to one node's PostgreSQL.
#[derive(Clone)]
pub(super) struct Route {
    pub(super) ports: Ports,
    pub(super) from: HostId,
    pub(super) to: NodeId,
}

pub(super) struct Connection {
    client: Client,
    socket: tokio_postgres::Connection<TcpStream, NoTlsStream>,
}

impl Connection {
    pub(super) async fn open(route: &Route, user: &str) -> Option<Self> {
        let stream = route.ports.connect(route.from, route.to, SQL).await.ok()?;
        let mut config = tokio_postgres::Config::new();
        let connected = config.user(user).dbname("postgres").connect_raw(stream, NoTls).await;
        connected.ok().map(|(client, socket)| Self { client, socket })
    }

    /// `None` if the connection ended first. It must then be dropped.
    pub(super) async fn run<T>(
        &mut self,
        work: impl AsyncFnOnce(&Client) -> Result<T, Error>,
    ) -> Option<Result<T, Error>> {
        tokio::select! {
            biased;
            result = work(&self.client) => Some(result),
            _ = &mut self.socket => None,
        }
    }

    /// Whether the server is known to have closed it while it was idle.
    pub(super) fn is_closed(&mut self) -> bool {
        (&mut self.socket).now_or_never().is_some()
    }
}
