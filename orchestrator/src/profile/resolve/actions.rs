//! Parses a fault's action, and checks that it can apply to a cell.

use quorumbox_model::cell::{Action, Cell, Group, MessageFaults, NodeRole, Spot, Target};
use quorumbox_model::settings::{
    Checked, Either, List, Name, Problem, Span, Under, ensure, limits, plain_word,
};
use quorumbox_model::system::System;
use quorumbox_netem::Delay;
use quorumbox_node::NodeId;

use super::features;
use super::places::{self, Regions};
use crate::profile::syntax::{self, Ends};

const ROLES: [(&str, Target); 4] = [
    ("leader", Target::Leader),
    ("follower", Target::Follower),
    ("followers", Target::Followers),
    ("leader-region", Target::LeaderRegion),
];

/// The action of a fault, or `None` for a random mix.
pub(super) fn action(fault: &syntax::Fault, regions: &Regions) -> Checked<Option<Action>> {
    let nodes = |names: &Option<_>, action: fn(Group) -> Action| {
        names.as_ref().map(|names: &List<Name>| group(names, regions).map(action))
    };
    let node = |name: &Option<_>, action: fn(Target) -> Action| {
        name.as_ref().map(|name| one_node(name, regions).map(action))
    };
    let written = [
        ("kill", nodes(&fault.kill, Action::Kill)),
        ("silent_death", nodes(&fault.silent_death, Action::SilentDeath)),
        ("power_loss", nodes(&fault.power_loss, Action::PowerLoss)),
        ("stop", nodes(&fault.stop, Action::Stop)),
        ("wipe", nodes(&fault.wipe, Action::Wipe)),
        ("pause", nodes(&fault.pause, Action::Pause)),
        ("isolate", nodes(&fault.isolate, Action::Isolate)),
        ("partition", fault.partition.as_ref().map(|sides| partition(sides, regions))),
        ("cut", fault.cut.as_ref().map(|ends| cut(ends, regions))),
        ("link", fault.link.as_ref().map(|written| link(written, regions))),
        ("disk", fault.disk.as_ref().map(|written| disk(written, regions))),
        ("clock", fault.clock.as_ref().map(|written| clock(written, regions))),
        ("messages", fault.messages.as_ref().map(|written| messages(written, regions))),
        ("add", fault.add.as_ref().map(add)),
        ("promote", fault.promote.as_ref().map(|name| places::node(name).map(Action::Promote))),
        ("remove", node(&fault.remove, Action::Remove)),
        ("replace", fault.replace.as_ref().map(|written| replace(written, regions))),
        ("transfer", node(&fault.transfer, Action::Transfer)),
    ];
    let keys = written.each_ref().map(|(key, _)| *key).join(", ");
    let mut given: Vec<_> =
        written.into_iter().filter_map(|(key, action)| Some(action?.under(key))).collect();
    let count = given.len() + usize::from(fault.random.is_some());
    ensure!(
        count == 1,
        "a fault has exactly one action, not {count}; write one of {keys} or random"
    );
    given.pop().transpose()
}

fn target(name: &Name, regions: &Regions) -> Checked<Target> {
    if let Some((_, role)) = ROLES.iter().find(|(word, _)| plain_word(word) == plain_word(&name.0))
    {
        return Ok(role.clone());
    }
    Ok(match regions.spot(name, &ROLES.map(|(word, _)| word))? {
        Spot::Node(id) => Target::Node(id),
        Spot::Place(place) => Target::Place(place),
    })
}

fn group(names: &[Name], regions: &Regions) -> Checked<Group> {
    ensure!(!names.is_empty(), "name a node, a zone, a region or `leader`");
    let mut group = Group::new();
    for name in names {
        let target = target(name, regions)?;
        ensure!(!group.contains(&target), "duplicate `{name}`; keep one");
        group.push(target);
    }
    Ok(group)
}

fn one_node(name: &Name, regions: &Regions) -> Checked<Target> {
    let target = target(name, regions)?;
    let single = matches!(target, Target::Node(_) | Target::Leader | Target::Follower);
    ensure!(single, "`{name}` may be several nodes; name one, `leader` or `follower`");
    Ok(target)
}

