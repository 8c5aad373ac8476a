//! Waits until the cluster is whole and caught up, under the leader that the cell asks for.

use quorumbox_node::{Command, Role, Time};

use super::rig::Rig;
use super::view::CatchUp;

pub(super) struct Settle {
    /// Whether to call an election rather than wait out a timeout.
    campaign: bool,
    catch_up: CatchUp,
    campaign_again: Time,
    transfer_again: Time,
    give_up: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Settled {
    Ready,
    GaveUp,
}

impl Settle {
    pub(super) fn first(rig: &mut Rig<'_>) -> Self {
        Self { campaign: true, ..Self::again(rig) }
    }

    pub(super) fn again(rig: &mut Rig<'_>) -> Self {
        rig.view.forget_statuses();
        Self {
            campaign: false,
            catch_up: CatchUp::default(),
            campaign_again: rig.now,
            transfer_again: rig.now,
            give_up: rig.now + rig.patience(),
        }
    }

    pub(super) fn advance(&mut self, rig: &mut Rig<'_>) -> Option<Settled> {
        if self.is_ready(rig) {
            Some(Settled::Ready)
        } else {
            rig.due(self.give_up).then_some(Settled::GaveUp)
        }
    }

    fn is_ready(&mut self, rig: &mut Rig<'_>) -> bool {
        if !rig.members.all().all(|node| rig.view.node(node).is_running()) {
            return false;
        }
        // A server with no adapter cannot be asked who leads, and has this role too.
        if rig.members.all().all(|node| rig.view.node(node).role == Role::Replica) {
            return true;
        }
        let Some(leader) = rig.view.leader() else {
            if let Some(wanted) = rig.cell.leader.filter(|_| self.campaign) {
                rig.nudge(&mut self.campaign_again, wanted, Command::Campaign);
            }
            return false;
        };
        rig.survey();
        if !self.catch_up.reached(&rig.view, rig.members.all()) {
            return false;
        }
        match rig.cell.leader {
            Some(wanted) if wanted != leader => {
                rig.nudge(&mut self.transfer_again, leader, Command::Transfer(wanted));
                false
            }
            _ => true,
        }
    }
}
