//! One host's client of one node: its commands, and what their replies mean.

use std::cell::Cell;
use std::rc::Rc;

use quorumbox_netem::HostId;
use quorumbox_node::client::Answer;
use quorumbox_node::{Key, NodeId, Operation, Outcome, Reason};
use redis::{Cmd, Value};

use super::connection::{Endpoint, Nodes, Service, SharedConnection};
use super::control::{Control, Observed};
use super::sentinel::Sentinel;
use super::settings::Valkey;
use super::transfer::transfer;
use super::wait::WaitPool;
use crate::server::{Failure, NodeClient, Report};

/// Takes the new value, and the expected one unless the key should be absent. It answers as `SET`
/// does, or as `GET` does on a mismatch. The first line has it refused wherever a write would be.
const CAS: &str = "#!lua
local found = redis.call('GET', KEYS[1])
if found == (ARGV[2] or false) then return redis.call('SET', KEYS[1], ARGV[1]) end
return found";

pub(super) struct ValkeyClient {
    nodes: Rc<Nodes>,
    to: NodeId,
    master: SharedConnection,
    wait: Option<Rc<WaitPool>>,
    /// By node.
    sentinels: Vec<Sentinel>,
    /// Whether the last write found too few replicas. The master may then be cut off, and its own
    /// Sentinel with it, so the client asks the Sentinels in turn.
    lacks_replicas: Cell<bool>,
    last_asked: Cell<usize>,
    control: Control,
}

impl ValkeyClient {
    pub(super) fn new(
        nodes: &Rc<Nodes>,
        observed: &Rc<Observed>,
        settings: &Valkey,
        from: HostId,
        to: NodeId,
    ) -> Self {
        let sentinel = |position| Sentinel::new(nodes, from, NodeId::at(position));
        let master = Endpoint { nodes: nodes.clone(), from, to, service: Service::Master };
        Self {
            nodes: nodes.clone(),
            to,
            master: SharedConnection::new(master.clone()),
            wait: (settings.wait > 0)
                .then(|| WaitPool::new(master, settings.wait, settings.wait_timeout)),
            sentinels: (0..nodes.hosts.len()).map(sentinel).collect(),
            lacks_replicas: Cell::new(false),
            last_asked: Cell::new(to.position()),
            control: Control::new(nodes, observed, to),
        }
    }
}

impl NodeClient for ValkeyClient {
    async fn execute(&self, key: Key, operation: Operation) -> Result<Answer, Failure> {
        if !self.nodes.data.contains(&self.to) {
            return Err(Failure::NotSent);
        }
        let (command, is_read) = (command(&key, &operation), operation == Operation::Get);
        let (reply, replicated) = match &self.wait {
            Some(pool) if !is_read => pool.write(command).await?,
            _ => (self.master.send(redis::pipe().add_command(command)).await?.remove(0), true),
        };
        let answer = answer(reply, is_read, replicated);
        if !is_read {
            self.lacks_replicas.set(matches!(
                answer,
                Answer::Refused(Reason::Unavailable) | Answer::Abandoned(Reason::Unavailable)
            ));
        }
        Ok(answer)
    }

    async fn find_leader(&self) -> Option<Report> {
        let next = (self.last_asked.get() + 1) % self.sentinels.len();
        let asked = if self.lacks_replicas.get() { next } else { self.to.position() };
        self.last_asked.set(asked);
        Some(self.sentinels[asked].master().await?.report())
    }

    async fn status(&self, with_digest: bool) -> Option<Report> {
        self.control.status(with_digest).await
    }

    async fn transfer(&self, to: NodeId) {
        transfer(&self.control, to).await;
    }
}

fn command(key: &[u8], operation: &Operation) -> Cmd {
    let mut command = Cmd::new();
    match operation {
        Operation::Get => command.arg("GET").arg(key),
        Operation::Put(value) => command.arg("SET").arg(key).arg(&value[..]),
        Operation::Delete => command.arg("DEL").arg(key),
        Operation::Cas { expect, value } => {
            command.arg("EVAL").arg(CAS).arg(1).arg(key).arg(&value[..]).arg(expect.as_deref())
        }
    };
    command
}

fn answer(reply: Value, is_read: bool, replicated: bool) -> Answer {
    let found =
        |value| Answer::Done(if is_read { Outcome::Read(value) } else { Outcome::Mismatch(value) });
    match reply {
        Value::Nil => found(None),
        Value::BulkString(value) => found(Some(value.into())),
        Value::Okay | Value::Int(_) if replicated => Answer::Done(Outcome::Written),
        // The master has applied it, and it may or may not outlive a failover.
        Value::Okay | Value::Int(_) => Answer::Abandoned(Reason::Unavailable),
        // The server gives each of these before it runs a command.
        Value::ServerError(error) => match error.code() {
            "READONLY" | "LOADING" | "MASTERDOWN" => Answer::Refused(Reason::NoLeader),
            "NOREPLICAS" => Answer::Refused(Reason::Unavailable),
            "OOM" | "MISCONF" | "BUSY" => Answer::Refused(Reason::Server),
            _ => Answer::Abandoned(Reason::Server),
        },
        _ => Answer::Abandoned(Reason::Server),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_fails_only_if_the_server_never_ran_it() {
        for (reply, replicated, expected) in [
            ("+OK", true, Answer::Done(Outcome::Written)),
            (":0", true, Answer::Done(Outcome::Written)),
            ("+OK", false, Answer::Abandoned(Reason::Unavailable)),
            ("$-1", false, Answer::Done(Outcome::Mismatch(None))),
            ("-READONLY a replica", false, Answer::Refused(Reason::NoLeader)),
            ("-NOREPLICAS too few", false, Answer::Refused(Reason::Unavailable)),
            ("-ERR anything else", true, Answer::Abandoned(Reason::Server)),
        ] {
            let value = redis::parse_redis_value(format!("{reply}\r\n").as_bytes()).unwrap();
            assert_eq!(answer(value, false, replicated), expected, "{reply}");
        }
    }
}