fn ends(ends: Ends<'_>, regions: &Regions) -> Checked<(Group, Group, bool)> {
    let [from, to] = [ends.from, ends.to].map(|(key, names)| group(names, regions).under(key));
    Ok((from?, to?, ends.both_ways))
}

fn cut(written: &Either<Vec<List<Name>>, syntax::OneWay>, regions: &Regions) -> Checked<Action> {
    let (from, to, both_ways) = match written {
        Either::Short(both) => match &both[..] {
            [a, b] => (group(a, regions)?, group(b, regions)?, true),
            _ => return Err(Problem::new("write two ends, as in [n1, n3], or {from: n1, to: n3}")),
        },
        Either::Full(way) => ends(
            Ends { from: ("from", &way.from), to: ("to", &way.to), both_ways: false },
            regions,
        )?,
    };
    Ok(Action::Cut { from, to, both_ways })
}

fn partition(sides: &[List<Name>], regions: &Regions) -> Checked<Action> {
    ensure!(sides.len() > 1, "write two or more groups, as in [[n1, n2], [n3]]");
    sides.iter().map(|side| group(side, regions)).collect::<Checked<_>>().map(Action::Partition)
}

fn link(written: &syntax::Link, regions: &Regions) -> Checked<Action> {
    let (from, to, both_ways) = ends(written.ends()?, regions)?;
    Ok(Action::Link { from, to, both_ways, change: written.change()? })
}

fn replace(written: &syntax::Replace, regions: &Regions) -> Checked<Action> {
    let old = one_node(&written.old, regions).under("old")?;
    Ok(Action::Replace { old, new: places::node(&written.new).under("new")? })
}

fn add(written: &Either<Name, syntax::Add>) -> Checked<Action> {
    match written {
        Either::Short(name) => places::node(name).map(Action::Add),
        Either::Full(add) => places::node(&add.node).map(Action::Add).under("node"),
    }
}

fn disk(written: &syntax::SlowDisk, regions: &Regions) -> Checked<Action> {
    let sync = match &written.fsync {
        Either::Short(time) => time.0.map(Delay::Constant),
        Either::Full(distribution) => Some(distribution.model().under("fsync")?),
    };
    Ok(Action::Disk { nodes: group(&written.nodes, regions).under("nodes")?, sync })
}

fn clock(written: &syntax::Clock, regions: &Regions) -> Checked<Action> {
    ensure!(
        written.offset.is_some() || written.rate.is_some(),
        "add `offset: -500ms` or `rate: 110%`"
    );
    let rate = written.rate.map_or(1.0, |percent| percent.0);
    ensure!((0.1..=10.0).contains(&rate), at "rate", "write the clock's speed, from 10% to 1000%; 110% runs fast");
    let offset_nanos = written.offset.map_or(0, |offset| offset.0);
    let near = u128::from(offset_nanos.unsigned_abs()) <= limits::WAIT.as_nanos();
    ensure!(near, at "offset", "past the limit of {} either way", Span(limits::WAIT));
    Ok(Action::Clock { nodes: group(&written.nodes, regions).under("nodes")?, offset_nanos, rate })
}

fn messages(written: &syntax::Messages, regions: &Regions) -> Checked<Action> {
    let any = written.drop.is_some() || written.duplicate.is_some() || written.delay.is_some();
    ensure!(any, "add `drop`, `duplicate` or `delay`");
    let faults = MessageFaults {
        drop: written.drop.map_or(0.0, |share| share.0),
        duplicate: written.duplicate.map_or(0.0, |share| share.0),
        delay: syntax::Delay::model_or_zero(&written.delay).under("delay")?,
    };
    Ok(Action::Messages { nodes: group(&written.nodes, regions).under("nodes")?, faults })
}

