//! `bench-clusters QUORUMBOX [SECTION...]` measures whole runs on an idle Linux machine, and prints
//! a Markdown table for each section named, or for all.

mod accuracy;
mod etcd;
mod failover;
mod harness;
mod scale;
mod simulator;

use anyhow::{Context, Result};

use harness::Quorumbox;

type Section = fn(&Quorumbox) -> Result<()>;

const SECTIONS: [(&str, Section); 9] = [
    ("runs", scale::built_in_profiles),
    ("accuracy", accuracy::commits),
    ("idle", accuracy::idle_node),
    ("failover", failover::side_by_side),
    ("engines", simulator::agreement),
    ("paper", simulator::raft_paper),
    ("simulator", simulator::speed),
    ("etcd", etcd::side_by_side),
    ("scale", scale::large_inputs),
];

fn main() -> Result<()> {
    let names = SECTIONS.map(|(name, _)| name.to_owned());
    let usage = || format!("usage: bench-clusters QUORUMBOX [{}]...", names.join("|"));
    let mut arguments = std::env::args().skip(1);
    let quorumbox = Quorumbox(std::fs::canonicalize(arguments.next().with_context(usage)?)?);
    let wanted: Vec<_> = arguments.collect();
    for name in if wanted.is_empty() { &names[..] } else { &wanted } {
        let (_, section) = SECTIONS.iter().find(|(known, _)| known == name).with_context(usage)?;
        section(&quorumbox)?;
    }
    Ok(())
}
