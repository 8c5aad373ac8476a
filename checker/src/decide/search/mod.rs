//! The general case, which is NP-complete. One sweep through time carries every configuration that
//! the past can have left, and lets a step happen only when a completion forces it (just-in-time
//! linearization, from Lowe's "Testing for Linearizability", 2017). Nothing behind the sweep is
//! kept, so memory follows concurrency and not length.
//!
//! Where configurations are too many, the answer is closed in on from both sides: a sweep that
//! drops some can prove success, and one that merges some can prove failure. If neither does, both
//! are repeated with more room, until nothing overflows and the sweep is exact.

mod bits;
mod config;
mod open;

use std::cell::LazyCell;

use self::bits::Bits;
use self::config::{Config, Overflow, Pool, Spares, Untried};
use self::open::Open;
use crate::budget::{Meter, Stop};
use crate::register::{Edge, Event, Need, Register, Source, Step, ValueId};

const FIRST_WIDTH: usize = 4;
const WIDTH_GROWTH: usize = 8;

/// A step by whose completion no order is left, if there is one.
pub(super) fn first_stuck(register: &Register, meter: &mut Meter) -> Result<Option<Source>, Stop> {
    let events = register.events();
    let loosened = LazyCell::new(|| loosen(register));
    let mut width = FIRST_WIDTH;
    loop {
        for overflow in [Overflow::Drop, Overflow::Merge] {
            let mut sweep = Sweep::new(register, width, overflow);
            let stuck = sweep.run(&events, meter)?;
            let exact = !sweep.trying.overflowed && !sweep.done.overflowed;
            if exact || stuck.is_some() == (overflow == Overflow::Merge) {
                return Ok(stuck);
            }
        }
        if let Some(loosened) = &*loosened
            && let Some(stuck) = Sweep::new(loosened, width, Overflow::Merge).run(&events, meter)?
        {
            return Ok(Some(stuck));
        }
        width *= WIDTH_GROWTH;
    }
}

/// Turns each optional cas, if there is one, into a write. That only adds orders, and it leaves one
/// count of optional steps for each value, which merging is far less apt to lose.
fn loosen(register: &Register) -> Option<Register> {
    let mut loosened = register.clone();
    let cas = loosened.steps.iter_mut().filter(|step| step.is_optional() && step.need != Need::Any);
    let changed = cas.map(|step| step.need = Need::Any).count();
    (changed > 0).then_some(loosened)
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
        let (owed, spent, borrowed) = (Bits::default(), Bits::default(), Spares::default());
        Self {
            steps: &register.steps,
            open: Open::new(register),
            frontier: vec![Config { value: ValueId::UNSEEN, owed, spent, borrowed }],
            trying: Pool::new(width, overflow),
            done: Pool::new(width, overflow),
        }
    }

    fn run(&mut self, events: &[Event], meter: &mut Meter) -> Result<Option<Source>, Stop> {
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
                config.owed.insert(slot);
            }
        }
    }

    /// Extends each configuration in every way that ends with this step. What could follow it can
    /// as well wait for the next completion.
    fn complete(&mut self, index: u32, step: &Step, meter: &mut Meter) -> Result<(), Stop> {
        let slot = self.open.slot(index);
        let happened = |config: &Config| match step.put {
            Some(_) => config.spent.contains(slot),
            None => !config.owed.contains(slot),
        };
        if self.frontier.iter().all(happened) {
            self.frontier.iter_mut().for_each(|config| config.spent.remove(slot));
            self.open.close(index);
            return Ok(());
        }
        let Self { trying, done, open, frontier, .. } = self;
        let place = |trying: &mut Pool, done: &mut Pool, mut config: Config, untried| {
            if happened(&config) {
                config.spent.remove(slot);
                done.insert(config, Untried::None)
            } else {
                trying.insert(config, untried)
            }
        };
        for config in frontier.drain(..) {
            let passes_unseen = !happened(&config) && !config.owed.contains(slot);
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
        self.retire_spares();
        self.open.close(index);
        Ok(())
    }

    /// Keeps configurations small by forgetting the optional steps that all of them have used.
    fn retire_spares(&mut self) {
        let Some((first, others)) = self.frontier.split_first() else { return };
        let mut common = first.borrowed.clone();
        others.iter().for_each(|config| common.intersect(&config.borrowed));
        if common.iter().next().is_some() {
            self.frontier.iter_mut().for_each(|config| config.borrowed.subtract(&common));
            common.iter().for_each(|spare| self.open.retire(spare));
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
    fn crowd(seed: u64) -> Register {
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
    fn a_narrow_sweep_errs_only_on_its_own_side() {
        let (mut lost, mut invented) = (0, 0);
        for seed in 0..5000 {
            let register = crowd(seed);
            let passes = |register: &Register, width, overflow| {
                let mut meter = Meter::new(None, usize::MAX, u64::MAX);
                let mut sweep = Sweep::new(register, width, overflow);
                sweep.run(&register.events(), &mut meter).unwrap().is_none()
            };
            let truth = passes(&register, usize::MAX, Overflow::Drop);
            for width in [1, 2, 3] {
                let dropping = passes(&register, width, Overflow::Drop);
                let merging = passes(&register, width, Overflow::Merge);
                let loose = loosen(&register).is_none_or(|it| passes(&it, width, Overflow::Merge));
                assert!(if truth { merging && loose } else { !dropping }, "seed {seed}");
                lost += u32::from(dropping != truth);
                invented += u32::from(merging != truth);
            }
        }
        assert!(lost > 100 && invented > 100, "too few overflows: {lost} and {invented}");
    }
}