/// The profile key that an action is written under.
pub(super) fn key(action: &Action) -> &'static str {
    match action {
        Action::Kill(_) => "kill",
        Action::SilentDeath(_) => "silent_death",
        Action::PowerLoss(_) => "power_loss",
        Action::Stop(_) => "stop",
        Action::Wipe(_) => "wipe",
        Action::Pause(_) => "pause",
        Action::Isolate(_) => "isolate",
        Action::Partition(_) => "partition",
        Action::Cut { .. } => "cut",
        Action::Link { .. } => "link",
        Action::Disk { .. } => "disk",
        Action::Clock { .. } => "clock",
        Action::Messages { .. } => "messages",
        Action::Add(_) => "add",
        Action::Promote(_) => "promote",
        Action::Remove(_) => "remove",
        Action::Replace { .. } => "replace",
        Action::Transfer(_) => "transfer",
    }
}

/// The node that an action brings into the cluster.
pub(super) fn added_node(action: &Action) -> Option<NodeId> {
    match action {
        Action::Add(new) | Action::Replace { new, .. } => Some(*new),
        _ => None,
    }
}

fn on_network(action: &Action) -> bool {
    matches!(
        action,
        Action::Isolate(_) | Action::Partition(_) | Action::Cut { .. } | Action::Link { .. }
    )
}

/// Refuses an action that the cell's system, network or nodes cannot carry out.
pub(super) fn check(action: &Action, cell: &Cell, system: &dyn System) -> Checked<()> {
    let checked = || {
        ensure!(
            !cell.topology.direct
                || !(on_network(action)
                    || matches!(action, Action::SilentDeath(_) | Action::PowerLoss(_))),
            "`network: none` leaves no links to act on; give the profile a network, or use `kill` or `pause`"
        );
        features::check_fault(action, cell, system)?;
        for target in &action.targets() {
            check_target(target, on_network(action), cell, system)?;
        }
        check_sides(action, cell)
    };
    checked().under(key(action))
}

fn check_target(
    target: &Target,
    with_clients: bool,
    cell: &Cell,
    system: &dyn System,
) -> Checked<()> {
    let topology = &cell.topology;
    match target {
        Target::Node(id) => places::check_exists(*id, topology.nodes.len()).map(drop),
        Target::Place(place) => {
            let mut hosts =
                topology.hosts().filter(|&host| with_clients || topology.node_on(host).is_some());
            let used = hosts.any(|host| place.contains(topology.place(host)));
            let absent = if with_clients { "node or client" } else { "node" };
            ensure!(
                used,
                "no {absent} is in {place}; name a place that is in use, or put a node there"
            );
            Ok(())
        }
        role => {
            ensure!(
                system.has_leader(),
                "{} has no leader or follower; name a node, such as n1",
                system.about().title
            );
            let needs_others = matches!(role, Target::Follower | Target::Followers);
            ensure!(!needs_others || topology.nodes.len() > 1, "a cluster of one has no follower");
            let full = topology.nodes.iter().filter(|node| node.role == NodeRole::Full);
            ensure!(
                *role != Target::Follower || full.count() > 1,
                "`follower` is a full node, and only the leader is one; name a node"
            );
            Ok(())
        }
    }
}

/// A partition's sides share no host, and a link has two ends.
fn check_sides(action: &Action, cell: &Cell) -> Checked<()> {
    let place_of = |target: &Target| match target {
        Target::Node(id) => Some(&cell.topology.node(*id).place),
        _ => None,
    };
    let covers = |outer: &Target, inner: &Target| match (outer, inner) {
        (Target::Place(outer), Target::Place(inner)) => outer.contains(inner),
        (Target::Place(outer), _) => place_of(inner).is_some_and(|place| outer.contains(place)),
        _ => outer == inner,
    };
    match action {
        Action::Partition(groups) => {
            for (index, side) in groups.iter().enumerate() {
                let mut others = groups[..index].iter().flatten();
                let shared = others.any(|a| side.iter().any(|b| covers(a, b) || covers(b, a)));
                ensure!(
                    !shared,
                    "group {index} shares nodes with an earlier one; put each node in one"
                );
            }
        }
        Action::Cut { from, to, .. } | Action::Link { from, to, .. } => {
            let one = matches!(from[..], [Target::Node(_) | Target::Leader | Target::Follower]);
            ensure!(!one || from != to, "both ends are the same node; name two");
        }
        _ => {}
    }
    Ok(())
}
