//! The simulator beside real processes and the Raft paper, and its own speed.

use anyhow::Result;

use crate::harness::{Quorumbox, Run, figure, mark, table, time};

const LOSSY: &str = "regions: [east, west, north]
network: {other: {rtt: 20ms, loss: 1%}}
sizes: [3]
workload: {rate: 400, duration: 10s}";

pub fn agreement(quorumbox: &Quorumbox) -> Result<()> {
    const FIGURES: [(&str, &str, usize); 4] = [
        ("Write p50", "write.p50_ms", 2),
        ("Write p99", "write.p99_ms", 1),
        ("Leaderless p50", "failover.leaderless.p50_ms", 0),
        ("Outage p50", "failover.outage.p50_ms", 0),
    ];
    let columns = [&["Profile", "N"][..], &FIGURES.map(|(name, ..)| name)].concat();
    table("The three engines, in ms: packet / relay / sim", &columns);
    for (name, profile, arguments) in [
        ("`3-zones`", "3-zones", "--sizes 3,7 --set workload.duration=3s"),
        ("`3-regions`", "3-regions", "--sizes 5"),
        ("`3-regions`, leaderless", "3-regions", "--sizes 5 --system leaderless"),
        ("20 ms round trips, 1% loss", LOSSY, ""),
    ] {
        let run = |engine| quorumbox.run(profile, &format!("--engine {engine} {arguments}"));
        let runs = [run("packet")?, run("relay")?, run("sim")?];
        for (position, cell) in runs[0].cells.iter().enumerate() {
            let figures =
                FIGURES.map(|(_, path, decimals)| across(&runs, position, path, decimals));
            println!("| {name} | {} | {} |", cell["size"], figures.join(" | "));
        }
    }
    Ok(())
}

fn across(runs: &[Run], cell: usize, path: &str, decimals: usize) -> String {
    if figure(&runs[0].cells[cell], path).is_nan() {
        return "–".to_owned();
    }
    let quote = |run: &Run| {
        format!("{:.decimals$}{}", figure(&run.cells[cell], path), mark(&run.cells[cell]))
    };
    runs.iter().map(quote).collect::<Vec<_>>().join(" / ")
}

pub fn raft_paper(quorumbox: &Quorumbox) -> Result<()> {
    const MEDIAN: &str = "failover.downtime.p50_ms";
    let columns = ["Timeout", "Published", "sim, 1,000 trials", "packet, 200 trials"];
    table("The median downtimes of `raft-paper`, in ms", &columns);
    let simulated = quorumbox.run("raft-paper", "--engine sim --set failover.trials=1000")?;
    let real = quorumbox.run("raft-paper", "--engine packet --set failover.trials=200")?;
    for (simulated, real) in simulated.cells.iter().zip(&real.cells) {
        println!(
            "| {} | {} | {:.0} | {:.0}{} |",
            real["case"].as_str().unwrap_or_default(),
            real["published"]["figures"][MEDIAN].as_f64().unwrap_or(f64::NAN),
            figure(simulated, MEDIAN),
            figure(real, MEDIAN),
            mark(real)
        );
    }
    Ok(())
}

pub fn speed(quorumbox: &Quorumbox) -> Result<()> {
    const VIRTUAL_SECONDS: f64 = 10_000.0;
    const SEEDS: f64 = 5000.0;
    let five = "regions: {dc: [a, b, c]}\nsizes: [5]\n";
    table("The simulator on one core", &["Job", "Seconds", "Pace"]);
    let profile = format!("{five}workload: {{rate: 100, duration: {VIRTUAL_SECONDS}s}}");
    let seconds = quorumbox.run_on_one_core(&profile, "--engine sim")?.took.as_secs_f64();
    println!(
        "| Five nodes at 100 writes/s | {seconds:.1} | {:.0}× real time |",
        VIRTUAL_SECONDS / seconds
    );

    let profile = format!("{five}workload: {{duration: 1s}}\nfailover: {{trials: 10000}}");
    let seconds = quorumbox.run_on_one_core(&profile, "--engine sim")?.took.as_secs_f64();
    println!("| 10,000 failovers | {seconds:.1} | {:.0} a second |", 10_000.0 / seconds);

    for system in ["raft", "leaderless"] {
        let mut torture = quorumbox.on_one_core();
        torture.args(["torture", "--system", system, "--seeds", &SEEDS.to_string()]);
        let seconds = time(&mut torture)?.as_secs_f64();
        println!("| Torture of {system} | {seconds:.1} | {:.0} seeds a second |", SEEDS / seconds);
    }
    Ok(())
}
