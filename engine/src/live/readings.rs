//! Measurements of quorumbox's own timing accuracy during a run, for the self-check.

use std::time::Duration;

use hdrhistogram::Histogram;
use quorumbox_model::results::Server;
use quorumbox_netem::{PairRtts, Stats};
use quorumbox_node::Time;
use serde::{Deserialize, Serialize};

#[derive(Default)]
pub struct Readings {
    pub links: Vec<PairRtts>,
    pub switch: Stats,
    /// Over the cluster's whole life, those whose dialler the relay could not identify.
    pub refused_connections: u64,
    /// By node.
    pub disks: Vec<DiskTimes>,
    /// The greatest share of the time that any node spent waiting for a core.
    pub core_wait: Option<f64>,
    /// The share of all cores' time that went to other programs, or to other virtual machines.
    pub foreign_cpu: Option<f64>,
    /// The longest delay of the driver's periodic check under load, as when the run was stopped by
    /// a signal or the machine was suspended.
    pub longest_stop: Duration,
    pub server: Option<Server>,
    pub remarks: Vec<String>,
    pub lacks_terms: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct DiskTimes {
    /// By how much emulated syncs overran.
    pub lateness: Timings,
    /// The median sync of a real disk.
    pub real_sync: Option<Duration>,
}

/// A small histogram, exact to 1%, that can be sent between processes.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "Vec<(u64, u64)>", from = "Vec<(u64, u64)>")]
pub struct Timings(pub Histogram<u64>);

impl Timings {
    pub fn record(&mut self, time: Duration) {
        self.0.record(Time::from(time).0).expect("the histogram grows as needed");
    }
}

impl Default for Timings {
    fn default() -> Self {
        Self(Histogram::new(2).expect("two significant digits are within the crate's range"))
    }
}

impl From<Timings> for Vec<(u64, u64)> {
    fn from(timings: Timings) -> Self {
        let steps = timings.0.iter_recorded();
        steps.map(|step| (step.value_iterated_to(), step.count_at_value())).collect()
    }
}

impl From<Vec<(u64, u64)>> for Timings {
    fn from(counts: Vec<(u64, u64)>) -> Self {
        let mut timings = Self::default();
        for (nanos, count) in counts {
            timings.0.record_n(nanos, count).expect("the histogram grows as needed");
        }
        timings
    }
}
