//! A running cluster of a user's own server.

use std::path::Path;
use std::rc::Rc;
use std::task::Context;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use quorumbox_engine::experiment::Input;
use quorumbox_engine::live::{Environment, Timer};
use quorumbox_model::results;
use quorumbox_node::live::Timer as _;
use quorumbox_node::raft::Config;
use quorumbox_node::{Event, NodeId, ReadMode, Role, Term, Time};

use super::client::AdapterClient;
use super::poller::StatusPoller;
use super::process::AdapterCommand;
use super::template::{Addresses, Template, Variables};
use crate::server::{Launcher, NodeSetup, POLL_INTERVAL, Program, Roles, Server};

/// A server's command, and its adapter's if it has one.
pub(super) struct Commands {
    written: Vec<String>,
    server: Vec<Template>,
    pub(super) adapter: Option<Vec<String>>,
}

impl Commands {
    /// `adapter` is split into words as a shell would, but no shell runs it.
    pub(super) fn new(command: &[String], adapter: Option<&str>) -> Result<Self> {
        let server = command.iter().map(|word| Template::parse(word)).collect::<Result<_>>()?;
        let split = |text| {
            let words = shlex::split(text).context("--client has an unclosed quote")?;
            ensure!(!words.is_empty(), "--client names no program");
            Ok(words)
        };
        Ok(Self { written: command.to_vec(), server, adapter: adapter.map(split).transpose()? })
    }
}

pub(super) struct ExternalCluster<'a> {
    commands: &'a Commands,
    config: &'a Config,
    env: Environment<'a>,
    addresses: Rc<[Addresses]>,
    adapter_command: Option<Rc<AdapterCommand>>,
    /// One for each node, or none without an adapter.
    pollers: Vec<StatusPoller>,
    roles: Roles,
    timer: Timer,
    next_poll: Time,
    comparing: bool,
    /// Nodes that have just started, in a cluster with no adapter to poll them.
    started: Vec<NodeId>,
}

impl<'a> ExternalCluster<'a> {
    pub(super) fn new(
        commands: &'a Commands,
        config: &'a Config,
        env: Environment<'a>,
        launcher: &Launcher,
        folder: &Path,
    ) -> Result<Self> {
        let topology = &env.cell.topology;
        let addresses = |node| -> Result<_> {
            let host = topology.node_host(node);
            Ok(Addresses {
                address: env.network.listen_address(host),
                peer_address: env.network.add_port(host)?.listen_address(),
                admin_address: env.network.add_port(host)?.listen_address(),
            })
        };
        let addresses: Rc<[_]> = topology.node_ids().map(addresses).collect::<Result<_>>()?;
        let adapter_command = (commands.adapter.as_ref()).map(|words| {
            Rc::new(AdapterCommand::new(
                words,
                &env,
                &addresses,
                config.reads == ReadMode::Local,
                launcher,
                folder,
            ))
        });
        let poller = |adapter_command| {
            topology.node_ids().map(move |node| StatusPoller::new(adapter_command, topology, node))
        };
        let pollers = adapter_command.iter().flat_map(poller).collect();
        Ok(Self {
            commands,
            config,
            addresses,
            adapter_command,
            pollers,
            roles: Roles::new(topology.nodes.len()),
            timer: env.clock.timer(Duration::ZERO)?,
            next_poll: Time::ZERO,
            comparing: false,
            started: Vec::new(),
            env,
        })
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
        self.config.reads == ReadMode::Local
    }

    fn prepare(&mut self, node: NodeId, folder: &Path) -> Result<NodeSetup> {
        let nodes = folder.parent().expect("a node's folder is in its cluster's");
        let variables = Variables { addresses: &self.addresses, raft: self.config, nodes };
        let words = self.commands.server.iter().map(|word| word.fill(&variables, node)).collect();
        self.roles.restarted(node);
        match self.pollers.get_mut(node.position()) {
            Some(poller) => poller.restart(),
            None => self.started.push(node),
        }
        let programs = vec![Program { words, env: Vec::new() }];
        Ok(NodeSetup { programs, in_callers_folder: true, ..NodeSetup::default() })
    }

    fn transfer(&mut self, leader: NodeId, successor: NodeId) {
        if let Some(poller) = self.pollers.get_mut(leader.position()) {
            poller.transfer(self.timer.now(), successor);
        }
    }

    /// Every node is asked all the time.
    fn ask_status(&mut self, _: NodeId) {}

    fn poll(&mut self, cx: &mut Context<'_>, inputs: &mut Vec<(Time, Input)>) -> Result<()> {
        let now = self.timer.now();
        let started = || Event::Role { role: Role::Replica, term: Term(0) };
        inputs.extend(self.started.drain(..).map(|node| (now, Input::Event(node, started()))));
        while !self.pollers.is_empty() && self.timer.poll_until(cx, self.next_poll).is_ready() {
            self.next_poll = self.timer.now() + POLL_INTERVAL;
            self.pollers.iter_mut().for_each(|poller| poller.ask(now, self.comparing));
        }
        let poll =
            |poller: &mut StatusPoller| poller.poll(cx, now, &self.roles, self.comparing, inputs);
        self.pollers.iter_mut().try_for_each(poll)
    }

    fn start_comparing(&mut self) {
        self.comparing = true;
    }

    fn remarks(&self) -> Vec<String> {
        let mut remarks = self.roles.remarks("The adapter");
        remarks.insert(0, "Latencies include the adapter's own time.".to_owned());
        remarks
    }

    fn describe(&self) -> results::Server {
        results::Server { version: None, flags: self.commands.written.clone() }
    }
}
