//! Sets the switch beside wirefilter and the stream model beside the kernel's TCP, on an idle Linux
//! machine, and prints a Markdown table for each.

mod loss;
mod support;
mod wirefilter;

use anyhow::Result;
use quorumbox_netem::{Engine, Fabric};

fn main() -> Result<()> {
    let fabric = Fabric::start(Engine::Packet)?;
    wirefilter::compare(&fabric)?;
    loss::compare(&fabric)
}
