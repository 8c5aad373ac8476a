//! How well the instrument kept time while it measured: the raw material of the self-check.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use quorumbox_model::results::Server;
use quorumbox_netem::{HostId, Network, PairRtts, Probe, Stats, run_queue_wait, uptime};
use quorumbox_node::Time;
use serde::{Deserialize, Serialize};

use super::ROUNDS_INTERVAL;
use super::backend::{Backend, Environment};
use super::cpu::CpuTime;
use super::processes::Processes;
use crate::experiment::Milestone;

/// However many links there are, their probes add no more than this to the load.
const MAX_PROBES_PER_SECOND: u32 = 200;
const SHORTEST_PROBE_INTERVAL: Duration = Duration::from_millis(25);

#[derive(Default)]
pub struct Readings {
    pub links: Vec<PairRtts>,
    pub switch: Stats,
    /// By node.
    pub disks: Vec<DiskTimes>,
    /// The greatest share of the time that any node spent waiting for a core.
    pub core_wait: Option<f64>,
    /// The share of all cores' time that went to other programs, or to other virtual machines.
    pub foreign_cpu: Option<f64>,
    /// The most by which the driver's rounds were overdue under load, as when the run was stopped
    /// by a signal or the machine was suspended.
    pub longest_stop: Duration,
    pub server: Option<Server>,
    pub remarks: Vec<String>,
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
pub struct Timings(pub hdrhistogram::Histogram<u64>);

impl Timings {
    pub fn record(&mut self, time: Duration) {
        self.0.record(Time::from(time).0).expect("the histogram grows as needed");
    }
}

impl Default for Timings {
    fn default() -> Self {
        Self(
            hdrhistogram::Histogram::new(2)
                .expect("two significant digits are within the crate's range"),
        )
    }
}

impl From<Timings> for Vec<(u64, u64)> {
    fn from(timings: Timings) -> Self {
        timings
            .0
            .iter_recorded()
            .map(|step| (step.value_iterated_to(), step.count_at_value()))
            .collect()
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

/// Takes the readings as an experiment passes its milestones.
#[derive(Default)]
pub(super) struct Instruments {
    readings: Readings,
    probe: Option<Probe>,
    baseline: Option<Baseline>,
    /// By [`uptime`], from the start of the load until measuring ends.
    last_rounds: Option<Duration>,
}

struct Baseline {
    at: Time,
    core_waits: BTreeMap<u32, Duration>,
    cpu: Option<CpuTime>,
}

impl Instruments {
    pub(super) fn pass(
        &mut self,
        milestone: Milestone,
        env: &Environment<'_>,
        processes: &Processes,
        backend: &mut dyn Backend,
    ) -> Result<()> {
        let core_waits = || processes.ids().filter_map(|(_, id)| Some((id, run_queue_wait(id)?)));
        match milestone {
            Milestone::Load => {
                if !env.cell.topology.direct {
                    self.probe = Some(probe(&env.network, env.cell.topology.pairs().collect())?);
                }
                self.last_rounds = Some(uptime());
            }
            Milestone::Fault => self.stop_probing(),
            Milestone::MeasuringStarts => {
                self.last_rounds.get_or_insert_with(uptime);
                env.network.take_stats();
                backend.start_timing_disks();
                self.baseline = Some(Baseline {
                    at: env.clock.now(),
                    core_waits: core_waits().collect(),
                    cpu: CpuTime::read(),
                });
            }
            Milestone::MeasuringEnds => {
                self.note_rounds();
                self.last_rounds = None;
                let baseline = self.baseline.take().expect("measuring starts before it ends");
                let elapsed = env.clock.now() - baseline.at;
                let waited = core_waits().map(|(id, wait)| {
                    wait.saturating_sub(baseline.core_waits.get(&id).copied().unwrap_or_default())
                });
                self.readings.core_wait = waited.max().map(|wait| wait.div_duration_f64(elapsed));
                self.readings.foreign_cpu = CpuTime::read()
                    .zip(baseline.cpu)
                    .map(|(now, then)| now.foreign_share_since(&then));
                self.readings.switch = env.network.take_stats();
                backend.stop_timing_disks();
                backend.start_comparing();
                self.stop_probing();
            }
        }
        Ok(())
    }

    pub(super) fn note_rounds(&mut self) {
        if let Some(last) = &mut self.last_rounds {
            let now = uptime();
            let overdue = now.saturating_sub(std::mem::replace(last, now) + ROUNDS_INTERVAL);
            self.readings.longest_stop = self.readings.longest_stop.max(overdue);
        }
    }

    fn stop_probing(&mut self) {
        if let Some(probe) = self.probe.take() {
            self.readings.links = probe.finish();
        }
    }

    pub(super) fn finish(self, backend: &mut dyn Backend) -> Readings {
        let (server, remarks) = (backend.server(), backend.remarks());
        Readings { disks: backend.disk_times(), server, remarks, ..self.readings }
    }
}

fn probe(network: &Network, pairs: Vec<(HostId, HostId)>) -> Result<Probe> {
    let interval = Duration::from_secs(pairs.len() as u64) / MAX_PROBES_PER_SECOND;
    Ok(network
        .probe(&pairs, interval.clamp(SHORTEST_PROBE_INTERVAL, Duration::from_millis(500)))?)
}
