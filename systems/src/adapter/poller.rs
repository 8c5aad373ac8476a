//! Polls one node for its leader, through an adapter on its own host, so that no cut stops
//! it. Changes in the answers become its events.

use std::rc::Rc;
use std::task::Context;
use std::time::Duration;

use anyhow::{Result, ensure};
use quorumbox_engine::experiment::Input;
use quorumbox_engine::live::Environment;
use quorumbox_model::system::Guarantee;
use quorumbox_node::{NodeId, Time};

use super::process::{Adapter, AdapterCommand};
use super::protocol::{Op, ReplyKind};
use crate::server::Roles;

/// A question that goes unanswered for this long is asked again.
const RETRY_AFTER: Duration = Duration::from_secs(1);

pub(super) struct StatusPoller {
    adapter: Adapter<Purpose>,
    node: NodeId,
    /// Reads may be stale, so a lost write shows only once every replica is known to have caught up.
    needs_applied: bool,
    /// When the question that is still open was asked.
    asked: Option<Time>,
    /// When the last one to be answered was. Answers to earlier ones are stale.
    answered: Time,
    /// A second transfer could arrive late, and depose the leader that the first one chose.
    transferring_until: Time,
}

enum Purpose {
    Status { asked: Time, with_digest: bool },
    Transfer,
}

impl StatusPoller {
    pub(super) fn new(
        adapter_command: &Rc<AdapterCommand>,
        env: &Environment<'_>,
        node: NodeId,
    ) -> Self {
        let promises = |what| env.system.guarantees(what, env.cell);
        Self {
            adapter: Adapter::new(adapter_command, env.cell.topology.node_host(node)),
            needs_applied: promises(Guarantee::DurableWrites) && !promises(Guarantee::Linearizable),
            node,
            asked: None,
            answered: Time::ZERO,
            transferring_until: Time::ZERO,
        }
    }

    pub(super) fn restart(&mut self) {
        self.answered = self.asked.take().unwrap_or(self.answered);
    }

    pub(super) fn ask(&mut self, now: Time, with_digest: bool) {
        if self.asked.is_none_or(|asked| now - asked > RETRY_AFTER) {
            self.asked = Some(now);
            let purpose = Purpose::Status { asked: now, with_digest };
            self.adapter.send(now, self.node, Op::Status { digest: with_digest }, purpose);
        }
    }

    pub(super) fn transfer(&mut self, now: Time, successor: NodeId) {
        if self.transferring_until <= now {
            self.transferring_until = now + RETRY_AFTER;
            let op = Op::Transfer { to: successor.to_string() };
            self.adapter.send(now, self.node, op, Purpose::Transfer);
        }
    }

    pub(super) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        now: Time,
        roles: &Roles,
        comparing: bool,
        inputs: &mut Vec<(Time, Input)>,
    ) -> Result<()> {
        let Self { adapter, node, asked: open, answered, needs_applied, .. } = self;
        let size = adapter.cluster_size();
        adapter.poll(cx, now, |purpose, reply| {
            let supported = reply.outcome != ReplyKind::Unsupported;
            let Purpose::Status { asked, with_digest } = purpose else {
                ensure!(supported, "leadership cannot be moved, so add --set leader=any, or `leader_transfer: false` to a recipe");
                return Ok(());
            };
            ensure!(supported, "every adapter must answer `status`");
            open.take_if(|open| *open == asked);
            if asked > *answered && reply.outcome == ReplyKind::Ok {
                *answered = asked;
                ensure!(
                    !*needs_applied || reply.leader.is_none() || reply.applied.is_some(),
                    "it lacks `applied`, without which a lost write cannot be told from a stale read"
                );
                let (status, events) = roles.update(*node, &reply.report(size)?);
                inputs.extend(events.into_iter().map(|event| (now, Input::Event(*node, event))));
                if with_digest == comparing {
                    inputs.push((now, Input::Status(*node, status)));
                }
            }
            Ok(())
        })
    }
}
