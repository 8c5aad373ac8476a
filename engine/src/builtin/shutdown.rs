//! What a built-in node does on SIGTERM. A leader first hands over, as etcd's does, so that nobody
//! has to wait out an election timeout. Any other node exits at once.

use std::time::Duration;

use quorumbox_model::system::System;
use quorumbox_node::host::Host;
use quorumbox_node::{Command, Protocol, Role, Time};

#[derive(Clone, Copy)]
pub(crate) struct Shutdown {
    /// When the node exits at the latest.
    pub(crate) deadline: Time,
}

impl Shutdown {
    /// How long a leader waits for a successor. By then its followers would have elected one.
    pub(crate) fn handover_limit(system: &dyn System) -> Duration {
        system.timeouts().detection
    }

    pub(crate) fn begin<P: Protocol>(
        host: &mut Host<P>,
        now: Time,
        handover_limit: Duration,
    ) -> Self {
        let status = host.protocol().status();
        let has_successor = status.members.voters.iter().any(|&voter| voter != host.id());
        if status.role != Role::Leader || !has_successor {
            return Self { deadline: now };
        }
        host.command(now, Command::Resign);
        Self { deadline: now + handover_limit }
    }

    /// The old leader stays until it has heard from the new one, who may need its vote.
    pub(crate) fn is_over<P: Protocol>(self, host: &Host<P>, now: Time) -> bool {
        now >= self.deadline
            || host.protocol().status().leader.is_some_and(|leader| leader != host.id())
    }
}
