//! Splits cells into jobs, one cluster each, and decides which may run side by side.
//!
//! Clusters that mostly wait, on slow links or election timeouts, share the host up to a budget.
//! Those with very low latencies, or that measure the host's own speed, run alone.

use std::num::NonZeroUsize;
use std::time::Duration;

use quorumbox_engine::experiment::{Script, overloaded_duration};
use quorumbox_engine::live::{Footprint, LiveRuntime};
use quorumbox_model::cell::Load;
use quorumbox_model::plan::PlannedCell;
use quorumbox_model::results::Summary;
use quorumbox_model::system::Feature;
use quorumbox_netem::rng;
use rand::RngExt;

use super::{Driver, Run, why_no_trials};

/// Cells are scheduled in rounds of this many, so that a long run saves finished cells early.
const CELLS_PER_ROUND: usize = 16;
/// A cell whose ideal latency is below this runs alone.
const ALONE_BELOW: Duration = Duration::from_millis(10);
/// Sharing the host costs a little accuracy, so it is used only if recordings take longer in all.
const SHARE_ABOVE: Duration = Duration::from_secs(20);
const MAX_PROCESSES: f64 = 320.0;
/// The messages a second that clusters side by side may send in all, as measured to keep the
/// switch punctual on two cores.
const MAX_MESSAGES: f64 = 9_000.0;
/// The share of the host that recordings may fill. Their tolerances are tighter than the trials'.
const RECORDING_ROOM: f64 = 0.6;
/// Fewer would spend more time on starting clusters than on trials.
const MIN_TRIALS_PER_CLUSTER: usize = 3;
/// A simulated restart replays the whole log, which a fresh cluster keeps short.
const SIMULATED_TRIALS_PER_CLUSTER: usize = 20;
const KERNEL_PAUSE_PER_HOST: Duration = Duration::from_millis(8);

#[derive(Clone, Copy, Debug)]
pub(super) struct Job {
    pub(super) cell: usize,
    /// Its number among the cell's clusters.
    pub(super) cluster: usize,
    pub(super) script: Script,
    pub(super) seed: u64,
}

pub(super) struct Schedule<'a> {
    pub(super) run: &'a Run<'a>,
    pub(super) prediction: &'a Summary,
}

/// A share of the host.
#[derive(Clone, Copy, Default)]
struct Cost {
    processes: f64,
    messages: f64,
    open_files: f64,
}

impl Cost {
    /// Each limit is 1.
    const WHOLE_HOST: Self = Self { processes: 1.0, messages: 1.0, open_files: 1.0 };

    fn plus(self, other: Self) -> Self {
        Self {
            processes: self.processes + other.processes,
            messages: self.messages + other.messages,
            open_files: self.open_files + other.open_files,
        }
    }

    fn greatest(self) -> f64 {
        self.processes.max(self.messages).max(self.open_files)
    }
}

