//! The simulator: drives an experiment, its nodes and its clients in virtual time, on one thread.
//!
//! It replaces only the kernel: it carries messages, fires timers, and stops and starts processes.
//! Computing takes no time.

mod connection;
mod event_queue;
mod machine;
mod network;

use std::time::Duration;

use anyhow::{Context as _, Result};
use connection::Arrival;
use event_queue::EventQueue;
pub use machine::ASSUMED_SYNC;
use machine::Machine;
use network::{Network, Route};
use quorumbox_model::cell::{Cell, Load};
use quorumbox_netem::{HostId, Rng, rng};
use quorumbox_node::host::Output;
use quorumbox_node::storage::{JournalConfig, MemoryStore};
use quorumbox_node::{Address, Client, ClientContext, NodeId, Protocol, Time};

use crate::builtin::{self, BuiltIn, Invariants, NodeConfig, Shutdown};
use crate::experiment::{
    Conditions, Experiment, Input, Observations, Observer, Order, START, Script, Spec,
};

/// The least time that each operation of a closed loop takes. With computing free, a loop over
/// links of no delay would otherwise never let time pass.
const CLOSED_LOOP_STEP: Duration = Duration::from_micros(2);
pub const TURNS_PER_PROGRESS: u32 = 1 << 14;

/// Settings that only a simulation has.
#[derive(Clone, Copy, Default)]
pub struct Options {
    pub journal: JournalConfig,
    /// Whether to end with a [`Violation`](builtin::Violation) when a node breaks an invariant.
    pub check_invariants: bool,
}

/// Runs a whole experiment. The same arguments always give the same operations and observations.
pub fn simulate<S: BuiltIn>(
    spec: Spec<'_>,
    options: Options,
    observer: &mut dyn Observer,
) -> Result<Observations> {
    let (Spec { cell, script, seed, .. }, system) = (spec, spec.system.downcast::<S>());
    let topology = &cell.topology;
    let network = Network::new(topology, seed);
    let client = |site| {
        let client = builtin::client(system.client_config(cell, site), cell, site, seed);
        (client, ClientContext::new(START))
    };
    let machine = |id| Machine::new(NodeConfig::first(cell, id, seed));
    let closed_loop = script == Script::Record && matches!(cell.workload.load, Load::Closed { .. });
    let simulation = Simulation::<S::Protocol> {
        cell,
        protocol_config: system.node_config(cell),
        journal: options.journal,
        handover_limit: Shutdown::handover_limit(spec.system),
        observer,
        invariants: S::invariants().filter(|_| options.check_invariants),
        now: START,
        queue: EventQueue::new(network.routes() + topology.links.len() + topology.nodes.len() + 1),
        experiment: Experiment::new(spec),
        orders: Vec::new(),
        events_reported: 0,
        operation_cost: if closed_loop { CLOSED_LOOP_STEP } else { Duration::ZERO },
        generator_free: START,
        machines: topology.node_ids().map(machine).collect(),
        clients: (0..topology.clients.len()).map(client).collect(),
        network,
        crash_rng: rng(seed, "crashes"),
    };
    simulation.run()
}

/// Actors in the event queue are numbered in this order: connections, hosts, disks, the experiment.
struct Simulation<'a, P: Protocol> {
    cell: &'a Cell,
    protocol_config: P::Config,
    journal: JournalConfig,
    handover_limit: Duration,
    observer: &'a mut dyn Observer,
    invariants: Option<Box<dyn Invariants<P>>>,
    now: Time,
    queue: EventQueue,
    experiment: Experiment<'a>,
    orders: Vec<Order>,
    events_reported: usize,
    operation_cost: Duration,
    generator_free: Time,
    machines: Vec<Machine<P>>,
    clients: Vec<(P::Client, ClientContext<P::Message>)>,
    network: Network<P::Message>,
    crash_rng: Rng,
}

