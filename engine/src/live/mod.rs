//! The live driver: runs an experiment on real processes, in real time.

mod backend;
mod builtin_backend;
mod channel;
mod clock;
mod cluster;
mod cpu;
mod disk;
mod monitor;
mod node;
mod packet_probe;
mod processes;
mod readings;
mod runtime;

use std::future::poll_fn;
use std::path::Path;
use std::task::{Context, Poll};
use std::time::Duration;

use anyhow::Result;
pub use backend::{Backend, BackendFactory, Environment, Footprint, NO_SOCKET};
pub use builtin_backend::BuiltInFactory;
pub use clock::{Clock, Timer};
pub use cluster::Cluster;
use monitor::CHECK_INTERVAL;
pub use node::{role_line, serve};
pub use packet_probe::{PROBE_COMMAND, packet_engine_refusal, report_packet_engine};
pub use processes::{
    Process, Processes, log_name, set_process_name, supervisor_signals, tail, this_program,
};
use quorumbox_node::Time;
use quorumbox_node::live::Timer as _;
pub use readings::{DiskTimes, Readings, Timings};
pub use runtime::{Factories, LiveRuntime};
use tokio::task::coop::unconstrained;

use crate::experiment::{CompletedOp, Experiment, Input, Observations, Observer, Spec};

/// After this many turns in a row, the driver yields so that the runtime can poll its sockets.
const MAX_TURNS_PER_POLL: usize = 4;

/// Runs a whole experiment on the calling thread, with the nodes' data and logs in `folder`.
/// Timers may spin for the last `spin` before a deadline.
pub fn drive(
    live: &LiveRuntime,
    spec: Spec<'_>,
    spin: Duration,
    folder: &Path,
    observer: &mut dyn Observer,
) -> Result<(Observations, Readings)> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let mut driver = Driver::new(live, spec, spin, folder, observer)?;
        unconstrained(poll_fn(|cx| driver.poll(cx))).await?;
        Ok((driver.experiment.into_observations(), driver.cluster.finish()?))
    })
}

pub struct Driver<'a> {
    pub cluster: Cluster<'a>,
    pub experiment: Experiment<'a>,
    timer: Timer,
    observer: &'a mut dyn Observer,
    inputs: Vec<(Time, Input)>,
    completed: Vec<CompletedOp>,
    next_check: Time,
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
            completed: Vec::new(),
            next_check: Time::ZERO,
        })
    }

    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        for _ in 0..MAX_TURNS_PER_POLL {
            self.cluster.backend.poll(cx, &mut self.inputs)?;
            // Bookkeeping waits until the last turn's requests have been sent, so as not to delay
            // them.
            self.completed
                .drain(..)
                .try_for_each(|operation| self.observer.operation(operation))?;
            if self.experiment.is_done() {
                return Poll::Ready(Ok(()));
            }
            if self.next_check <= self.timer.now() {
                self.run_checks()?;
            }
            let deadline = self.experiment.deadline().min(self.next_check);
            if self.inputs.is_empty() && self.timer.poll_until(cx, deadline).is_pending() {
                return Poll::Pending;
            }
            self.inputs.drain(..).for_each(|(at, input)| self.experiment.observe(at, input));
            self.experiment.advance(self.timer.now());
            self.experiment.orders().try_for_each(|order| self.cluster.execute(order))?;
            self.completed.extend(self.experiment.completed());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    fn run_checks(&mut self) -> Result<()> {
        self.next_check = self.timer.now() + CHECK_INTERVAL;
        self.cluster.monitor.note_check();
        self.cluster.processes.check()?;
        let (now, stopped) = (self.timer.now(), self.cluster.processes.take_stopped()?);
        self.inputs.extend(stopped.into_iter().map(|node| (now, Input::Stopped(node))));
        self.observer.progress(self.experiment.progress())
    }
}
