//! `run` with the real zookeeper.
