//! Connections to servers and Sentinels, over the emulated network.

use std::cell::RefCell;
use std::rc::Rc;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, Shared};
use quorumbox_netem::HostId;
use quorumbox_node::NodeId;
use quorumbox_node::live::CLIENT_STUCK_AFTER;
use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, FromRedisValue, InfoDict, Pipeline, RedisConnectionInfo, Value,
};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::server::{Failure, Ports};

pub(super) const SERVER_PORT: usize = 0;
pub(super) const SENTINEL_PORT: usize = 1;

/// Where a cluster's nodes are.
pub(super) struct Nodes {
    pub(super) ports: Ports,
    /// By node.
    pub(super) hosts: Vec<HostId>,
    /// Those that run a server.
    pub(super) data: Vec<NodeId>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Service {
    Sentinel,
    Server,
    /// A server that says it is the master, as Sentinel's guidelines have clients check. Sentinel
    /// closes a server's connections when it changes its role.
    Master,
}

#[derive(Clone)]
pub(super) struct Endpoint {
    pub(super) nodes: Rc<Nodes>,
    pub(super) from: HostId,
    pub(super) to: NodeId,
    pub(super) service: Service,
}

impl Endpoint {
    pub(super) async fn connect(&self) -> Option<Connection> {
        timeout(CLIENT_STUCK_AFTER, self.dial()).await.ok()?
    }

    async fn dial(&self) -> Option<Connection> {
        let port = if self.service == Service::Sentinel { SENTINEL_PORT } else { SERVER_PORT };
        let stream = self.nodes.ports.connect(self.from, self.to, port).await.ok()?;
        let info = RedisConnectionInfo::default().set_skip_set_lib_name();
        let config = AsyncConnectionConfig::new().set_response_timeout(None);
        let (requests, io) =
            MultiplexedConnection::new_with_config(&info, stream, config).await.ok()?;
        let connection = Connection { requests, io: tokio::spawn(io) };
        if self.service == Service::Master {
            let role = connection.send(redis::pipe().cmd("ROLE")).await.ok()?.pop()?;
            let role = role.into_sequence().ok()?.into_iter().next()?;
            (String::from_redis_value(role).ok()? == "master").then_some(())?;
        }
        Some(connection)
    }
}

/// It never reconnects, and never sends a command again.
pub(super) struct Connection {
    requests: MultiplexedConnection,
    io: JoinHandle<()>,
}

impl Connection {
    pub(super) fn is_open(&self) -> bool {
        !self.io.is_finished()
    }

    /// Gives a reply for each command. A server's errors are among the replies.
    pub(super) async fn send(&self, commands: &Pipeline) -> Result<Vec<Value>, Failure> {
        let mut requests = self.requests.clone();
        requests.send_packed_commands(commands, 0, commands.len()).await.map_err(|_| Failure::Lost)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.io.abort();
    }
}

type Connecting = Shared<LocalBoxFuture<'static, Option<Rc<Connection>>>>;

/// One connection that overlapping calls share. It is made when needed.
pub(super) struct SharedConnection {
    endpoint: Endpoint,
    current: RefCell<Option<Connecting>>,
}

impl SharedConnection {
    pub(super) fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, current: RefCell::default() }
    }

    /// From a node's own host, whatever its server's role.
    pub(super) fn to_own_server(nodes: &Rc<Nodes>, node: NodeId) -> Self {
        let from = nodes.hosts[node.position()];
        Self::new(Endpoint { nodes: nodes.clone(), from, to: node, service: Service::Server })
    }

    fn connecting(&self) -> Connecting {
        let mut current = self.current.borrow_mut();
        let is_closed = |made: &Option<Rc<Connection>>| !made.as_ref().is_some_and(|c| c.is_open());
        current.take_if(|connecting| connecting.peek().is_some_and(is_closed));
        let connect = || {
            let endpoint = self.endpoint.clone();
            async move { endpoint.connect().await.map(Rc::new) }.boxed_local().shared()
        };
        current.get_or_insert_with(connect).clone()
    }

    pub(super) async fn send(&self, commands: &Pipeline) -> Result<Vec<Value>, Failure> {
        let connection = self.connecting().await.ok_or(Failure::NotSent)?;
        let mut call = Call { shared: self, connection, answered: false };
        let replies = call.connection.send(commands).await?;
        call.answered = true;
        Ok(replies)
    }

    /// The replies as a tuple, if all commands succeed.
    pub(super) async fn query<T: FromRedisValue>(&self, commands: &Pipeline) -> Option<T> {
        let replies = Value::Array(self.send(commands).await.ok()?);
        T::from_redis_value(replies.extract_error().ok()?).ok()
    }

    pub(super) async fn info(&self, section: &str) -> Option<InfoDict> {
        self.query(redis::pipe().cmd("INFO").arg(section)).await.map(|(info,)| info)
    }
}

/// A call that fails or is given up retires its connection, which may be deep in TCP's backoff.
struct Call<'a> {
    shared: &'a SharedConnection,
    connection: Rc<Connection>,
    answered: bool,
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        let is_ours = |current: &mut Connecting| matches!(current.peek(), Some(Some(made)) if Rc::ptr_eq(made, &self.connection));
        if !self.answered {
            self.shared.current.borrow_mut().take_if(is_ours);
        }
    }
}
