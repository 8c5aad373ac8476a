//! Text with placeholders such as `{address}`: a word of a command, or a whole file. Filled in, a
//! word is still one argument, since no shell sees it.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::Path;

use anyhow::{Context, Result, bail};
use quorumbox_model::settings::excerpt;
use quorumbox_node::NodeId;
use quorumbox_node::raft::Config;

/// The ports that every node has. The first, for clients, needs no name.
pub(super) const USUAL_PORTS: [&str; 3] = ["", "peer", "admin"];

/// Such as `peer_address`, for each port in order.
pub(super) fn port_fields(further: &[String], field: &str) -> Vec<String> {
    let names = USUAL_PORTS.into_iter().chain(further.iter().map(String::as_str));
    names.map(|name| format!("{name}_{field}").trim_start_matches('_').to_owned()).collect()
}

#[derive(Clone, Copy)]
pub(super) enum Side {
    /// What the node binds.
    Listen,
    /// What other nodes dial.
    Advertised,
}

pub(super) struct Variables<'a> {
    pub(super) size: usize,
    pub(super) address: &'a dyn Fn(NodeId, usize, Side) -> SocketAddr,
    pub(super) raft: &'a Config,
    /// The folder that has each node's own.
    pub(super) nodes: &'a Path,
    pub(super) recipe: &'a Path,
}

