//! A session that is on one connection, from one host to one node, and ends with it.
//!
//! `zookeeper-client` dials by itself, so its futures are polled inside the host's network
//! namespace. It would also reconnect, and send what had queued meanwhile, so its task is dropped
//! when the connection ends.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, Shared, select};
use quorumbox_netem::{HostId, Network, set_nodelay_to};
use spawns_core::{Spawn, Task};
use tokio::task::JoinHandle;
use zookeeper_client::{Client, SessionState};

pub(super) struct Session {
    pub(super) client: Client,
    task: JoinHandle<()>,
}

impl Drop for Session {
    fn drop(&mut self) {
        self.task.abort();
    }
}

#[derive(Clone)]
pub(super) struct Dialer {
    pub(super) network: Arc<Network>,
    pub(super) from: HostId,
    pub(super) to: SocketAddr,
    pub(super) session_timeout: Duration,
}

impl Dialer {
    async fn open(self) -> Option<Rc<Session>> {
        let (spawned, address) = (Spawned::default(), self.to.to_string());
        let connector = Client::connector().with_session_timeout(self.session_timeout);
        let mut connect = pin!(connector.with_fail_eagerly().connect(&address));
        let connect = poll_fn(|cx| {
            let _scope = spawns_core::enter(&spawned);
            connect.poll_unpin(cx)
        });
        let client = self.on_host(connect).await?.ok()?;
        // The crate leaves Nagle's algorithm on, which would hold a request back until the one
        // before it is acknowledged.
        set_nodelay_to(self.to).ok()?;

        let serve = Box::into_pin(spawned.0.take().expect("a session has a task").future);
        let mut state = client.state_watcher();
        let task = tokio::spawn(async move {
            select(pin!(self.on_host(serve)), pin!(state.changed())).await;
        });
        Some(Rc::new(Session { client, task }))
    }

    /// `None` if the host cannot be entered.
    async fn on_host<F: Future + Unpin>(&self, mut future: F) -> Option<F::Output> {
        poll_fn(|cx| {
            let polled = self.network.enter(self.from, || future.poll_unpin(cx));
            polled.map_or(Poll::Ready(None), |poll| poll.map(Some))
        })
        .await
    }
}

/// Takes the task that the crate spawns.
#[derive(Default)]
struct Spawned(Cell<Option<Task>>);

impl Spawn for Spawned {
    fn spawn(&self, task: Task) {
        self.0.set(Some(task));
    }
}

type Opening = Shared<LocalBoxFuture<'static, Option<Rc<Session>>>>;

/// Opens a session when there is none. Callers that come meanwhile share the one attempt.
pub(super) struct LazySession {
    dialer: Dialer,
    latest: RefCell<Opening>,
}

impl LazySession {
    pub(super) fn new(dialer: Dialer) -> Self {
        Self { latest: dialer.clone().open().boxed_local().shared().into(), dialer }
    }

    /// `None` if the node does not give one.
    pub(super) async fn get(&self) -> Option<Rc<Session>> {
        let is_connected = |it: &Session| it.client.state() == SessionState::SyncConnected;
        if self.latest.borrow().peek().is_some_and(|it| !it.as_deref().is_some_and(is_connected)) {
            *self.latest.borrow_mut() = self.dialer.clone().open().boxed_local().shared();
        }
        let opening = self.latest.borrow().clone();
        opening.await
    }
}
