//! The live driver: runs an experiment on real processes, in real time.

mod backend;
mod built_in;
mod clock;
mod cluster;
mod control;
mod cpu;
mod disk;
mod engine;
mod node;
mod processes;
mod readings;
mod runtime;

use std::future::poll_fn;
use std::path::Path;
use std::task::{Context, Poll};
use std::time::Duration;

use anyhow::Result;
pub use backend::{Backend, BackendFactory, Environment, Footprint, NO_SOCKET};
pub use built_in::BuiltInFactory;
pub use clock::{Clock, Timer};
pub use cluster::Cluster;
pub use engine::{PROBE_COMMAND, packet_engine_refusal, report_packet_engine};
pub use node::{role_line, serve};
pub use processes::{Process, Processes, log_name, tail, take_own_name, this_program};
use quorumbox_node::Time;
use quorumbox_node::live::Timer as _;
pub use readings::{DiskTimes, Readings, Timings};
pub use runtime::{Factories, LiveRuntime};
use tokio::task::coop::unconstrained;

use crate::experiment::{Experiment, Findings, Finished, Input, Observer, Spec};

/// How often the driver looks for dead nodes, notes whether it was stopped, and reports progress.
const ROUNDS_INTERVAL: Duration = Duration::from_millis(100);
/// After this many turns in a row, the driver lets the runtime look at its sockets.
const MAX_TURNS_PER_POLL: usize = 4;

/// Runs a whole experiment on the calling thread, with the nodes' data and logs in `folder`.
/// Timers may spin for the last `spin` before a deadline.
pub fn drive(
    live: &LiveRuntime,
    spec: Spec<'_>,
    spin: Duration,
    folder: &Path,
    observer: &mut dyn Observer,
) -> Result<(Findings, Readings)> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let mut driver = Driver::new(live, spec, spin, folder, observer)?;
        unconstrained(poll_fn(|cx| driver.poll(cx))).await?;
        Ok((driver.experiment.into_findings(), driver.cluster.finish()?))
    })
}

pub struct Driver<'a> {
    pub cluster: Cluster<'a>,
    pub experiment: Experiment<'a>,
    timer: Timer,
    observer: &'a mut dyn Observer,
    inputs: Vec<(Time, Input)>,
    finished: Vec<Finished>,
    next_rounds: Time,
}

impl<'a> Driver<'a> {
    /// Must be called within a runtime. The arguments are those of [`drive`].
    pub fn new(
        live: &'a LiveRuntime,
        spec: Spec<'a>,
        spin: Duration,
        folder: &Path,
        observer: &'a mut dyn Observer,
    ) -> Result<Self> {
        let cluster = Cluster::new(live, spec, spin, folder)?;
        Ok(Self {
            timer: cluster.env.clock.timer(spin)?,
            cluster,
            experiment: Experiment::new(spec),
            observer,
            inputs: Vec::new(),
            finished: Vec::new(),
            next_rounds: Time::ZERO,
        })
    }

    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        for _ in 0..MAX_TURNS_PER_POLL {
            self.cluster.poll(cx, &mut self.inputs)?;
            // Only now that the last turn's requests have left is there time for bookkeeping.
            self.finished.drain(..).try_for_each(|operation| self.observer.operation(operation))?;
            if self.experiment.is_done() {
                return Poll::Ready(Ok(()));
            }
            if self.next_rounds <= self.timer.now() {
                self.make_rounds()?;
            }
            let deadline = self.experiment.deadline().min(self.next_rounds);
            if self.inputs.is_empty() && self.timer.poll_until(cx, deadline).is_pending() {
                return Poll::Pending;
            }
            self.inputs.drain(..).for_each(|(at, input)| self.experiment.observe(at, input));
            self.experiment.advance(self.timer.now());
            self.experiment.orders().try_for_each(|order| self.cluster.carry_out(order))?;
            self.finished.extend(self.experiment.finished());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    fn make_rounds(&mut self) -> Result<()> {
        self.next_rounds = self.timer.now() + ROUNDS_INTERVAL;
        self.cluster.instruments.note_rounds();
        self.cluster.processes.check()?;
        self.observer.progress(self.experiment.progress())
    }
}
