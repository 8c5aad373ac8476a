//! Faults as data, so that a schedule can be saved, shrunk and replayed.

use std::time::Duration;

use quorumbox_netem::{Burst, Delay, LinkSpec};
use quorumbox_node::NodeId;
use serde::{Deserialize, Serialize};

use super::Place;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    /// From the start of recording.
    pub at: Duration,
    /// `None` lasts to the end of recording. Changes of leader or membership are never undone.
    pub lasting: Option<Duration>,
    pub action: Action,
}

/// What a fault applies to. Roles are resolved when it starts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Target {
    Node(NodeId),
    /// A zone or a region. A network fault includes the clients in it.
    Place(Place),
    Leader,
    /// The running full voter with the lowest id that does not lead.
    Follower,
    /// Every node but the leader.
    Followers,
    /// The leader's whole region, as a place.
    LeaderRegion,
    /// The next node to stand for election. The fault waits for one, and lasts from then.
    NextCandidate,
}

pub type Group = Vec<Target>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Action {
    /// SIGKILL, and a restart from disk at the end. Killing a place is silent.
    Kill(Group),
    /// As `Kill`, with no TCP reset.
    SilentDeath(Group),
    /// As `SilentDeath`, and whatever was not synced is lost.
    PowerLoss(Group),
    /// SIGTERM. The node restarts at the end, or once its process has gone if that is later.
    Stop(Group),
    /// As `Kill`, and the node restarts with an empty disk under its old id.
    Wipe(Group),
    Pause(Group),
    /// Cuts the group off from everybody else.
    Isolate(Group),
    /// Cuts every link between two different groups. Hosts in none keep all their links.
    Partition(Vec<Group>),
    /// Blocks the connections that `from` dialled to `to`.
    Cut {
        from: Group,
        to: Group,
        both_ways: bool,
    },
    Link {
        from: Group,
        to: Group,
        both_ways: bool,
        change: LinkChange,
    },
    /// Syncs take this long, or with `None` do not end until the fault does.
    Disk {
        nodes: Group,
        sync: Option<Delay>,
    },
    /// The wall clock jumps by `offset_nanos`, and both clocks run at `rate` times true speed.
    Clock {
        nodes: Group,
        offset_nanos: i64,
        rate: f64,
    },
    Messages {
        nodes: Group,
        faults: MessageFaults,
    },
    /// Starts a spare node and makes it a learner.
    Add(NodeId),
    /// Makes a learner a voter, once it has caught up.
    Promote(NodeId),
    /// Takes a node out of the membership, then stops it.
    Remove(Target),
    /// Kills `old` for good, and gives its vote to the spare `new` once that has caught up.
    Replace {
        old: Target,
        new: NodeId,
    },
    Transfer(Target),
}

impl Action {
    /// Every target that it names.
    pub fn targets(&self) -> Group {
        match self {
            Self::Kill(nodes)
            | Self::SilentDeath(nodes)
            | Self::PowerLoss(nodes)
            | Self::Stop(nodes)
            | Self::Wipe(nodes)
            | Self::Pause(nodes)
            | Self::Isolate(nodes)
            | Self::Disk { nodes, .. }
            | Self::Clock { nodes, .. }
            | Self::Messages { nodes, .. } => nodes.clone(),
            Self::Partition(groups) => groups.concat(),
            Self::Cut { from, to, .. } | Self::Link { from, to, .. } => [&from[..], to].concat(),
            Self::Add(node) | Self::Promote(node) => vec![Target::Node(*node)],
            Self::Remove(target) | Self::Transfer(target) => vec![target.clone()],
            Self::Replace { old, new } => vec![old.clone(), Target::Node(*new)],
        }
    }

    pub fn changes_membership(&self) -> bool {
        matches!(self, Self::Add(_) | Self::Promote(_) | Self::Remove(_) | Self::Replace { .. })
    }

    /// Whether it is never undone. Any other action lasts a while and then heals.
    pub fn is_permanent(&self) -> bool {
        self.changes_membership() || matches!(self, Self::Transfer(_))
    }
}

/// New values for one direction of a link. `None` keeps the present one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LinkChange {
    pub delay: Option<Delay>,
    pub jitter: Option<Duration>,
    pub loss: Option<f64>,
    pub burst: Option<Burst>,
    pub bandwidth: Option<u64>,
}

impl LinkChange {
    pub fn apply(&self, link: &mut LinkSpec) {
        if let Some(delay) = &self.delay {
            link.delay = delay.clone();
        }
        link.jitter = self.jitter.unwrap_or(link.jitter);
        link.loss = self.loss.unwrap_or(link.loss);
        link.burst = self.burst.or(link.burst);
        if self.bandwidth.is_some() {
            // A new bandwidth is the link's own, until the caller puts it on a line.
            (link.bandwidth, link.line) = (self.bandwidth, None);
        }
    }
}

/// What happens to single messages on their way into a node, above TCP.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MessageFaults {
    pub drop: f64,
    pub duplicate: f64,
    /// Drawn for each message, which reorders them.
    pub delay: Delay,
}

/// Repeated trials, each of which takes the leader out of a whole, caught-up cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failover {
    pub trials: usize,
    /// After this long a cluster starts no more trials, unless it has run none. A cell's clusters
    /// run side by side, so each has all of it.
    pub budget: Option<Duration>,
    pub fault: FailoverFault,
    /// Whether the fault takes the leader's whole region.
    pub whole_region: bool,
    /// Writes a second during the trials, from each site that writes.
    pub per_second: f64,
    /// How many followers have logs too short to win, as in the Raft paper's experiment.
    pub lagging: usize,
    /// The most clusters that share the trials. `None` is as many as the host can carry.
    pub clusters: Option<usize>,
    /// How long a trial waits before it counts as not recovered.
    pub give_up_after: Duration,
}

impl Failover {
    pub fn action(&self) -> Action {
        let group = vec![if self.whole_region { Target::LeaderRegion } else { Target::Leader }];
        match self.fault {
            FailoverFault::Kill => Action::Kill(group),
            FailoverFault::SilentDeath => Action::SilentDeath(group),
            FailoverFault::PowerLoss => Action::PowerLoss(group),
            FailoverFault::Stop => Action::Stop(group),
            FailoverFault::Pause => Action::Pause(group),
            FailoverFault::Isolate => Action::Isolate(group),
        }
    }

    /// What each trial does, such as `kill the leader`.
    pub fn describe(&self) -> String {
        let verb = match self.fault {
            FailoverFault::Kill => "kill",
            FailoverFault::SilentDeath => "silent death of",
            FailoverFault::PowerLoss => "power loss of",
            FailoverFault::Stop => "stop",
            FailoverFault::Pause => "pause",
            FailoverFault::Isolate => "isolate",
        };
        format!("{verb} the leader{}", if self.whole_region { "'s region" } else { "" })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FailoverFault {
    Kill,
    SilentDeath,
    PowerLoss,
    Stop,
    Pause,
    Isolate,
}
