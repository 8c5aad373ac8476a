//! `quorumbox doctor`: which engines and real servers work on this host, and how to get the rest.

use std::fmt::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use quorumbox_engine::live::packet_engine_refusal;
use quorumbox_model::exit::{Error, Exit};
use quorumbox_model::results::millis;
use quorumbox_netem::{Emulator, Engine, EngineUnavailable};
use quorumbox_systems::Programs;
use quorumbox_systems::server::HostSupport;
use serde::Serialize;

use super::engine::describe_host;
use super::finish;

/// A round trip between zones, and one between regions.
const RTTS: [Duration; 2] = [Duration::from_millis(1), Duration::from_millis(60)];
const PROBING_TIME: Duration = Duration::from_millis(600);
const APPARMOR_PROFILE: &str = include_str!("../../apparmor/quorumbox");
/// The paths that it applies to, as it is shipped.
const APPARMOR_ATTACHMENT: &str = "/usr/{,local/}bin/quorumbox";

#[derive(clap::Args)]
pub(super) struct Args {
    /// Print only JSON
    #[arg(long)]
    json: bool,
    /// Print an AppArmor profile that lets this program make namespaces on Ubuntu 24.04
    #[arg(long, conflicts_with = "json")]
    apparmor: bool,
}

#[derive(Serialize)]
struct Diagnosis {
    host: String,
    /// What `--engine auto` picks.
    auto: Engine,
    engines: Vec<EngineHealth>,
    servers: Vec<ServerHealth>,
    server_disk: ServerDisk,
}

/// Why each way to emulate a real server's disk does not work here, if it does not.
#[derive(Serialize)]
struct ServerDisk {
    fuse_refusal: Option<String>,
    seccomp_refusal: Option<String>,
}

#[derive(Serialize)]
struct ServerHealth {
    system: &'static str,
    programs: Vec<FoundProgram>,
    /// Why it cannot run, and how to install it.
    problem: Option<String>,
    relay_refusal: Option<String>,
}

#[derive(Serialize)]
struct FoundProgram {
    path: String,
    version: String,
}

#[derive(Serialize)]
struct EngineHealth {
    engine: Engine,
    works: bool,
    refusal: Option<EngineUnavailable>,
    congestion_control: Option<&'static str>,
    links: Vec<LinkAccuracy>,
}

#[derive(Serialize)]
struct LinkAccuracy {
    rtt_ms: f64,
    p50_error_ms: f64,
    p99_error_ms: f64,
}

pub(super) fn run(args: Args) -> Result<Exit, Error> {
    if args.apparmor {
        return finish(apparmor_profile(&std::env::current_exe()?)?);
    }
    let (servers, HostSupport { fuse, seccomp, .. }) = (find_servers()?, HostSupport::get());
    let server_disk =
        ServerDisk { fuse_refusal: fuse.clone().err(), seccomp_refusal: seccomp.clone().err() };
    // The packet engine goes first, since it must start before any thread does.
    let packet = match packet_engine_refusal()? {
        None => examine(Engine::Packet)?,
        refusal => EngineHealth {
            engine: Engine::Packet,
            works: false,
            refusal,
            congestion_control: None,
            links: Vec::new(),
        },
    };
    let auto = if packet.works { Engine::Packet } else { Engine::Relay };
    let engines = vec![packet, examine(Engine::Relay)?];
    let diagnosis = Diagnosis { host: describe_host()?, auto, engines, servers, server_disk };
    finish(if args.json {
        serde_json::to_string_pretty(&diagnosis)? + "\n"
    } else {
        diagnosis.text()?
    })
}

/// AppArmor reads the path as a pattern, so its special characters are escaped.
fn apparmor_profile(program: &Path) -> anyhow::Result<String> {
    let path = program.to_str().filter(|path| !path.contains(['"', '\\', '\n']));
    let path =
        path.context("AppArmor cannot name this program's path; move it to /usr/local/bin")?;
    let escape = |c: char| if "*?[]{}^@,".contains(c) { format!("\\{c}") } else { c.to_string() };
    let pattern: String = path.chars().map(escape).collect();
    Ok(APPARMOR_PROFILE.replace(APPARMOR_ATTACHMENT, &format!("\"{pattern}\"")))
}

