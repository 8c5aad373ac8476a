//! The active faults, and the orders that make the cluster match them.
//!
//! The state of every node and link is recomputed from all the active faults, so that overlapping
//! faults combine and each can heal without undoing another.

use quorumbox_model::cell::{Line, LineNumbers, LinkChange, MessageFaults, Topology};
use quorumbox_netem::{Delay, HostId, LinkSpec};
use quorumbox_node::NodeId;
use quorumbox_node::host::Clock;

use super::order::{Conditions, Order, SyncTime};

/// One effect of a fault, with its targets resolved.
pub(super) enum Effect {
    Node(NodeId, NodeEffect),
    Cut(HostId, HostId),
    /// The number identifies the [`Line`] whose links share a new bandwidth.
    Link(HostId, HostId, LinkChange, Option<u32>),
}

#[derive(Clone)]
pub(super) enum NodeEffect {
    Down(Exit),
    Paused,
    Sync(SyncTime),
    Clock(Clock),
    Messages(MessageFaults),
}

/// How a node goes down. Where faults overlap, the greatest holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Exit {
    Stop,
    Kill,
    SilentDeath,
    PowerLoss,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct FaultId(usize);

pub(super) struct Faults<'a> {
    topology: &'a Topology,
    active_faults: Vec<(FaultId, Vec<Effect>)>,
    faults_begun: usize,
    /// Numbers the lines whose bandwidth a fault sets.
    lines: LineNumbers,
    /// What the driver was last told.
    state: ClusterState,
}

struct ClusterState {
    nodes: Vec<NodeFaults>,
    /// Indexed `[from][to]`. A link with no spec is as configured.
    links: Vec<Vec<LinkState>>,
}

#[derive(Clone)]
struct NodeFaults {
    down: Option<Exit>,
    /// Whether its process is still there after SIGTERM.
    stopping: bool,
    paused: bool,
    conditions: Conditions,
}

#[derive(Clone, Default)]
struct LinkState {
    cut: bool,
    spec: Option<Box<LinkSpec>>,
}

impl ClusterState {
    /// Every node down, and the network as configured.
    fn unstarted(topology: &Topology) -> Self {
        let node = NodeFaults {
            down: Some(Exit::Kill),
            stopping: false,
            paused: false,
            conditions: Conditions::NORMAL,
        };
        let hosts = topology.links.len();
        Self {
            nodes: vec![node; topology.nodes.len()],
            links: vec![vec![LinkState::default(); hosts]; hosts],
        }
    }

    fn apply(&mut self, effect: &Effect, topology: &Topology) {
        match effect {
            Effect::Node(id, effect) => {
                let node = &mut self.nodes[id.position()];
                match effect {
                    NodeEffect::Down(exit) => node.down = node.down.max(Some(*exit)),
                    NodeEffect::Paused => node.paused = true,
                    NodeEffect::Sync(sync) => node.conditions.add_sync(sync),
                    NodeEffect::Clock(clock) => node.conditions.add_clock(*clock),
                    NodeEffect::Messages(faults) => node.conditions.add_messages(faults),
                }
            }
            Effect::Cut(from, to) => self.links[from.0][to.0].cut = true,
            Effect::Link(from, to, change, line) => {
                let configured = || Box::new(topology.links[from.0][to.0].clone());
                let spec = self.links[from.0][to.0].spec.get_or_insert_with(configured);
                change.apply(spec);
                spec.line = line.or(spec.line);
            }
        }
    }
}

/// A later fault adds to these conditions, and never undoes an earlier one.
impl Conditions {
    fn add_sync(&mut self, sync: &SyncTime) {
        if self.sync != SyncTime::Stalled {
            self.sync = sync.clone();
        }
    }

    fn add_clock(&mut self, Clock { offset_nanos, rate }: Clock) {
        if offset_nanos != 0 {
            self.clock.offset_nanos = offset_nanos;
        }
        if rate != 1.0 {
            self.clock.rate = rate;
        }
    }

    fn add_messages(&mut self, later: &MessageFaults) {
        let faults = self.messages.get_or_insert_with(|| later.clone());
        faults.drop = faults.drop.max(later.drop);
        faults.duplicate = faults.duplicate.max(later.duplicate);
        if later.delay != Delay::default() {
            faults.delay = later.delay.clone();
        }
    }
}

