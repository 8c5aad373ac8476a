//! The built-in Raft beside etcd: three nodes on loopback, real syncs, 256-byte values, the same
//! load generator, and the history recorded.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::FileExt;
use std::time::Instant;

use anyhow::Result;

use crate::harness::{Quorumbox, Run, figure, mark, table};

const PROFILE: &str = "regions: [dc]
network: none
disk: {fsync: real}
sizes: [3]
raft: {election_timeout: 1s, heartbeat: 100ms}
workload: {rate: max, in_flight: 1000, duration: 5s, value_size: 256}";
const FLOOR_SAMPLES: u64 = 2000;

pub fn side_by_side(quorumbox: &Quorumbox) -> Result<()> {
    let both = |arguments: &str| -> Result<[Run; 2]> {
        let run = |system| quorumbox.run(PROFILE, &format!("--system {system} {arguments}"));
        Ok([run("raft")?, run("etcd")?])
    };
    let row = |name: &str, runs: &[Run; 2], decimals: usize, of: &dyn Fn(&Run) -> f64| {
        let [ours, theirs] =
            runs.each_ref().map(|run| format!("{:.decimals$}{}", of(run), mark(&run.cells[0])));
        println!("| {name} | {ours} | {theirs} | {:.2} |", of(&runs[0]) / of(&runs[1]));
    };
    table("Beside etcd", &["", "Built-in Raft", "etcd", "Ratio"]);
    let writes = both("")?;
    row("Writes/s, 1,000 in flight", &writes, 0, &|run| figure(&run.cells[0], "write.per_second"));
    row("The leader's peak memory meanwhile, MB", &writes, 0, &|run| run.first_node.peak_mb);
    let reads = both("--set workload.reads=99.9%")?;
    row("Linearizable reads/s, with 0.1% writes", &reads, 0, &|run| {
        figure(&run.cells[0], "read.per_second")
    });

    let sync_ms = sync_ms()?;
    let floor_ms = sync_ms + 2.0 * loopback_rtt_ms()?;
    let single = both("--set workload.in_flight=1 --set workload.duration=3s")?;
    row("p50 of one write at a time, ms", &single, 3, &|run| figure(&run.cells[0], "write.p50_ms"));
    let name = format!("The same above the floor of a sync and two round trips, {floor_ms:.3} ms");
    row(&name, &single, 3, &|run| figure(&run.cells[0], "write.p50_ms") - floor_ms);
    let [alone, shared] = [sync_ms, figure(&single[0].cells[0], "ideal_ms")];
    println!(
        "\nA sync took {alone:.3} ms for one writer, and {shared:.3} ms in the built-in nodes."
    );
    Ok(())
}

fn median_ms(mut work: impl FnMut(u64) -> std::io::Result<()>) -> Result<f64> {
    let time = |round| {
        let start = Instant::now();
        work(round).map(|()| start.elapsed())
    };
    let mut times = (0..FLOOR_SAMPLES).map(time).collect::<Result<Vec<_>, _>>()?;
    times.sort_unstable();
    Ok(times[times.len() / 2].as_secs_f64() * 1e3)
}

/// One writer alone, into blocks that are already allocated: the best that the disk can do.
fn sync_ms() -> Result<f64> {
    let file = tempfile::tempfile_in(".")?;
    (0..FLOOR_SAMPLES).try_for_each(|round| file.write_all_at(&[0; 300], round * 300))?;
    file.sync_all()?;
    median_ms(|round| file.write_all_at(&[1; 300], round * 300).and_then(|()| file.sync_data()))
}

fn loopback_rtt_ms() -> Result<f64> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let mut near = TcpStream::connect(listener.local_addr()?)?;
    let (far, _) = listener.accept()?;
    near.set_nodelay(true).and(far.set_nodelay(true))?;
    std::thread::spawn(move || std::io::copy(&mut &far, &mut &far));
    median_ms(|_| near.write_all(&[0; 300]).and_then(|()| near.read_exact(&mut [0; 300])))
}
