//! What each fault did, as `summary.json` has it. Times count from the start of recording.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Measure, MeasuredClient};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FaultSummary {
    /// What happened to whom, such as `kill n1 (leader)`.
    pub what: String,
    pub start_ms: f64,
    /// No later than the end of recording. A change that is never undone ends as it starts.
    pub end_ms: f64,
    /// The elections that are attributed to it.
    pub new_leaders: u64,
    /// From its healing until every replica had caught up, where that could be seen.
    pub caught_up_after_ms: Option<f64>,
    /// In the order of the cell's clients.
    pub clients: Vec<AroundFault>,
}

impl FaultSummary {
    /// Whether it is temporary, rather than a permanent change.
    pub fn heals(&self) -> bool {
        self.end_ms > self.start_ms
    }
}

/// Operations belong to the period in which they were due to start. `before` reaches back to the
/// previous fault and `after` up to the next; a period of no length is `None`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AroundFault {
    pub place: String,
    /// The more severe of the effects on its writes and its reads.
    pub effect: Effect,
    /// `None` for a kind of operation that the site never sent.
    pub writes: Option<Impact>,
    pub reads: Option<Impact>,
    pub before: Option<MeasuredClient>,
    pub during: Option<MeasuredClient>,
    pub after: Option<MeasuredClient>,
}

impl AroundFault {
    pub fn impact(&self, of: Measure) -> Option<&Impact> {
        if of == Measure::Write { &self.writes } else { &self.reads }.as_ref()
    }
}

/// In rising order of severity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    None,
    Unknown,
    Slowed,
    Stopped,
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What a fault did to one kind of operation from one site.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Impact {
    #[serde(flatten)]
    pub change: Change,
    /// The indexes of the other faults that could equally be the cause.
    pub together_with: Vec<usize>,
    /// The median after the fault, or after the stop that it caused. `None` if there are too few
    /// operations, or another fault interferes.
    pub afterwards: Option<Afterwards>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", tag = "effect")]
pub enum Change {
    None {
        /// If the median fell.
        faster: Option<Shift>,
        /// The period in which the compared operations were due.
        from_ms: f64,
        until_ms: f64,
        /// Whether other faults hide its effect for a part of its time.
        partly: bool,
    },
    Unknown,
    Slowed(Slowdown),
    Stopped(Stop),
}

impl Change {
    pub fn stop(&self) -> Option<&Stop> {
        if let Self::Stopped(stop) = self { Some(stop) } else { None }
    }

    pub fn slowdown(&self) -> Option<&Slowdown> {
        if let Self::Slowed(slowdown) = self { Some(slowdown) } else { None }
    }

    pub fn effect(&self) -> Effect {
        match self {
            Self::None { .. } => Effect::None,
            Self::Unknown => Effect::Unknown,
            Self::Slowed(_) => Effect::Slowed,
            Self::Stopped(_) => Effect::Stopped,
        }
    }
}

/// Of the operations that were due from `from_ms` to `until_ms`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slowdown {
    pub from_ms: f64,
    pub until_ms: f64,
    /// If the median rose.
    pub median: Option<Shift>,
    /// The share that took longer than `slow_over_ms`, or failed.
    pub slow_share: f64,
    pub slow_over_ms: f64,
    pub failed_share: f64,
}

/// The longest time for which operations waited and none succeeded.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stop {
    pub from_ms: f64,
    pub for_ms: f64,
    /// Whether any succeeded after it. If not, `for_ms` reaches to the end of recording.
    pub resumed: bool,
    /// Whether none that was due during the fault succeeded before its end.
    pub throughout: bool,
    /// How many stops are attributed to the fault, this one included.
    pub times: usize,
}

/// A median without a fault, and with it or after it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shift {
    pub from_ms: f64,
    pub to_ms: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", tag = "median")]
pub enum Afterwards {
    AsBefore,
    Slower(Shift),
    Faster(Shift),
}
