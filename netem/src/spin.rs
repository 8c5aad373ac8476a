//! When the engine's thread stays awake. An idle core takes tens of microseconds to wake, which
//! would be added to every packet; but a core that spins is lost to the nodes.

use std::time::Duration;

/// How long before a deadline the thread wakes, to spin for the rest.
const MARGIN: Duration = Duration::from_micros(100);
/// Spinning before deadlines gets one part in this many of a core...
const SHARE_DIVISOR: u32 = 4;
/// ...and can save up this much.
const MAX_SAVED: Duration = Duration::from_millis(5);
/// A round of the loop that took longer was spent forwarding, or on another thread.
const IDLE_ROUND: Duration = Duration::from_micros(5);

/// Traffic is steady once it has gone on for `STEADY_AFTER` with no gap above `STEADY_GAP`. A load
/// of 200 operations a second is; an idle cluster's heartbeats are not.
const STEADY_AFTER: Duration = Duration::from_millis(25);
const STEADY_GAP: Duration = Duration::from_millis(6);
/// If the core is wanted for over half of a `REVIEW`, the thread gives it up for a `REST`.
const REVIEW: Duration = Duration::from_millis(40);
const REST: Duration = Duration::from_secs(1);

/// What to do when nothing is due yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wait {
    /// Until this time, if any, or until a descriptor is ready.
    Sleep(Option<Duration>),
    /// Poll again at once: a deadline is moments away.
    Spin,
    /// Poll again, after any other thread that wants the core.
    Watch,
}

#[derive(Default)]
pub(crate) struct SpinPolicy {
    last: Option<(Duration, Wait)>,
    allowance: Duration,
    traffic_since: Duration,
    last_traffic: Duration,
    /// Time spent watching since the last review, and the part of it that was not idle.
    watched: Duration,
    displaced: Duration,
    resting_until: Duration,
}

impl SpinPolicy {
    pub(crate) fn note_traffic(&mut self, now: Duration) {
        if now - self.last_traffic > STEADY_GAP {
            self.traffic_since = now;
        }
        self.last_traffic = now;
    }

    /// A cluster that is measured alone, under steady load, is watched without a pause. Clusters
    /// side by side need the core more, and keep it from going cold themselves.
    pub(crate) fn wait(
        &mut self,
        now: Duration,
        deadline: Option<Duration>,
        networks: usize,
    ) -> Wait {
        self.account(now);
        let steady = now - self.last_traffic <= STEADY_GAP
            && self.last_traffic - self.traffic_since >= STEADY_AFTER;
        let wait = if networks == 1 && steady && now >= self.resting_until {
            Wait::Watch
        } else if self.allowance < MARGIN {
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
        self.allowance = MAX_SAVED.min(self.allowance + round / SHARE_DIVISOR);
        match wait {
            Wait::Sleep(_) => {}
            Wait::Spin => self.allowance = self.allowance.saturating_sub(round.min(IDLE_ROUND)),
            Wait::Watch => {
                self.watched += round;
                self.displaced += round.saturating_sub(IDLE_ROUND);
            }
        }
        if self.displaced > REVIEW / 2 {
            self.resting_until = now + REST;
        }
        if self.displaced > REVIEW / 2 || self.watched >= REVIEW {
            (self.watched, self.displaced) = Default::default();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of a second spent awake, with a packet due every `gap` microseconds, when a round
    /// of the loop takes `round`.
    fn awake(gap: u64, networks: usize, round: u64) -> f64 {
        let [gap, round] = [gap, round].map(Duration::from_micros);
        let (mut policy, mut due) = (SpinPolicy::default(), gap);
        let (mut now, mut awake) = (Duration::ZERO, Duration::ZERO);
        while now < Duration::from_secs(1) {
            if due <= now {
                policy.note_traffic(now);
                due = now + gap;
            }
            match policy.wait(now, Some(due), networks) {
                Wait::Sleep(until) => now = until.unwrap(),
                Wait::Spin | Wait::Watch => (now, awake) = (now + round, awake + round),
            }
        }
        awake.as_secs_f64()
    }

    #[test]
    fn only_a_lone_busy_cluster_on_a_free_core_is_watched() {
        assert!(awake(5000, 1, 1) > 0.95);
        assert!((0.001..0.003).contains(&awake(50_000, 1, 1)), "heartbeats");
        assert!((0.2..0.26).contains(&awake(80, 50, 1)), "a crowd");
        assert!(awake(5000, 1, 50) < 0.05, "a contended core");
    }
}