impl Schedule<'_> {
    pub(super) fn is_simulated(&self) -> bool {
        self.live().is_none()
    }

    fn live(&self) -> Option<&LiveRuntime> {
        match self.run.driver {
            Driver::Live(live) => Some(live),
            Driver::Sim => None,
        }
    }

    /// How many clusters it takes to run enough trials for a median within the cell's budget.
    fn clusters_for_a_median(&self, cell: usize) -> usize {
        /// A median needs 20, and some trials take longer than expected.
        const TRIALS: f64 = 24.0;
        let one = self.job(cell, 0, Script::Trials(1));
        // Restarting the node and moving the lead back take about as long as the failover.
        let all = self.length(&one).mul_f64(2.0 * TRIALS);
        self.budget(&one).map_or(1, |budget| all.div_duration_f64(budget).ceil() as usize)
    }

    /// The failover trials that a cell will really run.
    fn trials(&self, cell: usize) -> usize {
        match &self.run.plan.cells[cell].cell.failover {
            Some(failover) if why_no_trials(&self.prediction.cells[cell]).is_none() => {
                failover.trials
            }
            _ => 0,
        }
    }

    fn budget(&self, job: &Job) -> Option<Duration> {
        let failover = self.run.plan.cells[job.cell].cell.failover.as_ref()?;
        failover.budget.filter(|_| job.script != Script::Record)
    }

    fn has_low_latency(&self, cell: usize) -> bool {
        let ideal_ms = self.prediction.cells[cell].ideal_ms;
        ideal_ms.is_none_or(|ms| Duration::from_secs_f64(ms / 1e3) < ALONE_BELOW)
    }

    /// Every job, in waves that run one after another.
    pub(super) fn waves(&self) -> Vec<Vec<Job>> {
        let cells: Vec<_> = (0..self.run.plan.cells.len()).collect();
        let recording = |&cell: &usize| self.length(&self.job(cell, 0, Script::Record));
        let room = if cells.iter().map(recording).sum::<Duration>() > SHARE_ABOVE {
            RECORDING_ROOM
        } else {
            0.0
        };
        let mut waves = Vec::new();
        for round in cells.chunks(CELLS_PER_ROUND) {
            // Repeats show how runs differ, so they never run at the same time.
            for repeat in 0..self.run.repeats {
                let jobs = round.iter().map(|&cell| self.job(cell, repeat, Script::Record));
                waves.extend(self.pack(jobs, room));
            }
            waves.extend(self.pack(self.trial_jobs(round), 1.0));
        }
        waves
    }

    /// Waves for jobs that were disturbed: recordings alone, and trials with more room.
    pub(super) fn retry_waves(&self, jobs: Vec<Job>) -> Vec<Vec<Job>> {
        let (recordings, trials): (Vec<_>, Vec<_>) =
            jobs.into_iter().partition(|job| job.script == Script::Record);
        recordings.into_iter().map(|job| vec![job]).chain(self.pack(trials, 0.5)).collect()
    }

    fn job(&self, cell: usize, cluster: usize, script: Script) -> Job {
        let seed = rng(self.run.info.seed, &format!("cluster {cluster}")).random();
        Job { cell, cluster, script, seed }
    }

    /// Gives each cell as many clusters as lets all of the round's run at once. If even one each is
    /// too many, the cells take turns to fill the host, so that a slow one never holds it alone.
    fn trial_jobs(&self, round: &[usize]) -> Vec<Job> {
        let cells = || round.iter().copied().filter(|&cell| self.trials(cell) > 0);
        let one_each = cells()
            .map(|cell| self.cost(cell, Script::Trials(1)))
            .fold(Cost::default(), Cost::plus);
        let mut jobs = Vec::new();
        for cell in cells() {
            let trials = self.trials(cell);
            let wanted = if self.is_simulated() {
                trials.div_ceil(SIMULATED_TRIALS_PER_CLUSTER)
            } else {
                let fits = |cost: Cost| NonZeroUsize::new(cost.greatest().recip() as usize);
                let alone = fits(self.cost(cell, Script::Trials(1))).map_or(1, NonZeroUsize::get);
                let shared = fits(one_each).map_or(alone, NonZeroUsize::get);
                shared
                    .max(self.clusters_for_a_median(cell))
                    .min(alone)
                    .min(trials / MIN_TRIALS_PER_CLUSTER)
            };
            let failover = self.run.plan.cells[cell].cell.failover.as_ref();
            let most = failover.and_then(|failover| failover.clusters).unwrap_or(usize::MAX);
            // The longest cluster sets the pace, so take the fewest that keep it that short.
            let clusters = trials.div_ceil(trials.div_ceil(wanted.min(most).max(1)));
            for number in 0..clusters {
                let script = Script::Trials((trials + number) / clusters);
                jobs.push(self.job(cell, self.run.repeats + number, script));
            }
        }
        jobs
    }

    fn pack(&self, jobs: impl IntoIterator<Item = Job>, room: f64) -> Vec<Vec<Job>> {
        let jobs: Vec<_> = jobs.into_iter().collect();
        // A cell's clusters spend its budget together. In separate waves each would spend it anew.
        let groups = jobs.chunk_by(|a, b| a.cell == b.cell && self.budget(a).is_some());
        let cost = |group: &[Job]| {
            group
                .iter()
                .map(|job| self.cost(job.cell, job.script))
                .fold(Cost::default(), Cost::plus)
        };
        let mut costed: Vec<_> = groups.map(|group| (cost(group), group)).collect();
        // The largest first, so that the small ones fill the gaps.
        costed.sort_by(|a, b| b.0.greatest().total_cmp(&a.0.greatest()));
        let mut waves: Vec<(Cost, Vec<Job>)> = Vec::new();
        for (cost, group) in costed {
            match waves
                .iter_mut()
                .find(|(used, _)| self.is_simulated() || used.plus(cost).greatest() <= room)
            {
                Some((used, wave)) => {
                    *used = used.plus(cost);
                    wave.extend(group);
                }
                None => waves.push((cost, group.to_vec())),
            }
        }
        let mut waves: Vec<_> = waves.into_iter().map(|(_, wave)| wave).collect();
        waves.iter_mut().for_each(|wave| wave.sort_by_key(|job| (job.cell, job.cluster)));
        waves.sort_by_key(|wave| (wave[0].cell, wave[0].cluster));
        waves
    }

    /// The pause after starting or tearing down this job's cluster. Either keeps the kernel busy
    /// enough to make other clusters late.
    pub(super) fn kernel_pause(&self, job: &Job) -> Duration {
        KERNEL_PAUSE_PER_HOST * self.run.plan.cells[job.cell].cell.topology.links.len() as u32
    }

    /// Whether the job's latencies are so low that its timers should spin.
    pub(super) fn needs_spinning(&self, job: &Job) -> bool {
        job.script == Script::Record && self.has_low_latency(job.cell)
    }

    fn cost(&self, cell: usize, script: Script) -> Cost {
        let (planned, runs_alone) = (&self.run.plan.cells[cell], self.has_low_latency(cell));
        let PlannedCell { cell, system, .. } = planned;
        let per_second = match (script, cell.workload.load, &cell.failover) {
            _ if cell.has_real_disk() => return Cost::WHOLE_HOST,
            (Script::Trials(_), _, Some(failover)) => {
                failover.per_second * cell.writing_sites().len() as f64
            }
            (_, Load::Open { per_second, .. }, _) if !runs_alone => {
                let probes =
                    if cell.workload.read_after_write.is_empty() { 0.0 } else { per_second };
                per_second + probes
            }
            _ => return Cost::WHOLE_HOST,
        };
        let nodes = cell.topology.nodes.len() as f64;
        let heartbeats =
            system.timeouts().elections.map_or(0.0, |it| it.heartbeat.as_secs_f64().recip());
        let footprint =
            self.live().map_or(Footprint::BUILT_IN, |live| live.factory(&**system).footprint());
        let (process_weight, message_weight) = match script {
            Script::Trials(_) => (footprint.trial_weight, 1.0),
            _ => (footprint.weight, footprint.weight),
        };
        // For about half of a trial, a client asks every node who leads after each backoff.
        let searches = match script {
            Script::Trials(_) => 0.5 / cell.client.backoff.as_secs_f64(),
            _ => 0.0,
        };
        let messages = 2.0 * (nodes * (per_second + searches) + (nodes - 1.0) * heartbeats);
        Cost {
            processes: process_weight * nodes / MAX_PROCESSES,
            messages: message_weight * messages / MAX_MESSAGES,
            open_files: self.live().map_or(0.0, |live| live.share_of_open_files(planned, script)),
        }
    }

    /// About how long a wave takes, or if simulated, how much virtual time it covers.
    pub(super) fn estimate(&self, wave: &[Job]) -> Duration {
        let lengths = wave.iter().map(|job| self.length(job));
        if self.is_simulated() { lengths.sum() } else { lengths.max().unwrap_or_default() }
    }

    fn length(&self, job: &Job) -> Duration {
        let PlannedCell { cell, system, .. } = &self.run.plan.cells[job.cell];
        let rtt = cell.topology.slowest_rtt();
        let overhead = rtt * 12 + Duration::from_millis(200);
        match job.script {
            Script::Interactive { .. } => unreachable!("a run has no interactive job"),
            Script::Record if self.prediction.cells[job.cell].overloaded => {
                overhead + overloaded_duration(cell)
            }
            Script::Record => overhead + cell.workload.warmup + cell.workload.duration,
            Script::Trials(trials) => {
                let failover = system.timeouts().stall.mul_f64(1.4) + rtt * 8;
                // Without a transfer, it takes another failover to bring the leader back.
                let restarts = cell.leader.is_some() && !system.supports(Feature::LeaderTransfer);
                let all = failover.mul_f64(trials as f64) * if restarts { 2 } else { 1 };
                overhead + self.budget(job).map_or(all, |budget| all.min(budget + failover))
            }
        }
    }
}
