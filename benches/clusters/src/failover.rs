//! Whether clusters that share the host give the failover times of one that has it alone.

use anyhow::Result;

use crate::harness::{Quorumbox, figure, mark, table};

const PROFILE: &str = "regions: {dc: [a, b, c]}
sizes: [5]
raft: {election_timeout: 150ms..300ms}
workload: {rate: 50, duration: 0.2s}
failover: {trials: 1000}";

pub fn side_by_side(quorumbox: &Quorumbox) -> Result<()> {
    let columns = [
        "Kills",
        "Clusters",
        "Whole run, s",
        "Leaderless p50 (95% interval)",
        "Mean",
        "Max",
        "Outage p50",
        "Split votes",
    ];
    table("SIGKILL of the leader of five at 150ms..300ms, in ms", &columns);
    for arguments in ["", "--set failover.trials=150 --set failover.clusters=1 --seed 2"] {
        let run = quorumbox.run(PROFILE, arguments)?;
        let failover = &run.cells[0]["failover"];
        let interval = &failover["leaderless"]["p50_interval_ms"];
        let [p50, mean, max, outage, splits] = [
            "leaderless.p50_ms",
            "leaderless.mean_ms",
            "leaderless.max_ms",
            "outage.p50_ms",
            "split_votes",
        ]
        .map(|path| figure(failover, path));
        let [low, high] = [0, 1].map(|end| interval[end].as_f64().unwrap_or(f64::NAN));
        println!(
            "| {}{} | {} | {:.0} | {p50:.0} ({low:.0} to {high:.0}) | {mean:.0} | {max:.0} | {outage:.0} | {:.1}% |",
            failover["trials"],
            mark(&run.cells[0]),
            failover["clusters"],
            run.took.as_secs_f64(),
            splits * 100.0
        );
    }
    Ok(())
}
