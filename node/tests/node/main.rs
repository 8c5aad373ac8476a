//! Tests of the node crate through its public interface.

mod host;
mod leaderless;
mod live;
mod storage;
mod toy;
mod wire;
