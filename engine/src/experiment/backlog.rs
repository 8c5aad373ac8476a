//! Uses latencies to distinguish a queue that grows without bound from one that drains.
//!
//! As in CoDel (RFC 8289), there is a standing queue while no operation completes promptly. A stall
//! or an election causes a queue that soon drains, and a slow server one of constant length. Only
//! overload makes the minimum latency keep rising until operations time out.

use std::time::Duration;

use quorumbox_model::cell::Cell;
use quorumbox_node::{Term, Time};

use super::operation::{CompletedOp, Kind};

/// An operation is late if it takes twice the usual time and this much more, which is more than a
/// busy host adds to every operation.
pub const QUEUE_DELAY: Duration = Duration::from_millis(50);
/// A queue is judged in periods of this many usual latencies, which is longer than TCP's sawtooth
/// where loss is high...
const PERIOD_LATENCIES: u32 = 20;
/// ...and at least this long, and with at least this many operations.
const MIN_PERIOD: Duration = Duration::from_secs(1);
const MIN_OPERATIONS: u32 = 20;
/// A period is bad if this share of its operations fail, or if the minimum latency rises by this
/// share of its length. Either means that this share of the load was not served.
const SHORTFALL: f64 = 0.02;
/// This many bad periods in a row are overload.
const BAD_PERIODS: u32 = 4;
/// Near a link or disk limit, queue length varies at random, so it must rise for longer to count.
/// [`BAD_PERIODS`] still applies to periods in which operations fail.
const BAD_PERIODS_NEAR_LIMIT: u32 = 12;

pub(super) struct Backlog {
    /// The writes and the reads of each client site. One flow may queue while the others do not.
    flows: Vec<[Flow; 2]>,
}

struct Flow {
    /// This flow's operations as a fraction of the cell's load.
    share: f64,
    ideal: Duration,
    fastest: Duration,
    deadline: Duration,
    is_near_limit: bool,
    queue: Option<Queue>,
}

#[derive(Default)]
struct Queue {
    since: Time,
    term: Term,
    /// Whether one leader has kept completing operations for a while. Until then the queue may be
    /// due to an outage.
    is_served: bool,
    /// The highest minimum latency of any period.
    depth: Duration,
    /// How many periods in a row were bad. `None` during the first period.
    bad_periods: Option<u32>,
    /// How many periods in a row had too many failed operations.
    failing_periods: u32,
    /// Successes a second, in the best period.
    served: f64,
    period: Period,
}

#[derive(Default)]
struct Period {
    start: Time,
    last_success: Time,
    successes: u32,
    errors: u32,
    shortest: Option<Duration>,
}

impl Backlog {
    /// `ideals` are by client site.
    pub(super) fn new(cell: &Cell, ideals: &[Duration], is_near_limit: bool) -> Self {
        let sites = cell.topology.clients.iter().zip(ideals).map(|(site, &ideal)| {
            let reads = cell.workload.reads_of(site);
            let follow_ups =
                if cell.workload.read_after_write.is_empty() { 0.0 } else { 1.0 - reads };
            [1.0 - reads, reads + follow_ups].map(|part| Flow {
                is_near_limit,
                ..Flow::new(site.share * part, ideal, cell.client.deadline)
            })
        });
        Self { flows: sites.collect() }
    }

    /// Takes each completed operation, with the highest term so far. Once the backlog is certain to
    /// keep growing, returns the rate that the cluster served.
    pub(super) fn observe(&mut self, operation: &CompletedOp, term: Term) -> Option<f64> {
        let flow = &mut self.flows[operation.site][usize::from(operation.kind == Kind::Read)];
        let took = operation.complete - operation.invoke;
        flow.observe(operation.complete, operation.result.error().is_none().then_some(took), term)
    }

    /// Whether there is a queue that has yet to drain or level off.
    pub(super) fn is_undecided(&self) -> bool {
        let mut queues = self.flows.iter().flatten().filter_map(|flow| flow.queue.as_ref());
        queues.any(|queue| queue.bad_periods != Some(0))
    }
}

impl Flow {
    fn new(share: f64, ideal: Duration, deadline: Duration) -> Self {
        Self { share, ideal, fastest: deadline, deadline, is_near_limit: false, queue: None }
    }

    /// `took` is `None` for an error.
    fn observe(&mut self, now: Time, took: Option<Duration>, term: Term) -> Option<f64> {
        self.fastest = self.fastest.min(took.unwrap_or(Duration::MAX));
        let usual = self.fastest.max(self.ideal);
        let late = (usual * 2 + QUEUE_DELAY).min((usual + self.deadline) / 2);
        self.queue.take_if(|queue| !queue.is_served && queue.term != term);
        match took {
            Some(took) if took <= late => self.queue = None,
            Some(_) if self.queue.is_none() => self.queue = Some(Queue::new(now, term)),
            _ => {}
        }
        let queue = self.queue.as_mut()?;
        queue.is_served |= took.is_some() && now - queue.since >= late;
        queue.period.add(now, took);
        if queue.period.is_over(now, (usual * PERIOD_LATENCIES).max(MIN_PERIOD)) {
            queue.end_period(now);
            self.queue.take_if(|queue| !queue.is_served);
        }
        let enough = if self.is_near_limit { BAD_PERIODS_NEAR_LIMIT } else { BAD_PERIODS };
        let grows =
            |it: &&Queue| it.bad_periods >= Some(enough) || it.failing_periods >= BAD_PERIODS;
        self.queue.as_ref().filter(grows).map(|queue| queue.served / self.share)
    }
}

