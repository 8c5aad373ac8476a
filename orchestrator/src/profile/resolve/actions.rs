//! One fault's action: what its words mean, and whether it can apply to a cell.

use quorumbox_model::cell::{Action, Cell, Group, MessageFaults, Spot, Target};
use quorumbox_model::settings::{
    Checked, Either, List, Name, Problem, Span, Under, ensure, limits, plain_word,
};
use quorumbox_model::system::System;
use quorumbox_netem::Delay;
use quorumbox_node::NodeId;

use super::features;
use super::places::{self, Atlas};
use crate::profile::syntax::{self, Ends};

const ROLES: [(&str, Target); 4] = [
    ("leader", Target::Leader),
    ("follower", Target::Follower),
    ("followers", Target::Followers),
    ("leader-region", Target::LeaderRegion),
];

/// The action of a fault, or `None` for a random mix.
pub(super) fn action(fault: &syntax::Fault, atlas: &Atlas) -> Checked<Option<Action>> {
    let whom = |names: &Option<_>, action: fn(Group) -> Action| {
        names.as_ref().map(|names: &List<Name>| group(names, atlas).map(action))
    };
    let written = [
        ("kill", whom(&fault.kill, Action::Kill)),
        ("silent_death", whom(&fault.silent_death, Action::SilentDeath)),
        ("wipe", whom(&fault.wipe, Action::Wipe)),
        ("pause", whom(&fault.pause, Action::Pause)),
        ("isolate", whom(&fault.isolate, Action::Isolate)),
        (
            "partition",
            fault.partition.as_ref().map(|sides| {
                ensure!(sides.len() > 1, "write two or more groups, as in [[n1, n2], [n3]]");
                sides
                    .iter()
                    .map(|side| group(side, atlas))
                    .collect::<Checked<_>>()
                    .map(Action::Partition)
            }),
        ),
        ("cut", fault.cut.as_ref().map(|ends| cut(ends, atlas))),
        (
            "link",
            fault.link.as_ref().map(|link| {
                let (from, to, both_ways) = ends(link.ends()?, atlas)?;
                Ok(Action::Link { from, to, both_ways, change: link.change()? })
            }),
        ),
        ("disk", fault.disk.as_ref().map(|written| disk(written, atlas))),
        ("clock", fault.clock.as_ref().map(|written| clock(written, atlas))),
        ("messages", fault.messages.as_ref().map(|written| messages(written, atlas))),
        ("add", fault.add.as_ref().map(add)),
        ("promote", fault.promote.as_ref().map(|name| places::node(name).map(Action::Promote))),
        ("remove", fault.remove.as_ref().map(|name| one_node(name, atlas).map(Action::Remove))),
        (
            "replace",
            fault.replace.as_ref().map(|replace| {
                let old = one_node(&replace.old, atlas).under("old")?;
                Ok(Action::Replace { old, new: places::node(&replace.new).under("new")? })
            }),
        ),
        (
            "transfer",
            fault.transfer.as_ref().map(|name| one_node(name, atlas).map(Action::Transfer)),
        ),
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

fn target(name: &Name, atlas: &Atlas) -> Checked<Target> {
    if let Some((_, role)) = ROLES.iter().find(|(word, _)| plain_word(word) == plain_word(&name.0))
    {
        return Ok(role.clone());
    }
    Ok(match atlas.spot(name, &ROLES.map(|(word, _)| word))? {
        Spot::Node(id) => Target::Node(id),
        Spot::Place(place) => Target::Place(place),
    })
}

fn group(names: &[Name], atlas: &Atlas) -> Checked<Group> {
    ensure!(!names.is_empty(), "name a node, a zone, a region or `leader`");
    let mut group = Group::new();
    for name in names {
        let target = target(name, atlas)?;
        ensure!(!group.contains(&target), "duplicate `{name}`; keep one");
        group.push(target);
    }
    Ok(group)
}

fn one_node(name: &Name, atlas: &Atlas) -> Checked<Target> {
    let target = target(name, atlas)?;
    let single = matches!(target, Target::Node(_) | Target::Leader | Target::Follower);
    ensure!(single, "`{name}` may be several nodes; name one, `leader` or `follower`");
    Ok(target)
}

fn ends(ends: Ends<'_>, atlas: &Atlas) -> Checked<(Group, Group, bool)> {
    let [from, to] = [ends.from, ends.to].map(|(key, names)| group(names, atlas).under(key));
    Ok((from?, to?, ends.both_ways))
}

fn cut(written: &Either<Vec<List<Name>>, syntax::OneWay>, atlas: &Atlas) -> Checked<Action> {
    let (from, to, both_ways) = match written {
        Either::Short(both) => match &both[..] {
            [a, b] => (group(a, atlas)?, group(b, atlas)?, true),
            _ => return Err(Problem::new("write two ends, as in [n1, n3], or {from: n1, to: n3}")),
        },
        Either::Full(way) => {
            ends(Ends { from: ("from", &way.from), to: ("to", &way.to), both_ways: false }, atlas)?
        }
    };
    Ok(Action::Cut { from, to, both_ways })
}

fn add(written: &Either<Name, syntax::Add>) -> Checked<Action> {
    match written {
        Either::Short(name) => places::node(name).map(Action::Add),
        Either::Full(add) => places::node(&add.node).map(Action::Add).under("node"),
    }
}

fn disk(written: &syntax::SlowDisk, atlas: &Atlas) -> Checked<Action> {
    let sync = match &written.fsync {
        Either::Short(time) => time.0.map(Delay::Constant),
        Either::Full(distribution) => Some(distribution.model().under("fsync")?),
    };
    Ok(Action::Disk { nodes: group(&written.nodes, atlas).under("nodes")?, sync })
}

fn clock(written: &syntax::Clock, atlas: &Atlas) -> Checked<Action> {
    ensure!(
        written.offset.is_some() || written.rate.is_some(),
        "add `offset: -500ms` or `rate: 110%`"
    );
    let rate = written.rate.map_or(1.0, |percent| percent.0);
    ensure!((0.1..=10.0).contains(&rate), at "rate", "write the clock's speed, from 10% to 1000%; 110% runs fast");
    let offset_nanos = written.offset.map_or(0, |offset| offset.0);
    let near = u128::from(offset_nanos.unsigned_abs()) <= limits::WAIT.as_nanos();
    ensure!(near, at "offset", "past the limit of {} either way", Span(limits::WAIT));
    Ok(Action::Clock { nodes: group(&written.nodes, atlas).under("nodes")?, offset_nanos, rate })
}

fn messages(written: &syntax::Messages, atlas: &Atlas) -> Checked<Action> {
    let any = written.drop.is_some() || written.duplicate.is_some() || written.delay.is_some();
    ensure!(any, "add `drop`, `duplicate` or `delay`");
    let faults = MessageFaults {
        drop: written.drop.map_or(0.0, |share| share.0),
        duplicate: written.duplicate.map_or(0.0, |share| share.0),
        delay: written
            .delay
            .as_ref()
            .map_or(Ok(Delay::default()), |delay| delay.model())
            .under("delay")?,
    };
    Ok(Action::Messages { nodes: group(&written.nodes, atlas).under("nodes")?, faults })
}

/// The key that an action is written under, and the groups that it aims at.
pub(super) fn parts(action: &Action) -> (&'static str, Vec<Group>) {
    let node = |id: &NodeId| vec![Target::Node(*id)];
    match action {
        Action::Kill(group) => ("kill", vec![group.clone()]),
        Action::SilentDeath(group) => ("silent_death", vec![group.clone()]),
        Action::Wipe(group) => ("wipe", vec![group.clone()]),
        Action::Pause(group) => ("pause", vec![group.clone()]),
        Action::Isolate(group) => ("isolate", vec![group.clone()]),
        Action::Partition(groups) => ("partition", groups.clone()),
        Action::Cut { from, to, .. } => ("cut", vec![from.clone(), to.clone()]),
        Action::Link { from, to, .. } => ("link", vec![from.clone(), to.clone()]),
        Action::Disk { nodes, .. } => ("disk", vec![nodes.clone()]),
        Action::Clock { nodes, .. } => ("clock", vec![nodes.clone()]),
        Action::Messages { nodes, .. } => ("messages", vec![nodes.clone()]),
        Action::Add(id) => ("add", vec![node(id)]),
        Action::Promote(id) => ("promote", vec![node(id)]),
        Action::Remove(target) => ("remove", vec![vec![target.clone()]]),
        Action::Replace { old, new } => ("replace", vec![vec![old.clone()], node(new)]),
        Action::Transfer(target) => ("transfer", vec![vec![target.clone()]]),
    }
}

/// The node that an action brings into the cluster.
pub(super) fn newcomer(action: &Action) -> Option<NodeId> {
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

/// Refuses an action that this cell's system, network or nodes give nothing to act on.
pub(super) fn check(action: &Action, cell: &Cell, system: &dyn System) -> Checked<()> {
    let (key, groups) = parts(action);
    let checked = || {
        ensure!(
            !cell.topology.direct
                || !(on_network(action) || matches!(action, Action::SilentDeath(_))),
            "`network: none` leaves no links to act on; give the profile a network, or use `kill` or `pause`"
        );
        features::check_fault(action, cell, system)?;
        for target in groups.iter().flatten() {
            check_target(target, on_network(action), cell, system)?;
        }
        check_sides(action, &groups, cell)
    };
    checked().under(key)
}

fn check_target(
    target: &Target,
    with_clients: bool,
    cell: &Cell,
    system: &dyn System,
) -> Checked<()> {
    let topology = &cell.topology;
    match target {
        Target::Node(id) => places::among(*id, topology.nodes.len()).map(drop),
        Target::Place(place) => {
            let hosts =
                topology.hosts().filter(|&host| with_clients || topology.node_on(host).is_some());
            let used = hosts.into_iter().any(|host| place.contains(topology.place(host)));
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
            Ok(())
        }
    }
}

/// A partition's sides share no host, and a link has two ends.
fn check_sides(action: &Action, groups: &[Group], cell: &Cell) -> Checked<()> {
    let place_of = |target: &Target| match target {
        Target::Node(id) => Some(&cell.topology.node(*id).place),
        _ => None,
    };
    let covers = |outer: &Target, inner: &Target| match (outer, inner) {
        (Target::Place(outer), Target::Place(inner)) => outer.contains(inner),
        (Target::Place(outer), _) => place_of(inner).is_some_and(|place| outer.contains(place)),
        _ => outer == inner,
    };
    match (action, groups) {
        (Action::Partition(_), _) => {
            for (index, side) in groups.iter().enumerate() {
                let mut others = groups[..index].iter().flatten();
                let shared = others.any(|a| side.iter().any(|b| covers(a, b) || covers(b, a)));
                ensure!(
                    !shared,
                    "group {index} shares nodes with an earlier one; put each node in one"
                );
            }
        }
        (Action::Cut { .. } | Action::Link { .. }, [from, to]) => {
            let one = matches!(from[..], [Target::Node(_) | Target::Leader | Target::Follower]);
            ensure!(!one || from != to, "both ends are the same node; name two");
        }
        _ => {}
    }
    Ok(())
}
