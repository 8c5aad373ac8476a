//! Sends a client site's operations through its adapter.

use std::rc::Rc;
use std::task::Context;
use std::time::Duration;

use anyhow::Result;
use quorumbox_engine::live::Environment;
use quorumbox_node::{NodeId, Time};

use super::process::{Adapter, AdapterCommand};
use super::protocol::{Kind, Op, Reply, ReplyKind};
use crate::server::{AttemptTag, Roles, ServerEvent, ServerRequest, Transport};

/// A follower may forward silently, so the node in use is asked this often who leads.
const FIND_LEADER_INTERVAL: Duration = Duration::from_millis(200);

pub(super) struct AdapterClient {
    adapter: Adapter<(NodeId, Purpose)>,
    roles: Roles,
    /// By node: when it may next be asked who leads, unless it answers sooner.
    busy_until: Vec<Time>,
    next_find_leader: Time,
}

enum Purpose {
    Operation(AttemptTag, Kind),
    FindLeader,
}

impl AdapterClient {
    pub(super) fn new(
        adapter_command: &Rc<AdapterCommand>,
        env: &Environment<'_>,
        number: usize,
        roles: Roles,
    ) -> Result<Self> {
        let topology = &env.cell.topology;
        let mut adapter = Adapter::new(adapter_command, topology.client_host(number));
        if topology.clients[number].share > 0.0 {
            adapter.start()?;
        }
        let busy_until = vec![Time::ZERO; topology.nodes.len()];
        Ok(Self { adapter, roles, busy_until, next_find_leader: Time::ZERO })
    }

    fn find_leader(&mut self, now: Time, node: NodeId) {
        if self.busy_until[node.position()] <= now {
            self.next_find_leader = now + FIND_LEADER_INTERVAL;
            self.busy_until[node.position()] = self.next_find_leader;
            self.adapter.send(now, node, Op::Status { digest: false }, (node, Purpose::FindLeader));
        }
    }
}

/// A cluster with no adapter is sent no operations.
impl Transport for Option<AdapterClient> {
    fn send(&mut self, now: Time, node: NodeId, request: ServerRequest) {
        let Some(client) = self else { return };
        if let ServerRequest::Operation(tag, key, operation) = request {
            let (kind, op) = Op::of(&key, &operation);
            client.adapter.send(now, node, op, (node, Purpose::Operation(tag, kind)));
            if now < client.next_find_leader {
                return;
            }
        }
        client.find_leader(now, node);
    }

    fn poll(
        &mut self,
        cx: &mut Context<'_>,
        now: Time,
        events: &mut Vec<(NodeId, ServerEvent)>,
    ) -> Result<()> {
        let Some(AdapterClient { adapter, roles, busy_until, .. }) = self else { return Ok(()) };
        adapter.poll(cx, now, |(node, purpose), reply: Reply| {
            match purpose {
                Purpose::Operation(tag, kind) => {
                    events.push((node, ServerEvent::Answer(tag, reply.answer(kind)?)));
                }
                Purpose::FindLeader => {
                    busy_until[node.position()] = Time::ZERO;
                    if reply.outcome == ReplyKind::Ok {
                        let report = reply.report(busy_until.len())?;
                        events
                            .push((node, ServerEvent::Leader(report.leader, roles.term(&report))));
                    }
                }
            }
            Ok(())
        })
    }
}
