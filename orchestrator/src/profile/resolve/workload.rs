//! A cell's load, retry policy and failover trials, with their derived defaults.

use std::time::Duration;

use quorumbox_model::cell::{
    Arrivals, Failover, FailoverFault, KeyChoice, Load, RetryPolicy, Workload,
};
use quorumbox_model::ideal::{Pace, tidy};
use quorumbox_model::settings::{
    Checked, Either, Problem, Rate, Share, Under, bounded, ensure, limits, wait, within,
};

use crate::profile::rates::DEFAULT_RATE;
use crate::profile::syntax::{self, FailoverTarget};

const IN_FLIGHT: usize = 1000;
const DURATION: Duration = Duration::from_secs(4);
const KEYS: usize = 1000;
pub(super) const VALUE_BYTES: usize = 256;
/// YCSB's default.
const ZIPF_EXPONENT: f64 = 0.99;
const TRIALS: usize = 100;
/// The default number of trials is lowered, to no fewer than `FEWEST_TRIALS`, so that their
/// timeouts add up to no more than this.
const TIMEOUTS_IN_ALL: Duration = Duration::from_mins(10);
const FEWEST_TRIALS: usize = 10;
/// A client that waited out a longer timeout would report its own patience as the outage.
const LONGEST_USUAL_ATTEMPT: Duration = Duration::from_secs(5);

pub(super) fn workload(written: &syntax::Workload, pace: Pace) -> Checked<Workload> {
    let [reads, cas, deletes] =
        [written.reads, written.cas, written.deletes].map(|s| s.map_or(0.0, |s| s.0));
    let sum = reads + cas + deletes;
    ensure!(sum <= 1.0 + 1e-9, "reads, cas and deletes add up to {}; keep to 100%", Share(sum));
    let probes = written.read_after_write.iter().flat_map(|delays| delays.iter());
    let read_after_write: Vec<_> = probes.map(|delay| delay.0).collect();
    let single = matches!(written.key_choice, Some(Either::Short(syntax::KeyChoice::Single)));
    let keys = bounded("keys", written.keys, 1..=limits::KEYS)?;
    ensure!(!single || keys.is_none_or(|keys| keys == 1), at "keys", "`key_choice: single` has one key; remove this");
    let value_size = written.value_size.map(|size| size.0 as u64);
    // TCP doubles its window each round trip, and has left slow start after ten.
    let warmup = tidy((pace.rtt * 10).clamp(Duration::from_millis(500), Duration::from_secs(2)));
    Ok(Workload {
        load: load(written)?,
        warmup: within("warmup", written.warmup, Duration::ZERO)?.unwrap_or(warmup),
        duration: wait("duration", written.duration)?.unwrap_or(DURATION),
        reads,
        cas,
        deletes,
        keys: keys.unwrap_or(if single { 1 } else { KEYS }) as u64,
        key_choice: key_choice(written, !read_after_write.is_empty()).under("key_choice")?,
        value_size: bounded("value_size", value_size, 0..=limits::VALUE_BYTES)?
            .unwrap_or(VALUE_BYTES),
        read_after_write,
        rate_lowered: false,
        ends_if_overloaded: true,
    })
}

fn load(written: &syntax::Workload) -> Checked<Load> {
    let in_flight = bounded("in_flight", written.in_flight, 1..=limits::IN_FLIGHT)?;
    let Some(per_second) = written.rate.map_or(Some(DEFAULT_RATE), |Rate(rate)| rate) else {
        return Ok(Load::Closed { in_flight: in_flight.unwrap_or(IN_FLIGHT) });
    };
    let fix = "only a closed loop keeps a number in flight; add `rate: max`, or remove this";
    ensure!(in_flight.is_none() || written.rate.is_some(), at "in_flight", "{fix}");
    let arrivals = match written.arrivals {
        Some(syntax::Arrivals::Poisson) => Arrivals::Poisson,
        Some(syntax::Arrivals::Even) | None => Arrivals::Even,
    };
    Ok(Load::Open { per_second, arrivals })
}

