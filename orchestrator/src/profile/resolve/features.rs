//! Refuses what a cell asks of a system that lacks the feature for it.

use quorumbox_model::cell::{
    Action, Cell, Failover, FailoverFault, Node, NodeRole, TalksTo, Target,
};
use quorumbox_model::settings::{Checked, Problem, Under, ensure};
use quorumbox_model::system::{About, Feature, System};
use quorumbox_node::NodeId;

pub(super) fn check_roles(nodes: &[Node], about: &About) -> Checked<()> {
    for (position, node) in nodes.iter().enumerate() {
        let (feature, plural) = match node.role {
            NodeRole::Full => continue,
            NodeRole::Witness => (Feature::Witnesses, "witnesses"),
            NodeRole::Learner => (Feature::Learners, "learners"),
        };
        if !about.supports(feature) {
            let message = format!(
                "{} cannot start with {plural}; remove this role{}",
                about.title,
                or_use(feature)
            );
            return Err(Problem::at("role", message)).under(NodeId::at(position)).under("nodes");
        }
    }
    Ok(())
}

pub(super) fn check(cell: &Cell, system: &dyn System) -> Checked<()> {
    let name = system.about().title;
    check_roles(&cell.topology.nodes, system.about())?;
    ensure!(
        cell.topology.clients.iter().all(|site| site.talks_to == TalksTo::Leader) || system.supports(Feature::Forwarding),
        at "client.talks_to",
        "only the leader of {name} serves clients; write `leader` for every site{}", or_use(Feature::Forwarding)
    );
    ensure!(
        cell.workload.cas == 0.0 || system.supports(Feature::Cas),
        at "workload.cas",
        "a cas needs consensus, which {name} lacks; remove it{}", or_use(Feature::Cas)
    );
    ensure!(
        cell.topology.nodes.iter().all(|node| node.service.is_none()) || system.supports(Feature::ServiceTimes),
        at "service",
        "{name} has no per-request delays; give links or disks a distribution{}", or_use(Feature::ServiceTimes)
    );
    cell.failover.iter().try_for_each(|it| check_failover(it, cell, system)).under("failover")
}

fn check_failover(failover: &Failover, cell: &Cell, system: &dyn System) -> Checked<()> {
    let (lagging, size) = (failover.lagging, cell.size());
    // One follower with a whole log must be able to win.
    let most = size.saturating_sub(2).min(system.quorum(cell).failures_tolerated());
    ensure!(lagging <= most, at "lagging", "{size} nodes could commit nothing with {lagging} lagging; write at most {most}");
    ensure!(
        lagging == 0 || system.supports(Feature::LaggingFollowers),
        at "lagging",
        "{} cannot hold entries back; remove it{}", system.about().title, or_use(Feature::LaggingFollowers)
    );
    let needs_links = failover.whole_region
        || matches!(
            failover.fault,
            FailoverFault::SilentDeath | FailoverFault::PowerLoss | FailoverFault::Isolate
        );
    ensure!(
        !needs_links || !cell.topology.direct,
        "`network: none` leaves no links to act on; give the profile a network, or kill or pause the leader"
    );
    Ok(())
}

pub(super) fn check_fault(action: &Action, cell: &Cell, system: &dyn System) -> Checked<()> {
    let name = system.about().title;
    match action {
        Action::Clock { .. } | Action::Messages { .. } => ensure!(
            system.supports(Feature::ClockAndMessageFaults),
            "only a built-in node's clock and messages can be tampered with, not those of {name}"
        ),
        Action::Wipe(_) => ensure!(
            system.supports(Feature::Wipe),
            "a member of {name} that has lost its disk cannot come back under its old id; use `kill`"
        ),
        Action::Disk { .. } => ensure!(
            !cell.has_real_disk() || system.supports(Feature::SlowRealDisk),
            "the real disk cannot be slowed under {name}; give `fsync` a time, such as 1ms"
        ),
        Action::Transfer(to) => {
            ensure!(system.has_leader(), "{name} has no leadership to hand over");
            ensure!(
                system.supports(Feature::LeaderTransfer),
                "{name} cannot hand leadership to a chosen node; `stop` or `kill` the leader instead"
            );
            ensure!(*to != Target::Leader, "the leader already leads; name a node or `follower`");
        }
        _ => ensure!(
            !action.changes_membership() || system.supports(Feature::MembershipChanges),
            "{name} cannot change its membership here; remove this fault{}",
            or_use(Feature::MembershipChanges)
        ),
    }
    Ok(())
}

/// The end of a message, which names a system that has the feature.
fn or_use(feature: Feature) -> String {
    let able = quorumbox_systems::all().iter().find(|kind| kind.about.supports(feature));
    able.map_or(String::new(), |kind| format!(", or use {}", kind.name()))
}
