//! Identifiers of nodes, clients and operations, and terms and indexes of a replicated log.

use std::fmt;
use std::ops::{Add, Sub};

use serde::{Deserialize, Deserializer, Serialize, de};

/// Terms, indexes and file numbers must be below this, so that adding to them cannot overflow.
pub(crate) const COUNT_LIMIT: u64 = 1 << 62;

fn count<'de, D: Deserializer<'de>>(input: D) -> Result<u64, D::Error> {
    let count = u64::deserialize(input)?;
    if count < COUNT_LIMIT { Ok(count) } else { Err(de::Error::custom("number out of range")) }
}

macro_rules! newtype {
    ($(#[$doc:meta])* $name:ident($(#[$field:meta])? $inner:ty), $format:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name($(#[$field])? pub $inner);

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
    /// An operation. Whoever submits it to a client chooses the id.
    OpId(u64),
    "{}"
);
newtype!(
    /// A leader's term. No leader ever has term 0.
    Term(#[serde(deserialize_with = "count")] u64),
    "{}"
);
newtype!(
    /// A position in a replicated log. The first entry has index 1.
    Index(#[serde(deserialize_with = "count")] u64),
    "{}"
);

impl NodeId {
    /// The node at this position of a list that starts with `n1`.
    pub fn at(position: usize) -> Self {
        Self(u16::try_from(position + 1).expect("a cluster has fewer than 65,535 nodes"))
    }

    /// This node's position in a list that starts with `n1`.
    #[inline]
    pub fn position(self) -> usize {
        usize::from(self.0) - 1
    }
}

impl Add<u64> for Index {
    type Output = Self;

    fn add(self, count: u64) -> Self {
        Self(self.0 + count)
    }
}

impl Sub<u64> for Index {
    type Output = Self;

    fn sub(self, count: u64) -> Self {
        Self(self.0 - count)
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
