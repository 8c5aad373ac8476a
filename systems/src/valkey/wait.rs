//! Writes that are followed by `WAIT`. It blocks its connection, and covers only that connection's
//! writes, so each write in flight takes a connection from a pool.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, WeakShared};
use redis::{Cmd, Pipeline, Value};
use tokio::sync::Semaphore;

use super::connection::{Connection, Endpoint};
use crate::server::Failure;

/// With all of these in use, writes queue, and then share the next free one and its `WAIT`. So the
/// pool does not limit throughput.
pub(super) const MAX_CONNECTIONS: usize = 256;

type Replies = LocalBoxFuture<'static, Result<Rc<[Value]>, Failure>>;

pub(super) struct WaitPool {
    endpoint: Endpoint,
    replicas: usize,
    timeout: Duration,
    permits: Semaphore,
    idle: RefCell<Vec<Connection>>,
    /// The writes that have no connection yet, and their replies to come.
    queued: RefCell<(Pipeline, Option<WeakShared<Replies>>)>,
}

impl WaitPool {
    pub(super) fn new(endpoint: Endpoint, replicas: usize, timeout: Duration) -> Rc<Self> {
        let permits = Semaphore::new(MAX_CONNECTIONS);
        let (idle, queued) = Default::default();
        Rc::new(Self { endpoint, replicas, timeout, permits, idle, queued })
    }

    /// Gives the command's reply, and whether enough replicas have acknowledged it.
    pub(super) async fn write(self: &Rc<Self>, command: Cmd) -> Result<(Value, bool), Failure> {
        let (position, replies) = {
            let (commands, waiting) = &mut *self.queued.borrow_mut();
            let replies = waiting.as_ref().and_then(WeakShared::upgrade).unwrap_or_else(|| {
                // Whatever is still queued has been given up.
                commands.clear();
                self.clone().send_queued().boxed_local().shared()
            });
            *waiting = replies.downgrade();
            (commands.add_command(command).len() - 1, replies)
        };
        let replies = replies.await?;
        let enough = matches!(replies.last(), Some(&Value::Int(n)) if n >= self.replicas as i64);
        Ok((replies[position].clone(), enough))
    }

    async fn send_queued(self: Rc<Self>) -> Result<Rc<[Value]>, Failure> {
        let _permit = self.permits.acquire().await.expect("it is never closed");
        let (mut commands, _) = self.queued.take();
        commands.cmd("WAIT").arg(self.replicas).arg(self.timeout.as_millis() as u64);
        let idle = std::iter::from_fn(|| self.idle.borrow_mut().pop()).find(Connection::is_open);
        let connection = match idle {
            Some(connection) => connection,
            None => self.endpoint.connect().await.ok_or(Failure::NotSent)?,
        };
        // The idle connections have probably met the same end, and would each lose a write.
        let replies = connection.send(&commands).await.inspect_err(|_| drop(self.idle.take()))?;
        self.idle.borrow_mut().push(connection);
        Ok(replies.into())
    }
}
