//! The state that all phases of an experiment share: the load, the active faults, the view of the
//! cluster, and the orders and observations so far.

use std::ops::Range;
use std::time::Duration;

use quorumbox_model::cell::{Action, Cell, TalksTo};
use quorumbox_model::ideal::{Quantiles, least_throughput};
use quorumbox_model::results::ClusterEvent;
use quorumbox_model::system::{System, Timeouts};
use quorumbox_netem::{Rng, rng};
use quorumbox_node::live::MAX_UNSENT_BYTES;
use quorumbox_node::{Command, Consistency, Event, NodeId, Role, Time};

use super::START;
use super::control::ControlQueue;
use super::faults::{Effect, Exit, Faults, NodeEffect};
use super::generator::{Generator, Planned};
use super::membership::Membership;
use super::observations::{Election, Observations};
use super::operation::{CompletedOp, KeyId, Kind};
use super::order::{Input, Order};
use super::view::{NodeState, View};

/// A command is sent again after this long at the latest, however long the system's timeouts are.
const MAX_RETRY_INTERVAL: Duration = Duration::from_secs(5);

pub(super) struct Context<'a> {
    pub(super) cell: &'a Cell,
    pub(super) system: &'a dyn System,
    pub(super) timeouts: Timeouts,
    pub(super) now: Time,
    pub(super) rng: Rng,
    pub(super) view: View,
    pub(super) faults: Faults<'a>,
    pub(super) members: Membership,
    pub(super) load: Generator<'a>,
    pub(super) orders: Vec<Order>,
    /// The operations that ended since the last turn.
    pub(super) completed: Vec<CompletedOp>,
    pub(super) observed: Observations,
    pub(super) control: ControlQueue,
    pub(super) slowest_rtt: Duration,
    /// The slowest connection's throughput, in bytes a second. It may be infinite.
    pub(super) least_throughput: f64,
    /// A node that has become a candidate since the last turn.
    pub(super) candidate: Option<NodeId>,
    /// The client site that sends the experiment's own operations, such as the read-back.
    own_site: usize,
    next_status_poll: Time,
    /// The nodes that are stopping, each with the period that it has for that.
    stopping: Vec<(NodeId, Range<Time>)>,
    /// The earliest time that a phase has waited for in this turn.
    pub(super) wake: Time,
}

impl<'a> Context<'a> {
    pub(super) fn new(cell: &'a Cell, system: &'a dyn System, seed: u64) -> Self {
        Self {
            cell,
            system,
            timeouts: system.timeouts(),
            now: START,
            rng: rng(seed, "experiment"),
            view: View::new(&cell.topology),
            faults: Faults::new(&cell.topology),
            members: Membership::new(cell),
            load: Generator::new(cell, seed),
            orders: Vec::new(),
            completed: Vec::new(),
            observed: Observations::default(),
            control: ControlQueue::default(),
            slowest_rtt: cell.topology.slowest_rtt(),
            least_throughput: least_throughput(&cell.topology, &mut Quantiles::default()),
            candidate: None,
            own_site: own_site(cell),
            next_status_poll: Time::ZERO,
            stopping: Vec::new(),
            wake: Time::ZERO,
        }
    }

    /// Whether `moment` has come. If not, there will be a turn when it does.
    pub(super) fn due(&mut self, moment: Time) -> bool {
        if moment > self.now {
            self.wake = self.wake.min(moment);
        }
        moment <= self.now
    }

    /// The members that hold data.
    pub(super) fn replicas(&self) -> impl Iterator<Item = NodeId> {
        self.members.all().filter(|&node| self.view.holds_data(node))
    }

    /// Asks the running nodes for their status at intervals. Call it every turn while waiting on
    /// them.
    pub(super) fn poll_statuses(&mut self) {
        if self.next_status_poll <= self.now {
            self.orders.extend(self.view.running().map(Order::AskStatus));
            self.next_status_poll = self.now
                + (self.slowest_rtt / 2).clamp(Duration::from_millis(5), Duration::from_millis(50));
        }
        self.due(self.next_status_poll);
    }

    /// Sends a command that may be lost or ignored. Repeated calls resend it once `retry_at` is
    /// due.
    pub(super) fn send_with_retry(&mut self, retry_at: &mut Time, node: NodeId, command: Command) {
        if self.due(*retry_at) {
            self.orders.push(Order::Command(node, command));
            *retry_at =
                self.now + self.timeouts.stall.min(MAX_RETRY_INTERVAL).max(self.slowest_rtt * 4);
        }
    }

    /// How long a healthy cluster could plausibly take to elect a leader and catch up.
    pub(super) fn recovery_limit(&self) -> Duration {
        self.timeouts
            .recovery
            .max(self.slowest_rtt * 20 + self.longest_queue())
            .max(Duration::from_secs(15))
    }

    /// How long a message can queue on the slowest connection. The queue is bounded by the
    /// connection's limit, and by a few copies of the load so far, since repairs can overlap.
    pub(super) fn longest_queue(&self) -> Duration {
        const COPIES: u64 = 4;
        let bytes = (COPIES * self.load.bytes_submitted()).min(MAX_UNSENT_BYTES as u64);
        Duration::from_secs_f64(bytes as f64 / self.least_throughput)
    }

