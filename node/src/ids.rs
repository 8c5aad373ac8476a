//! Names for nodes, clients, operations and positions in a replicated log.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! newtype {
    ($(#[$doc:meta])* $name:ident($inner:ty), $format:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, $format, self.0)
            }
        }
    };
}

newtype!(
    /// A node, counted from 1 and shown as `n1`, `n2`, ...
    NodeId(u16),
    "n{}"
);
newtype!(
    /// A client, unique among all that ever talk to one cluster.
    ClientId(u32),
    "c{}"
);
newtype!(
    /// An operation, named by whoever submits it to a client.
    OpId(u64),
    "{}"
);
newtype!(
    /// A Raft term. No leader ever has term 0.
    Term(u64),
    "{}"
);
newtype!(
    /// A position in the Raft log. The first entry has index 1.
    Index(u64),
    "{}"
);

impl NodeId {
    /// The node at this position of a list that starts with `n1`.
    pub fn at(position: usize) -> Self {
        Self(u16::try_from(position + 1).expect("a cluster has fewer than 65,535 nodes"))
    }

    /// This node's position in a list that starts with `n1`.
    pub fn position(self) -> usize {
        usize::from(self.0) - 1
    }
}

/// The sender or the receiver of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Address {
    Node(NodeId),
    Client(ClientId),
}

impl From<NodeId> for Address {
    fn from(node: NodeId) -> Self {
        Self::Node(node)
    }
}

impl From<ClientId> for Address {
    fn from(client: ClientId) -> Self {
        Self::Client(client)
    }
}
