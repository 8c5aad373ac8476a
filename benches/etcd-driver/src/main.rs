//! What quorumbox adds when it drives etcd: `bench-etcd-driver QUORUMBOX [ROUNDS]`. It and a
//! minimal client take turns, each on a fresh cluster of three on loopback with the real disk.

mod minimal;

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use minimal::Client;
use serde_json::Value;
use tempfile::TempDir;

const PER_SECOND: u32 = 200;
const IN_FLIGHT: u64 = 1000;
const WARMUP: Duration = Duration::from_millis(500);
const LASTING: Duration = Duration::from_secs(2);
const CPU_WINDOW: Duration = Duration::from_secs(1);
const BOOT_PATIENCE: Duration = Duration::from_secs(30);

struct Bench {
    quorumbox: PathBuf,
    folder: TempDir,
}

/// Killed when dropped.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

impl Bench {
    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.quorumbox);
        command.args(arguments).current_dir(&self.folder).env("TMPDIR", self.folder.path());
        command.stderr(Stdio::null());
        command
    }

    fn write_profile(&self, load: &str) -> Result<()> {
        let profile = format!(
            "{{network: none, disk: {{fsync: real}}, sizes: [3], system: etcd,
              workload: {{{load}, warmup: {WARMUP:?}, duration: {LASTING:?}}}}}"
        );
        Ok(fs::write(self.folder.path().join("p.yaml"), profile)?)
    }

    /// A run's writes, and the greatest share of a core that its driver took in any second.
    fn run(&self) -> Result<(Value, f64)> {
        let path = self.folder.path().join("summary.json");
        let mut command = self.command(&["run", "p.yaml", "--json"]);
        let mut run = Running(command.stdout(fs::File::create(&path)?).spawn()?);
        let (mut samples, mut peak) = (Vec::<(Instant, Duration)>::new(), 0.0);
        while run.0.try_wait()?.is_none() {
            std::thread::sleep(CPU_WINDOW / 10);
            let Some(used) = driver_cpu(run.0.id()) else { continue };
            if let Some((then, before)) = samples.iter().rfind(|(at, _)| at.elapsed() >= CPU_WINDOW)
            {
                peak = used.saturating_sub(*before).div_duration_f64(then.elapsed()).max(peak);
            }
            samples.push((Instant::now(), used));
        }
        let mut summary: Value =
            serde_json::from_slice(&fs::read(path)?).context("the run failed")?;
        Ok((summary["cells"][0]["write"].take(), peak))
    }

    /// Sets the minimal client on the leader of a cluster from `quorumbox up`.
    fn minimal(&self, work: impl AsyncFnOnce(Client) -> Result<f64>) -> Result<f64> {
        let (_up, start) = (Running(self.command(&["up", "p.yaml"]).spawn()?), Instant::now());
        let status: Value = loop {
            match serde_json::from_slice(&self.command(&["status", "--json"]).output()?.stdout) {
                Ok(status) => break status,
                Err(_) => ensure!(start.elapsed() < BOOT_PATIENCE, "the cluster did not come up"),
            }
        };
        let address = status["nodes"][0]["address"].as_str().context("n1 has no address")?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let figure = runtime.block_on(async { work(Client::connect(address).await?).await });
        self.command(&["down"]).status()?;
        figure
    }
}

/// The time on a core of the thread that generates, sends and records the load.
fn driver_cpu(process: u32) -> Option<Duration> {
    let mut threads =
        fs::read_dir(format!("/proc/{process}/task")).ok()?.flatten().map(|t| t.path());
    let driver =
        threads.find(|t| fs::read(t.join("comm")).is_ok_and(|name| name == b"cluster\n"))?;
    let figures = fs::read_to_string(driver.join("schedstat")).ok()?;
    figures.split(' ').next()?.parse().ok().map(Duration::from_nanos)
}

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let quorumbox = fs::canonicalize(arguments.next().context("name the quorumbox binary")?)?;
    let rounds = arguments.next().map_or(Ok(3), |text| text.parse())?;
    let bench = Bench { quorumbox, folder: TempDir::new()? };
    let figure = |writes: &Value, key| writes[key].as_f64().context("the run has no such figure");

    println!(
        "| Round | p50 at {PER_SECOND}/s, minimal | quorumbox | Added | Puts/s with {IN_FLIGHT} \
         in flight, minimal | quorumbox | Its share of a core |\n|---|---|---|---|---|---|---|"
    );
    for round in 1..=rounds {
        bench.write_profile(&format!("rate: {PER_SECOND}"))?;
        let least = bench.minimal(|client: Client| client.paced(PER_SECOND, WARMUP, LASTING))?;
        let own = figure(&bench.run()?.0, "p50_ms")?;
        bench.write_profile(&format!("rate: max, in_flight: {IN_FLIGHT}"))?;
        let most = bench.minimal(|client: Client| client.flat_out(IN_FLIGHT, WARMUP, LASTING))?;
        let (writes, cpu) = bench.run()?;
        println!(
            "| {round} | {least:.3} ms | {own:.3} ms | {:+.3} ms | {most:.0} | {:.0} | {:.0}% |",
            own - least,
            figure(&writes, "per_second")?,
            cpu * 100.0
        );
    }
    Ok(())
}
