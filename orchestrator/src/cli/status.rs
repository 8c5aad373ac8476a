//! `quorumbox status`: the nodes, links, faults and load of a running cluster.

use std::io::{self, IsTerminal, Write};
use std::net::SocketAddr;
use std::time::Duration;

use comfy_table::{Table, presets};
use quorumbox_engine::experiment::{
    ClusterStatus, ControlRequest, ControlResponse, NodeState, NodeStatus,
};
use quorumbox_model::cell::NodeRole;
use quorumbox_model::exit::{Error, Exit};
use quorumbox_model::results::millis;
use quorumbox_node::{NodeId, Role};
use serde::Serialize;

use super::up::ClusterArgs;
use crate::daemon::{Layout, Remote};

const WATCH_INTERVAL: Duration = Duration::from_millis(500);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[J";

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    cluster: ClusterArgs,
    /// Show it again twice a second, until Ctrl-C or the cluster stops
    #[arg(long)]
    watch: bool,
    /// Print only JSON, a line each time
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Status {
    name: String,
    system: &'static str,
    folder: String,
    leader: Option<String>,
    nodes: Vec<Node>,
    links: Vec<Link>,
    faults: Vec<Fault>,
    load: Option<Load>,
}

#[derive(Serialize)]
struct Node {
    name: String,
    place: String,
    state: &'static str,
    role: Option<Role>,
    witness: bool,
    term: Option<u64>,
    commit: Option<u64>,
    applied: Option<u64>,
    address: SocketAddr,
    pid: Option<u32>,
}

#[derive(Serialize)]
struct Link {
    from: String,
    to: String,
    rtt_ms: f64,
    loss: f64,
    cut: bool,
}

#[derive(Serialize)]
struct Fault {
    number: u64,
    what: String,
    left_ms: Option<f64>,
}

#[derive(Serialize)]
struct Load {
    per_second: u64,
    errors: u64,
    p50_ms: Option<f64>,
}

pub(super) fn run(args: Args) -> Result<Exit, Error> {
    let remote = args.cluster.find()?;
    let mut status = Status::fetch(&remote)?;
    loop {
        let text = match (args.json, args.watch && io::stdout().is_terminal()) {
            (true, _) => serde_json::to_string(&status)? + "\n",
            (false, true) => format!("{CLEAR_SCREEN}{}", status.render()),
            (false, false) => status.render(),
        };
        if !args.watch {
            return super::finish(text);
        }
        // Stop watching when standard output closes or the cluster stops.
        let shown = io::stdout().write_all(text.as_bytes());
        std::thread::sleep(WATCH_INTERVAL);
        match (shown, Status::fetch(&remote)) {
            (Ok(()), Ok(next)) => status = next,
            _ => return Ok(Exit::Done),
        }
    }
}

impl Status {
    fn fetch(remote: &Remote) -> Result<Self, Error> {
        let ControlResponse::Status(status) = remote.request(ControlRequest::Status)? else {
            unreachable!("the response to Status is Status")
        };
        let ClusterStatus { leader, nodes, cuts, changed_links, faults, load } = status;
        let mut layout = remote.layout()?;
        for (from, to, spec) in changed_links {
            layout.cell.topology.links[from.0][to.0] = spec;
        }
        let topology = &layout.cell.topology;
        let hosts = || topology.node_ids().map(|node| topology.node_host(node));
        let pairs = hosts().flat_map(|a| hosts().map(move |b| (a, b))).filter(|(a, b)| a != b);
        let link = |(from, to)| Link {
            from: topology.host_name(from),
            to: topology.host_name(to),
            rtt_ms: millis(topology.rtt(from, to)),
            loss: topology.links[from.0][to.0].loss,
            cut: cuts.contains(&(from, to)),
        };
        let faults = faults.into_iter().map(|fault| Fault {
            number: fault.number,
            what: fault.what,
            left_ms: fault.left.map(millis),
        });
        Ok(Self {
            name: remote.name.to_string(),
            system: layout.system.name(),
            folder: remote.folder.display().to_string(),
            leader: leader.map(|node| node.to_string()),
            nodes: topology
                .node_ids()
                .zip(&nodes)
                .map(|(id, node)| Node::of(id, node, &layout))
                .collect(),
            links: pairs.map(link).collect(),
            faults: faults.collect(),
            load: load.map(|last| Load {
                per_second: last.succeeded,
                errors: last.errors,
                p50_ms: last.median.map(millis),
            }),
        })
    }

    fn render(&self) -> String {
        let Self { name, system, folder, .. } = self;
        let mut text =
            format!("{name}: {system}, with logs in {folder}\n\n{}\n", self.node_table());
        if !self.links.is_empty() {
            text += &format!("\n{}\n", self.link_table());
        }
        let mut lines = Vec::new();
        let worst_loss = self.links.iter().map(|link| link.loss).fold(0.0, f64::max);
        if worst_loss > 0.0 {
            // Through `f32`, which drops the noise that multiplying leaves in the last digits.
            lines.push(format!("* loses up to {}% of its packets.", (worst_loss * 100.0) as f32));
        }
        for Fault { number, what, left_ms } in &self.faults {
            let left = left_ms.map_or(String::new(), |ms| format!(", for {:.1} s more", ms / 1e3));
            lines.push(format!("Fault {number}: {what}{left}."));
        }
        if let Some(Load { per_second, errors, p50_ms }) = &self.load {
            let median = p50_ms.map_or(String::new(), |ms| format!(" (median {ms:.1} ms)"));
            lines.push(format!("In the last second, {per_second} operations succeeded{median} and {errors} did not."));
        }
        if lines.is_empty() { text } else { format!("{text}\n{}\n", lines.join("\n")) }
    }

    fn node_table(&self) -> String {
        let figure = |figure: Option<u64>| figure.map_or("-".to_owned(), |count| count.to_string());
        let rows = self.nodes.iter().map(|node| {
            let role = node.role.map(|role| match node.witness {
                true => "witness".to_owned(),
                false => format!("{role:?}").to_lowercase(),
            });
            let role_or_state = role.unwrap_or_else(|| node.state.to_owned());
            let figures = [node.term, node.commit, node.applied].map(figure);
            let named = [node.name.clone(), node.place.clone(), role_or_state].into_iter();
            named.chain(figures).chain([node.address.to_string(), figure(node.pid.map(u64::from))])
        });
        let headings = ["node", "place", "role", "term", "commit", "applied", "address", "pid"];
        table(headings.into_iter().map(String::from), rows)
    }

    fn link_table(&self) -> String {
        let names = || self.nodes.iter().map(|node| node.name.clone());
        let rows = names().zip(self.links.chunks(self.nodes.len() - 1)).enumerate();
        let rows = rows.map(|(position, (name, links))| {
            let mut cells: Vec<_> = links.iter().map(Link::render).collect();
            cells.insert(position, "-".to_owned());
            [name].into_iter().chain(cells)
        });
        table(["RTT, ms".to_owned()].into_iter().chain(names()), rows)
    }
}

impl Node {
    fn of(id: NodeId, node: &NodeStatus, layout: &Layout) -> Self {
        let state = match node.state {
            NodeState::Down => "down",
            _ if node.paused => "paused",
            NodeState::Starting => "starting",
            NodeState::Up => "up",
            NodeState::Stopping => "stopping",
        };
        let known = state == "up" && layout.takes_operations;
        let member = layout.cell.topology.node(id);
        let witness = member.role == NodeRole::Witness;
        let logged = known && node.role != Role::Replica && !witness;
        // A real server's nodes report only whether they lead.
        let role = if member.role == NodeRole::Learner { Role::Learner } else { node.role };
        let status = node.status.as_ref().filter(|_| logged);
        Self {
            name: id.to_string(),
            place: member.place.to_string(),
            state,
            role: known.then_some(role),
            witness,
            term: logged.then_some(node.term.0),
            commit: status.map(|status| status.commit_index.0),
            applied: status.map(|status| status.last_applied.0),
            address: layout.access[0].endpoints[id.position()],
            pid: layout.processes.iter().find(|(node, _)| *node == id).map(|(_, pid)| *pid),
        }
    }
}

impl Link {
    fn render(&self) -> String {
        match self {
            Self { cut: true, .. } => "cut".to_owned(),
            Self { rtt_ms, loss: 0.0, .. } => format!("{rtt_ms:.1}"),
            Self { rtt_ms, .. } => format!("{rtt_ms:.1}*"),
        }
    }
}

fn table(
    headings: impl Iterator<Item = String>,
    rows: impl Iterator<Item = impl Iterator<Item = String>>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(headings);
    table.add_rows(rows.map(Vec::from_iter));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}
