//! What one connection carries over a link that loses packets both ways: the kernel's TCP, the
//! stream model, and the formula that predictions use.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use quorumbox_netem::{
    Emulator, Link, LinkSpec, NetworkSpec, Stream, now, rng, tcp_bytes_per_second,
};

use crate::support::{A, B, connect, side_by_side, table};

/// Slow start overshoots, and at the lowest loss the window takes this long to come down.
const WARM_UP: Duration = Duration::from_secs(40);
const LASTING: Duration = Duration::from_secs(180);
const WRITE_BYTES: usize = 64 * 1024;
/// Each case has as many connections as carry about this much, within `MAX_CONNECTIONS`.
const BYTES_PER_SECOND: f64 = 8e6;
const MAX_CONNECTIONS: usize = 6;
const MODEL_SEEDS: u64 = 20;

#[derive(Clone, Copy)]
struct Case {
    rtt: Duration,
    loss: f64,
}

impl Case {
    fn link(self) -> LinkSpec {
        LinkSpec { loss: self.loss, ..LinkSpec::constant(self.rtt / 2) }
    }

    fn formula(self) -> f64 {
        tcp_bytes_per_second(self.rtt, self.loss)
    }
}

pub fn compare(emulator: &Emulator) -> Result<()> {
    let cases = [0.1, 0.05, 0.03, 0.01, 0.001, 0.0001]
        .into_iter()
        .flat_map(|loss| [20, 62, 130].map(|rtt| Case { rtt: Duration::from_millis(rtt), loss }));
    let cases: Vec<_> = cases.collect();
    let measured = side_by_side(&cases, |case| kernel(emulator, *case))?;
    let columns = ["RTT", "Loss", "Kernel", "Its connections", "Model", "Formula"];
    table("Throughput of one connection under loss in kB/s", &columns);
    for (case, rates) in cases.into_iter().zip(measured) {
        let modelled: Vec<_> = (0..MODEL_SEEDS).map(|seed| model(case, seed)).collect();
        let [least, most] = [f64::min, f64::max].map(|of| rates.iter().copied().fold(rates[0], of));
        let [kernel, least, most, model, formula] =
            [mean(&rates), least, most, mean(&modelled), case.formula()].map(|rate| rate / 1e3);
        print!("| {:?} | {}% | {kernel:.0} ", case.rtt, case.loss * 100.0);
        println!("| {least:.0} to {most:.0} | {model:.0} | {formula:.0} |");
    }
    Ok(())
}

fn mean(rates: &[f64]) -> f64 {
    rates.iter().sum::<f64>() / rates.len() as f64
}

fn per_second(bytes_after_warm_up: usize) -> f64 {
    bytes_after_warm_up as f64 / (LASTING - WARM_UP).as_secs_f64()
}

/// Each connection's bytes a second.
fn kernel(emulator: &Emulator, case: Case) -> Result<Vec<f64>> {
    let connections = ((BYTES_PER_SECOND / case.formula()).ceil() as usize).min(MAX_CONNECTIONS);
    let network =
        emulator.network(NetworkSpec::uniform(2, case.link(), case.rtt.as_millis() as u64))?;
    let pairs = (0..connections).map(|_| connect(&network, A, B)).collect::<Result<Vec<_>>>()?;
    side_by_side(&pairs, |[sender, receiver]| {
        thread::scope(|scope| {
            scope.spawn(|| while { sender }.write_all(&[0; WRITE_BYTES]).is_ok() {});
            let received = receive(receiver);
            sender.shutdown(Shutdown::Both)?;
            received.map(per_second)
        })
    })
}

fn receive(mut receiver: &TcpStream) -> Result<usize> {
    let (start, mut buffer, mut bytes) = (now(), vec![0; WRITE_BYTES], 0);
    loop {
        let count = receiver.read(&mut buffer)?;
        match now() - start {
            elapsed if elapsed >= LASTING => return Ok(bytes),
            elapsed if elapsed >= WARM_UP => bytes += count,
            _ => {}
        }
    }
}

fn model(case: Case, seed: u64) -> f64 {
    /// Linux's largest send buffer.
    const BUFFER_BYTES: usize = 4 << 20;
    const MESSAGE_BYTES: usize = 4096;
    let (mut link, mut stream) = (Link::new(case.link(), rng(seed, "bulk")), Stream::new(case.rtt));
    let (mut now, mut bytes) = (Duration::ZERO, 0);
    while now < LASTING {
        while stream.receive(now, &mut link).is_some() {
            bytes += if now >= WARM_UP { MESSAGE_BYTES } else { 0 };
        }
        while stream.queued_bytes() < BUFFER_BYTES {
            stream.send(now, &mut link, (), MESSAGE_BYTES);
        }
        now = now.max(stream.deadline().expect("the stream is full"));
    }
    per_second(bytes)
}
