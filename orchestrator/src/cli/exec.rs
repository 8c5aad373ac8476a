//! `quorumbox exec`: runs the user's own client in a node, zone or region of a running cluster.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, anyhow};
use quorumbox_model::exit::{Error, Exit};
use quorumbox_systems::server::Launcher;

use super::up::{ClusterArgs, site_named};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A node, zone or region
    place: String,
    #[command(flatten)]
    cluster: ClusterArgs,
    /// It finds the nodes in QUORUMBOX_ENDPOINTS, nearest first, and in QUORUMBOX_N1, ...
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

pub(super) fn run(args: Args) -> Result<Exit, Error> {
    let cluster = args.cluster.find()?;
    let layout = cluster.layout()?;
    let site = site_named(&args.place, &layout.cell)?;
    let access = &layout.access[site];
    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]);

    let mut endpoints = Vec::new();
    for node in layout.cell.topology.nodes_by_nearness(site) {
        let endpoint = access.endpoints[node.position()].to_string();
        command.env(format!("QUORUMBOX_N{}", node.0), &endpoint);
        endpoints.push(endpoint);
    }
    command.env("QUORUMBOX_ENDPOINTS", endpoints.join(","));
    if let Some(variable) = quorumbox_systems::kind_of(&*layout.system).endpoints_variable {
        command.env(variable, endpoints.join(","));
    }
    if let Some(namespaces) = &access.namespaces {
        namespaces.join().with_context(|| format!("cannot move to {}", args.place))?;
        Launcher::bypass_proxies(&mut command);
    } else {
        cluster.join(site)?;
    }
    let why = command.exec();
    Err(Error::bad_input(anyhow!("cannot run {}: {why}", args.command[0].display())))
}
