//! The random choices from which `torture` draws a scenario.

use std::ops::Range;

use quorumbox_netem::Rng;
use rand::RngExt;
use rand::seq::IndexedRandom;

pub struct Dice(pub Rng);

impl Dice {
    pub fn pick<T: Copy, const N: usize>(&mut self, choices: [T; N]) -> T {
        *choices.choose(&mut self.0).expect("there is a choice")
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.0.random_bool(probability)
    }

    /// Each factor of two is about as likely as any other. It takes no logarithm, whose last digit
    /// may depend on the platform.
    pub fn scale(&mut self, range: Range<f64>) -> f64 {
        loop {
            let value = self.0.random_range(range.clone());
            if self.chance(range.start / value) {
                return value;
            }
        }
    }
}
