//! The load: when each operation starts, from which site, and what it does.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::ops::Range;
use std::time::Duration;

use quorumbox_model::cell::{Arrivals, Cell, KeyChoice, Load};
use quorumbox_netem::{Rng, rng};
use quorumbox_node::{Consistency, OpId, Outcome, Reason, Request, Time};
use rand::RngExt;
use rand_distr::{Exp1, Zipf};
use rustc_hash::FxHashMap;

use super::operation::{Codec, CompletedOp, KeyId, Kind, OpResult, Tag};
use super::order::Order;

/// Bounds a turn, so that the driver still collects outcomes when the generator has fallen behind.
const MAX_STARTS_PER_TURN: usize = 1024;

/// Which operations a load is made of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mix {
    Workload,
    /// In equal parts from the sites that write.
    OnlyPuts,
}

enum Schedule {
    Stopped,
    /// The next operation is due `slots` intervals after `origin`, so rounding never accumulates.
    Open {
        origin: Time,
        interval_nanos: f64,
        slots: f64,
        arrivals: Arrivals,
    },
    /// When each idle client may send its next operation, and its site, soonest first.
    Closed {
        ready: VecDeque<(Time, usize)>,
        backing_off: VecDeque<(Time, usize)>,
    },
}

/// An operation that has yet to be sent.
#[derive(Clone, Copy)]
pub(super) struct Planned {
    pub(super) site: usize,
    pub(super) key: KeyId,
    pub(super) kind: Kind,
    pub(super) intended: Time,
    pub(super) consistency: Option<Consistency>,
}

struct InFlight {
    planned: Planned,
    invoke: Time,
    /// Whether the load's schedule started it. In a closed loop, its completion starts the next.
    scheduled: bool,
}

pub(super) struct Generator<'a> {
    cell: &'a Cell,
    schedule: Schedule,
    mix: Mix,
    arrival_rng: Rng,
    choice_rng: Rng,
    zipf: Option<Zipf<f64>>,
    /// Each site's part of the load.
    shares: Vec<f64>,
    /// Credits for smooth weighted round-robin, which spaces each site's operations evenly.
    credit: Vec<f64>,
    codec: Codec,
    submitted: u64,
    keys_chosen: u64,
    follow_up_reads: BinaryHeap<Reverse<(Time, usize, KeyId)>>,
    follow_ups_planned: usize,
    in_flight: FxHashMap<OpId, InFlight>,
    /// The recording time, and how many operations that were due in it are still in flight.
    window: Range<Time>,
    in_window: usize,
    /// Every key that may have been written, with the value last seen there, which a cas expects.
    written: FxHashMap<KeyId, Option<Tag>>,
}

impl<'a> Generator<'a> {
    pub(super) fn new(cell: &'a Cell, seed: u64) -> Self {
        let workload = &cell.workload;
        let zipf = match workload.key_choice {
            KeyChoice::Zipf { exponent } => Some(
                Zipf::new(workload.keys as f64, exponent)
                    .expect("a profile has keys and a valid exponent"),
            ),
            _ => None,
        };
        Self {
            cell,
            schedule: Schedule::Stopped,
            mix: Mix::Workload,
            arrival_rng: rng(seed, "arrivals"),
            choice_rng: rng(seed, "operations"),
            zipf,
            shares: Vec::new(),
            credit: vec![0.0; cell.topology.clients.len()],
            codec: Codec::new(workload.value_size),
            submitted: 0,
            keys_chosen: 0,
            follow_up_reads: BinaryHeap::new(),
            follow_ups_planned: 0,
            in_flight: FxHashMap::default(),
            window: Time::NEVER..Time::NEVER,
            in_window: 0,
            written: FxHashMap::default(),
        }
    }

    pub(super) fn start(&mut self, now: Time, load: Load, mix: Mix) {
        let (sites, writing) = (&self.cell.topology.clients, self.cell.writing_sites());
        let share = |site: usize| match mix {
            Mix::Workload => sites[site].share,
            Mix::OnlyPuts => f64::from(writing.contains(&site)) / writing.len() as f64,
        };
        (self.mix, self.shares) = (mix, (0..sites.len()).map(share).collect());
        self.schedule = match load {
            // A random phase keeps the load from falling in step with heartbeats and faults.
            Load::Open { per_second, arrivals } => Schedule::Open {
                origin: now,
                interval_nanos: 1e9 / per_second,
                slots: self.arrival_rng.random(),
                arrivals,
            },
            Load::Closed { in_flight } => Schedule::Closed {
                ready: (0..in_flight).map(|_| (now, self.next_site())).collect(),
                backing_off: VecDeque::new(),
            },
        };
    }

