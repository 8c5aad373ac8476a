//! Waits until every member is running and caught up, under the leader that the cell asks for.

use quorumbox_node::{Command, Role, Time};

use super::context::Context;
use super::view::CatchUp;

pub(super) struct Settle {
    /// Whether to call an election rather than wait out a timeout.
    campaign: bool,
    catch_up: CatchUp,
    retry_campaign_at: Time,
    retry_transfer_at: Time,
    give_up: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Settled {
    Ready,
    GaveUp,
}

impl Settle {
    pub(super) fn first(cx: &mut Context<'_>) -> Self {
        Self { campaign: true, ..Self::again(cx) }
    }

    pub(super) fn again(cx: &mut Context<'_>) -> Self {
        cx.view.clear_statuses();
        Self {
            campaign: false,
            catch_up: CatchUp::default(),
            retry_campaign_at: cx.now,
            retry_transfer_at: cx.now,
            give_up: cx.now + cx.recovery_limit(),
        }
    }

    pub(super) fn advance(&mut self, cx: &mut Context<'_>) -> Option<Settled> {
        if self.is_ready(cx) {
            Some(Settled::Ready)
        } else {
            cx.due(self.give_up).then_some(Settled::GaveUp)
        }
    }

    fn is_ready(&mut self, cx: &mut Context<'_>) -> bool {
        if !cx.members.all().all(|node| cx.view.node(node).is_running()) {
            return false;
        }
        // A server with no adapter cannot be asked who leads, and has this role too.
        if cx.members.all().all(|node| cx.view.node(node).role == Role::Replica) {
            return true;
        }
        let Some(leader) = cx.view.leader() else {
            if let Some(wanted) = cx.cell.leader.filter(|_| self.campaign) {
                cx.send_with_retry(&mut self.retry_campaign_at, wanted, Command::Campaign);
            }
            return false;
        };
        cx.poll_statuses();
        if !self.catch_up.reached(&cx.view, cx.members.all()) {
            return false;
        }
        match cx.cell.leader {
            Some(wanted) if wanted != leader => {
                cx.send_with_retry(&mut self.retry_transfer_at, leader, Command::Transfer(wanted));
                false
            }
            _ => true,
        }
    }
}
