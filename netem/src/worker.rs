//! The event loop of the switch, the relay, a probe and an emulated disk: one thread that serves
//! descriptors and meets deadlines to within microseconds.

use std::io;
use std::os::fd::AsRawFd;
use std::sync::mpsc::{self, Receiver, SyncSender, TryRecvError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use mio::event::Event;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Registry, Token, Waker};

use crate::spin::{SpinPolicy, Wait};
use crate::time::{Alarm, now};

/// The token of descriptors that only wake the loop.
pub(crate) const WAKE: Token = Token(usize::MAX);
const MAX_QUEUED_CALLS: usize = 64;
const EVENTS_PER_TICK: usize = 64;

/// What a [`Worker`] runs.
pub(crate) trait Service: Send + 'static {
    /// Handles an event on a descriptor that the service registered.
    fn ready(&mut self, _event: &Event, _registry: &Registry) {}

    /// Does a bounded amount of the work that is due, and returns the next deadline.
    fn tick(&mut self, registry: &Registry) -> Option<Duration>;

    /// How many networks it carries. The loop never spins for a service that carries none.
    fn networks(&self) -> usize {
        0
    }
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
        build: impl FnOnce(&Registry) -> io::Result<S>,
    ) -> io::Result<Self> {
        let poll = Poll::new()?;
        let waker = Waker::new(poll.registry(), WAKE)?;
        let alarm = Alarm::new()?;
        watch(poll.registry(), &alarm, WAKE)?;
        let service = build(poll.registry())?;
        let (sender, calls) = mpsc::sync_channel(MAX_QUEUED_CALLS);
        let event_loop = EventLoop { poll, alarm, policy: SpinPolicy::default() };
        let thread = thread::Builder::new()
            .name(name.into())
            .spawn(move || event_loop.run(service, calls))?;
        Ok(Self { running: Some((sender, thread)), waker })
    }

    /// Runs `job` on the worker's thread between two ticks, and waits for it.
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
                // A panic on that thread has already been printed, and has failed every later call.
                let _ = thread.join();
            }
        }
    }
}

/// Registers `fd` for edge-triggered read events under `token`.
pub(crate) fn watch(registry: &Registry, fd: &impl AsRawFd, token: Token) -> io::Result<()> {
    registry.register(&mut SourceFd(&fd.as_raw_fd()), token, Interest::READABLE)
}

struct EventLoop {
    poll: Poll,
    alarm: Alarm,
    policy: SpinPolicy,
}

impl EventLoop {
    fn run<S: Service>(mut self, mut service: S, calls: Receiver<Call<S>>) {
        crate::process::prefer_short_slices();
        let mut events = Events::with_capacity(EVENTS_PER_TICK);
        let mut deadline = None;
        loop {
            let previous = std::mem::replace(&mut deadline, service.tick(self.poll.registry()));
            let now = now();
            if deadline != previous || !events.is_empty() {
                self.policy.record_traffic(now);
            }
            let timeout = self.prepare_wait(now, deadline, service.networks());
            match self.poll.poll(&mut events, timeout) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                result => result.expect("polling valid descriptors succeeds"),
            }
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
    fn prepare_wait(
        &mut self,
        now: Duration,
        deadline: Option<Duration>,
        networks: usize,
    ) -> Option<Duration> {
        let wait = match deadline {
            Some(deadline) if deadline <= now => Wait::Spin,
            _ if networks == 0 => Wait::Sleep(deadline),
            _ => self.policy.wait(now, deadline, networks),
        };
        match wait {
            Wait::Spin => {}
            Wait::BusyPoll => thread::yield_now(),
            Wait::Sleep(until) => {
                if let Some(at) = until {
                    self.alarm.fire_by(now, at);
                }
                return None;
            }
        }
        Some(Duration::ZERO)
    }
}
