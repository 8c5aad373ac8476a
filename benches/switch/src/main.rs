//! Sets the switch beside wirefilter and the stream model beside the kernel's TCP, on an idle Linux
//! machine, and prints a Markdown table for each. Arguments pick some of the comparisons by name.

mod loss;
mod support;
mod throughput;
mod wirefilter;

use anyhow::{Result, bail};
use quorumbox_netem::{Emulator, Engine};

const ALL: [&str; 4] = ["wirefilter", "stalls", "load", "throughput"];

fn main() -> Result<()> {
    let emulator = Emulator::start(Engine::Packet)?;
    let mut names: Vec<_> = std::env::args().skip(1).collect();
    if names.is_empty() {
        names.extend(ALL.map(String::from));
    }
    names.iter().try_for_each(|name| match name.as_str() {
        "wirefilter" => wirefilter::compare(&emulator),
        "stalls" => loss::compare_stalls(&emulator),
        "load" => loss::compare_load(&emulator),
        "throughput" => throughput::compare(&emulator),
        _ => bail!("`{name}` is none of {}", ALL.join(", ")),
    })
}
