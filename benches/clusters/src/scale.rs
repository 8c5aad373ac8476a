//! Whole commands: the main profiles, and large inputs beside smaller ones, to show how time and
//! memory grow.

use std::process::Command;

use anyhow::Result;

use crate::harness::{Quorumbox, figure, mark, table, time};

const PROFILE: &str = "regions: {dc: [a, b, c]}
sizes: [3]
raft: {election_timeout: 1s}
workload: {rate: 200, duration: 3s}";

const FLAT_OUT: &str = "--set network=none --set workload.rate=max --set workload.in_flight=1000";

pub fn built_in_profiles(quorumbox: &Quorumbox) -> Result<()> {
    table("Whole runs", &["`quorumbox run`", "Seconds", "Trusted cells"]);
    for profile in ["3-zones", "3-regions", "even-vs-odd"] {
        let run = quorumbox.run(profile, "")?;
        let trusted = run.cells.iter().filter(|cell| mark(cell).is_empty()).count();
        let (seconds, cells) = (run.took.as_secs_f64(), run.cells.len());
        println!("| `{profile}` | {seconds:.0} | {trusted} of {cells} |");
    }
    Ok(())
}

pub fn large_inputs(quorumbox: &Quorumbox) -> Result<()> {
    let columns =
        ["Run", "Seconds", "Writes/s", "Write p50 (ideal), ms", "Orchestrator, MB", "n1, MB"];
    table("Small and large", &columns);
    let sweep = |cells: usize| {
        let rates: Vec<_> = (100..100 + cells).map(|rate| rate.to_string()).collect();
        format!("--engine sim --set sweep={{\"workload.rate\":[{}]}}", rates.join(","))
    };
    for (name, arguments) in [
        ("3 nodes", String::new()),
        ("15 nodes", "--sizes 15".to_owned()),
        ("31 nodes", "--sizes 31".to_owned()),
        ("Leaderless", "--system leaderless".to_owned()),
        ("64 KB values", "--set workload.value_size=65536".to_owned()),
        ("1,000 writes/s for 30 s", "--set workload.rate=1000 --set workload.duration=30s".into()),
        (
            "1,000 writes/s for 10 min",
            "--set workload.rate=1000 --set workload.duration=10m".into(),
        ),
        ("Flat out, 1,000 keys", FLAT_OUT.to_owned()),
        ("Flat out, leaderless", format!("{FLAT_OUT} --system leaderless")),
        (
            "Flat out, a million keys, 10 s",
            format!("{FLAT_OUT} --set workload.keys=1000000 --set workload.duration=10s"),
        ),
        ("20 cells, simulated", sweep(20)),
        ("200 cells, simulated", sweep(200)),
    ] {
        let run = quorumbox.run(PROFILE, &format!("--attempts 1 {arguments}"))?;
        let [rate, p50, ideal] = ["write.per_second", "write.p50_ms", "ideal_ms"]
            .map(|path| figure(&run.cells[0], path));
        let (seconds, trust) = (run.took.as_secs_f64(), mark(&run.cells[0]));
        println!(
            "| {name}{trust} | {seconds:.1} | {rate:.0} | {p50:.2} ({ideal:.1}) | {:.0} | {:.0} |",
            run.own.peak_mb, run.first_node.peak_mb
        );
    }

    let simulate = |seed| quorumbox.run("3-regions", &format!("--engine sim --seed {seed}"));
    let runs = (1..=10).map(simulate).collect::<Result<Vec<_>>>()?;
    let mut report = Command::new(&quorumbox.0);
    report.arg("report").args(runs.iter().map(|run| run.folder.path().join("out")));
    let took = time(report.arg("--out").arg(runs[0].folder.path().join("all")))?;
    println!("| A report over 10 runs | {:.1} | | | | |", took.as_secs_f64());
    Ok(())
}
