//! One host's client of one node.

use std::cell::Cell;
use std::io;
use std::rc::Rc;

use quorumbox_netem::HostId;
use quorumbox_node::client::Answer;
use quorumbox_node::{Key, NodeId, Operation, Outcome, Reason};
use zookeeper_client::Error;

use super::ensemble::{CLIENT_PORT, Shared};
use super::session::{Dialer, LazySession};
use super::srvr::Serving;
use super::znodes::{self, MAX_VALUE_BYTES};
use crate::server::{Failure, NodeClient, Report};

/// The longest that a node grants by default.
const SESSION_TIMEOUT_TICKS: u32 = 20;

pub(super) struct ZookeeperClient {
    shared: Rc<Shared>,
    from: HostId,
    to: NodeId,
    /// A node answers a session's requests in order, so on one session a read would wait for the
    /// commit of every earlier write.
    reads: LazySession,
    writes: LazySession,
    last_status: Cell<Option<Serving>>,
    /// The last digest, after the zxid at which it was taken.
    last_digest: Cell<Option<(u64, u64)>>,
}

impl ZookeeperClient {
    pub(super) fn new(shared: Rc<Shared>, from: HostId, to: NodeId) -> Self {
        let dialer = Dialer {
            network: shared.network.clone(),
            from,
            to: shared.ports.dial_address(from, to, CLIENT_PORT),
            session_timeout: shared.settings.tick_time * SESSION_TIMEOUT_TICKS,
        };
        let (reads, writes) = (LazySession::new(dialer.clone()), LazySession::new(dialer));
        Self { shared, from, to, reads, writes, last_status: None.into(), last_digest: None.into() }
    }

    async fn serving(&self) -> io::Result<Option<Serving>> {
        Serving::ask(self.shared.ports.connect(self.from, self.to, CLIENT_PORT).await?).await
    }

    /// `None` if the node does not stay at that state.
    async fn digest(&self, at: Serving) -> Option<u64> {
        if let Some((_, digest)) = self.last_digest.get().filter(|&(zxid, _)| zxid == at.zxid) {
            return Some(digest);
        }
        let digest = znodes::digest(&self.reads.get().await?.client).await.ok()?;
        (self.serving().await.ok()? == Some(at)).then_some(())?;
        self.last_digest.set(Some((at.zxid, digest)));
        Some(digest)
    }
}

impl NodeClient for ZookeeperClient {
    async fn execute(&self, key: Key, operation: Operation) -> Result<Answer, Failure> {
        let Shared { znodes, settings, .. } = &*self.shared;
        let is_read = operation == Operation::Get;
        let session = if is_read { &self.reads } else { &self.writes };
        let client = &session.get().await.ok_or(Failure::NotSent)?.client;
        let result = match operation {
            Operation::Get => znodes::read(client, &key, settings.reads).await.map(Outcome::Read),
            Operation::Put(value) if value.len() <= MAX_VALUE_BYTES => {
                znodes.write(client, &key, &value).await.map(|()| Outcome::Written)
            }
            Operation::Delete => znodes.delete(client, &key).await.map(|()| Outcome::Written),
            Operation::Put(_) | Operation::Cas { .. } => {
                return Ok(Answer::Refused(Reason::Server));
            }
        };
        match result {
            Ok(outcome) => Ok(Answer::Done(outcome)),
            // A node that loses its leader closes its connections, and a read may be tried again.
            Err(error) if ends_session(&error) && is_read => {
                Ok(Answer::Abandoned(Reason::NoLeader))
            }
            Err(error) if ends_session(&error) => Err(Failure::Lost),
            Err(_) => Ok(Answer::Abandoned(Reason::Server)),
        }
    }

    async fn find_leader(&self) -> Option<Report> {
        Some(self.shared.latest_leader.report(self.to, self.serving().await.ok()?))
    }

    async fn status(&self, with_digest: bool) -> Option<Report> {
        // Followers reach the leader's zxid only with its first transaction, and opening a session
        // is one. It waits for the poll after the one that shows the election.
        if self.last_status.take().is_some_and(|last| last.leads && last.epoch_is_empty()) {
            self.reads.get().await;
        }
        let serving = self.serving().await.ok()?;
        self.last_status.set(serving);
        self.shared.start_order.iter().for_each(|order| order.answered(self.to));
        let mut report = self.shared.latest_leader.report(self.to, serving);
        if let Some(serving) = serving.filter(|_| with_digest) {
            report.digest = Some(self.digest(serving).await?);
        }
        Some(report)
    }
}

/// `Custom` is an I/O error. A request that is queued when the session's task is dropped gets
/// `UnexpectedError`.
fn ends_session(error: &Error) -> bool {
    use Error::*;
    matches!(error, ConnectionLoss | SessionExpired | SessionMoved | Custom(_) | UnexpectedError(_))
}