    pub(super) fn stop(&mut self) {
        self.schedule = Schedule::Stopped;
        self.follow_up_reads.clear();
    }

    pub(super) fn is_stopped(&self) -> bool {
        matches!(self.schedule, Schedule::Stopped)
    }

    pub(super) fn set_window(&mut self, window: Range<Time>) {
        let due = self.in_flight.values().filter(|op| window.contains(&op.planned.intended));
        (self.in_window, self.window) = (due.count(), window);
    }

    pub(super) fn in_flight_from_window(&self) -> usize {
        self.in_window
    }

    pub(super) fn in_flight(&self) -> usize {
        self.in_flight.len()
    }

    /// About how many bytes the operations so far take on the wire, if each carries a value.
    pub(super) fn bytes_submitted(&self) -> u64 {
        self.submitted * self.cell.workload.message_bytes() as u64
    }

    pub(super) fn written_keys(&self) -> Vec<KeyId> {
        let mut keys: Vec<_> = self.written.keys().copied().collect();
        keys.sort_unstable();
        keys
    }

    /// When the next operation is due.
    pub(super) fn deadline(&self) -> Time {
        self.next_arrival()
            .min(self.follow_up_reads.peek().map_or(Time::NEVER, |Reverse((due, ..))| *due))
    }

    fn next_arrival(&self) -> Time {
        match &self.schedule {
            Schedule::Stopped => Time::NEVER,
            Schedule::Open { origin, interval_nanos, slots, .. } => {
                *origin + Duration::from_nanos((slots * interval_nanos) as u64)
            }
            Schedule::Closed { ready, backing_off } => {
                let first =
                    |queue: &VecDeque<(Time, _)>| queue.front().map_or(Time::NEVER, |it| it.0);
                first(ready).min(first(backing_off))
            }
        }
    }

    pub(super) fn advance(&mut self, now: Time, orders: &mut Vec<Order>) {
        while let Some(&Reverse((intended, site, key))) = self.follow_up_reads.peek()
            && intended <= now
        {
            self.follow_up_reads.pop();
            let planned = Planned { site, key, kind: Kind::Read, intended, consistency: None };
            orders.push(self.submit(now, planned, false));
        }
        for _ in 0..MAX_STARTS_PER_TURN {
            let intended = self.next_arrival();
            if intended > now {
                break;
            }
            let site = self.take_arrival(intended);
            let planned = self.plan(site, intended);
            orders.push(self.submit(now, planned, true));
        }
    }

    /// Moves the schedule past the arrival that is due at `due`, and returns its site.
    fn take_arrival(&mut self, due: Time) -> usize {
        match &mut self.schedule {
            Schedule::Stopped => unreachable!("a stopped schedule has nothing due"),
            Schedule::Open { slots, arrivals, .. } => {
                *slots += match arrivals {
                    Arrivals::Even => 1.0,
                    Arrivals::Poisson => self.arrival_rng.sample::<f64, _>(Exp1),
                };
                self.next_site()
            }
            Schedule::Closed { ready, backing_off } => {
                let first =
                    ready.pop_front_if(|(at, _)| *at == due).or_else(|| backing_off.pop_front());
                first.expect("an arrival is due").1
            }
        }
    }

    fn next_site(&mut self) -> usize {
        for (credit, share) in self.credit.iter_mut().zip(&self.shares) {
            *credit += share;
        }
        let most_credit =
            self.credit.iter_mut().enumerate().rev().max_by(|a, b| a.1.total_cmp(b.1));
        let (site, credit) = most_credit.expect("a cell has a client");
        *credit -= 1.0;
        site
    }

