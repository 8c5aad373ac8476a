//! Applies membership changes one at a time. A new voter is a learner until it has caught up.

use std::collections::BTreeSet;

use quorumbox_node::{Command, NodeId};

use super::context::Context;
use super::membership::PendingChange;

pub(super) fn advance(cx: &mut Context<'_>) {
    while !cx.members.is_steady() {
        if let Some(mut change) = cx.members.pending.take() {
            if !advance_change(&mut change, cx) {
                cx.members.pending = Some(change);
                return;
            }
        } else if let Some(change) = cx.members.waiting.pop_front() {
            cx.members.pending = cx.members.begin(change);
            if cx.members.pending.is_none() {
                let change = change.describe(&cx.cell.topology);
                cx.observed.remark(format!(
                    "Could not {change}: the membership of the moment did not allow it."
                ));
            }
            cx.view.clear_statuses();
        }
        cx.reconcile();
    }
}

/// Sends the leader the next command, and returns whether the cluster has the wanted membership.
fn advance_change(change: &mut PendingChange, cx: &mut Context<'_>) -> bool {
    cx.poll_statuses();
    let Some((leader, status)) = cx.view.leader_status() else { return false };
    let (present, wanted) = (&status.members, &cx.members);
    if !present.outgoing.is_empty() {
        return false;
    }
    let same = |present: &[NodeId], wanted: &BTreeSet<NodeId>| {
        present.len() == wanted.len() && present.iter().all(|node| wanted.contains(node))
    };
    if same(&present.voters, &wanted.voters) && same(&present.learners, &wanted.learners) {
        return true;
    }
    let joining: Vec<_> = wanted.voters().filter(|node| !present.voters.contains(node)).collect();
    let mut learners: Vec<_> = wanted.learners.iter().copied().collect();
    if !joining.iter().all(|node| present.learners.contains(node)) {
        learners.extend(joining);
        let command = Command::Reconfigure { voters: present.voters.clone(), learners };
        cx.send_with_retry(&mut change.retry_add_at, leader, command);
    } else if change.catch_up.reached(&cx.view, joining.into_iter()) {
        let command = Command::Reconfigure { voters: wanted.voters().collect(), learners };
        cx.send_with_retry(&mut change.retry_finish_at, leader, command);
    }
    false
}