    /// Submits an operation of the experiment's own, outside the load's schedule.
    pub(super) fn submit(&mut self, key: KeyId, kind: Kind, consistency: Option<Consistency>) {
        let planned = Planned { site: self.own_site, key, kind, intended: self.now, consistency };
        self.orders.push(self.load.submit(self.now, planned, false));
    }

    /// Orders whatever makes the cluster match the membership and the active faults.
    pub(super) fn reconcile(&mut self) {
        for order in self.faults.reconcile(self.members.hosted()) {
            match order {
                Order::Start(id, _) => self.view.node_mut(id).state = NodeState::Starting,
                Order::Kill(id) | Order::PowerLoss(id) => self.went_down(self.now, id),
                Order::Stop(id) => {
                    let node = self.view.node_mut(id);
                    (node.state, node.status) = (NodeState::Stopping, None);
                    let kill_at = self.now + self.recovery_limit();
                    self.stopping.push((id, self.now..kill_at));
                    self.due(kill_at);
                }
                Order::Pause(id) => {
                    let node = self.view.node_mut(id);
                    (node.paused, node.status) = (true, None);
                    self.note(ClusterEvent::Paused { node: id.to_string() });
                }
                Order::Resume(id) => {
                    self.view.node_mut(id).paused = false;
                    self.note(ClusterEvent::Resumed { node: id.to_string() });
                }
                _ => {}
            }
            self.orders.push(order);
        }
    }

    fn went_down(&mut self, at: Time, id: NodeId) {
        let node = self.view.node_mut(id);
        if node.state != NodeState::Down {
            (node.state, node.paused, node.status) = (NodeState::Down, false, None);
            self.stopping.retain(|(node, _)| *node != id);
            self.observed.events.push((at, ClusterEvent::Down { node: id.to_string() }));
        }
    }

    /// Kills the nodes that have taken too long to stop, as a service manager would.
    pub(super) fn kill_overdue(&mut self) {
        for (node, period) in self.stopping.clone() {
            if self.due(period.end) {
                self.observed.remark(format!(
                    "{node} had not stopped {} s after SIGTERM, and was killed.",
                    (period.end - period.start).as_secs()
                ));
                let kill =
                    self.faults.begin(vec![Effect::Node(node, NodeEffect::Down(Exit::Kill))]);
                self.reconcile();
                self.faults.end(kill);
                self.reconcile();
            }
        }
    }

    pub(super) fn note(&mut self, event: ClusterEvent) {
        self.observed.events.push((self.now, event));
    }

    pub(super) fn observe(&mut self, at: Time, input: Input) {
        match input {
            Input::Outcome(id, outcome) => {
                if let Some(outcome) = self.control.claim(at, id, outcome) {
                    self.completed.push(self.load.finish(at, id, outcome));
                }
            }
            Input::Stopped(node) if self.view.node(node).state == NodeState::Stopping => {
                self.went_down(at, node);
                self.faults.stopped(node);
                self.reconcile();
            }
            Input::Stopped(_) => {}
            Input::Event(node, event) => self.observe_event(at, node, event),
            Input::Status(node, status) => {
                let node = self.view.node_mut(node);
                node.status = node.is_running().then_some(status);
            }
        }
    }

    fn observe_event(&mut self, at: Time, id: NodeId, event: Event) {
        let node = self.view.node_mut(id);
        let names = |ids: Vec<NodeId>| ids.iter().map(NodeId::to_string).collect();
        let event = match event {
            Event::Role { role, term } => {
                // A node's last events can arrive after it was killed.
                if node.state == NodeState::Starting {
                    node.state = NodeState::Up;
                }
                (node.role, node.term) = (role, term);
                if role == Role::Leader {
                    node.leader_seen = (term, at);
                    // A real server's leader may restart and carry on in its term, with no election.
                    let elections = &mut self.observed.elections;
                    if elections.last().is_none_or(|last| (last.node, last.term) != (id, term)) {
                        elections.push(Election { at, node: id, term });
                    }
                } else if role == Role::Candidate {
                    self.candidate = Some(id);
                }
                ClusterEvent::Role { node: id.to_string(), role, term: term.0 }
            }
            Event::Follows { term, .. } => return node.leader_seen = (term, at),
            Event::SnapshotInstalled { index } => {
                ClusterEvent::SnapshotInstalled { node: id.to_string(), index: index.0 }
            }
            Event::Members(members) if node.role == Role::Leader => ClusterEvent::Members {
                voters: names(members.voters),
                outgoing: names(members.outgoing),
                learners: names(members.learners),
            },
            Event::Members(_) => return,
        };
        self.observed.events.push((at, event));
    }
}

/// Prefers a site that writes and is not tied to one node. A tied site is the last choice if the
/// membership changes, since its node may be absent.
fn own_site(cell: &Cell) -> usize {
    let (sites, writing) = (&cell.topology.clients, cell.writing_sites());
    let members_change = cell.faults.iter().any(|fault| {
        matches!(fault.action, Action::Add(_) | Action::Remove(_) | Action::Replace { .. })
    });
    let penalty = |site: &usize| {
        let is_tied = matches!(sites[*site].talks_to, TalksTo::Member(_));
        (is_tied && members_change, !writing.contains(site), is_tied)
    };
    (0..sites.len()).min_by_key(penalty).expect("a cell has a client")
}
