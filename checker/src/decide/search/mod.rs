//! The general case, which is NP-complete. One sweep through time tracks every reachable
//! configuration, and linearizes a step only when a completion forces it (just-in-time
//! linearization, from Lowe's "Testing for Linearizability", 2017). Nothing behind the sweep is
//! kept, so memory depends on concurrency and not on length.
//!
//! If there are too many configurations, two approximations bound the answer: a sweep that drops
//! some can prove success, and one that merges some can prove failure. If neither does, both are
//! repeated with a larger width, until nothing overflows and the sweep is exact.

mod bits;
mod config;
mod open;

use std::cell::LazyCell;

use self::bits::Bits;
use self::config::{Config, OptionalSteps, Overflow, Pool, Untried};
use self::open::Open;
use crate::budget::{Meter, Stop};
use crate::register::{Edge, EntryId, Event, Need, Register, Step, ValueId};

const FIRST_WIDTH: usize = 4;
const WIDTH_GROWTH: usize = 8;

/// The step at whose completion no valid order remains, if there is one.
type SweepResult = Result<Option<EntryId>, Stop>;

pub(super) fn first_failure(register: &Register, meter: &mut Meter) -> SweepResult {
    let events = register.events();
    let relaxed = LazyCell::new(|| relax(register));
    let mut width = FIRST_WIDTH;
    loop {
        for overflow in [Overflow::Drop, Overflow::Merge] {
            let mut sweep = Sweep::new(register, width, overflow);
            let failure = sweep.run(&events, meter)?;
            let exact = !sweep.trying.overflowed && !sweep.done.overflowed;
            if exact || failure.is_some() == (overflow == Overflow::Merge) {
                return Ok(failure);
            }
        }
        if let Some(relaxed) = &*relaxed
            && let Some(step) = Sweep::new(relaxed, width, Overflow::Merge).run(&events, meter)?
        {
            return Ok(Some(step));
        }
        width *= WIDTH_GROWTH;
    }
}

/// Turns each optional cas into a write; `None` if there are none. That only adds orders, and
/// leaves one count of optional steps for each value, which merging is much less likely to lose.
fn relax(register: &Register) -> Option<Register> {
    let mut relaxed = register.clone();
    let cas = relaxed.steps.iter_mut().filter(|step| step.is_optional() && step.need != Need::Any);
    let changed = cas.map(|step| step.need = Need::Any).count();
    (changed > 0).then_some(relaxed)
}

struct Sweep<'a> {
    steps: &'a [Step],
    open: Open<'a>,
    frontier: Vec<Config>,
    /// During a completion, the configurations in which that step has not happened, and has.
    trying: Pool,
    done: Pool,
}

impl<'a> Sweep<'a> {
    fn new(register: &'a Register, width: usize, overflow: Overflow) -> Self {
        let (pending, applied, used) = (Bits::default(), Bits::default(), OptionalSteps::default());
        Self {
            steps: &register.steps,
            open: Open::new(register),
            frontier: vec![Config { value: ValueId::UNSEEN, pending, applied, used }],
            trying: Pool::new(width, overflow),
            done: Pool::new(width, overflow),
        }
    }

    fn run(&mut self, events: &[Event], meter: &mut Meter) -> SweepResult {
        for event in events {
            let step = &self.steps[event.step as usize];
            meter.charge(self.frontier.len(), 0)?;
            match event.edge {
                Edge::Invoke => self.invoke(event.step, step),
                Edge::Complete => self.complete(event.step, step, meter)?,
            }
            if self.frontier.is_empty() {
                return Ok(Some(step.source));
            }
        }
        Ok(None)
    }

    fn invoke(&mut self, index: u32, step: &Step) {
        let Some(slot) = self.open.open(index) else { return };
        for config in &mut self.frontier {
            if step.put.is_some() || !step.need.admits(config.value) {
                config.pending.insert(slot);
            }
        }
    }

