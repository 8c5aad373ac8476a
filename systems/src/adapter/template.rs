//! One word of a server's command, with placeholders such as `{address}`. Filled in, it is still
//! one argument: no shell sees it.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::Path;

use anyhow::{Context, Result, bail};
use quorumbox_node::NodeId;
use quorumbox_node::raft::Config;
use serde::Serialize;

#[derive(Clone, Copy, Serialize)]
pub(super) struct Addresses {
    pub(super) address: SocketAddr,
    pub(super) peer_address: SocketAddr,
    pub(super) admin_address: SocketAddr,
}

pub(super) struct Variables<'a> {
    pub(super) addresses: &'a [Addresses],
    pub(super) raft: &'a Config,
    /// The folder that has each node's own.
    pub(super) nodes: &'a Path,
}

type Fill = fn(&Variables<'_>, NodeId, &Addresses) -> OsString;

fn text(value: impl ToString) -> OsString {
    value.to_string().into()
}

const PLACEHOLDERS: [(&str, Fill); 14] = [
    ("name", |_, node, _| text(node)),
    ("number", |_, node, _| text(node.0)),
    ("data", |variables, node, _| variables.nodes.join(node.to_string()).into()),
    ("ip", |_, _, own| text(own.address.ip())),
    ("address", |_, _, own| text(own.address)),
    ("port", |_, _, own| text(own.address.port())),
    ("peer_address", |_, _, own| text(own.peer_address)),
    ("peer_port", |_, _, own| text(own.peer_address.port())),
    ("admin_address", |_, _, own| text(own.admin_address)),
    ("admin_port", |_, _, own| text(own.admin_address.port())),
    ("peers", |variables, _, _| {
        let peers = variables.addresses.iter().map(|node| node.peer_address.to_string());
        text(peers.collect::<Vec<_>>().join(","))
    }),
    ("size", |variables, _, _| text(variables.addresses.len())),
    ("election_ms", |variables, _, _| text(variables.raft.election_timeout.start.as_millis())),
    ("heartbeat_ms", |variables, _, _| text(variables.raft.heartbeat.as_millis())),
];

pub(super) struct Template(Vec<Piece>);

enum Piece {
    Letter(char),
    Placeholder(Fill),
    /// `{each:...}` and `{others:...}`, which join their nodes with commas.
    List {
        with_self: bool,
        item: Template,
    },
}

impl Template {
    pub(super) fn parse(word: &str) -> Result<Self> {
        Self::read(&mut { word }, false).with_context(|| format!("in `{word}`"))
    }

    /// Within a list, it stops after the brace that closes it.
    fn read(rest: &mut &str, in_list: bool) -> Result<Self> {
        let mut pieces = Vec::new();
        loop {
            let piece = if in_list && eat(rest, "}") {
                break;
            } else if eat(rest, "{{") {
                Piece::Letter('{')
            } else if eat(rest, "}}") {
                Piece::Letter('}')
            } else if !in_list && eat(rest, "{each:") {
                Piece::List { with_self: true, item: Self::read(rest, true)? }
            } else if !in_list && eat(rest, "{others:") {
                Piece::List { with_self: false, item: Self::read(rest, true)? }
            } else if eat(rest, "{") {
                placeholder(rest)?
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
        let fill = |piece: &Piece| match piece {
            Piece::Letter(letter) => text(letter),
            Piece::Placeholder(fill) => {
                fill(variables, node, &variables.addresses[node.position()])
            }
            Piece::List { with_self, item } => {
                let nodes = (0..variables.addresses.len()).map(NodeId::at);
                let listed = nodes.filter(|&other| *with_self || other != node);
                listed.map(|other| item.fill(variables, other)).collect::<Vec<_>>().join(&text(','))
            }
        };
        self.0.iter().map(fill).collect()
    }
}

fn eat(rest: &mut &str, prefix: &str) -> bool {
    rest.strip_prefix(prefix).map(|after| *rest = after).is_some()
}

fn placeholder(rest: &mut &str) -> Result<Piece> {
    let escape = "write {{ for a brace itself";
    let (name, after) =
        rest.split_once('}').with_context(|| format!("`{{` is not closed; {escape}"))?;
    let Some((_, fill)) = PLACEHOLDERS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name))
    else {
        let known = PLACEHOLDERS.map(|(name, _)| name).join(", ");
        bail!("unknown placeholder {{{name}}}; use {known}, each:... or others:..., or {escape}");
    };
    *rest = after;
    Ok(Piece::Placeholder(*fill))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(word: &str) -> Result<OsString> {
        let addresses = [1, 2, 3].map(|host| {
            let [address, peer_address, admin_address] =
                [70, 71, 72].map(|port| SocketAddr::from(([10, 0, 0, host], port)));
            Addresses { address, peer_address, admin_address }
        });
        let raft = Config::new(Vec::new());
        let variables = Variables { addresses: &addresses, raft: &raft, nodes: Path::new("/a b") };
        Ok(Template::parse(word)?.fill(&variables, NodeId(2)))
    }

    #[test]
    fn placeholders_and_lists_are_filled() {
        for (word, expected) in [
            ("--dir={data}", "--dir=/a b/n2"),
            ("{name}@{ip}:{port}/{size}", "n2@10.0.0.2:70/3"),
            ("{peers}", "10.0.0.1:71,10.0.0.2:71,10.0.0.3:71"),
            ("{each:{number}}", "1,2,3"),
            ("[{others:{name}=x://{peer_address}}]", "[n1=x://10.0.0.1:71,n3=x://10.0.0.3:71]"),
            ("{{\"é\": {number}}}", "{\"é\": 2}"),
        ] {
            assert_eq!(filled(word).unwrap(), expected);
        }
    }

    #[test]
    fn a_mistake_is_refused() {
        for word in ["{adress}", "{name", "{each:{name}", "{each:{each:x}}", "{}"] {
            assert!(filled(word).is_err(), "{word}");
        }
    }
}