impl<P: Protocol> Simulation<'_, P> {
    fn run(mut self) -> Result<Observations> {
        self.wake_experiment(START);
        let mut turns = 0u32;
        while !self.experiment.is_done() {
            let (time, actor) = self.queue.pop().expect("an experiment always has a deadline");
            self.now = self.now.max(time);
            let (hosts, disks) = (self.cell.topology.links.len(), self.machines.len());
            match actor.checked_sub(self.network.routes()) {
                None => self.connection_turn(self.network.route(actor))?,
                Some(host) if host < hosts => self.host_turn(HostId(host))?,
                Some(disk) if disk < hosts + disks => self.node_turn(NodeId::at(disk - hosts))?,
                Some(_) => self.experiment_turn()?,
            }
            turns = turns.wrapping_add(1);
            if turns.is_multiple_of(TURNS_PER_PROGRESS) {
                self.observer.progress(self.experiment.progress())?;
            }
        }
        Ok(self.experiment.into_observations())
    }

    fn wake_experiment(&mut self, time: Time) {
        self.queue.wake_by(self.queue.last_actor(), time.max(self.generator_free));
    }

    /// A disk has its own alarm, so that a sync does not move its host's much later alarm.
    fn wake_disk(&mut self, node: NodeId, time: Time) {
        let first = self.network.routes() + self.cell.topology.links.len();
        self.queue.wake_by(first + node.position(), time);
    }

    fn wake_host(&mut self, host: HostId, time: Time) {
        self.queue.wake_by(self.network.routes() + host.0, time);
    }

    fn report_events(&mut self) {
        for (at, event) in &self.experiment.events()[self.events_reported..] {
            self.observer.event(*at, event);
            self.events_reported += 1;
        }
    }

    fn experiment_turn(&mut self) -> Result<()> {
        self.experiment.advance(self.now);
        self.report_events();
        let mut orders = std::mem::take(&mut self.orders);
        orders.extend(self.experiment.orders());
        self.experiment.completed().try_for_each(|operation| self.observer.operation(operation))?;
        orders.drain(..).try_for_each(|order| self.execute(order))?;
        self.orders = orders;
        self.wake_experiment(self.experiment.deadline());
        Ok(())
    }

    fn execute(&mut self, order: Order) -> Result<()> {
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
            // A kill already loses what was not synced.
            Order::PowerLoss(node) if self.machines[node.position()].process.is_none() => {}
            Order::Kill(node) | Order::PowerLoss(node) => self.kill(node),
            Order::Stop(node) => {
                let (limit, process) = (self.handover_limit, self.process(node));
                process.shutdown = Some(Shutdown::begin(&mut process.host, now, limit));
                self.wake_host(topology.node_host(node), now);
            }
            Order::Wipe(node) => self.machines[node.position()].store = MemoryStore::new(),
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
            Order::SetConditions(node, conditions) => {
                self.machines[node.position()].set_conditions(now, &conditions);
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
                    let status = Box::new(process.host.protocol().status());
                    self.experiment.observe(now, Input::Status(node, status));
                    self.wake_experiment(now);
                }
            }
            Order::SetLink { from, to, spec } => self.network.set_link(Route { from, to }, *spec),
            Order::SetCut { from, to, cut } => self.network.set_cut(Route { from, to }, cut),
            Order::Reached(_) => {}
        }
        Ok(())
    }

    fn process(&mut self, node: NodeId) -> &mut machine::RunningNode<P> {
        self.machines[node.position()].process.as_mut().expect("only a running node is signalled")
    }

    fn start(&mut self, node: NodeId, conditions: &Conditions) -> Result<()> {
        let topology = &self.cell.topology;
        let machine = &mut self.machines[node.position()];
        let first_start = machine.config.incarnation == 0;
        machine
            .start(self.now, self.protocol_config.clone(), self.journal)
            .with_context(|| format!("{node} cannot restart"))?;
        machine.set_conditions(self.now, conditions);
        self.invariants.iter_mut().for_each(|invariants| invariants.node_started(node));
        let here = topology.node_host(node);
        for other in topology.hosts().filter(|&other| other != here) {
            let route = Route { from: here, to: other };
            if topology.node_on(other).is_some() {
                self.network.connection(route).close();
                self.dial(route);
            } else if first_start {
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
                self.network.schedule(Route { from, to }, &mut self.queue);
            }
        }
    }

    fn dial(&mut self, route: Route) {
        self.network.connection(route).dial(self.now);
        self.network.schedule(route, &mut self.queue);
    }

    fn connection_turn(&mut self, route: Route) -> Result<()> {
        let (now, node) = (self.now, NodeId::at(route.to.0));
        let site = route.from.0.checked_sub(self.machines.len());
        let dialler = site.map_or(Address::Node(NodeId::at(route.from.0)), |site| {
            builtin::client_id(site).into()
        });
        let (mut node_received, mut client_received) = (false, false);
        while let Some(arrival) =
            self.network.poll(now, route, self.machines[route.to.0].incarnation())
        {
            match (arrival, site.map(|site| &mut self.clients[site])) {
                (Arrival::AtNode(message), _) => {
                    self.machines[route.to.0].receive(now, dialler, message);
                    node_received = true;
                }
                (Arrival::AtDialler(message), Some((client, cx))) => {
                    (cx.now, client_received) = (now, true);
                    client.receive(node, message, cx);
                }
                (Arrival::Lost, Some((client, cx))) => {
                    (cx.now, client_received) = (now, true);
                    cx.sends.retain(|&(to, _)| to != node);
                    client.disconnected(node, cx);
                }
                // A node that a peer dials reconnects to that peer, unless it is already connected.
                (Arrival::Opened, None) => {
                    let peer = self.machines[route.from.0].incarnation();
                    if !self.network.connection(route.reversed()).leads_to(peer) {
                        self.dial(route.reversed());
                    }
                }
                _ => {}
            }
        }
        self.network.schedule(route, &mut self.queue);
        if client_received {
            self.host_turn(route.from)?;
        }
        if node_received { self.node_turn(node) } else { Ok(()) }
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
            self.network.schedule(route, &mut self.queue);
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
            self.network.schedule(route, &mut self.queue);
        }
        let checked =
            self.invariants.as_mut().map_or(Ok(()), |it| it.check(process.host.protocol()));
        let (timer, sync) = (process.host.deadline(), process.disk.deadline());
        let (shutdown, host) = (process.shutdown, &process.host);
        if shutdown.is_some_and(|shutdown| shutdown.is_over(host, now)) {
            self.kill(node);
            self.experiment.observe(now, Input::Stopped(node));
            any_event = true;
        }
        self.wake_host(here, shutdown.map_or(timer, |shutdown| timer.min(shutdown.deadline)));
        self.wake_disk(node, sync);
        if any_event {
            self.report_events();
            self.wake_experiment(now);
        }
        Ok(checked?)
    }
}
