//! Takes the [`Readings`] as an experiment passes its milestones.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use quorumbox_netem::{Probe, run_queue_wait, uptime};
use quorumbox_node::Time;

use super::backend::{Backend, Environment};
use super::cpu::CpuTime;
use super::processes::Processes;
use super::readings::Readings;
use crate::experiment::Milestone;

/// How often the driver checks for dead nodes and for having been suspended, and reports progress.
pub(super) const CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// Bounds the load that probes add, however many links there are.
const MAX_PROBES_PER_SECOND: u32 = 200;
const MIN_PROBE_INTERVAL: Duration = Duration::from_millis(25);
const MAX_PROBE_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Monitor {
    readings: Readings,
    probe: Option<Probe>,
    baseline: Option<Baseline>,
    /// The [`uptime`] of the last check. It is set from the start of the load until measuring ends.
    last_check: Option<Duration>,
}

struct Baseline {
    at: Time,
    core_waits: BTreeMap<u32, Duration>,
    cpu: Option<CpuTime>,
}

impl Monitor {
    pub(super) fn pass(
        &mut self,
        milestone: Milestone,
        env: &Environment<'_>,
        processes: &Processes,
        backend: &mut dyn Backend,
    ) -> Result<()> {
        let core_waits = |(_, ids): (_, Vec<u32>)| {
            ids.into_iter().filter_map(|id| Some((id, run_queue_wait(id)?)))
        };
        match milestone {
            Milestone::Booted => backend.write_back(),
            Milestone::Load => {
                if !env.cell.topology.direct {
                    let pairs: Vec<_> = env.cell.topology.pairs().collect();
                    let interval = Duration::from_secs(pairs.len() as u64) / MAX_PROBES_PER_SECOND;
                    let interval = interval.clamp(MIN_PROBE_INTERVAL, MAX_PROBE_INTERVAL);
                    self.probe = Some(env.network.probe(&pairs, interval)?);
                }
                self.last_check = Some(uptime());
            }
            Milestone::Fault => self.stop_probing(),
            Milestone::MeasuringStarts => {
                self.last_check.get_or_insert_with(uptime);
                env.network.take_stats();
                backend.start_timing_disks();
                self.baseline = Some(Baseline {
                    at: env.clock.now(),
                    core_waits: processes.programs().flat_map(core_waits).collect(),
                    cpu: CpuTime::read(),
                });
            }
            Milestone::MeasuringEnds => {
                self.note_check();
                self.last_check = None;
                let baseline = self.baseline.take().expect("measuring starts before it ends");
                let elapsed = env.clock.now() - baseline.at;
                let since_baseline = |(id, wait): (u32, Duration)| {
                    wait.saturating_sub(baseline.core_waits.get(&id).copied().unwrap_or_default())
                };
                let waited = (processes.programs())
                    .filter_map(|node| core_waits(node).map(since_baseline).reduce(|a, b| a + b));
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

    pub(super) fn note_check(&mut self) {
        if let Some(last) = &mut self.last_check {
            let now = uptime();
            let overdue = now.saturating_sub(std::mem::replace(last, now) + CHECK_INTERVAL);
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
        let lacks_terms = backend.lacks_terms();
        Readings { disks: backend.disk_times(), server, remarks, lacks_terms, ..self.readings }
    }
}
