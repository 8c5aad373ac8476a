//! The event loop of the switch, the relay, a probe and a sync supervisor: one thread that serves
//! descriptors and meets deadlines to within microseconds.

use std::io;
use std::os::fd::AsRawFd;
use std::sync::mpsc::{self, Receiver, SyncSender, TryRecvError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use mio::event::Event;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Registry, Token, Waker};

use crate::time::{Alarm, now};

/// The token of descriptors whose only job is to end a sleep.
pub(crate) const WAKE: Token = Token(usize::MAX);
const MAX_QUEUED_CALLS: usize = 64;
const EVENTS_PER_TURN: usize = 64;

/// What a [`Worker`] runs.
pub(crate) trait Service: Send + 'static {
    /// Takes note of a descriptor that it registered.
    fn ready(&mut self, _event: &Event, _registry: &Registry) {}

    /// Does a bounded amount of what is due, and says when to come back.
    fn turn(&mut self, registry: &Registry) -> Option<Duration>;
}

/// How a worker waits for a deadline.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Waiting {
    Sleep,
    /// Sleeps until shortly before it, then polls. Only one thread of a run should.
    SleepThenSpin,
}

type Call<S> = Box<dyn FnOnce(&mut S, &Registry) + Send>;

/// The handle of a service's thread, which ends when this is dropped.
pub(crate) struct Worker<S> {
    running: Option<(SyncSender<Call<S>>, JoinHandle<()>)>,
    waker: Waker,
}

impl<S: Service> Worker<S> {
    pub(crate) fn spawn(
        name: &str,
        waiting: Waiting,
        build: impl FnOnce(&Registry) -> io::Result<S>,
    ) -> io::Result<Self> {
        let poll = Poll::new()?;
        let waker = Waker::new(poll.registry(), WAKE)?;
        let alarm = Alarm::new()?;
        watch(poll.registry(), &alarm, WAKE)?;
        let service = build(poll.registry())?;
        let (sender, calls) = mpsc::sync_channel(MAX_QUEUED_CALLS);
        let event_loop = EventLoop { poll, alarm, waiting, allowance: SpinAllowance::default() };
        let thread = thread::Builder::new()
            .name(name.into())
            .spawn(move || event_loop.run(service, calls))?;
        Ok(Self { running: Some((sender, thread)), waker })
    }

    /// Runs `job` on the worker's thread between two turns, and waits for it.
    pub(crate) fn call<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut S, &Registry) -> T + Send + 'static,
    ) -> T {
        let (reply, result) = mpsc::sync_channel(1);
        let (calls, _) = self.running.as_ref().expect("it runs until dropped");
        let call = move |service: &mut S, registry: &Registry| {
            reply.send(job(service, registry)).expect("the caller is waiting");
        };
        calls.send(Box::new(call)).expect("the worker has not panicked");
        self.waker.wake().expect("the worker can be woken");
        result.recv().expect("the worker has not panicked")
    }
}

impl<S> Drop for Worker<S> {
    fn drop(&mut self) {
        if let Some((calls, thread)) = self.running.take() {
            drop(calls);
            if self.waker.wake().is_ok() {
                // A panic there has been printed, and has failed every call since.
                let _ = thread.join();
            }
        }
    }
}

/// Reports to the service, under `token`, whenever `fd` has something new to read.
pub(crate) fn watch(registry: &Registry, fd: &impl AsRawFd, token: Token) -> io::Result<()> {
    registry.register(&mut SourceFd(&fd.as_raw_fd()), token, Interest::READABLE)
}

struct EventLoop {
    poll: Poll,
    alarm: Alarm,
    waiting: Waiting,
    allowance: SpinAllowance,
}

const MARGIN: Duration = Duration::from_micros(100);
const LINGER: Duration = Duration::from_micros(50);

impl EventLoop {
    fn run<S: Service>(mut self, mut service: S, calls: Receiver<Call<S>>) {
        #[cfg(target_os = "linux")]
        crate::sys::prefer_short_slices();
        let mut events = Events::with_capacity(EVENTS_PER_TURN);
        let mut last_due = Duration::ZERO;
        loop {
            let deadline = service.turn(self.poll.registry());
            let timeout = self.prepare_wait(deadline, last_due);
            match self.poll.poll(&mut events, timeout) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                result => result.expect("polling valid descriptors succeeds"),
            }
            last_due = deadline
                .filter(|deadline| *deadline <= now() + Duration::from_micros(3))
                .map_or(last_due, |_| now());
            for event in events.iter().filter(|event| event.token() != WAKE) {
                service.ready(event, self.poll.registry());
            }
            loop {
                match calls.try_recv() {
                    Ok(call) => call(&mut service, self.poll.registry()),
                    Err(TryRecvError::Empty) => break,
                    Err(TryRecvError::Disconnected) => return,
                }
            }
        }
    }

    /// The timeout for the next poll: zero to stay awake, or none, with the alarm set.
    fn prepare_wait(&mut self, deadline: Option<Duration>, last_due: Duration) -> Option<Duration> {
        let now = now();
        if deadline.is_some_and(|deadline| deadline <= now) {
            return Some(Duration::ZERO);
        }
        let may_spin = self.waiting == Waiting::SleepThenSpin && self.allowance.remains(now);
        let margin = if may_spin { MARGIN } else { Duration::ZERO };
        let wake_at = deadline.map(|deadline| deadline.saturating_sub(margin));
        if may_spin && (wake_at.is_some_and(|at| at <= now) || now < last_due + LINGER) {
            self.allowance.spinning = true;
            // A node that a packet has just woken may be waiting for this very core.
            thread::yield_now();
            return Some(Duration::ZERO);
        }
        if let Some(at) = wake_at {
            self.alarm.ring_by(now, at);
        }
        None
    }
}

/// Keeps spinning to a share of one core. With many clusters some deadline is always near, and
/// the nodes need the core more; a busy core also wakes quickly without help.
#[derive(Default)]
struct SpinAllowance {
    left: Duration,
    updated: Duration,
    spinning: bool,
}

impl SpinAllowance {
    const MOST_SAVED: Duration = Duration::from_millis(5);
    /// A longer round of the loop was spent forwarding, or on another thread.
    const LONGEST_ROUND: Duration = Duration::from_micros(5);

    fn remains(&mut self, now: Duration) -> bool {
        let elapsed = now - std::mem::replace(&mut self.updated, now);
        self.left = (self.left + elapsed / 3).min(Self::MOST_SAVED);
        if std::mem::take(&mut self.spinning) {
            self.left = self.left.saturating_sub(elapsed.min(Self::LONGEST_ROUND));
        }
        self.left > MARGIN
    }
}