    /// Extends each configuration in every way that ends with this step. Steps that could follow it
    /// are left for the next completion.
    fn complete(&mut self, index: u32, step: &Step, meter: &mut Meter) -> Result<(), Stop> {
        let slot = self.open.slot(index);
        let happened = |config: &Config| match step.put {
            Some(_) => config.applied.contains(slot),
            None => !config.pending.contains(slot),
        };
        if self.frontier.iter().all(happened) {
            self.frontier.iter_mut().for_each(|config| config.applied.remove(slot));
            self.open.close(index);
            return Ok(());
        }
        let Self { trying, done, open, frontier, .. } = self;
        let place = |trying: &mut Pool, done: &mut Pool, mut config: Config, untried| {
            if happened(&config) {
                config.applied.remove(slot);
                done.insert(config, Untried::None)
            } else {
                trying.insert(config, untried)
            }
        };
        for config in frontier.drain(..) {
            let passes_unseen = !happened(&config) && !config.pending.contains(slot);
            let work = if passes_unseen { done.insert(config.clone(), Untried::None) } else { 0 };
            let work = work + place(trying, done, config, Untried::All);
            meter.charge(work, trying.bytes + done.bytes)?;
        }
        while let Some((config, untried)) = trying.next_untried() {
            let mut work = 1;
            open.successors(&config, untried, step.complete, |next, untried| {
                work += place(trying, done, next, untried);
            });
            meter.charge(work, trying.bytes + done.bytes)?;
        }
        trying.drain().for_each(drop);
        frontier.extend(done.drain());
        self.retire_optional();
        self.open.close(index);
        Ok(())
    }

    /// Keeps configurations small by forgetting the optional steps that all of them have used.
    fn retire_optional(&mut self) {
        let Some((first, others)) = self.frontier.split_first() else { return };
        let mut common = first.used.clone();
        others.iter().for_each(|config| common.intersect(&config.used));
        if common.iter().next().is_some() {
            self.frontier.iter_mut().for_each(|config| config.used.subtract(&common));
            common.iter().for_each(|kind| self.open.retire(kind));
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::Xoshiro256PlusPlus;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::{History, Op, Outcome, Record};

    /// Overlapping operations on two values and absence, with random results.
    fn random_register(seed: u64) -> Register {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut history = History::new();
        for _ in 0..14 {
            let [expect, value] =
                [(); 2].map(|()| [None, Some("a"), Some("b")][rng.random_range(0..3)]);
            let cas = Op::Cas { expect, value };
            let op = [Op::Read(value), Op::Write(value), cas, cas][rng.random_range(0..4)];
            let outcome = if rng.random_bool(0.15) { Outcome::Unknown } else { Outcome::Ok };
            let invoke = rng.random_range(0..10);
            let record = Record::ok(0, "x", op, invoke, invoke + rng.random_range(0..10));
            history.push(&Record { outcome, ..record }).unwrap();
        }
        Register::new(&history.keys[0], None).unwrap()
    }

    /// Small histories seldom overflow at the real widths, so brute force alone would miss this.
    #[test]
    fn dropping_is_sound_for_success_and_merging_for_failure() {
        let (mut lost, mut invented) = (0, 0);
        for seed in 0..5000 {
            let register = random_register(seed);
            let passes = |register: &Register, width, overflow| {
                let mut meter = Meter::new(None, usize::MAX, u64::MAX);
                let mut sweep = Sweep::new(register, width, overflow);
                sweep.run(&register.events(), &mut meter).unwrap().is_none()
            };
            let truth = passes(&register, usize::MAX, Overflow::Drop);
            for width in [1, 2, 3] {
                let dropping = passes(&register, width, Overflow::Drop);
                let merging = passes(&register, width, Overflow::Merge);
                let loose = relax(&register).is_none_or(|it| passes(&it, width, Overflow::Merge));
                assert!(if truth { merging && loose } else { !dropping }, "seed {seed}");
                lost += u32::from(dropping != truth);
                invented += u32::from(merging != truth);
            }
        }
        assert!(lost > 100 && invented > 100, "too few overflows: {lost} and {invented}");
    }
}
