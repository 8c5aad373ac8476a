//! The progress bar. Work is counted in expected seconds, so that what is left is the time left.

use std::sync::Mutex;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressState, ProgressStyle};

/// A run that is expected to take longer says so first.
const LONG_RUN: Duration = Duration::from_secs(60);

pub(super) struct Progress {
    bar: ProgressBar,
    wave: Mutex<Wave>,
}

#[derive(Default)]
struct Wave {
    /// The bar's position when it began, and how far it will move it.
    from: u64,
    length: u64,
    /// How far each of its jobs has got, and the sum of that.
    fractions: Vec<f64>,
    done: f64,
}

impl Progress {
    /// The bar shows only on a terminal. A simulation's seconds are not real ones, so its time left
    /// comes from its pace so far.
    pub(super) fn new(expected: Duration, simulated: bool) -> Self {
        if expected > LONG_RUN && !simulated {
            let minutes = expected.div_duration_f64(Duration::from_mins(1)).ceil();
            crate::note(&format!(
                "This run will take about {minutes} minutes, and longer if servers are slow to start or a cell is run again."
            ));
        }
        let left = move |state: &ProgressState, text: &mut dyn std::fmt::Write| {
            let expected =
                Duration::from_millis(state.len().unwrap_or(0).saturating_sub(state.pos()));
            let left = if simulated { state.eta() } else { expected };
            let left = Duration::from_secs(left.as_secs() + 1);
            let _ = write!(text, "{}", humantime::format_duration(left));
        };
        let style = ProgressStyle::with_template("{bar:30} about {left} left  {wide_msg}")
            .expect("the template is valid");
        let bar =
            ProgressBar::new(expected.as_millis() as u64).with_style(style.with_key("left", left));
        Self { bar, wave: Mutex::default() }
    }

    pub(super) fn expect_more(&self, expected: Duration) {
        self.bar.inc_length(expected.as_millis() as u64);
    }

    pub(super) fn begin_wave(&self, message: String, jobs: usize, expected: Duration) {
        let mut wave = self.wave.lock().expect("nothing panics under this lock");
        let from = wave.from + wave.length;
        let length = expected.as_millis() as u64;
        *wave = Wave { from, length, fractions: vec![0.0; jobs], done: 0.0 };
        self.bar.set_position(from);
        self.bar.set_message(message);
    }

    /// Never blocks, since the threads that take measurements call it.
    pub(super) fn report(&self, job: usize, fraction: f64) {
        if let Ok(mut wave) = self.wave.try_lock() {
            wave.done += fraction - std::mem::replace(&mut wave.fractions[job], fraction);
        }
    }

    pub(super) fn draw(&self) {
        let wave = self.wave.lock().expect("nothing panics under this lock");
        let position =
            wave.from + (wave.length as f64 * wave.done / wave.fractions.len() as f64) as u64;
        drop(wave);
        self.bar.set_position(position);
    }

    pub(super) fn print_line(&self, line: &str) {
        self.bar.suspend(|| crate::note(line));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