fn find_servers() -> anyhow::Result<Vec<ServerHealth>> {
    let found = |(path, version): (&Path, &str)| FoundProgram {
        path: path.display().to_string(),
        version: version.to_owned(),
    };
    let servers = Programs::installed()?.into_iter().map(|(system, factory)| ServerHealth {
        system,
        programs: factory.iter().flat_map(|factory| factory.programs()).map(found).collect(),
        relay_refusal: factory.as_ref().ok().and_then(|factory| factory.relay_refusal()),
        problem: factory.err().map(|error| format!("{:#}", error.cause)),
    });
    Ok(servers.collect())
}

fn examine(engine: Engine) -> Result<EngineHealth, Error> {
    let emulator = Emulator::start(engine)?;
    let accuracy = |rtt| -> Result<_, Error> {
        let error = emulator.measure_rtt_error(rtt, PROBING_TIME)?;
        Ok(LinkAccuracy {
            rtt_ms: millis(rtt),
            p50_error_ms: millis(error.p50),
            p99_error_ms: millis(error.p99),
        })
    };
    let links = RTTS.into_iter().map(accuracy).collect::<Result<_, _>>()?;
    Ok(EngineHealth {
        engine,
        works: true,
        refusal: None,
        congestion_control: emulator.congestion_control(),
        links,
    })
}

impl Diagnosis {
    fn text(&self) -> Result<String, std::fmt::Error> {
        let mut text = format!("{}\n\n", self.host);
        for EngineHealth { engine, refusal, congestion_control, links, .. } in &self.engines {
            match (refusal, congestion_control) {
                (Some(EngineUnavailable { reason, remedy }), _) => {
                    writeln!(text, "{engine:7} does not work: {reason}\n        {remedy}")?
                }
                (None, Some(name)) => {
                    writeln!(text, "{engine:7} works, with {name} congestion control")?
                }
                (None, None) => writeln!(text, "{engine:7} works")?,
            }
            for LinkAccuracy { rtt_ms, p50_error_ms, p99_error_ms } in links {
                writeln!(
                    text,
                    "        a {rtt_ms} ms round trip is off by {p50_error_ms:.3} ms at p50 and {p99_error_ms:.3} ms at p99"
                )?;
            }
        }
        writeln!(
            text,
            "sim     works: virtual time needs nothing of the host\n\n`--engine auto` picks {}.",
            self.auto
        )?;
        let mut links = self.engines.iter().flat_map(|health| &health.links);
        if links.any(|link| link.p99_error_ms > crate::run::P99_LATENESS_FLOOR_MS) {
            writeln!(
                text,
                "The host is keeping poor time, so cells on short links may come out untrusted. Close busy programs, and plug a laptop in."
            )?;
        }
        writeln!(text, "\nReal servers:")?;
        for ServerHealth { system, programs, problem, relay_refusal } in &self.servers {
            let mut lines: Vec<_> = problem.iter().cloned().collect();
            lines
                .extend(programs.iter().map(|it| format!("{} is version {}", it.path, it.version)));
            lines.extend(relay_refusal.iter().map(|why| format!("not on the relay engine: {why}")));
            writeln!(text, "{system:10} {}", lines.join(&format!("\n{:11}", "")))?;
        }
        let disk = match (&self.server_disk.fuse_refusal, &self.server_disk.seccomp_refusal) {
            (None, _) => "are emulated with FUSE".to_owned(),
            (Some(fuse), None) => format!(
                "are emulated with seccomp, which sees only fsync and fdatasync, and cannot do \
                 `power_loss`. FUSE does not work: {fuse}"
            ),
            (Some(fuse), Some(seccomp)) => format!(
                "cannot be emulated, with either FUSE ({fuse}) or seccomp ({seccomp}): add \
                 --set disk.fsync=real"
            ),
        };
        writeln!(text, "\nTheir disks {disk}.")?;
        Ok(text)
    }
}
