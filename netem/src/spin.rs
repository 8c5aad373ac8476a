//! Decides when the engine's thread spins and when it sleeps. An idle core takes tens of
//! microseconds to wake, which would delay every packet, but spinning takes the core from the
//! nodes.

use std::time::Duration;

/// How long before a deadline the thread wakes, to spin for the rest.
const MARGIN: Duration = Duration::from_micros(100);
/// Spinning before deadlines may use one part in this many of a core.
const SHARE_DIVISOR: u32 = 4;
/// The most unused spinning time that can accumulate.
const MAX_SPIN_BUDGET: Duration = Duration::from_millis(5);
/// A loop iteration that took longer than this was forwarding packets, or was preempted.
const IDLE_ROUND: Duration = Duration::from_micros(5);

/// Traffic is steady once it has gone on for `STEADY_AFTER` with no gap above `STEADY_GAP`. A load
/// of 200 operations a second is; an idle cluster's heartbeats are not.
const STEADY_AFTER: Duration = Duration::from_millis(25);
const STEADY_GAP: Duration = Duration::from_millis(6);
/// If other work takes over half of a `CONTENTION_WINDOW`, busy polling stops for `BACKOFF`.
const CONTENTION_WINDOW: Duration = Duration::from_millis(40);
const BACKOFF: Duration = Duration::from_secs(1);

/// What to do when nothing is due yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wait {
    /// Until this time, if any, or until a descriptor is ready.
    Sleep(Option<Duration>),
    /// Poll again at once: a deadline is within `MARGIN`.
    Spin,
    /// Yield to any other runnable thread, then poll again.
    BusyPoll,
}

#[derive(Default)]
pub(crate) struct SpinPolicy {
    last: Option<(Duration, Wait)>,
    spin_budget: Duration,
    traffic_since: Duration,
    last_traffic: Duration,
    /// Time spent busy polling in this contention window, and the part of it that was not idle.
    polled: Duration,
    contended: Duration,
    backoff_until: Duration,
}

impl SpinPolicy {
    pub(crate) fn record_traffic(&mut self, now: Duration) {
        if now - self.last_traffic > STEADY_GAP {
            self.traffic_since = now;
        }
        self.last_traffic = now;
    }

    /// Busy polls for a single cluster under steady load. Several clusters need the core more, and
    /// their own work keeps it awake.
    pub(crate) fn wait(
        &mut self,
        now: Duration,
        deadline: Option<Duration>,
        networks: usize,
    ) -> Wait {
        self.account(now);
        let steady = now - self.last_traffic <= STEADY_GAP
            && self.last_traffic - self.traffic_since >= STEADY_AFTER;
        let wait = if networks == 1 && steady && now >= self.backoff_until {
            Wait::BusyPoll
        } else if self.spin_budget < MARGIN {
            Wait::Sleep(deadline)
        } else if deadline.is_some_and(|deadline| deadline <= now + MARGIN) {
            Wait::Spin
        } else {
            Wait::Sleep(deadline.map(|deadline| deadline - MARGIN))
        };
        self.last = Some((now, wait));
        wait
    }

    fn account(&mut self, now: Duration) {
        let Some((since, wait)) = self.last else { return };
        let round = now - since;
        self.spin_budget = MAX_SPIN_BUDGET.min(self.spin_budget + round / SHARE_DIVISOR);
        match wait {
            Wait::Sleep(_) => {}
            Wait::Spin => self.spin_budget = self.spin_budget.saturating_sub(round.min(IDLE_ROUND)),
            Wait::BusyPoll => {
                self.polled += round;
                self.contended += round.saturating_sub(IDLE_ROUND);
            }
        }
        if self.contended > CONTENTION_WINDOW / 2 {
            self.backoff_until = now + BACKOFF;
        }
        if self.contended > CONTENTION_WINDOW / 2 || self.polled >= CONTENTION_WINDOW {
            (self.polled, self.contended) = Default::default();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of a second spent awake, with a packet due every `gap` microseconds, when a loop
    /// iteration takes `round`.
    fn awake(gap: u64, networks: usize, round: u64) -> f64 {
        let [gap, round] = [gap, round].map(Duration::from_micros);
        let (mut policy, mut due) = (SpinPolicy::default(), gap);
        let (mut now, mut awake) = (Duration::ZERO, Duration::ZERO);
        while now < Duration::from_secs(1) {
            if due <= now {
                policy.record_traffic(now);
                due = now + gap;
            }
            match policy.wait(now, Some(due), networks) {
                Wait::Sleep(until) => now = until.unwrap(),
                Wait::Spin | Wait::BusyPoll => (now, awake) = (now + round, awake + round),
            }
        }
        awake.as_secs_f64()
    }

    #[test]
    fn busy_polling_needs_a_single_busy_cluster_and_a_free_core() {
        assert!(awake(5000, 1, 1) > 0.95);
        assert!((0.001..0.003).contains(&awake(50_000, 1, 1)), "heartbeats");
        assert!((0.2..0.26).contains(&awake(80, 50, 1)), "many clusters");
        assert!(awake(5000, 1, 50) < 0.05, "a contended core");
    }
}
