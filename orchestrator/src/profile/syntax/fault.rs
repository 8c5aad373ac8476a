//! Faults and failover trials as they are written.

use quorumbox_model::cell::FailoverFault;
use quorumbox_model::settings::{
    Either, List, Name, Offset, Percent, Rate, Share, Span, SpanOrStalled,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Delay, Distribution, Link};
use crate::profile::random::FaultKind;

/// Nodes, zones, regions, `leader`, `follower`, `followers` or `leader-region`.
type Group = List<Name>;

/// One action, and when.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Fault {
    /// From the start of recording.
    pub(crate) at: Option<Span>,
    /// Without it, the fault lasts to the end.
    #[serde(rename = "for")]
    pub(crate) lasting: Option<Span>,
    /// Repeats the fault, from start to start.
    pub(crate) every: Option<Span>,
    /// How often in all. Without it, repeats go on to the end.
    pub(crate) times: Option<u64>,
    /// SIGKILL, and a restart from disk afterwards.
    pub(crate) kill: Option<Group>,
    /// A kill with no TCP reset.
    pub(crate) silent_death: Option<Group>,
    /// A silent death that also loses whatever was not synced.
    pub(crate) power_loss: Option<Group>,
    /// SIGTERM, and a restart afterwards.
    pub(crate) stop: Option<Group>,
    /// A kill, and a restart with an empty disk.
    pub(crate) wipe: Option<Group>,
    /// SIGSTOP.
    pub(crate) pause: Option<Group>,
    /// Cuts these off from everybody else.
    pub(crate) isolate: Option<Group>,
    /// Cuts every link between two different groups.
    pub(crate) partition: Option<Vec<Group>>,
    /// Two ends, or `from` and `to` for one direction.
    pub(crate) cut: Option<Either<Vec<Group>, OneWay>>,
    /// Changes the given settings of a link.
    pub(crate) link: Option<Link>,
    /// Slows or stalls syncs.
    pub(crate) disk: Option<SlowDisk>,
    pub(crate) clock: Option<Clock>,
    /// Drops, duplicates or delays single messages on their way into these nodes.
    pub(crate) messages: Option<Messages>,
    /// Starts a spare node as a learner.
    pub(crate) add: Option<Either<Name, Add>>,
    /// Makes a learner a voter.
    pub(crate) promote: Option<Name>,
    pub(crate) remove: Option<Name>,
    pub(crate) replace: Option<Replace>,
    /// Hands leadership to this node.
    pub(crate) transfer: Option<Name>,
    /// A mix of faults, drawn from the run's seed.
    pub(crate) random: Option<Random>,
}

impl Fault {
    /// The place that it gives a new node.
    pub(crate) fn place(&self) -> Option<&Name> {
        match &self.add {
            Some(Either::Full(add)) => add.place.as_ref(),
            _ => self.replace.as_ref()?.place.as_ref(),
        }
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct OneWay {
    pub(crate) from: Group,
    pub(crate) to: Group,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SlowDisk {
    pub(crate) nodes: Group,
    /// The time that a sync takes, or `stalled`.
    pub(crate) fsync: Either<SpanOrStalled, Distribution>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Clock {
    pub(crate) nodes: Group,
    /// A jump of the wall clock, such as -500ms.
    pub(crate) offset: Option<Offset>,
    /// The clock's speed: 110% runs fast.
    pub(crate) rate: Option<Percent>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Messages {
    pub(crate) nodes: Group,
    pub(crate) drop: Option<Share>,
    pub(crate) duplicate: Option<Share>,
    /// Drawn for each message, which reorders them.
    pub(crate) delay: Option<Delay>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Add {
    pub(crate) node: Name,
    /// Its region or zone. Without one, it is placed as in a larger size.
    #[serde(rename = "in")]
    pub(crate) place: Option<Name>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Replace {
    /// Is killed for good.
    pub(crate) old: Name,
    /// A spare node, which gets its vote.
    pub(crate) new: Name,
    /// The new node's region or zone. Without one, it is placed as in a larger size.
    #[serde(rename = "in")]
    pub(crate) place: Option<Name>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Random {
    /// The default is kill, silent-death, pause, isolate, partition, cut, link and disk.
    pub(crate) kinds: Option<List<FaultKind>>,
    /// The mean time from the start of one fault to the start of the next.
    pub(crate) gap: Option<Span>,
    /// The longest that one fault lasts.
    pub(crate) longest: Option<Span>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Failover {
    /// For each cell. The default is 100, or fewer if the system's timeouts are long.
    pub(crate) trials: Option<u64>,
    /// For each cell: no trial starts after this long. Only slow systems have a default.
    pub(crate) budget: Option<Span>,
    #[schemars(with = "Option<String>", extend("enum" = ["kill", "silent-death", "power-loss", "stop", "pause", "isolate"]))]
    pub(crate) fault: Option<FailoverFault>,
    pub(crate) target: Option<FailoverTarget>,
    /// Writes a second during the trials.
    pub(crate) rate: Option<Rate>,
    /// How many followers have logs too short to win, as in the Raft paper's experiment.
    pub(crate) lagging: Option<u64>,
    /// The most clusters that share the trials.
    pub(crate) clusters: Option<u64>,
    /// How long a trial waits before it counts as not recovered.
    pub(crate) give_up_after: Option<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum FailoverTarget {
    Leader,
    LeaderRegion,
}
