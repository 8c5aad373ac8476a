//! A running cluster of a user's own server.

use std::path::Path;
use std::rc::Rc;
use std::task::Context;
use std::time::Duration;

use anyhow::Result;
use quorumbox_engine::experiment::Input;
use quorumbox_engine::live::{Environment, Timer};
use quorumbox_model::results;
use quorumbox_node::live::Timer as _;
use quorumbox_node::{Event, NodeId, Role, Term, Time};

use super::client::AdapterClient;
use super::poller::StatusPoller;
use super::process::AdapterCommand;
use super::readiness::Readiness;
use super::template::{Side, USUAL_PORTS, Variables};
use super::{External, Found};
use crate::server::{Launcher, NodeSetup, POLL_INTERVAL, Ports, Program, Roles, Server};

/// The node that runs the steps that run once, and what they leave in its folder when they are done.
const FIRST_NODE: NodeId = NodeId(1);
const ONCE_MARKER: &str = ".once-done";

pub(super) struct ExternalCluster<'a> {
    found: &'a Found,
    system: &'a External,
    env: Environment<'a>,
    launcher: Launcher,
    ports: Ports,
    adapter_command: Option<Rc<AdapterCommand>>,
    nodes: Vec<Node>,
    roles: Roles,
    timer: Timer,
    next_poll: Time,
    comparing: bool,
}

struct Node {
    /// `None` without an adapter.
    poller: Option<StatusPoller>,
    /// From each start until it is ready.
    starting: Option<Readiness>,
    was_ready: bool,
}

impl<'a> ExternalCluster<'a> {
    pub(super) fn new(
        found: &'a Found,
        env: Environment<'a>,
        launcher: &Launcher,
        folder: &Path,
    ) -> Result<Self> {
        let (topology, recipe) = (&env.cell.topology, &found.recipe);
        let ports = Ports::new(&env, USUAL_PORTS.len() + recipe.ports.len())?;
        let adapter_command = recipe.adapter.clone().map(|program| {
            Rc::new(AdapterCommand::new(program, &env, &ports, &recipe.ports, launcher, folder))
        });
        let node = |node| Node {
            poller: adapter_command.as_ref().map(|command| StatusPoller::new(command, &env, node)),
            starting: None,
            was_ready: false,
        };
        Ok(Self {
            found,
            system: env.system.downcast(),
            launcher: launcher.clone(),
            ports,
            nodes: topology.node_ids().map(node).collect(),
            adapter_command,
            roles: Roles::new(topology.nodes.len()),
            timer: env.clock.timer(Duration::ZERO)?,
            next_poll: Time::ZERO,
            comparing: false,
            env,
        })
    }

    /// Looks whether starting nodes are ready, and asks the others for their status.
    fn tick(&mut self, now: Time, inputs: &mut Vec<(Time, Input)>) -> Result<()> {
        for (position, node) in self.nodes.iter_mut().enumerate() {
            if let Some(readiness) = &mut node.starting {
                if !readiness.is_ready(&self.env, &self.launcher)? {
                    continue;
                }
                (node.starting, node.was_ready) = (None, true);
                if node.poller.is_none() {
                    let started = Event::Role { role: Role::Replica, term: Term(0) };
                    inputs.push((now, Input::Event(NodeId::at(position), started)));
                }
            }
            if let Some(poller) = &mut node.poller {
                poller.ask(now, self.comparing);
            }
        }
        Ok(())
    }
}

impl Server for ExternalCluster<'_> {
    type Transport = Option<AdapterClient>;

    fn transport(&self, site: usize) -> Result<Self::Transport> {
        let client = |adapter_command| {
            AdapterClient::new(adapter_command, &self.env, site, self.roles.clone())
        };
        self.adapter_command.as_ref().map(client).transpose()
    }

    fn reads_locally(&self) -> bool {
        self.system.reads_locally()
    }

    fn prepare(&mut self, id: NodeId, folder: &Path) -> Result<NodeSetup> {
        let (recipe, ports) = (&self.found.recipe, &self.ports);
        let variables = Variables {
            size: self.nodes.len(),
            address: &|node, port, side| match side {
                Side::Listen => ports.listen(node, port),
                Side::Advertised => ports.advertised(node, port),
            },
            raft: &self.system.raft,
            nodes: folder.parent().expect("a node's folder is in its cluster's"),
            recipe: recipe.folder.as_deref().unwrap_or(Path::new(".")),
        };
        let (node, mut setup) = (&mut self.nodes[id.position()], recipe.node(&variables, id)?);
        // A node that has been wiped must not set the cluster up again.
        if id == FIRST_NODE && !node.was_ready {
            setup.after = recipe.once(&variables, id);
        }
        let marker = (!setup.after.is_empty()).then(|| folder.join(ONCE_MARKER));
        setup.after.extend(marker.iter().map(|marker| Program::new("touch").args([marker])));
        let deadline = match node.was_ready {
            true => Time::NEVER,
            false => self.timer.now() + self.system.declared.start_timeout(),
        };
        node.starting =
            Some(Readiness::new(id, folder, marker, recipe.ready(&variables, id), deadline));
        node.poller.iter_mut().for_each(StatusPoller::restart);
        self.roles.restarted(id);
        Ok(setup)
    }

    fn transfer(&mut self, leader: NodeId, successor: NodeId) {
        if let Some(poller) = &mut self.nodes[leader.position()].poller {
            poller.transfer(self.timer.now(), successor);
        }
    }

    /// Every node is asked all the time.
    fn ask_status(&mut self, _: NodeId) {}

    fn poll(&mut self, cx: &mut Context<'_>, inputs: &mut Vec<(Time, Input)>) -> Result<()> {
        let now = self.timer.now();
        let needs_ticks = |node: &Node| node.poller.is_some() || node.starting.is_some();
        while self.nodes.iter().any(needs_ticks)
            && self.timer.poll_until(cx, self.next_poll).is_ready()
        {
            self.next_poll = self.timer.now() + POLL_INTERVAL;
            self.tick(now, inputs)?;
        }
        let mut pollers = self.nodes.iter_mut().filter_map(|node| node.poller.as_mut());
        pollers.try_for_each(|poller| poller.poll(cx, now, &self.roles, self.comparing, inputs))
    }

    fn start_comparing(&mut self) {
        self.comparing = true;
    }

    fn lacks_terms(&self) -> bool {
        !self.roles.gives_terms()
    }

    fn remarks(&self) -> Vec<String> {
        let mut remarks = self.roles.remarks("The adapter");
        remarks.insert(0, "Latencies include the adapter's own time.".to_owned());
        remarks
    }

    fn describe(&self) -> results::Server {
        results::Server {
            version: self.found.version.clone(),
            flags: self.found.recipe.settings.clone(),
        }
    }
}
