//! Each node's ports, by index.

pub(super) const SQL: usize = 0;
pub(super) const REST_API: usize = 1;
pub(super) const ETCD_CLIENT: usize = 2;
pub(super) const ETCD_PEER: usize = 3;
pub(super) const PORTS: usize = 4;
