//! Measures the engines on an idle Linux machine, and prints a Markdown table for each section
//! named on the command line, or for all: `wirefilter`, `links`, `commit`, `crowd` and `loss`.

mod commit;
mod loss;
mod support;
mod wirefilter;

use std::time::Duration;

use anyhow::{Result, bail};
use quorumbox_netem::{Engine, Fabric};

use support::{micros, table};

const SECTIONS: [&str; 5] = ["wirefilter", "links", "commit", "crowd", "loss"];

fn main() -> Result<()> {
    let fabrics = [Fabric::start(Engine::Packet)?, Fabric::start(Engine::Relay)?];
    let mut sections: Vec<_> = std::env::args().skip(1).collect();
    if sections.is_empty() {
        sections = SECTIONS.map(String::from).into();
    }
    for section in sections {
        match section.as_str() {
            "wirefilter" => wirefilter::compare(&fabrics[0])?,
            "links" => links(&fabrics)?,
            "commit" => commit::alone(&fabrics)?,
            "crowd" => commit::crowded(&fabrics)?,
            "loss" => loss::compare(&fabrics[0])?,
            other => bail!("there is no section {other:?}; choose from {SECTIONS:?}"),
        }
    }
    Ok(())
}

fn links(fabrics: &[Fabric]) -> Result<()> {
    table("Probed RTT over configured", &["Engine", "RTT", "p50 (µs)", "p99 (µs)"]);
    for fabric in fabrics {
        for rtt in [0, 100, 1000, 62_000].map(Duration::from_micros) {
            let error = fabric.measure_rtt_error(rtt, Duration::from_secs(1))?;
            let (engine, p50, p99) = (fabric.engine(), micros(error.p50), micros(error.p99));
            println!("| {engine} | {rtt:?} | {p50:.0} | {p99:.0} |");
        }
    }
    Ok(())
}
