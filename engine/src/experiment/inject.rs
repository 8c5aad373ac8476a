//! Injects and heals faults. Roles such as `leader` are resolved at the moment of injection.

use quorumbox_model::cell::{Action, Line, Place, Spot, Target};
use quorumbox_model::results::{ClusterEvent, millis};
use quorumbox_netem::HostId;
use quorumbox_node::host::Clock;
use quorumbox_node::{Command, NodeId};

use super::context::Context;
use super::faults::{Effect, Exit, FaultId, NodeEffect};
use super::membership::Change;
use super::order::{Order, SyncTime};

/// An injected fault and its description.
pub(super) struct ActiveFault {
    id: FaultId,
    pub(super) what: String,
}

/// The hosts that a group of targets stands for.
#[derive(Default)]
struct Targets {
    nodes: Vec<NodeId>,
    /// The hosts, clients included, that were named by their zone or region.
    by_place: Vec<HostId>,
    /// All of the above.
    hosts: Vec<HostId>,
    /// The zones and regions that were named.
    places: Vec<Place>,
    name: String,
}

/// One direction between two hosts, with the line that a bandwidth limit on it would apply to.
type Direction = (HostId, HostId, Option<Line>);

impl Context<'_> {
    /// `None` if the fault targets a role that no node has. A permanent fault needs no healing.
    pub(super) fn inject(&mut self, action: &Action) -> Option<ActiveFault> {
        let (what, effects) = self.effects_of(action)?;
        let active = ActiveFault { id: self.faults.begin(effects), what };
        self.note(ClusterEvent::Fault { what: active.what.clone() });
        let wiped =
            if let Action::Wipe(group) = action { self.resolve(group)?.nodes } else { Vec::new() };
        self.reconcile();
        self.orders.extend(wiped.into_iter().map(Order::Wipe));
        if action.is_permanent() {
            self.faults.end(active.id);
        }
        Some(active)
    }

    pub(super) fn heal(&mut self, active: ActiveFault) {
        self.faults.end(active.id);
        self.note(ClusterEvent::Healed { what: active.what });
        self.reconcile();
    }

    fn effects_of(&mut self, action: &Action) -> Option<(String, Vec<Effect>)> {
        let on_nodes = |verb: &str, group: &[Target], effect: NodeEffect| {
            let targets = self.resolve(group)?;
            let effects = targets.nodes.iter().map(|&node| Effect::Node(node, effect.clone()));
            Some((format!("{verb} {}", targets.name), effects.collect()))
        };
        Some(match action {
            Action::Kill(group) => {
                let targets = self.resolve(group)?;
                // When a whole zone or region is killed, its hosts send no TCP resets.
                let down = targets.nodes.iter().map(|&node| {
                    let silent = targets.by_place.contains(&self.cell.topology.node_host(node));
                    Effect::Node(
                        node,
                        NodeEffect::Down(if silent { Exit::SilentDeath } else { Exit::Kill }),
                    )
                });
                (format!("kill {}", targets.name), down.collect())
            }
            Action::SilentDeath(group) => {
                on_nodes("silent death of", group, NodeEffect::Down(Exit::SilentDeath))?
            }
            Action::PowerLoss(group) => {
                on_nodes("power loss of", group, NodeEffect::Down(Exit::PowerLoss))?
            }
            Action::Stop(group) => on_nodes("stop", group, NodeEffect::Down(Exit::Stop))?,
            Action::Wipe(group) => on_nodes("wipe", group, NodeEffect::Down(Exit::Kill))?,
            Action::Pause(group) => on_nodes("pause", group, NodeEffect::Paused)?,
            Action::Disk { nodes, sync: None } => {
                on_nodes("stalled disk on", nodes, NodeEffect::Sync(SyncTime::Stalled))?
            }
            Action::Disk { nodes, sync: Some(sync) } => {
                let verb = format!("{} ms syncs on", (millis(sync.median()) * 10.0).round() / 10.0);
                on_nodes(&verb, nodes, NodeEffect::Sync(SyncTime::Changed(sync.clone())))?
            }
            &Action::Clock { ref nodes, offset_nanos, rate } => {
                on_nodes("wrong clock on", nodes, NodeEffect::Clock(Clock { offset_nanos, rate }))?
            }
            Action::Messages { nodes, faults } => {
                on_nodes("unreliable messages to", nodes, NodeEffect::Messages(faults.clone()))?
            }
            Action::Isolate(group) => self.isolate(&self.resolve(group)?),
            Action::Partition(groups) => {
                let sides: Option<Vec<_>> = groups.iter().map(|it| self.resolve(it)).collect();
                partition(&sides?)
            }
            Action::Cut { from, to, both_ways } => {
                let (name, directions) = self.directions(from, to, *both_ways)?;
                let cuts = directions.into_iter().map(|(a, b, _)| Effect::Cut(a, b));
                (format!("cut {name}"), cuts.collect())
            }
            Action::Link { from, to, both_ways, change } => {
                let (name, directions) = self.directions(from, to, *both_ways)?;
                let changes = directions.into_iter().map(|(a, b, line)| {
                    let line = change.bandwidth.and(line).map(|line| self.faults.line_number(line));
                    Effect::Link(a, b, change.clone(), line)
                });
                (format!("changed link {name}"), changes.collect())
            }
            Action::Add(node) => self.change(Change::Add(*node)),
            Action::Promote(node) => self.change(Change::Promote(*node)),
            Action::Remove(target) => self.change(Change::Remove(self.resolve_node(target)?)),
            Action::Replace { old, new } => {
                self.change(Change::Replace { old: self.resolve_node(old)?, new: *new })
            }
            Action::Transfer(target) => {
                let target = self.resolve_node(target)?;
                self.orders.push(Order::Command(self.view.leader()?, Command::Transfer(target)));
                (format!("transfer leadership to {target}"), Vec::new())
            }
        })
    }

    fn change(&mut self, change: Change) -> (String, Vec<Effect>) {
        self.members.request(change);
        (change.describe(&self.cell.topology), Vec::new())
    }

    /// The links between two groups, and their name.
    fn directions(
        &self,
        from: &[Target],
        to: &[Target],
        both_ways: bool,
    ) -> Option<(String, Vec<Direction>)> {
        let topology = &self.cell.topology;
        let named_as = |targets: &Targets, host| {
            let place = targets.places.iter().find(|place| place.contains(topology.place(host)));
            place.cloned().map(Spot::Place).or(topology.node_on(host).map(Spot::Node))
        };
        let line = |from, to, a, b| {
            Line::of((&named_as(from, a)?, &named_as(to, b)?), topology.place(a), topology.place(b))
        };
        let (from, to) = (self.resolve(from)?, self.resolve(to)?);
        let ways = [Some((&from, &to)), both_ways.then_some((&to, &from))].into_iter().flatten();
        let directions = ways
            .flat_map(|(from, to)| pairs(from, to).map(move |(a, b)| (a, b, line(from, to, a, b))));
        let arrow = if both_ways { "↔" } else { "→" };
        Some((format!("{} {arrow} {}", from.name, to.name), directions.collect()))
    }

    /// A node keeps its links to clients; a place loses those to the clients outside it.
    fn isolate(&self, targets: &Targets) -> (String, Vec<Effect>) {
        let topology = &self.cell.topology;
        let mut effects = Vec::new();
        for &inside in &targets.hosts {
            let is_cut_off =
                |host| targets.by_place.contains(&inside) || topology.node_on(host).is_some();
            for other in
                topology.hosts().filter(|&it| !targets.hosts.contains(&it) && is_cut_off(it))
            {
                effects.extend([Effect::Cut(inside, other), Effect::Cut(other, inside)]);
            }
        }
        (format!("isolate {}", targets.name), effects)
    }

    fn resolve_node(&self, target: &Target) -> Option<NodeId> {
        self.resolve(std::slice::from_ref(target))?.nodes.first().copied()
    }

    fn resolve(&self, group: &[Target]) -> Option<Targets> {
        let topology = &self.cell.topology;
        // During an election, `leader` means the previous leader.
        let leader = self.view.leader().or(self.observed.elections.last().map(|won| won.node));
        let mut targets = Targets::default();
        let mut names = Vec::new();
        for target in group {
            let mut take = |node: NodeId| {
                targets.nodes.push(node);
                node
            };
            names.push(match target {
                Target::Node(node) => take(*node).to_string(),
                Target::Leader => format!("{} (leader)", take(leader?)),
                Target::NextCandidate => format!("{} (candidate)", take(self.candidate?)),
                Target::Follower => {
                    let follows = |&node: &NodeId| {
                        Some(node) != leader
                            && self.view.holds_data(node)
                            && self.view.node(node).is_running()
                    };
                    format!("{} (follower)", take(self.members.voters().find(follows)?))
                }
                Target::Followers => {
                    targets.nodes.extend(self.members.all().filter(|&node| Some(node) != leader));
                    format!("the followers of {}", leader?)
                }
                Target::Place(place) => {
                    self.add_place(&mut targets, place);
                    place.to_string()
                }
                Target::LeaderRegion => {
                    let place = topology.node(leader?).place.whole_region();
                    self.add_place(&mut targets, &place);
                    format!("{place} (leader's region)")
                }
            });
        }
        targets.hosts.extend(targets.nodes.iter().map(|&node| topology.node_host(node)));
        targets.hosts.extend(&targets.by_place);
        targets.name = names.join(" and ");
        Some(targets)
    }

    fn add_place(&self, targets: &mut Targets, place: &Place) {
        let topology = &self.cell.topology;
        targets.places.push(place.clone());
        for host in topology.hosts().filter(|&host| place.contains(topology.place(host))) {
            targets.by_place.push(host);
            targets.nodes.extend(topology.node_on(host));
        }
    }
}

fn pairs<'a>(from: &'a Targets, to: &'a Targets) -> impl Iterator<Item = (HostId, HostId)> + 'a {
    from.hosts.iter().flat_map(|&a| to.hosts.iter().map(move |&b| (a, b))).filter(|(a, b)| a != b)
}

fn partition(sides: &[Targets]) -> (String, Vec<Effect>) {
    let mut effects = Vec::new();
    for (position, side) in sides.iter().enumerate() {
        for (a, b) in sides[..position].iter().flat_map(|other| pairs(side, other)) {
            effects.extend([Effect::Cut(a, b), Effect::Cut(b, a)]);
        }
    }
    let names: Vec<_> = sides.iter().map(|side| side.name.as_str()).collect();
    (format!("partition {}", names.join(" | ")), effects)
}
