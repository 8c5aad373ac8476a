//! The simulator: drives an experiment, its nodes and its clients in virtual time, on one thread.
//!
//! It has the kernel's part and nothing else: it carries messages, fires timers, and stops and
//! starts processes. Computing takes no time.

mod agenda;
mod connection;
mod machine;
mod network;

use std::time::Duration;

use agenda::Agenda;
use anyhow::{Context as _, Result};
use connection::Arrival;
pub use machine::ASSUMED_SYNC;
use machine::Machine;
use network::{Network, Route};
use quorumbox_model::cell::{Cell, Load};
use quorumbox_netem::{HostId, Rng, rng};
use quorumbox_node::host::Output;
use quorumbox_node::storage::JournalConfig;
use quorumbox_node::{Address, Client, ClientContext, NodeId, Protocol, Time};

use crate::builtin::{self, BuiltIn, Invariants, NodeConfig};
use crate::experiment::{
    Conditions, Experiment, Findings, Input, Observer, Order, START, Script, Spec,
};

/// The least time that each operation of a closed loop takes. With computing free, a loop over
/// links of no delay would otherwise never let time pass.
const CLOSED_LOOP_STEP: Duration = Duration::from_micros(2);
pub const TURNS_PER_PROGRESS: u32 = 1 << 14;

/// What only a simulation lets its caller choose.
#[derive(Clone, Copy, Default)]
pub struct Options {
    pub journal: JournalConfig,
    /// Whether to end with a [`Violation`](builtin::Violation) when a node breaks an invariant.
    pub check_invariants: bool,
}

/// Runs a whole experiment. The same arguments always give the same operations and findings.
pub fn simulate<S: BuiltIn>(
    spec: Spec<'_>,
    options: Options,
    observer: &mut dyn Observer,
) -> Result<Findings> {
    let (Spec { cell, script, seed, .. }, system) = (spec, spec.system.downcast::<S>());
    let topology = &cell.topology;
    let network = Network::new(topology, seed);
    let client = |site| {
        (
            builtin::client(system.client_config(cell, site), cell, site, seed),
            ClientContext::new(START),
        )
    };
    let closed_loop = script == Script::Record && matches!(cell.workload.load, Load::Closed { .. });
    let simulation = Simulation::<S::Protocol> {
        cell,
        node_config: system.node_config(cell),
        journal: options.journal,
        observer,
        invariants: S::invariants().filter(|_| options.check_invariants),
        now: START,
        agenda: Agenda::new(network.routes() + topology.links.len() + topology.nodes.len() + 1),
        experiment: Experiment::new(spec),
        orders: Vec::new(),
        events_told: 0,
        operation_cost: if closed_loop { CLOSED_LOOP_STEP } else { Duration::ZERO },
        generator_free: START,
        machines: topology
            .node_ids()
            .map(|id| Machine::new(NodeConfig::first(cell, id, seed)))
            .collect(),
        clients: (0..topology.clients.len()).map(client).collect(),
        network,
        crash_rng: rng(seed, "crashes"),
    };
    simulation.run()
}

/// On the agenda, connections come first, then hosts, then disks, then the experiment.
struct Simulation<'a, P: Protocol> {
    cell: &'a Cell,
    node_config: P::Config,
    journal: JournalConfig,
    observer: &'a mut dyn Observer,
    invariants: Option<Box<dyn Invariants<P>>>,
    now: Time,
    agenda: Agenda,
    experiment: Experiment<'a>,
    orders: Vec<Order>,
    events_told: usize,
    operation_cost: Duration,
    generator_free: Time,
    machines: Vec<Machine<P>>,
    clients: Vec<(P::Client, ClientContext<P::Message>)>,
    network: Network<P::Message>,
    crash_rng: Rng,
}

