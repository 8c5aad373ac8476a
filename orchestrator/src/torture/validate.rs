//! Validates a hand-edited schedule, so that a typo is not reported as a bug.

use anyhow::{Context, Result, ensure};
use quorumbox_model::cell::{Action, Cell, Disk, Load, NodeRole, TalksTo, Target};
use quorumbox_model::system::System;
use quorumbox_netem::LinkSpec;
use quorumbox_node::NodeId;

pub(super) fn validate(cell: &Cell, system: &dyn System) -> Result<()> {
    check_cluster(cell)?;
    check_workload(cell)?;
    ensure!(
        quorumbox_systems::kind_of(system).is_built_in(),
        "{} cannot be simulated",
        system.name()
    );
    system.check(cell)?;
    let faults = &cell.faults;
    ensure!(faults.is_sorted_by_key(|fault| fault.at), "its faults are not in order of time");
    for (number, fault) in (1..).zip(faults) {
        check_action(&fault.action, cell).with_context(|| format!("fault {number}"))?;
    }
    Ok(())
}

fn check_cluster(cell: &Cell) -> Result<()> {
    let topology = &cell.topology;
    let hosts = topology.nodes.len() + topology.clients.len();
    let square =
        topology.links.len() == hosts && topology.links.iter().all(|row| row.len() == hosts);
    ensure!(square, "it needs a link from each of its {hosts} hosts to each");
    topology.links.iter().flatten().try_for_each(|link| link.validate())?;
    for node in &topology.nodes {
        ensure!(node.role == NodeRole::Full, "every node's role must be full");
        if let Disk::Emulated(sync) = &node.disk {
            sync.validate()?;
        }
    }
    let mut named = cell.voters.clone();
    ensure!(!named.is_empty() && !topology.clients.is_empty(), "it needs a voter and a client");
    named.extend(cell.leader);
    for site in &topology.clients {
        if let TalksTo::Member(node) = site.talks_to {
            named.push(node);
        }
    }
    named.into_iter().try_for_each(|node| check_node(node, cell))
}

fn check_workload(cell: &Cell) -> Result<()> {
    let has_load = match cell.workload.load {
        Load::Open { per_second, .. } => per_second > 0.0,
        Load::Closed { in_flight } => in_flight > 0,
    };
    ensure!(has_load && cell.workload.keys > 0, "its workload needs a rate and a key");
    Ok(())
}

fn check_node(node: NodeId, cell: &Cell) -> Result<()> {
    ensure!(cell.topology.node_ids().any(|id| id == node), "the cluster has no node {node}");
    Ok(())
}

fn check_action(action: &Action, cell: &Cell) -> Result<()> {
    match action {
        Action::Link { change, .. } => {
            let mut link = LinkSpec::constant(cell.topology.slowest_rtt());
            change.apply(&mut link);
            link.validate()?;
        }
        Action::Disk { sync: Some(sync), .. } => sync.validate()?,
        Action::Clock { rate, .. } => ensure!(*rate > 0.0, "a clock's rate must be above zero"),
        Action::Messages { faults, .. } => {
            faults.delay.validate()?;
            let is_share = |share| (0.0..=1.0).contains(&share);
            ensure!(is_share(faults.drop) && is_share(faults.duplicate), "a share is from 0 to 1");
        }
        _ => {}
    }
    action.targets().into_iter().try_for_each(|target| match target {
        Target::Node(node) => check_node(node, cell),
        _ => Ok(()),
    })
}
