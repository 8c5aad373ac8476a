//! What the instrument adds, with every delay constant so that the ideal is exact.

use anyhow::Result;
use serde_json::Value;

use crate::harness::{Quorumbox, figure, mark, table};

/// Round trips in milliseconds from the leader to n2, n3, ..., and between the others.
const MATRICES: [(&str, [f64; 6], f64); 2] = [
    ("zones", [1.4, 1.1, 1.8, 1.5, 0.7, 1.2], 1.0),
    ("regions", [78.3, 127.5, 161.2, 106.1, 75.0, 163.5], 100.0),
];

pub fn commits(quorumbox: &Quorumbox) -> Result<()> {
    let columns = [
        "Engine",
        "Links",
        "Writes/s",
        "Worst link's RTT error",
        "p50 over ideal",
        "p99 over ideal",
    ];
    table("Accuracy at N = 3 / 5 / 7, in ms", &columns);
    for (engine, rate) in [("packet", 200), ("packet", 500), ("relay", 500)] {
        for (name, rtts, other) in MATRICES {
            let link = |(node, rtt)| format!("{{between: [r1, r{node}], rtt: {rtt}ms}}");
            let links = (2..).zip(rtts).map(link).collect::<Vec<_>>().join(", ");
            let profile = format!(
                "regions: [r1, r2, r3, r4, r5, r6, r7]
network: {{other: {{rtt: {other}ms}}, links: [{links}]}}
disk: {{fsync: 1ms}}
sizes: [3, 5, 7]
workload: {{rate: {rate}, duration: {}s}}",
                (1000 / rate).max(3)
            );
            let run = quorumbox.run(&profile, &format!("--engine {engine}"))?;
            let each = |of: &dyn Fn(&Value) -> f64| {
                run.cells
                    .iter()
                    .map(|cell| format!("{:.2}{}", of(cell), mark(cell)))
                    .collect::<Vec<_>>()
                    .join(" / ")
            };
            let over = |path| each(&|cell| figure(cell, path) - figure(cell, "ideal_ms"));
            println!(
                "| {engine} | {name} | {rate} | {} | {} | {} |",
                each(&worst_link),
                over("write.p50_ms"),
                over("write.p99_ms")
            );
        }
    }
    Ok(())
}

fn worst_link(cell: &Value) -> f64 {
    let error = |link| (figure(link, "measured_rtt_ms") - figure(link, "configured_rtt_ms")).abs();
    cell["links"].as_array().into_iter().flatten().map(error).fold(0.0, f64::max)
}

pub fn idle_node(quorumbox: &Quorumbox) -> Result<()> {
    table(
        "An idle leader at 150ms..300ms, start-up included",
        &["N", "Peak memory, MB", "Share of a core"],
    );
    for size in [3, 7] {
        let profile = format!(
            "regions: {{dc: [a, b, c]}}\nsizes: [{size}]\nworkload: {{rate: 1, duration: 5s}}"
        );
        let run = quorumbox.run(&profile, "--attempts 1")?;
        let share = run.first_node.cpu.div_duration_f64(run.took);
        println!("| {size} | {:.1} | {:.2}% |", run.first_node.peak_mb, share * 100.0);
    }
    Ok(())
}
