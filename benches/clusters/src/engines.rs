//! The simulator beside real processes, and its own speed.

use anyhow::Result;

use crate::harness::{Quorumbox, Run, figure, mark, table};

const ENGINES: [&str; 3] = ["packet", "relay", "sim"];

fn on_each_engine(quorumbox: &Quorumbox, profile: &str, arguments: &str) -> Result<Vec<Run>> {
    ENGINES
        .iter()
        .map(|engine| quorumbox.run(profile, &format!("--engine {engine} {arguments}")))
        .collect()
}

fn across(runs: &[Run], cell: usize, path: &str, decimals: usize) -> String {
    let quote = |run: &Run| {
        format!("{:.decimals$}{}", figure(&run.cells[cell], path), mark(&run.cells[cell]))
    };
    runs.iter().map(quote).collect::<Vec<_>>().join(" / ")
}

pub fn agreement(quorumbox: &Quorumbox) -> Result<()> {
    table(
        "packet / relay / sim, in ms",
        &["Profile", "N", "Commit p50", "Leaderless p50", "Outage p50"],
    );
    for (profile, sizes) in [("3-zones", "3,7"), ("3-regions", "5")] {
        let runs = on_each_engine(
            quorumbox,
            profile,
            &format!("--sizes {sizes} --set workload.duration=2s"),
        )?;
        for (position, cell) in runs[0].cells.iter().enumerate() {
            let [commit, leaderless, outage] = [
                ("write.p50_ms", 2),
                ("failover.leaderless.p50_ms", 0),
                ("failover.outage.p50_ms", 0),
            ]
            .map(|(path, decimals)| across(&runs, position, path, decimals));
            println!("| {profile} | {} | {commit} | {leaderless} | {outage} |", cell["size"]);
        }
    }
    Ok(())
}

/// Two nodes, so that no spare follower hides a loss.
pub fn loss(quorumbox: &Quorumbox) -> Result<()> {
    let profile = "regions: [east, west]
network: {other: {rtt: 20ms}}
sizes: [2]
raft: {election_timeout: 6s}
workload: {duration: 25s}
sweep: {network.other.loss: [0.1%, 1%], workload.rate: [4, 400]}";
    table(
        "Commits under loss at a 20 ms round trip: packet / relay / sim, in ms",
        &["Loss", "Writes/s", "Mean", "p99", "Max"],
    );
    let runs = on_each_engine(quorumbox, profile, "--attempts 1")?;
    for (position, cell) in runs[0].cells.iter().enumerate() {
        let [mean, p99, max] = ["write.mean_ms", "write.p99_ms", "write.max_ms"]
            .map(|path| across(&runs, position, path, 1));
        let (loss, rate) =
            (&cell["settings"]["network.other.loss"], &cell["settings"]["workload.rate"]);
        println!("| {} | {rate} | {mean} | {p99} | {max} |", loss.as_str().unwrap_or_default());
    }
    Ok(())
}

pub fn simulator_speed(quorumbox: &Quorumbox) -> Result<()> {
    const VIRTUAL_SECONDS: f64 = 10_000.0;
    let five = "regions: {dc: [a, b, c]}\nsizes: [5]\n";
    table(
        "The simulator on one core: the whole command, with its history, check and report",
        &["Job", "Seconds", "Pace"],
    );
    let profile = format!("{five}workload: {{rate: 100, duration: {VIRTUAL_SECONDS}s}}");
    let seconds = quorumbox.run_on_one_core(&profile, "--engine sim")?.took.as_secs_f64();
    println!(
        "| Five nodes at 100 writes/s | {seconds:.1} | {:.0}× real time |",
        VIRTUAL_SECONDS / seconds
    );

    let profile = format!("{five}workload: {{duration: 1s}}\nfailover: {{trials: 10000}}");
    let seconds = quorumbox.run_on_one_core(&profile, "--engine sim")?.took.as_secs_f64();
    println!("| 10,000 failovers | {seconds:.1} | {:.0} a second |", 10_000.0 / seconds);
    Ok(())
}