type Fill = fn(&Variables<'_>, NodeId) -> OsString;

fn text(value: impl ToString) -> OsString {
    value.to_string().into()
}

const PLACEHOLDERS: [(&str, Fill); 9] = [
    ("name", |_, node| text(node)),
    ("number", |_, node| text(node.0)),
    ("size", |variables, _| text(variables.size)),
    ("data", |variables, node| variables.nodes.join(node.to_string()).into()),
    ("recipe", |variables, _| variables.recipe.into()),
    ("ip", |variables, node| text((variables.address)(node, 0, Side::Listen).ip())),
    ("peers", |variables, _| {
        let peer = |at| (variables.address)(NodeId::at(at), 1, Side::Advertised).to_string();
        text((0..variables.size).map(peer).collect::<Vec<_>>().join(","))
    }),
    ("election_ms", |variables, _| text(variables.raft.election_timeout.start.as_millis())),
    ("heartbeat_ms", |variables, _| text(variables.raft.heartbeat.as_millis())),
];

/// How each kind of list opens, whether it has the node itself, and what joins its items.
const LISTS: [(&str, bool, &str); 3] =
    [("{each:", true, ","), ("{others:", false, ","), ("{lines:", true, "\n")];

#[derive(Clone)]
pub(super) struct Template(Vec<Piece>);

#[derive(Clone)]
enum Piece {
    Letter(char),
    Placeholder(Fill),
    Address { port: usize, side: Side, only_port: bool },
    List { with_self: bool, separator: &'static str, item: Template },
}

impl Template {
    /// `ports` names those beyond the usual ones.
    pub(super) fn parse(written: &str, ports: &[String]) -> Result<Self> {
        let mut rest = written;
        Self::read(&mut rest, ports, false).with_context(|| {
            let line = written[..written.len() - rest.len()].rfind('\n').map_or(0, |at| at + 1);
            format!("in `{}`", excerpt(written[line..].lines().next().unwrap_or_default()))
        })
    }

    /// Within a list, it stops after the brace that closes it.
    fn read(rest: &mut &str, ports: &[String], in_list: bool) -> Result<Self> {
        let mut pieces = Vec::new();
        loop {
            let piece = if in_list && eat(rest, "}") {
                break;
            } else if eat(rest, "{{") {
                Piece::Letter('{')
            } else if eat(rest, "}}") {
                Piece::Letter('}')
            } else if let Some(&(_, with_self, separator)) =
                LISTS.iter().find(|list| !in_list && eat(rest, list.0))
            {
                Piece::List { with_self, separator, item: Self::read(rest, ports, true)? }
            } else if eat(rest, "{") {
                placeholder(rest, ports, in_list)?
            } else if let Some(letter) = rest.chars().next() {
                *rest = &rest[letter.len_utf8()..];
                Piece::Letter(letter)
            } else if in_list {
                bail!("a list is not closed; write it as in {{each:http://{{peer_address}}}}");
            } else {
                break;
            };
            pieces.push(piece);
        }
        Ok(Self(pieces))
    }

    pub(super) fn fill(&self, variables: &Variables<'_>, node: NodeId) -> OsString {
        let fill = |piece: &Piece| match *piece {
            Piece::Letter(letter) => text(letter),
            Piece::Placeholder(fill) => fill(variables, node),
            Piece::Address { port, side, only_port } => {
                let address = (variables.address)(node, port, side);
                if only_port { text(address.port()) } else { text(address) }
            }
            Piece::List { with_self, separator, ref item } => {
                let nodes = (0..variables.size).map(NodeId::at);
                let listed = nodes.filter(|&other| with_self || other != node);
                listed
                    .map(|other| item.fill(variables, other))
                    .collect::<Vec<_>>()
                    .join(&text(separator))
            }
        };
        self.0.iter().map(fill).collect()
    }

    /// `None` if it has a placeholder.
    pub(super) fn literal(&self) -> Option<String> {
        self.0
            .iter()
            .map(|it| if let Piece::Letter(letter) = it { Some(letter) } else { None })
            .collect()
    }

    /// Whether it gives a node its own advertised address.
    pub(super) fn advertises(&self) -> bool {
        self.0.iter().any(|piece| matches!(piece, Piece::Address { side: Side::Advertised, .. }))
    }
}

fn eat(rest: &mut &str, prefix: &str) -> bool {
    rest.strip_prefix(prefix).map(|after| *rest = after).is_some()
}

/// A list tells a node of the others, so every address in it is an advertised one.
fn placeholder(rest: &mut &str, ports: &[String], in_list: bool) -> Result<Piece> {
    let escape = "write {{ for a brace itself";
    let (written, after) =
        rest.split_once('}').with_context(|| format!("`{{` is not closed; {escape}"))?;
    let name = written.to_ascii_lowercase();
    let advertised = name.strip_prefix("advertised_");
    let side = if in_list || advertised.is_some() { Side::Advertised } else { Side::Listen };
    let address = |field, only_port| {
        let port =
            port_fields(ports, field).iter().position(|it| it == advertised.unwrap_or(&name))?;
        Some(Piece::Address { port, side, only_port })
    };
    let plain = PLACEHOLDERS.iter().find(|it| it.0 == name).map(|it| Piece::Placeholder(it.1));
    let Some(piece) = plain.or(address("address", false)).or(address("port", true)) else {
        let plain = PLACEHOLDERS.map(|(name, _)| name.to_owned()).to_vec();
        let known = [plain, port_fields(ports, "address"), port_fields(ports, "port")].concat();
        bail!(
            "unknown placeholder {{{}}}; use {}, advertised_..., each:..., others:... or lines:..., or {escape}",
            excerpt(written),
            known.join(", ")
        );
    };
    *rest = after;
    Ok(piece)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(word: &str) -> Result<OsString> {
        let address = |node: NodeId, port, side| {
            let first = if matches!(side, Side::Listen) { 70 } else { 80 };
            SocketAddr::from(([10, 0, 0, node.0 as u8], first + port as u16))
        };
        let (raft, nodes, recipe) = (&Config::new(Vec::new()), Path::new("/a b"), Path::new("/r"));
        let variables = Variables { size: 3, address: &address, raft, nodes, recipe };
        Ok(Template::parse(word, &["gossip".to_owned()])?.fill(&variables, NodeId(2)))
    }

    #[test]
    fn placeholders_and_lists_are_filled() {
        for (word, expected) in [
            ("--dir={data},{recipe}", "--dir=/a b/n2,/r"),
            ("{name}@{ip}:{port}/{size}", "n2@10.0.0.2:70/3"),
            ("{gossip_port} {advertised_gossip_address} {advertised_port}", "73 10.0.0.2:83 80"),
            ("{peers}", "10.0.0.1:81,10.0.0.2:81,10.0.0.3:81"),
            ("{each:{number}}", "1,2,3"),
            ("{lines:{name}={admin_port}}", "n1=82\nn2=82\nn3=82"),
            ("[{others:{name}=x://{peer_address}}]", "[n1=x://10.0.0.1:81,n3=x://10.0.0.3:81]"),
            ("{{\"é\": {number}}}", "{\"é\": 2}"),
        ] {
            assert_eq!(filled(word).unwrap(), expected);
        }
    }

    #[test]
    fn a_mistake_is_refused() {
        for word in ["{adress}", "{name", "{each:{name}", "{each:{each:x}}", "{}", "{serf_port}"] {
            assert!(filled(word).is_err(), "{word}");
        }
    }
}
