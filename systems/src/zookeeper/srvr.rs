//! The `srvr` command, which gives a node's mode and its last applied zxid.

use std::cell::Cell;
use std::io;

use quorumbox_node::NodeId;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::server::Report;

/// The state of a node that serves clients.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Serving {
    pub(super) leads: bool,
    /// The epoch in the upper half, and a count of that epoch's transactions in the lower.
    pub(super) zxid: u64,
}

impl Serving {
    /// `None` if the node is in an election, or still catching up.
    pub(super) async fn ask(mut stream: TcpStream) -> io::Result<Option<Self>> {
        let mut reply = String::new();
        stream.write_all(b"srvr").await?;
        stream.read_to_string(&mut reply).await?;
        Ok(Self::parse(&reply))
    }

    fn parse(reply: &str) -> Option<Self> {
        let field = |name| reply.lines().find_map(|line| line.strip_prefix(name));
        let zxid = u64::from_str_radix(field("Zxid: 0x")?, 16).ok()?;
        Some(Self { leads: field("Mode: ")? == "leader", zxid })
    }

    pub(super) fn epoch(self) -> u64 {
        self.zxid >> 32
    }

    pub(super) fn epoch_is_empty(self) -> bool {
        self.zxid as u32 == 0
    }
}

/// The highest epoch in which a node has said that it leads, and that node. A follower does not
/// name its leader, but an epoch has only one.
#[derive(Default)]
pub(super) struct LatestLeader(Cell<Option<(u64, NodeId)>>);

impl LatestLeader {
    pub(super) fn report(&self, node: NodeId, serving: Option<Serving>) -> Report {
        let Some(serving) = serving else { return Report::default() };
        let epoch = serving.epoch();
        let leader = if serving.leads {
            self.0.set(self.0.get().max(Some((epoch, node))));
            Some(node)
        } else {
            // Until it applies a transaction of the new epoch, a follower shows an earlier one.
            let latest = self.0.get().filter(|&(latest, leader)| latest == epoch && leader != node);
            latest.map(|(_, leader)| leader)
        };
        Report { leader, term: Some(epoch), applied: serving.zxid, digest: None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_follower_names_a_leader_only_in_the_latest_epoch() {
        let (latest, [a, b, c]) = (LatestLeader::default(), [0, 1, 2].map(NodeId::at));
        let leader = |node, reply| latest.report(node, Serving::parse(reply)).leader;
        assert_eq!(leader(a, "This ZooKeeper instance is not currently serving requests\n"), None);
        assert_eq!(leader(a, "Zxid: 0x100000000\nMode: leader\n"), Some(a));
        assert_eq!(leader(c, "Zxid: 0x10000001f\nMode: observer\n"), Some(a));
        assert_eq!(leader(a, "Zxid: 0x10000001f\nMode: follower\n"), None);
        assert_eq!(leader(b, "Zxid: 0x200000000\nMode: leader\n"), Some(b));
        // A deposed leader that has not noticed yet.
        assert_eq!(leader(a, "Zxid: 0x10000001f\nMode: leader\n"), Some(a));
        assert_eq!(leader(c, "Zxid: 0x10000001f\nMode: follower\n"), None);
        assert_eq!(leader(c, "Zxid: 0x200000001\nMode: follower\n"), Some(b));
    }
}