impl<'a> Faults<'a> {
    pub(super) fn new(topology: &'a Topology) -> Self {
        let (lines, state) = (LineNumbers::after(topology), ClusterState::unstarted(topology));
        Self { topology, active_faults: Vec::new(), faults_begun: 0, lines, state }
    }

    pub(super) fn line_number(&mut self, line: Line) -> u32 {
        self.lines.number(line)
    }

    /// Takes effect at the next [`reconcile`](Self::reconcile), as does [`end`](Self::end).
    pub(super) fn begin(&mut self, effects: Vec<Effect>) -> FaultId {
        self.faults_begun += 1;
        let id = FaultId(self.faults_begun);
        self.active_faults.push((id, effects));
        id
    }

    pub(super) fn end(&mut self, fault: FaultId) {
        self.active_faults.retain(|(id, _)| *id != fault);
    }

    /// The process of a node that was stopping has gone.
    pub(super) fn stopped(&mut self, node: NodeId) {
        self.state.nodes[node.position()].stopping = false;
    }

    pub(super) fn cuts(&self) -> Vec<(HostId, HostId)> {
        self.links().filter(|(.., link)| link.cut).map(|(from, to, _)| (from, to)).collect()
    }

    pub(super) fn changed_links(&self) -> Vec<(HostId, HostId, LinkSpec)> {
        self.links().filter_map(|(from, to, link)| Some((from, to, *link.spec.clone()?))).collect()
    }

    fn links(&self) -> impl Iterator<Item = (HostId, HostId, &LinkState)> {
        self.state.links.iter().enumerate().flat_map(|(from, row)| {
            row.iter().enumerate().map(move |(to, link)| (HostId(from), HostId(to), link))
        })
    }

    pub(super) fn is_cut(&self, from: NodeId, to: NodeId) -> bool {
        self.state.links[from.position()][to.position()].cut
    }

    /// The orders that take the cluster from its last state to the one that the faults call for.
    /// `hosted` are the nodes that would be running without faults.
    pub(super) fn reconcile(&mut self, hosted: impl Iterator<Item = NodeId>) -> Vec<Order> {
        let mut wanted = ClusterState::unstarted(self.topology);
        for node in hosted {
            wanted.nodes[node.position()].down = None;
        }
        for effect in self.active_faults.iter().flat_map(|(_, effects)| effects) {
            wanted.apply(effect, self.topology);
        }
        let mut orders = Vec::new();
        for (from, to, was) in self.links() {
            let now = &wanted.links[from.0][to.0];
            if was.cut != now.cut {
                orders.push(Order::SetCut { from, to, cut: now.cut });
            }
            if was.spec != now.spec {
                let spec = now.spec.as_deref().unwrap_or(&self.topology.links[from.0][to.0]);
                orders.push(Order::SetLink { from, to, spec: Box::new(spec.clone()) });
            }
        }
        for (id, node) in self.topology.node_ids().zip(&mut wanted.nodes) {
            node.paused &= node.down.is_none();
            reconcile_node(id, &self.state.nodes[id.position()], node, &mut orders);
        }
        self.state = wanted;
        orders
    }
}

/// Also keeps `now` down for as long as the node is stopping.
fn reconcile_node(id: NodeId, was: &NodeFaults, now: &mut NodeFaults, orders: &mut Vec<Order>) {
    let is_silent = |node: &NodeFaults| node.down >= Some(Exit::SilentDeath);
    if is_silent(was) != is_silent(now) {
        orders.push(Order::Silence(id, is_silent(now)));
    }
    let had_process = was.down.is_none() || was.stopping;
    match now.down {
        Some(Exit::PowerLoss) if was.down != now.down => orders.push(Order::PowerLoss(id)),
        Some(exit) if exit > Exit::Stop && had_process => orders.push(Order::Kill(id)),
        Some(_) if !had_process => {}
        _ => {
            if !had_process {
                orders.push(Order::Start(id, Box::new(now.conditions.clone())));
            } else if was.conditions != now.conditions {
                orders.push(Order::SetConditions(id, Box::new(now.conditions.clone())));
            }
            if was.stopping || now.down.is_some() {
                (now.down, now.stopping, now.paused) = (Some(Exit::Stop), true, false);
            }
            if now.paused != was.paused {
                orders.push(if now.paused { Order::Pause(id) } else { Order::Resume(id) });
            }
            orders.extend((now.stopping && !was.stopping).then_some(Order::Stop(id)));
        }
    }
}
