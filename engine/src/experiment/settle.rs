//! Waits until every member is running and caught up, under the leader that the cell asks for.
//!
//! Another leader is asked to hand over. If the system cannot do that, the leader is killed and
//! restarted, until the wanted node wins.

use quorumbox_model::system::Feature;
use quorumbox_node::{Command, NodeId, Role, Time};

use super::context::Context;
use super::faults::{Effect, Exit, FaultId, NodeEffect};
use super::view::CatchUp;

pub(super) struct Settle {
    /// Whether to call an election rather than wait out a timeout.
    campaign: bool,
    catch_up: CatchUp,
    retry_campaign_at: Time,
    retry_transfer_at: Time,
    /// Whether `catch_up` began after the load's last operation had ended.
    drained: bool,
    /// No leader is killed after this.
    last_kill: Time,
    give_up: Time,
    /// Keeps a killed leader down until another is elected, or at most until this time. If it came
    /// back at once, the others might never notice that it had gone.
    killed: Option<(FaultId, Time)>,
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
            drained: false,
            last_kill: cx.now + cx.recovery_limit(),
            give_up: cx.now + cx.recovery_limit(),
            killed: None,
        }
    }

    pub(super) fn advance(&mut self, cx: &mut Context<'_>) -> Option<Settled> {
        if let Some((_, until)) = self.killed {
            (cx.view.leader().is_some() || cx.due(until)).then_some(())?;
            self.cancel(cx);
        }
        if self.is_ready(cx) {
            Some(Settled::Ready)
        } else {
            cx.due(self.give_up).then_some(Settled::GaveUp)
        }
    }

    /// Restarts the node that it has killed, if any.
    pub(super) fn cancel(&mut self, cx: &mut Context<'_>) {
        if let Some((fault, _)) = self.killed.take() {
            cx.faults.end(fault);
            cx.reconcile();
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
        let Some(wanted) = cx.cell.leader.filter(|&wanted| wanted != leader) else { return true };
        if cx.system.supports(Feature::LeaderTransfer) {
            cx.send_with_retry(&mut self.retry_transfer_at, leader, Command::Transfer(wanted));
        } else {
            self.depose(leader, cx);
        }
        false
    }

    /// Stops the load, and kills the leader once the others have all of it. So this kill, which no
    /// result counts as a fault, loses no write, and no log is too short to win.
    fn depose(&mut self, leader: NodeId, cx: &mut Context<'_>) {
        if cx.now >= self.last_kill {
            self.give_up = cx.now;
            return;
        }
        cx.load.stop();
        let drained = std::mem::replace(&mut self.drained, cx.load.in_flight() == 0);
        self.catch_up = CatchUp::default();
        cx.view.clear_statuses();
        if !drained {
            return;
        }
        let down = Effect::Node(leader, NodeEffect::Down(Exit::Kill));
        // One of two voters cannot elect itself, so waiting for that would be of no use.
        let can_elect = cx.members.voters().count() > 2;
        let until = if can_elect { cx.now + cx.recovery_limit() / 2 } else { cx.now };
        self.killed = Some((cx.faults.begin(vec![down]), until));
        self.give_up = cx.now + cx.recovery_limit();
        cx.reconcile();
    }
}
