//! A client site's adapter, as the way to the nodes.

use std::rc::Rc;
use std::task::Context;
use std::time::Duration;

use anyhow::Result;
use quorumbox_engine::live::Environment;
use quorumbox_node::{NodeId, Time};

use super::process::{Adapter, Recipe};
use super::protocol::{Kind, Op, Reply, Said};
use super::watch::Reigns;
use crate::server::{Errand, Heard, Receipt, Transport};

/// A follower may forward in silence, so the node in use is asked this often who leads.
const LOCATE_INTERVAL: Duration = Duration::from_millis(200);

pub struct AdapterClient {
    adapter: Adapter<(NodeId, Purpose)>,
    reigns: Reigns,
    /// By node: when it may next be asked who leads, unless it answers sooner.
    busy_until: Vec<Time>,
    next_locate: Time,
}

enum Purpose {
    Perform(Receipt, Kind),
    Locate,
}

impl AdapterClient {
    pub(super) fn new(
        recipe: &Rc<Recipe>,
        env: &Environment<'_>,
        number: usize,
        reigns: Reigns,
    ) -> Result<Self> {
        let topology = &env.cell.topology;
        let mut adapter = Adapter::new(recipe, topology.client_host(number));
        if topology.clients[number].share > 0.0 {
            adapter.start()?;
        }
        let busy_until = vec![Time::ZERO; recipe.size()];
        Ok(Self { adapter, reigns, busy_until, next_locate: Time::ZERO })
    }

    fn locate(&mut self, now: Time, node: NodeId) {
        if self.busy_until[node.position()] <= now {
            self.next_locate = now + LOCATE_INTERVAL;
            self.busy_until[node.position()] = self.next_locate;
            self.adapter.send(now, node, Op::Status { digest: false }, (node, Purpose::Locate));
        }
    }
}

/// A cluster with no adapter is sent no operations.
impl Transport for Option<AdapterClient> {
    fn send(&mut self, now: Time, node: NodeId, errand: Errand) {
        let Some(client) = self else { return };
        if let Errand::Perform(receipt, key, operation) = errand {
            let (kind, op) = Op::of(&key, &operation);
            client.adapter.send(now, node, op, (node, Purpose::Perform(receipt, kind)));
            if now < client.next_locate {
                return;
            }
        }
        client.locate(now, node);
    }

    fn poll(
        &mut self,
        cx: &mut Context<'_>,
        now: Time,
        heard: &mut Vec<(NodeId, Heard)>,
    ) -> Result<()> {
        let Some(AdapterClient { adapter, reigns, busy_until, .. }) = self else { return Ok(()) };
        adapter.poll(cx, now, |(node, purpose), reply: Reply| {
            match purpose {
                Purpose::Perform(receipt, kind) => {
                    heard.push((node, Heard::Answer(receipt, reply.answer(kind)?)));
                }
                Purpose::Locate => {
                    busy_until[node.position()] = Time::ZERO;
                    if reply.outcome == Said::Ok {
                        let leader = reply.leader(busy_until.len())?;
                        heard.push((node, Heard::Leader(leader, reigns.term(&reply, leader))));
                    }
                }
            }
            Ok(())
        })
    }
}
