//! With the faults healed and the load stopped, waits for the replicas to agree.

use std::collections::BTreeMap;
use std::time::Duration;

use quorumbox_model::system::{Feature, Repair};
use quorumbox_node::{Command, Index, NodeId, Time};

use super::context::Context;
use super::observations::Convergence;
use super::order::Order;

pub(super) struct Converge {
    /// When the last fault healed, if recovery from it is still being timed.
    healed: Option<Time>,
    /// Whether the last operation has ended. Only statuses from after that count.
    drained: bool,
    /// When to stop waiting for the replicas to repair each other, and tell them to.
    repair: Time,
    give_up: Time,
    /// How long to wait after the replicas last made progress. Forcing a repair while one is
    /// running would send everything twice.
    grace: Duration,
    /// The value of [`progress_digest`] at the last turn.
    progress: u64,
}

impl Converge {
    pub(super) fn new(cx: &mut Context<'_>, healed: Option<Time>) -> Self {
        let grace = match cx.system.repair() {
            Some(Repair::Automatic(needed)) if healed.is_some() => needed
                .max(cx.longest_queue() / 4)
                .clamp(Duration::from_secs(4), cx.recovery_limit()),
            _ => Duration::ZERO,
        };
        let repair = cx.system.repair().map_or(Time::NEVER, |_| cx.now + grace);
        Self { healed, drained: false, repair, grace, give_up: Time::NEVER, progress: 0 }
    }

    pub(super) fn advance(&mut self, cx: &mut Context<'_>) -> Option<Convergence> {
        if !self.drained {
            (cx.load.in_flight() == 0).then_some(())?;
            self.drained = true;
            self.give_up = cx.now + cx.recovery_limit() * 2;
            cx.view.clear_statuses();
        }
        cx.poll_statuses();
        let comparison = compare_replicas(cx);
        if comparison == Some(Convergence::Agreed) {
            let lacks_digests =
                |node| cx.view.status(node).is_none_or(|status| status.digests.is_empty());
            if !cx.system.supports(Feature::Digests) && cx.replicas().any(lacks_digests) {
                cx.observed.remark("The server gives no digests, so replicas were not compared.");
                cx.observed.converged_after = None;
            } else if let Some(healed) = self.healed {
                cx.observed.converged_after = Some(cx.now - healed);
            }
            return comparison;
        }
        // The deadline extends while any replica makes progress. Progress just after an election
        // does not count: each new leader appends an entry, so repeated elections would extend it
        // for ever.
        let progress = progress_digest(cx);
        let moved = std::mem::replace(&mut self.progress, progress) != progress;
        if moved && has_led_for(cx, cx.recovery_limit() / 5) {
            self.repair = self.repair.max(cx.now + self.grace);
            self.give_up = self.give_up.max(cx.now + self.grace + cx.recovery_limit());
        }
        if comparison.is_some() && cx.due(self.repair) {
            self.force_repair(cx);
        }
        cx.due(self.give_up).then(|| match comparison {
            Some(diverged @ Convergence::Diverged(..)) => diverged,
            _ if !has_led_for(cx, cx.recovery_limit()) => Convergence::NoSteadyLeader,
            Some(lagging) => lagging,
            None => {
                let silent = cx.members.all().find(|&node| cx.view.status(node).is_none());
                let node = silent.or(cx.members.all().last()).expect("a cluster has members");
                Convergence::Lagging(node)
            }
        })
    }

    fn force_repair(&mut self, cx: &mut Context<'_>) {
        if self.healed.take().is_some() {
            cx.observed.remark(
                "After the faults, the replicas did not agree until they were told to repair.",
            );
        }
        cx.orders.extend(cx.members.all().map(|node| Order::Command(node, Command::Repair)));
        self.grace = (cx.slowest_rtt * 8 + cx.longest_queue() / 4).max(Duration::from_millis(250));
        self.repair = cx.now + self.grace;
    }
}

/// Changes whenever a replica makes progress. It includes `last_index`, because nothing is applied
/// until a quorum has all of a new leader's log.
fn progress_digest(cx: &Context<'_>) -> u64 {
    let has_no_log = cx.system.repair().is_some();
    let statuses = cx.replicas().filter_map(|node| cx.view.status(node));
    let marks = statuses.flat_map(|status| {
        // An external server's digest might never stop changing, because of a clock or a background
        // writer.
        let hashes = status.digests.iter().map(|digest| digest.hash).filter(|_| has_no_log);
        hashes.chain([status.last_applied.0, status.last_index.0, status.pending_hints])
    });
    marks.fold(0, u64::wrapping_add)
}

/// Whether the present leader has led for `span`. Always true of a system with no leader.
fn has_led_for(cx: &Context<'_>, span: Duration) -> bool {
    let long_since = |won: Time| cx.now - won >= span;
    !cx.system.has_leader()
        || cx.view.leader().is_some()
            && cx.observed.elections.last().is_some_and(|last| long_since(last.at))
}

/// How the members' latest statuses compare, or `None` if there is nothing to compare yet.
fn compare_replicas(cx: &Context<'_>) -> Option<Convergence> {
    cx.members.is_steady().then_some(())?;
    let statuses: Vec<_> =
        cx.members.all().map(|node| Some((node, cx.view.status(node)?))).collect::<Option<_>>()?;
    let (statuses, witnesses): (Vec<_>, Vec<_>) =
        statuses.into_iter().partition(|(node, _)| cx.view.holds_data(*node));
    let end = if cx.system.has_leader() {
        cx.view.leader_status()?.1.last_index
    } else {
        Index::default()
    };
    if let Some((node, _)) = statuses.iter().find(|(_, status)| status.last_applied != end) {
        return Some(Convergence::Lagging(*node));
    }
    if let Some((node, _)) = statuses.iter().find(|(_, status)| status.pending_hints > 0) {
        return Some(Convergence::PendingHints(*node));
    }
    let mut first_seen = BTreeMap::<u64, (NodeId, u64)>::new();
    for (node, status) in statuses {
        for digest in &status.digests {
            let (other, hash) = *first_seen.entry(digest.part).or_insert((node, digest.hash));
            if hash != digest.hash {
                return Some(Convergence::Diverged(other, node));
            }
        }
    }
    let lost = witnesses.iter().find(|(_, status)| status.leader != cx.view.leader());
    Some(lost.map_or(Convergence::Agreed, |(node, _)| Convergence::Lagging(*node)))
}