fn key_choice(written: &syntax::Workload, probes: bool) -> Checked<KeyChoice> {
    use syntax::KeyChoice as Word;
    Ok(match &written.key_choice {
        // A probe measures its own write best when no other write to the key is close in time.
        None if probes => KeyChoice::Sequential,
        None | Some(Either::Short(Word::Uniform | Word::Single)) => KeyChoice::Uniform,
        Some(Either::Short(Word::Sequential)) => KeyChoice::Sequential,
        Some(Either::Short(Word::Zipf)) => KeyChoice::Zipf { exponent: ZIPF_EXPONENT },
        Some(Either::Full(syntax::Zipf { zipf })) => {
            ensure!((0.0..=10.0).contains(zipf), at "zipf", "write an exponent from 0 to 10");
            KeyChoice::Zipf { exponent: *zipf }
        }
    })
}

/// `stall` is the longest that the system itself waits for a silent node, such as its least
/// election timeout.
pub(super) fn retry_policy(
    written: &syntax::Client,
    stall: Duration,
    load: Load,
    pace: Pace,
) -> Checked<RetryPolicy> {
    let attempt = wait("attempt_timeout", written.attempt_timeout)?;
    // A closed loop queues by design, and giving up on what waits would only add to the load.
    let queueing = Duration::from_secs(if matches!(load, Load::Closed { .. }) { 2 } else { 0 });
    let attempt = attempt
        .unwrap_or(stall.min(LONGEST_USUAL_ATTEMPT).max(tidy(pace.operation * 2)).max(queueing));
    // Room for an election, a split vote and another election. Long timeouts seldom split a vote.
    let elections = (stall * 8).min(stall * 2 + Duration::from_secs(30));
    let deadline = tidy(elections.max(attempt * 3).max(Duration::from_secs(2))).min(limits::WAIT);
    let deadline = wait("deadline", written.deadline)?.unwrap_or(deadline);
    let backoff = tidy((stall / 12).clamp(Duration::from_millis(2), Duration::from_millis(60)));
    Ok(RetryPolicy {
        deadline,
        attempt_timeout: attempt.min(deadline),
        retry: written.retry.unwrap_or(true),
        backoff: within("backoff", written.backoff, Duration::from_micros(100))?.unwrap_or(backoff),
    })
}

/// `None` for no trials.
pub(super) fn failover(
    written: &syntax::Failover,
    election: Duration,
    usual_budget: Option<Duration>,
) -> Checked<Option<Failover>> {
    // Several writes are waiting by the time that an election can end.
    let usual_rate = (4.0 / election.as_secs_f64()).clamp(4.0, 500.0).round();
    let per_second = written.rate.map_or(Some(usual_rate), |Rate(rate)| rate);
    let give_up = (election * 20).min(election * 3 + Duration::from_secs(60));
    let give_up = give_up.clamp(Duration::from_secs(10), limits::WAIT);
    let usual_trials =
        (TIMEOUTS_IN_ALL.div_duration_f64(election) as usize).clamp(FEWEST_TRIALS, TRIALS);
    let failover = Failover {
        trials: bounded("trials", written.trials, 0..=limits::TRIALS)?.unwrap_or(usual_trials),
        budget: wait("budget", written.budget)?.or(usual_budget),
        fault: written.fault.unwrap_or(FailoverFault::Kill),
        whole_region: written.target == Some(FailoverTarget::LeaderRegion),
        per_second: per_second
            .ok_or_else(|| Problem::at("rate", "write a number of writes a second"))?,
        lagging: bounded("lagging", written.lagging, 0..=limits::NODES)?.unwrap_or(0),
        clusters: bounded("clusters", written.clusters, 1..=limits::TRIALS)?,
        give_up_after: wait("give_up_after", written.give_up_after)?.unwrap_or(give_up),
    };
    Ok(Some(failover).filter(|failover| failover.trials > 0))
}
