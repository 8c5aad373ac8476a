//! With the faults healed and the load stopped, waits for the replicas to agree.

use std::collections::BTreeMap;
use std::time::Duration;

use quorumbox_node::{Command, Index, NodeId, Time};

use super::findings::Convergence;
use super::order::Order;
use super::rig::Rig;
use crate::cell::System;

pub(super) struct Converge {
    /// When the last fault healed, if recovery from it is still being timed.
    healed: Option<Time>,
    /// Whether the last operation has ended. Only statuses from after that count.
    drained: bool,
    /// When to stop waiting for a leaderless store's own hints and anti-entropy, and repair it.
    repair: Time,
    give_up: Time,
    /// How long replicas that have moved are left alone. A repair forced on top of one that is
    /// under way would send everything twice.
    grace: Duration,
    /// A digest of how far the replicas had got at the last turn.
    reached: u64,
}

impl Converge {
    pub(super) fn new(rig: &mut Rig<'_>, healed: Option<Time>) -> Self {
        let (repair, grace) = match &rig.cell.system {
            System::Leaderless(config) => {
                let mends_itself = config.hints.is_some() || config.anti_entropy.is_some();
                let rounds = config.anti_entropy.unwrap_or_default() * 3;
                let wait = rounds
                    .max(rig.longest_queue() / 4)
                    .clamp(Duration::from_secs(4), rig.patience());
                let wait = if mends_itself && healed.is_some() { wait } else { Duration::ZERO };
                (rig.now + wait, wait)
            }
            _ => (Time::NEVER, Duration::ZERO),
        };
        Self { healed, drained: false, repair, grace, give_up: Time::NEVER, reached: 0 }
    }

    pub(super) fn advance(&mut self, rig: &mut Rig<'_>) -> Option<Convergence> {
        if !self.drained {
            (rig.load.in_flight() == 0).then_some(())?;
            self.drained = true;
            self.give_up = rig.now + rig.patience() * 2;
            rig.view.forget_statuses();
        }
        rig.survey();
        let standing = standing(rig);
        if standing == Some(Convergence::Agreed) {
            let is_mute =
                |node| rig.view.status(node).is_none_or(|status| status.digests.is_empty());
            if matches!(rig.cell.system, System::External) && rig.members.all().any(is_mute) {
                rig.findings.remark("The adapter gives no digests, so replicas were not compared.");
                rig.findings.converged_after = None;
            } else if let Some(healed) = self.healed {
                rig.findings.converged_after = Some(rig.now - healed);
            }
            return standing;
        }
        // A replica with far to go gets as long as it needs, provided that it keeps moving.
        // Just after an election it moves by the new leader's own entry, which endless elections
        // would keep up for ever.
        let reached = reached(rig);
        let moved = std::mem::replace(&mut self.reached, reached) != reached;
        if moved && has_led_for(rig, rig.patience() / 5) {
            self.repair = self.repair.max(rig.now + self.grace);
            self.give_up = self.give_up.max(rig.now + self.grace + rig.patience());
        }
        if standing.is_some() && rig.due(self.repair) {
            self.force_repair(rig);
        }
        rig.due(self.give_up).then(|| match standing {
            Some(diverged @ Convergence::Diverged(..)) => diverged,
            Some(lagging) if has_steady_leader(rig) => lagging,
            None if has_steady_leader(rig) => {
                let silent = rig.members.all().find(|&node| rig.view.status(node).is_none());
                Convergence::Lagging(
                    silent.or(rig.members.all().last()).expect("a cluster has members"),
                )
            }
            _ => Convergence::NoSteadyLeader,
        })
    }

    fn force_repair(&mut self, rig: &mut Rig<'_>) {
        if self.healed.take().is_some() {
            rig.findings.remark(
                "After the faults, the replicas did not agree until they were told to repair.",
            );
        }
        rig.orders.extend(rig.members.all().map(|node| Order::Command(node, Command::Repair)));
        self.grace =
            (rig.slowest_rtt * 8 + rig.longest_queue() / 4).max(Duration::from_millis(250));
        self.repair = rig.now + self.grace;
    }
}

/// Changes whenever a replica gets any further. Nothing is applied until a quorum has all of a new
/// leader's log, so entries held count.
fn reached(rig: &Rig<'_>) -> u64 {
    let has_no_log = matches!(rig.cell.system, System::Leaderless(_));
    let statuses = rig.members.all().filter_map(|node| rig.view.status(node));
    let marks = statuses.flat_map(|status| {
        // Another server's digest might change for ever, with a clock or a background writer.
        let hashes = status.digests.iter().map(|digest| digest.hash).filter(|_| has_no_log);
        hashes.chain([status.applied.0, status.last_index.0, status.owed])
    });
    marks.fold(0, u64::wrapping_add)
}

/// Whether nothing about leadership excuses a replica that lags.
fn has_steady_leader(rig: &Rig<'_>) -> bool {
    has_led_for(rig, rig.patience())
}

fn has_led_for(rig: &Rig<'_>, span: Duration) -> bool {
    let long_since = |won: Time| rig.now - won >= span;
    !rig.cell.system.has_leader()
        || rig.view.leader().is_some()
            && rig.findings.elections.last().is_some_and(|last| long_since(last.at))
}

/// How the members' latest statuses compare, or `None` if there is nothing to compare yet.
fn standing(rig: &Rig<'_>) -> Option<Convergence> {
    rig.members.is_steady().then_some(())?;
    let statuses: Vec<_> = rig
        .members
        .all()
        .map(|node| Some((node, rig.view.status(node)?)))
        .collect::<Option<_>>()?;
    let end = if rig.cell.system.has_leader() {
        rig.view.leader_status()?.1.last_index
    } else {
        Index::default()
    };
    if let Some((node, _)) = statuses.iter().find(|(_, status)| status.applied != end) {
        return Some(Convergence::Lagging(*node));
    }
    if let Some((node, _)) = statuses.iter().find(|(_, status)| status.owed > 0) {
        return Some(Convergence::Owing(*node));
    }
    let mut first_seen = BTreeMap::<u64, (NodeId, u64)>::new();
    for (node, digest) in statuses
        .iter()
        .flat_map(|(node, status)| status.digests.iter().map(move |digest| (*node, digest)))
    {
        let (other, hash) = *first_seen.entry(digest.part).or_insert((node, digest.hash));
        if hash != digest.hash {
            return Some(Convergence::Diverged(other, node));
        }
    }
    Some(Convergence::Agreed)
}