impl Queue {
    fn new(since: Time, term: Term) -> Self {
        Self { since, term, period: Period::starting(since), ..Self::default() }
    }

    fn end_period(&mut self, now: Time) {
        let period = std::mem::replace(&mut self.period, Period::starting(now));
        let (length, shortest) = (now - period.start, period.shortest.unwrap_or_default());
        let grew = shortest > self.depth + length.mul_f64(SHORTFALL);
        let failed = f64::from(period.errors) > SHORTFALL * f64::from(period.operations());
        // Once every latency exceeds the deadline nothing succeeds, however much work the servers
        // do.
        let serving =
            if self.bad_periods.is_none() { period.last_success - period.start } else { length };
        self.served = self.served.max(f64::from(period.successes) / serving.as_secs_f64());
        self.failing_periods = if failed { self.failing_periods + 1 } else { 0 };
        self.depth = self.depth.max(shortest);
        self.bad_periods = Some(if grew || failed { self.bad_periods.unwrap_or(0) + 1 } else { 0 });
    }
}

impl Period {
    fn starting(start: Time) -> Self {
        Self { start, last_success: start, successes: 0, errors: 0, shortest: None }
    }

    fn add(&mut self, now: Time, took: Option<Duration>) {
        let Some(took) = took else { return self.errors += 1 };
        (self.last_success, self.successes) = (now, self.successes + 1);
        self.shortest = Some(self.shortest.map_or(took, |shortest| shortest.min(took)));
    }

    fn operations(&self) -> u32 {
        self.successes + self.errors
    }

    fn is_over(&self, now: Time, length: Duration) -> bool {
        now - self.start >= length && self.operations() >= MIN_OPERATIONS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;
    const DEADLINE_MS: u64 = 2000;

    /// Runs a minute of one operation a millisecond, with an ideal of 2 ms. `delivery` gives each
    /// its latency and the term in which it ends. Returns the second of the verdict, and the rate
    /// served.
    fn verdict(delivery: impl Fn(u64) -> (u64, u64)) -> Option<(u64, f64)> {
        let mut flow = Flow::new(1.0, Duration::from_millis(2), Duration::from_millis(DEADLINE_MS));
        let result = |sent| {
            let (took, term) = delivery(sent);
            (sent + took.min(DEADLINE_MS), (took < DEADLINE_MS).then_some(took), term)
        };
        let mut results: Vec<_> = (0..60_000).map(result).collect();
        results.sort_unstable();
        results.into_iter().find_map(|(at, took, term)| {
            let served =
                flow.observe(Time(at * MS), took.map(Duration::from_millis), Term(term))?;
            Some((at / 1000, served))
        })
    }

    #[test]
    fn a_server_that_falls_behind_is_found_with_the_rate_that_it_serves() {
        for capacity in [950, 800, 500, 100] {
            let (second, served) = verdict(|sent| (2 + sent * 1000 / capacity - sent, 1)).unwrap();
            assert!(second <= 6, "{capacity}: after {second} s");
            assert!((served / capacity as f64 - 1.0).abs() < 0.02, "{capacity}: {served}");
        }
    }

    #[test]
    fn elections_caused_by_overload_do_not_hide_it() {
        assert!(verdict(|sent| (2 + sent, 1 + sent / 300)).is_some());
    }

    #[test]
    fn a_stall_is_not_overload_however_long() {
        for stall in [300_u64, 1500, 20_000] {
            let wait =
                |sent: u64| if sent < 1000 { 0 } else { (1000 + stall - 1).saturating_sub(sent) };
            assert_eq!(verdict(|sent| (2 + wait(sent), 1)), None, "{stall}");
        }
    }

    #[test]
    fn a_queue_that_levels_off_is_not_overload() {
        assert_eq!(verdict(|sent| (2 + (sent / 4).min(400), 1)), None);
    }

    #[test]
    fn errors_beside_prompt_answers_are_not_overload() {
        assert_eq!(verdict(|sent| ([2, 300, DEADLINE_MS][sent as usize % 3], 1)), None);
    }

    #[test]
    fn short_lived_leaders_are_not_overload() {
        let took =
            |sent: u64| if sent > 0 && sent % 100 > 5 { DEADLINE_MS } else { 2 + sent.min(900) };
        assert_eq!(verdict(|sent| (took(sent), (sent + took(sent)) / 100)), None);
    }
}