    /// Chooses the key and kind of an operation from this site.
    fn plan(&mut self, site: usize, intended: Time) -> Planned {
        let workload = &self.cell.workload;
        let key = KeyId(match (&self.zipf, workload.key_choice) {
            (Some(zipf), _) => self.choice_rng.sample(zipf) as u64 - 1,
            (None, KeyChoice::Sequential) => self.keys_chosen % workload.keys,
            (None, _) => self.choice_rng.random_range(0..workload.keys),
        });
        self.keys_chosen += 1;

        let reads = workload.reads_of(&self.cell.topology.clients[site]);
        let is_read = self.choice_rng.random::<f64>() < reads;
        let among_writes = self.choice_rng.random::<f64>() * (1.0 - workload.reads);
        let value = self.next_tag();
        let kind = match self.mix {
            Mix::Workload if is_read => Kind::Read,
            Mix::Workload if among_writes < workload.cas => {
                Kind::Cas { expect: self.written.get(&key).copied().flatten(), value }
            }
            Mix::Workload if among_writes < workload.cas + workload.deletes => Kind::Write(None),
            _ => Kind::Write(Some(value)),
        };
        Planned { site, key, kind, intended, consistency: None }
    }

    /// The tag for the next operation to be submitted.
    pub(super) fn next_tag(&self) -> Tag {
        Tag(self.submitted + 1)
    }

    pub(super) fn submit(&mut self, now: Time, planned: Planned, scheduled: bool) -> Order {
        let Planned { site, key, kind, intended, consistency } = planned;
        self.submitted += 1;
        let id = OpId(self.submitted);
        self.in_flight.insert(id, InFlight { planned, invoke: now, scheduled });
        self.in_window += usize::from(self.window.contains(&intended));
        if kind != Kind::Read {
            self.written.entry(key).or_default();
        }
        let (key, operation) = (self.codec.key(key), self.codec.operation(kind));
        Order::Submit { site, id, request: Request { key, operation, consistency } }
    }

    pub(super) fn finish(&mut self, now: Time, id: OpId, outcome: Outcome) -> CompletedOp {
        let op = self.in_flight.remove(&id).expect("an operation has one outcome");
        let Planned { site, key, kind, intended, .. } = op.planned;
        let result = self.codec.result(outcome);
        self.in_window -= usize::from(self.window.contains(&intended));
        if self.cell.workload.cas > 0.0 {
            self.remember(key, kind, &result);
        }
        if op.scheduled {
            self.follow_up(now, site, key, &result);
        }
        CompletedOp { site, key, kind, intended, invoke: op.invoke, complete: now, result }
    }

    /// Ends every operation in flight with an error. No outcome may be observed afterwards.
    pub(super) fn abandon(&mut self, now: Time) -> Vec<CompletedOp> {
        let mut ids: Vec<_> = self.in_flight.keys().copied().collect();
        ids.sort_unstable();
        let abandon = |id| {
            let is_read = self.in_flight[&id].planned.kind == Kind::Read;
            let outcome = if is_read { Outcome::Failed } else { Outcome::Unknown };
            self.finish(now, id, outcome(Reason::Overloaded))
        };
        ids.into_iter().map(abandon).collect()
    }

    fn remember(&mut self, key: KeyId, kind: Kind, result: &OpResult) {
        let seen = match (kind, result) {
            (Kind::Write(value), OpResult::Written) => value,
            (Kind::Cas { value, .. }, OpResult::Written) => Some(value),
            (_, OpResult::Read(value) | OpResult::Mismatch(value)) => *value,
            _ => return,
        };
        self.written.entry(key).and_modify(|value| *value = seen);
    }

    fn follow_up(&mut self, now: Time, site: usize, key: KeyId, result: &OpResult) {
        match &mut self.schedule {
            Schedule::Stopped => return,
            Schedule::Open { .. } => {}
            Schedule::Closed { ready, .. } if result.error().is_none() => {
                ready.push_back((now, site))
            }
            Schedule::Closed { backing_off, .. } => {
                backing_off.push_back((now + self.cell.client.backoff, site))
            }
        }
        let delays = &self.cell.workload.read_after_write;
        if self.mix == Mix::Workload && *result == OpResult::Written && !delays.is_empty() {
            // In a history, a read that starts at the very moment a write ends is not after it.
            let delay = delays[self.follow_ups_planned % delays.len()].max(Duration::from_nanos(1));
            self.follow_up_reads.push(Reverse((now + delay, site, key)));
            self.follow_ups_planned += 1;
        }
    }
}