impl<P: Protocol> Simulation<'_, P> {
    fn run(mut self) -> Result<Findings> {
        self.wake_experiment(START);
        let mut turns = 0u32;
        while !self.experiment.is_done() {
            let (time, part) = self.agenda.pop().expect("an experiment always has a deadline");
            self.now = self.now.max(time);
            let (hosts, disks) = (self.cell.topology.links.len(), self.machines.len());
            match part.checked_sub(self.network.routes()) {
                None => self.connection_turn(self.network.route(part))?,
                Some(host) if host < hosts => self.host_turn(HostId(host))?,
                Some(disk) if disk < hosts + disks => self.node_turn(NodeId::at(disk - hosts))?,
                Some(_) => self.experiment_turn()?,
            }
            turns = turns.wrapping_add(1);
            if turns.is_multiple_of(TURNS_PER_PROGRESS) {
                self.observer.progress(self.experiment.progress())?;
            }
        }
        Ok(self.experiment.into_findings())
    }

    fn wake_experiment(&mut self, time: Time) {
        self.agenda.wake_by(self.agenda.last_part(), time.max(self.generator_free));
    }

    /// A disk has its own alarm, so that each sync leaves its host's distant one where it is.
    fn wake_disk(&mut self, node: NodeId, time: Time) {
        let first = self.network.routes() + self.cell.topology.links.len();
        self.agenda.wake_by(first + node.position(), time);
    }

    fn wake_host(&mut self, host: HostId, time: Time) {
        self.agenda.wake_by(self.network.routes() + host.0, time);
    }

    fn tell(&mut self, input: Input) {
        self.experiment.observe(self.now, input);
        self.wake_experiment(self.now);
    }

    fn tell_events(&mut self) {
        for (at, event) in &self.experiment.events()[self.events_told..] {
            self.observer.event(*at, event);
            self.events_told += 1;
        }
    }

    fn experiment_turn(&mut self) -> Result<()> {
        self.experiment.advance(self.now);
        self.tell_events();
        let mut orders = std::mem::take(&mut self.orders);
        orders.extend(self.experiment.orders());
        self.experiment.finished().try_for_each(|operation| self.observer.operation(operation))?;
        orders.drain(..).try_for_each(|order| self.carry_out(order))?;
        self.orders = orders;
        self.wake_experiment(self.experiment.deadline());
        Ok(())
    }

    fn carry_out(&mut self, order: Order) -> Result<()> {
        let (now, topology) = (self.now, &self.cell.topology);
        match order {
            Order::Submit { site, id, request } => {
                let (client, cx) = &mut self.clients[site];
                cx.now = now;
                client.submit(id, request, cx);
                self.generator_free = self.generator_free.max(now) + self.operation_cost;
                self.wake_host(topology.client_host(site), now);
            }
            Order::Start(node, conditions) => self.start(node, &conditions)?,
            Order::Kill(node) => self.kill(node),
            Order::Wipe(node) => self.machines[node.position()].wipe(),
            Order::Pause(node) => self.process(node).paused = Some(Vec::new()),
            Order::Resume(node) => {
                let process = self.process(node);
                for (from, message) in process.paused.take().unwrap_or_default() {
                    process.host.receive(now, from, message);
                }
                self.node_turn(node)?;
            }
            Order::Silence(node, silent) => {
                self.network.set_silent(topology.node_host(node), silent)
            }
            Order::Impose(node, conditions) => {
                self.machines[node.position()].impose(now, &conditions);
                self.node_turn(node)?;
            }
            Order::Command(node, command) => {
                if let Some(process) = &mut self.machines[node.position()].process {
                    process.host.command(now, command);
                    self.node_turn(node)?;
                }
            }
            Order::AskStatus(node) => {
                if let Some(process) = &self.machines[node.position()].process {
                    self.tell(Input::Status(node, Box::new(process.host.protocol().status())));
                }
            }
            Order::SetLink { from, to, spec } => self.network.set_link(Route { from, to }, *spec),
            Order::SetCut { from, to, cut } => self.network.set_cut(Route { from, to }, cut),
            Order::Reached(_) => {}
        }
        Ok(())
    }

    fn process(&mut self, node: NodeId) -> &mut machine::Process<P> {
        self.machines[node.position()].process.as_mut().expect("only a running node is paused")
    }

    fn start(&mut self, node: NodeId, conditions: &Conditions) -> Result<()> {
        let topology = &self.cell.topology;
        let machine = &mut self.machines[node.position()];
        let first_life = machine.is_new();
        machine
            .start(self.now, self.node_config.clone(), self.journal)
            .with_context(|| format!("{node} cannot restart"))?;
        machine.impose(self.now, conditions);
        self.invariants.iter_mut().for_each(|invariants| invariants.node_started(node));
        let here = topology.node_host(node);
        for other in topology.hosts().filter(|&other| other != here) {
            let route = Route { from: here, to: other };
            if topology.node_on(other).is_some() {
                self.network.connection(route).close();
                self.dial(route);
            } else if first_life {
                self.dial(route.reversed());
            }
        }
        self.node_turn(node)
    }

    fn kill(&mut self, node: NodeId) {
        self.machines[node.position()].crash(&mut self.crash_rng);
        let to = self.cell.topology.node_host(node);
        if !self.network.is_silent(to) {
            for from in self.cell.topology.hosts().filter(|&from| from != to) {
                self.network.reset(self.now, Route { from, to });
                self.watch(Route { from, to });
            }
        }
    }

    fn dial(&mut self, route: Route) {
        self.network.connection(route).dial(self.now);
        self.watch(route);
    }

    #[inline]
    fn watch(&mut self, route: Route) {
        self.agenda.wake_by(self.network.number(route), self.network.connection(route).deadline());
    }

    fn connection_turn(&mut self, route: Route) -> Result<()> {
        let (now, node) = (self.now, NodeId::at(route.to.0));
        let site = route.from.0.checked_sub(self.machines.len());
        let dialler = site.map_or(Address::Node(NodeId::at(route.from.0)), |site| {
            builtin::client_id(site).into()
        });
        let (mut stirred_node, mut stirred_client) = (false, false);
        while let Some(arrival) = self.network.poll(now, route, self.machines[route.to.0].life()) {
            match (arrival, site.map(|site| &mut self.clients[site])) {
                (Arrival::AtNode(message), _) => {
                    self.machines[route.to.0].receive(now, dialler, message);
                    stirred_node = true;
                }
                (Arrival::AtDialler(message), Some((client, cx))) => {
                    (cx.now, stirred_client) = (now, true);
                    client.receive(node, message, cx);
                }
                (Arrival::Lost, Some((client, cx))) => {
                    (cx.now, stirred_client) = (now, true);
                    cx.sends.retain(|&(to, _)| to != node);
                    client.disconnected(node, cx);
                }
                // A node that is dialled by a peer makes sure of its own connection back.
                (Arrival::Opened, None) => {
                    let life = self.machines[route.from.0].life();
                    if !self.network.connection(route.reversed()).leads_to(life) {
                        self.dial(route.reversed());
                    }
                }
                _ => {}
            }
        }
        self.watch(route);
        if stirred_client {
            self.host_turn(route.from)?;
        }
        if stirred_node { self.node_turn(node) } else { Ok(()) }
    }

    fn host_turn(&mut self, host: HostId) -> Result<()> {
        let Some(site) = host.0.checked_sub(self.machines.len()) else {
            return self.node_turn(NodeId::at(host.0));
        };
        let (client, cx) = &mut self.clients[site];
        cx.now = self.now;
        client.advance(cx);
        for (node, message) in cx.sends.drain(..) {
            let route = Route { from: host, to: HostId(node.position()) };
            self.network.send(self.now, route, message);
            self.agenda
                .wake_by(self.network.number(route), self.network.connection(route).deadline());
        }
        let (deadline, any_ended) = (client.deadline(), !cx.outcomes.is_empty());
        for (id, outcome) in cx.outcomes.drain(..) {
            self.experiment.observe(self.now, Input::Outcome(id, outcome));
        }
        if any_ended {
            self.wake_experiment(self.now);
        }
        self.wake_host(host, deadline);
        Ok(())
    }

    fn node_turn(&mut self, node: NodeId) -> Result<()> {
        let (now, here, nodes) = (self.now, HostId(node.position()), self.machines.len());
        let Some(process) = self.machines[here.0].advance(now) else { return Ok(()) };
        let mut any_event = false;
        for output in process.host.outputs() {
            let route = match output {
                Output::Send(Address::Node(peer), message) => {
                    let route = Route { from: here, to: HostId(peer.position()) };
                    self.network.send(now, route, message);
                    route
                }
                Output::Send(Address::Client(client), message) => {
                    let route = Route { from: HostId(nodes + client.0 as usize), to: here };
                    self.network.reply(now, route, message);
                    route
                }
                Output::Disk(job) => {
                    process.disk.submit(now, job);
                    continue;
                }
                Output::Event(event) => {
                    self.experiment.observe(now, Input::Event(node, event));
                    any_event = true;
                    continue;
                }
            };
            self.agenda
                .wake_by(self.network.number(route), self.network.connection(route).deadline());
        }
        let checked =
            self.invariants.as_mut().map_or(Ok(()), |it| it.check(process.host.protocol()));
        let (timer, sync) = (process.host.deadline(), process.disk.deadline());
        self.wake_host(here, timer);
        self.wake_disk(node, sync);
        if any_event {
            self.tell_events();
            self.wake_experiment(now);
        }
        Ok(checked?)
    }
}
