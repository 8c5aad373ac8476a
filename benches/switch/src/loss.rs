//! The stream model beside the kernel's TCP: how long evenly spaced messages are held up
//! on a link that loses packets both ways.

use std::io::{Read, Write};
use std::ops::Range;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use quorumbox_netem::{Emulator, Link, LinkSpec, NetworkSpec, Stream, now, rng};

use crate::support::{A, B, connect, micros, percentiles, side_by_side, sleep_until, table};

struct Case {
    rtt: Duration,
    loss: f64,
    rate: u32,
    bytes: usize,
    connections: u64,
    recording: Range<Duration>,
}

impl Case {
    fn link(&self) -> LinkSpec {
        LinkSpec { loss: self.loss, ..LinkSpec::constant(self.rtt / 2) }
    }

    fn send_times(&self) -> impl Iterator<Item = Duration> {
        (0..)
            .map(move |index| Duration::from_secs(index) / self.rate)
            .take_while(|at| *at < self.recording.end)
    }

    /// Milliseconds over the link's delay.
    fn stalls(&self, arrivals: Vec<Duration>) -> impl Iterator<Item = f64> {
        let recorded =
            self.send_times().zip(arrivals).filter(|(sent, _)| self.recording.contains(sent));
        recorded.map(move |(sent, arrival)| micros(arrival - sent - self.rtt / 2) / 1e3)
    }
}

/// Small messages, mostly far fewer than the connection could carry.
pub fn compare_stalls(emulator: &Emulator) -> Result<()> {
    let recording = Duration::from_secs(3)..Duration::from_secs(33);
    let mut cases = Vec::new();
    for rtt in [2, 62].map(Duration::from_millis) {
        for loss in [0.001, 0.01] {
            for (rate, connections) in [(3, 100), (50, 8), (500, 3)] {
                let recording = recording.clone();
                cases.push(Case { rtt, loss, rate, bytes: 300, connections, recording });
            }
        }
    }
    compare(emulator, "Stalls under loss", &cases)
}

/// About a quarter, a half and three quarters of what the connection can carry.
pub fn compare_load(emulator: &Emulator) -> Result<()> {
    let recording = Duration::from_secs(30)..Duration::from_secs(150);
    let mut cases = Vec::new();
    for (rtt, loss, bytes) in [
        (20, 0.01, 2000),
        (130, 0.01, 300),
        (62, 0.001, 2000),
        (130, 0.001, 1200),
        (130, 0.0001, 6000),
    ] {
        for rate in [100, 200, 300] {
            let (rtt, recording) = (Duration::from_millis(rtt), recording.clone());
            cases.push(Case { rtt, loss, rate, bytes, connections: 4, recording });
        }
    }
    compare(emulator, "Stalls near the limit that loss sets", &cases)
}

fn compare(emulator: &Emulator, title: &str, cases: &[Case]) -> Result<()> {
    let measured = side_by_side(cases, |case| kernel(emulator, case))?;
    let columns = ["RTT", "Loss", "Messages/s", "Over 2 ms", "mean", "p50", "p90", "p99", "p99.9"];
    table(&format!("{title} in ms: the kernel / the model"), &columns);
    for (case, kernel) in cases.iter().zip(measured) {
        let model = (0..10 * case.connections).flat_map(|seed| case.stalls(model(case, seed)));
        print!("| {:?} | {}% | {} of {} B |", case.rtt, case.loss * 100.0, case.rate, case.bytes);
        let [kernel, model] = [kernel, model.collect()].map(summary);
        kernel.iter().zip(model).for_each(|(kernel, model)| print!(" {kernel} / {model} |"));
        println!();
    }
    Ok(())
}

fn summary(stalls: Vec<f64>) -> Vec<String> {
    let count = stalls.len() as f64;
    let held = stalls.iter().filter(|stall| **stall > 2.0).count() as f64 / count;
    let mean = stalls.iter().sum::<f64>() / count;
    let tail = percentiles(stalls, [50.0, 90.0, 99.0, 99.9]).map(|stall| format!("{stall:.0}"));
    [format!("{:.1}%", held * 100.0), format!("{mean:.1}")].into_iter().chain(tail).collect()
}

fn kernel(emulator: &Emulator, case: &Case) -> Result<Vec<f64>> {
    let network = emulator.network(NetworkSpec::uniform(2, case.link(), case.rate.into()))?;
    let pairs =
        (0..case.connections).map(|_| connect(&network, A, B)).collect::<Result<Vec<_>>>()?;
    thread::scope(|scope| {
        let receivers = pairs.iter().zip(0..).map(|([sender, receiver], index)| {
            let start = now() + Duration::from_secs(index) / case.rate / case.connections as u32;
            scope.spawn(move || {
                case.send_times().try_for_each(|at| {
                    sleep_until(start + at);
                    { sender }.write_all(&vec![0; case.bytes])
                })
            });
            let arrive =
                move |_| { receiver }.read_exact(&mut vec![0; case.bytes]).map(|()| now() - start);
            scope.spawn(move || case.send_times().map(arrive).collect::<Result<Vec<_>, _>>())
        });
        let mut stalls = Vec::new();
        for receiver in receivers.collect::<Vec<_>>() {
            stalls.extend(case.stalls(receiver.join().unwrap()?));
        }
        Ok(stalls)
    })
}

fn model(case: &Case, seed: u64) -> Vec<Duration> {
    let (mut link, mut stream) = (Link::new(case.link(), rng(seed, "loss")), Stream::new(case.rtt));
    let (mut sends, mut arrivals, mut now) =
        (case.send_times().peekable(), Vec::new(), Duration::ZERO);
    while let Some(next) = sends.peek().copied().into_iter().chain(stream.deadline()).min() {
        now = now.max(next);
        if sends.next_if_eq(&now).is_some() {
            stream.send(now, &mut link, (), case.bytes);
        }
        arrivals.extend(stream.receive(now, &mut link).map(|()| now));
    }
    arrivals
}
