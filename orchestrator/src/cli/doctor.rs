//! `quorumbox doctor`: which engines work on this host, how accurately, and how to enable the rest.

use std::fmt::Write;
use std::time::Duration;

use quorumbox_engine::live::packet_engine_refusal;
use quorumbox_model::exit::{Error, Exit};
use quorumbox_model::results::millis;
use quorumbox_netem::{Emulator, Engine, EngineUnavailable};
use serde::Serialize;

use super::engine::describe_host;
use super::finish;

/// A round trip between zones, and one between regions.
const RTTS: [Duration; 2] = [Duration::from_millis(1), Duration::from_millis(60)];
const PROBING_TIME: Duration = Duration::from_millis(600);

#[derive(clap::Args)]
pub(super) struct Args {
    /// Print only JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Diagnosis {
    host: String,
    /// What `--engine auto` picks.
    auto: Engine,
    engines: Vec<EngineHealth>,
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
    let diagnosis =
        Diagnosis { host: describe_host()?, auto, engines: vec![packet, examine(Engine::Relay)?] };
    finish(if args.json {
        serde_json::to_string_pretty(&diagnosis)? + "\n"
    } else {
        diagnosis.text()?
    })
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
        Ok(text)
    }
}
